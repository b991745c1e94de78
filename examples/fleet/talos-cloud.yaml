# What every cluster of fleet.yaml starts from. Each takes its name from its key there.
apiVersion: talos-cloud/v1
provider: hetzner

talos:
  version: v1.14.0

kubernetes:
  version: 1.36.3

controlPlane:
  count: 3
  type: {hetzner: cpx22, azure: Standard_D2as_v5}

workers:
  general: {count: 2}

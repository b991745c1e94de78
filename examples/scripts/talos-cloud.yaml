apiVersion: talos-cloud/v1
provider: hetzner
controlPlane: {count: 1}
workers: {}

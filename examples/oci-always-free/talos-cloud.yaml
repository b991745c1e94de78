# Two Arm machines within Oracle's Always Free allowance: 2 OCPUs, 12 GB and 100 of its 200 GB of volumes.
# Oracle changes the allowance, so compare it with yours. It applies in the tenancy's home region only.
# Rehearse it with `talos-cloud up --sandbox`.
apiVersion: talos-cloud/v1
name: free
provider: oci

talos:
  version: v1.14.0

kubernetes:
  version: 1.36.3

controlPlane:
  count: 1                        # three do not fit, so etcd has no spare
  type: VM.Standard.A1.Flex

workers:
  general:
    count: 1
    type: VM.Standard.A1.Flex

oci:
  pools:                          # no pool is private: a free tenancy may have no NAT gateway
    cp: {ocpus: 1, memoryGb: 4}
    general: {ocpus: 1, memoryGb: 8}
    # A1 is often out of capacity. If your region has three availability domains, add `domains: [1, 2, 3]` to both.

azure:                            # needs `az login`, or AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET
  region: uksouth                 # fixed once the cluster exists
  # subscription: 00000000-0000-0000-0000-000000000000   # default: AZURE_SUBSCRIPTION_ID, or the login's only one
  # resourceGroup: prod           # default: a new one with the cluster's name; fixed too
  # networkRange: 172.16.0.0/16   # holds every node; fixed too
  # pools:                        # a pool's `type` is its size, by default Standard_D2as_v5
  #   general: {zones: [1, 2], spot: true, diskGb: 50, ingress: true}
  # regions:                      # one cluster over several regions; choose this before the first `up`
  #   uksouth: {}
  #   ukwest: {controlPlane: {count: 0}}
  # tags: {team: web}

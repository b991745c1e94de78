oci:                              # needs ~/.oci/config, as `oci setup config` writes it
  identity: true                  # makes the controllers' dynamic group and policy, which needs rights in the tenancy
  # profile: DEFAULT
  # region: eu-frankfurt-1        # default: the profile's; fixed once the cluster exists
  # compartment: ocid1.compartment.oc1..example   # default: the tenancy's root; fixed too
  # networkRange: 172.16.0.0/16   # the VCN; fixed too
  # loadBalancer: true            # in front of the control planes; fixed too
  # pools:                        # a pool's `type` is its shape, by default VM.Standard.E5.Flex
  #   cp: {ocpus: 2, memoryGb: 8}
  #   general: {ocpus: 2, memoryGb: 8, domains: [1], private: true}
  # freeformTags: {team: web}

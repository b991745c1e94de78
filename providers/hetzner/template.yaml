hetzner:                          # needs a Read & Write API token in HCLOUD_TOKEN
  location: fsn1                  # or nbg1, hel1, ash, hil, sin
  # loadBalancerType: lb11        # in front of the Kubernetes API; `loadBalancer: false` leaves it out
  # floatingIp: true              # a public address that Talos moves between the control planes
  # aliasIp: true                 # a private one
  # networkRange: 10.0.0.0/16     # the private network; fixed once the cluster exists
  # nodeSubnet: 10.0.1.0/24       # the nodes' part of it; fixed too

libvirt:                              # needs virsh, and libvirtd with QEMU and OVMF; a machine type reads 2cpu-4gb
  uri: qemu:///system                 # or qemu+ssh://user@host/system, with `bridge` or `tunnel: true`
  # accelerator: kvm                  # tcg needs no hardware support, and is many times slower
  # image: nocloud-amd64.qcow2        # default: downloaded once from the Image Factory
  # pool: default                     # an existing storage pool; default: one named talos-cloud is made
  # diskGb: 20
  # dataDisks: [{name: longhorn, sizeGb: 50, pools: [general]}]   # at /var/mnt/NAME; kept by `down`
  # subnets: [192.168.1.0/24]         # default: an IPv4 and an IPv6 range that follow from the cluster's name
  # bridge: {name: br0, range: 192.168.1.200-192.168.1.220}       # joins your LAN, in place of a NAT network

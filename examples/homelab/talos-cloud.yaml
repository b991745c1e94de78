# Three machines that are control planes and run workloads too, with Longhorn on a second disk of each.
# Rehearse it with `talos-cloud up --sandbox`. For real, change the addresses, the disks and the repository.
apiVersion: talos-cloud/v1
name: homelab
provider: metal

talos:
  version: v1.14.0
  extensions:                     # what Longhorn needs on the host
    - siderolabs/iscsi-tools
    - siderolabs/util-linux-tools

kubernetes:
  version: 1.36.3

metal:
  vip: 192.0.2.10                 # the Kubernetes API; keep it out of the DHCP range
  installDisk: /dev/nvme0n1       # erased by the first `up`
  dataDisks:
    - name: longhorn              # mounted at /var/mnt/longhorn
      disk: {minSize: 500GB}      # the one other disk of that size
  nodes:
    - {name: cp-1, ip: 192.0.2.11, role: controlplane}
    - {name: cp-2, ip: 192.0.2.12, role: controlplane}
    - {name: cp-3, ip: 192.0.2.13, role: controlplane}

argocd:
  repository:                     # push the contents of ./repository there
    url: https://gitea.example.com/lab/cluster.git
    username: argocd
    password: {env: GITEA_TOKEN}  # an access token with the scope read:repository
    path: clusters/homelab

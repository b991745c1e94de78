# `talos-cloud plan` shows what this file builds, and `talos-cloud up` builds it. Add --sandbox to rehearse for free.
# Only the first three keys are required. `talos-cloud schema` describes them all for your editor.
apiVersion: talos-cloud/v1
name: {name}
provider: {provider}
# deletionProtection: true            # makes `down` refuse

talos:
  version: {talos}
  # extensions: [siderolabs/iscsi-tools]
  # diskEncryption: true              # only a new machine can have it
  # patches: [patches/all.yaml]       # paths or inline mappings; also under controlPlane, a pool or a node

kubernetes:
  version: {kubernetes}

controlPlane:
  count: 3                            # an odd number; three survive the loss of one
  # type: [FIRST-CHOICE, FALLBACK]    # a machine type or a list of them; default: the provider's

workers:                              # pools by name; {} lets the control planes run workloads
  general:
    count: 3
    # maxUnavailable: 1               # how many an upgrade may take at once; a share such as 25% works too
    # labels: {example.com/tier: web}
    # taints: [dedicated=web:NoSchedule]

network:
  adminCidrs: [auto]                  # who may reach the machines' APIs; auto is your own address
  # podSubnets: [10.244.0.0/16]
  # serviceSubnets: [10.96.0.0/12]
  # kubeSpan: true                    # WireGuard between the nodes

# endpoint:
#   host: api.example.com             # goes into the certificate and the kubeconfig; you make the DNS record

# tailscale:
#   authKey: {env: TS_AUTHKEY}

# addons:                             # each takes true, false, or {version, values, handOver, after}
#   cilium: true                      # in place of Flannel and kube-proxy; only a new cluster can have it
#   certificateApprover: true         # kubelet certificates that metrics-server trusts
#   csi: true                         # the cloud's volume driver
#   charts:
#     metrics-server: {repository: https://kubernetes-sigs.github.io/metrics-server, version: 3.13.0}

argocd:
  chartVersion: {argocd}
  # values: {}                        # Helm values, merged over ours
  # repository:
  #   url: https://git.example.com/lab/cluster.git
  #   username: argocd
  #   password: {env: GIT_TOKEN}      # a string, {env: NAME}, {file: PATH} or {command: [...]}
  #   path: clusters/prod             # makes the root Application


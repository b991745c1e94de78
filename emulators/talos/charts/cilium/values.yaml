MTU: 0
routingMode: tunnel
tunnelProtocol: vxlan
underlayProtocol: auto
ipv4NativeRoutingCIDR: ""
autoDirectNodeRoutes: false
kubeProxyReplacement: false
k8sServiceHost: ""
k8sServicePort: ""
rollOutCiliumPods: false
ipam: {mode: cluster-pool}
ipv4: {enabled: true}
ipv6: {enabled: false}
bpf: {masquerade: false, hostLegacyRouting: false}
encryption: {enabled: false, type: ipsec}
securityContext:
  capabilities:
    ciliumAgent: [NET_ADMIN, SYS_MODULE]
    cleanCiliumState: [NET_ADMIN, SYS_MODULE]
prometheus:
  enabled: false
  serviceMonitor: {enabled: false, trustCRDsExist: false}
operator:
  replicas: 2
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: node.kubernetes.io/not-ready, operator: Exists}
    - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}

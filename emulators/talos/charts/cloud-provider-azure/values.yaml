infra:
  clusterName: kubernetes
cloudControllerManager:
  replicas: 1
  allocateNodeCidrs: "true"
  configureCloudRoutes: "true"
  clusterCIDR: 10.244.0.0/16
  cloudConfig: /etc/kubernetes/azure.json
  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  # The controller waits until the node manager has initialised a control plane.
  tolerations:
    - {key: node-role.kubernetes.io/master, effect: NoSchedule}
    - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
    - {key: node-role.kubernetes.io/etcd, effect: NoExecute}
cloudNodeManager:
  enabled: true

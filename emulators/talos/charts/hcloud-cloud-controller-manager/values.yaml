replicaCount: 1
env:
  HCLOUD_TOKEN:
    valueFrom:
      secretKeyRef: {name: hcloud, key: token}
networking:
  enabled: false
  clusterCIDR: 10.244.0.0/16
  network:
    valueFrom:
      secretKeyRef: {name: hcloud, key: network}
dnsPolicy: Default
nodeSelector: {}
additionalTolerations: []

controller:
  hcloudToken:
    existingSecret: {name: hcloud, key: token}
  volumeExtraLabels: {}
  nodeSelector: {}
  tolerations: []
node:
  tolerations: [{operator: Exists}]
storageClasses:
  - {name: hcloud-volumes, defaultStorageClass: true, reclaimPolicy: Delete}

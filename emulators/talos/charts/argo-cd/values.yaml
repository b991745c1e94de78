global:
  image:
    repository: quay.io/argoproj/argocd
    tag: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
crds:
  install: true
controller:
  replicas: 1
server:
  replicas: 1
  service:
    type: ClusterIP
repoServer:
  replicas: 1
applicationSet:
  replicas: 1
dex:
  enabled: true
notifications:
  enabled: true
redis:
  enabled: true
redisSecretInit:
  enabled: true

cloudProvider: aws
autoDiscovery: {}
azureUseManagedIdentityExtension: false
fullnameOverride: ""
secretKeyRefNameOverride: ""
image: {repository: registry.k8s.io/autoscaling/cluster-autoscaler, tag: v1.35.0}
extraArgs: {}
extraEnv: {}
dnsPolicy: ClusterFirst
nodeSelector: {}
tolerations: []

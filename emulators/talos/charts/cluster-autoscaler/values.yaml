cloudProvider: aws
autoDiscovery: {}
autoscalingGroups: []
azureUseManagedIdentityExtension: false
fullnameOverride: ""
secretKeyRefNameOverride: ""
image: {repository: registry.k8s.io/autoscaling/cluster-autoscaler, tag: v1.35.0}
extraArgs: {}
extraEnv: {}
envFromSecret: ""
extraVolumeSecrets: {}
podAnnotations: {}
dnsPolicy: ClusterFirst
nodeSelector: {}
tolerations: []

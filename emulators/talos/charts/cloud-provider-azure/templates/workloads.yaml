{{- $controller := .Values.cloudControllerManager }}
{{- $minor := atoi .Capabilities.KubeVersion.Minor }}
{{- $tag := ternary (printf "v1.%d.0" $minor) "" (and (ge $minor 21) (le $minor 36)) }}
{{- $unknown := "this version of Kubernetes is not supported without an imageTag" }}
{{- $registry := "mcr.microsoft.com/oss/v2/kubernetes" }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: cloud-controller-manager, namespace: kube-system}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels: {component: cloud-controller-manager, tier: control-plane}
  template:
    metadata:
      labels: {component: cloud-controller-manager, tier: control-plane}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      nodeSelector: {{ toJson $controller.nodeSelector }}
      tolerations: {{ toJson $controller.tolerations }}
      containers:
        - name: cloud-controller-manager
          image: {{ $registry }}/azure-cloud-controller-manager:{{ $controller.imageTag | default $tag | required $unknown }}
          args:
            - --cloud-provider=azure
            - {{ print "--cluster-name=" .Values.infra.clusterName | quote }}
            {{- range $flag, $key := dict
              "allocate-node-cidrs" "allocateNodeCidrs" "cloud-config" "cloudConfig"
              "cloud-config-secret-name" "cloudConfigSecretName" "cluster-cidr" "clusterCIDR"
              "configure-cloud-routes" "configureCloudRoutes" "enable-dynamic-reloading" "enableDynamicReloading" }}
            {{- if hasKey $controller $key }}
            - {{ printf "--%s=%v" $flag (get $controller $key) | quote }}
            {{- end }}
            {{- end }}
{{- with .Values.cloudNodeManager }}
{{- if .enabled }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cloud-node-manager, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: cloud-node-manager}
  template:
    metadata:
      labels: {k8s-app: cloud-node-manager}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations:
        - {operator: Exists, effect: NoSchedule}
        - {operator: Exists, effect: NoExecute}
      containers:
        - name: cloud-node-manager
          image: {{ $registry }}/azure-cloud-node-manager:{{ .imageTag | default $tag | required $unknown }}
{{- end }}
{{- end }}

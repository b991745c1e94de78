apiVersion: v1
kind: ServiceAccount
metadata:
  name: cilium
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cilium
spec:
  selector:
    matchLabels: {k8s-app: cilium}
  template:
    metadata:
      labels: {k8s-app: cilium}
      {{- if .Values.rollOutCiliumPods }}
      annotations:
        cilium.io/cilium-configmap-checksum: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
      {{- end }}
    spec:
      serviceAccountName: cilium
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      initContainers:
        - name: clean-cilium-state
          image: quay.io/cilium/cilium:{{ .Chart.AppVersion }}
          envFrom: [{configMapRef: {name: cilium-config}}]
          securityContext:
            capabilities: {add: {{ toJson .Values.securityContext.capabilities.cleanCiliumState }}}
      containers:
        - name: cilium-agent
          image: quay.io/cilium/cilium:{{ .Chart.AppVersion }}
          securityContext:
            capabilities: {add: {{ toJson .Values.securityContext.capabilities.ciliumAgent }}}
          {{- if .Values.k8sServiceHost }}
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: {{ quote .Values.k8sServiceHost }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ quote .Values.k8sServicePort }}}
          {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cilium-operator
spec:
  replicas: {{ .Values.operator.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {io.cilium/app: operator}
  template:
    metadata:
      labels: {io.cilium/app: operator}
    spec:
      hostNetwork: true
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers:
        - name: cilium-operator
          image: quay.io/cilium/operator-generic:{{ .Chart.AppVersion }}
          # So that no two fit on one node.
          ports: [{containerPort: 9963, hostPort: 9963}]
{{- if and .Values.prometheus.enabled .Values.prometheus.serviceMonitor.enabled }}
{{- if not (or .Values.prometheus.serviceMonitor.trustCRDsExist (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1")) }}
{{- fail "a ServiceMonitor needs the Prometheus operator's CRDs" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: cilium-agent
spec:
  selector:
    matchLabels: {k8s-app: cilium}
  endpoints: [{port: metrics}]
{{- end }}

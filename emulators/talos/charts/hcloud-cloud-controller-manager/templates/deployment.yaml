{{- $labels := dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name }}
{{- $env := deepCopy .Values.env }}
{{- if .Values.networking.enabled }}
{{- $_ := set $env "HCLOUD_NETWORK" .Values.networking.network }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Chart.Name }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      hostNetwork: {{ .Values.networking.enabled }}
      dnsPolicy: {{ .Values.dnsPolicy | quote }}
      priorityClassName: system-cluster-critical
      nodeSelector: {{ toJson .Values.nodeSelector }}
      # A node that is not ready is tolerated only once the pod is on it, so the controller waits for the CNI.
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, effect: NoExecute}
        {{- range .Values.additionalTolerations }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: {{ .Chart.Name }}
          image: docker.io/hetznercloud/{{ .Chart.Name }}:{{ .Chart.AppVersion }}
          args:
            - --cloud-provider=hcloud
            {{- if .Values.networking.enabled }}
            - --allocate-node-cidrs=true
            - {{ print "--cluster-cidr=" .Values.networking.clusterCIDR | quote }}
            {{- end }}
          env:
            {{- range $name, $source := $env }}
            - {{ merge (dict "name" $name) $source | toJson }}
            {{- end }}

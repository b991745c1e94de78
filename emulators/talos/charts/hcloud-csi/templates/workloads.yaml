{{- $controller := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "controller" }}
{{- $node := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "node" }}
{{- $labels := list }}
{{- range $key, $value := .Values.controller.volumeExtraLabels }}
{{- $labels = append $labels (print $key "=" $value) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-controller
spec:
  selector:
    matchLabels: {{ toJson $controller }}
  template:
    metadata:
      labels: {{ toJson $controller }}
    spec:
      nodeSelector: {{ toJson .Values.controller.nodeSelector }}
      tolerations: {{ toJson .Values.controller.tolerations }}
      containers:
        - name: hcloud-csi-driver
          image: docker.io/hetznercloud/hcloud-csi-driver:{{ .Chart.AppVersion }}
          env:
            - {name: HCLOUD_VOLUME_EXTRA_LABELS, value: {{ join "," $labels | quote }}}
            - {name: HCLOUD_TOKEN, valueFrom: {secretKeyRef: {{ toJson .Values.controller.hcloudToken.existingSecret }}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node
spec:
  selector:
    matchLabels: {{ toJson $node }}
  template:
    metadata:
      labels: {{ toJson $node }}
    spec:
      tolerations: {{ toJson .Values.node.tolerations }}
      containers:
        - name: hcloud-csi-driver
          image: docker.io/hetznercloud/hcloud-csi-driver:{{ .Chart.AppVersion }}
          securityContext: {privileged: true}
{{- range .Values.storageClasses }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .name }}
  annotations: {storageclass.kubernetes.io/is-default-class: {{ .defaultStorageClass | default false | quote }}}
provisioner: csi.hetzner.cloud
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: {{ .reclaimPolicy | default "Delete" }}
{{- end }}

{{- range .Values.classes }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .name | quote }}
  annotations:
    storageclass.kubernetes.io/is-default-class: {{ empty .location | quote }}
provisioner: disk.csi.azure.com
# A disk lives in one zone, so it is made where its first pod runs.
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  skuName: StandardSSD_LRS
  tags: {{ $.Values.tags | quote }}
  {{- with .location }}
  location: {{ . | quote }}
  {{- end }}
{{- end }}

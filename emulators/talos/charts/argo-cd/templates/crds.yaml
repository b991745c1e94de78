{{- if .Values.crds.install }}
{{- $shortNames := dict "Application" "app" "ApplicationSet" "appset" "AppProject" "appproj" }}
{{- range $kind, $short := $shortNames }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.argoproj.io
  labels:
    app.kubernetes.io/part-of: argocd
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: {{ $kind }}
    plural: {{ lower $kind }}s
    shortNames: [{{ $short }}, {{ $short }}s]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      {{- if eq $kind "Application" }}
      additionalPrinterColumns:
        - {name: Sync Status, type: string, jsonPath: .status.sync.status}
        - {name: Health Status, type: string, jsonPath: .status.health.status}
      {{- end }}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              {{- if eq $kind "Application" }}
              required: [destination, project]
              {{- end }}
{{- end }}
{{- end }}

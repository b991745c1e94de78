{{- $components := dict
  "application-controller" .Values.controller
  "applicationset-controller" .Values.applicationSet
  "dex-server" .Values.dex
  "notifications-controller" .Values.notifications
  "redis" .Values.redis
  "repo-server" .Values.repoServer
  "server" .Values.server }}
{{- range $name, $values := $components }}
{{- if dig "enabled" true $values }}
{{- $stateful := eq $name "application-controller" }}
---
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $stateful }}
metadata:
  name: {{ include "prefix" $ }}-{{ $name }}
  labels: {{- include "labels" (list $ $name) | nindent 4 }}
spec:
  replicas: {{ dig "replicas" 1 $values }}
  {{- if $stateful }}
  serviceName: {{ include "prefix" $ }}-{{ $name }}
  {{- end }}
  selector:
    matchLabels: {{- include "selector" (list $ $name) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" (list $ $name) | nindent 8 }}
    spec:
      {{- include "pod" (list $ $name $values) | nindent 6 }}
          {{- if has $name (list "application-controller" "redis" "repo-server" "server") }}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef:
                  name: argocd-redis
                  key: auth
                  optional: {{ and (ne $name "redis") (not $.Values.redisSecretInit.enabled) }}
          {{- end }}
{{- end }}
{{- end }}

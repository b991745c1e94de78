{{- if .Values.redisSecretInit.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "prefix" . }}-redis-secret-init
  labels: {{- include "labels" (list . "redis-secret-init") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  ttlSecondsAfterFinished: 60
  template:
    metadata:
      labels: {{- include "labels" (list . "redis-secret-init") | nindent 8 }}
    spec:
      restartPolicy: OnFailure
      {{- include "pod" (list . "secret-init" .Values.redisSecretInit) | nindent 6 }}
          command: [argocd, admin, redis-initial-password]
{{- end }}

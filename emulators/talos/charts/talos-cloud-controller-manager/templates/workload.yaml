{{- $labels := dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name }}
apiVersion: talos.dev/v1alpha1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-talos-secrets
spec:
  roles: ["os:reader"]
---
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" .Values.daemonSet.enabled }}
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      hostNetwork: {{ .Values.daemonSet.enabled }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: {{ .Chart.Name }}
          image: ghcr.io/siderolabs/{{ .Chart.Name }}:{{ .Chart.AppVersion }}
          args:
            - --cloud-provider=talos
            - --controllers={{ join "," .Values.enabledControllers }}
          volumeMounts: [{name: talos-secrets, mountPath: /var/run/secrets/talos.dev}]
      volumes:
        - name: talos-secrets
          secret: {secretName: {{ .Release.Name }}-talos-secrets}

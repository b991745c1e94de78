{{/* What every object's name starts with. */}}
{{- define "prefix" -}}
{{- .Values.fullnameOverride | default (ternary .Release.Name (print .Release.Name "-argocd") (contains "argocd" .Release.Name)) -}}
{{- end }}

{{/* These take a list: the root context, then a component's name. */}}
{{- define "selector" -}}
app.kubernetes.io/name: argocd-{{ last . }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- end }}

{{- define "labels" -}}
{{- $chart := (first .).Chart -}}
{{ include "selector" . }}
app.kubernetes.io/component: {{ last . }}
app.kubernetes.io/part-of: argocd
app.kubernetes.io/managed-by: Helm
app.kubernetes.io/version: {{ $chart.AppVersion }}
helm.sh/chart: {{ $chart.Name }}-{{ $chart.Version }}
{{- end }}

{{/* A pod's spec up to its one container's image. Takes the root context, a component's name and its values. */}}
{{- define "pod" -}}
{{- $root := first . -}}
{{- $global := $root.Values.global -}}
nodeSelector: {{ (last .).nodeSelector | default $global.nodeSelector | toJson }}
tolerations: {{ (last .).tolerations | default $global.tolerations | toJson }}
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
containers:
  - name: {{ index . 1 }}
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
    image: {{ print $global.image.repository ":" ($global.image.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}

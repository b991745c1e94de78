{{- if or .Values.autoDiscovery.clusterName .Values.autoscalingGroups }}
{{- $name := .Values.fullnameOverride | default (print .Release.Name "-" .Values.cloudProvider "-" .Chart.Name) }}
{{- $labels := dict "app.kubernetes.io/instance" .Release.Name }}
{{- $keys := dict "ARM_SUBSCRIPTION_ID" "SubscriptionID" "ARM_RESOURCE_GROUP" "ResourceGroup" "ARM_VM_TYPE" "VMType" }}
{{- if not .Values.azureUseManagedIdentityExtension }}
{{- $_ := merge $keys (dict "ARM_TENANT_ID" "TenantID" "ARM_CLIENT_ID" "ClientID" "ARM_CLIENT_SECRET" "ClientSecret") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      dnsPolicy: {{ .Values.dnsPolicy | quote }}
      priorityClassName: system-cluster-critical
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.extraVolumeSecrets }}
      volumes:
        {{- range $volume, $secret := . }}
        - {name: {{ $volume }}, secret: {secretName: {{ $secret.name | default $name }}}}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .Chart.Name }}
          image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
          {{- with .Values.envFromSecret }}
          envFrom: [{secretRef: {name: {{ . }}}}]
          {{- end }}
          {{- with .Values.extraVolumeSecrets }}
          volumeMounts:
            {{- range $volume, $secret := . }}
            - {name: {{ $volume }}, mountPath: {{ required "a Secret needs a mountPath" $secret.mountPath }}}
            {{- end }}
          {{- end }}
          args:
            - --cloud-provider={{ .Values.cloudProvider }}
            {{- range .Values.autoscalingGroups }}
            - {{ list .minSize .maxSize .instanceType .region .name | join ":" | print "--nodes=" | quote }}
            {{- end }}
            {{- range $flag, $value := .Values.extraArgs }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
          env:
            {{- if eq .Values.cloudProvider "azure" }}
            {{- range $variable, $key := $keys }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: {name: {{ $.Values.secretKeyRefNameOverride | default $name }}, key: {{ $key }}}
            {{- end }}
            {{- if .Values.azureUseManagedIdentityExtension }}
            # As in the real chart, this one ignores secretKeyRefNameOverride.
            - name: ARM_USER_ASSIGNED_IDENTITY_ID
              valueFrom:
                secretKeyRef: {name: {{ $name }}, key: UserAssignedIdentityID}
            {{- end }}
            {{- end }}
            {{- range $variable, $value := .Values.extraEnv }}
            - {{ dict "name" $variable "value" (toString $value) | toJson }}
            {{- end }}
{{- end }}

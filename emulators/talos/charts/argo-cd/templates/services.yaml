apiVersion: v1
kind: Service
metadata:
  name: {{ include "prefix" . }}-server
  labels: {{- include "labels" (list . "server") | nindent 4 }}
spec:
  type: {{ .Values.server.service.type | quote }}
  selector: {{- include "selector" (list . "server") | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: 8080}
    - {name: https, port: 443, targetPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "prefix" . }}-repo-server
  labels: {{- include "labels" (list . "repo-server") | nindent 4 }}
spec:
  selector: {{- include "selector" (list . "repo-server") | nindent 4 }}
  ports:
    - {name: tcp-repo-server, port: 8081}

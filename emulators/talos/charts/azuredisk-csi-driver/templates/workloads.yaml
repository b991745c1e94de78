{{- $image := print "mcr.microsoft.com/oss/v2/kubernetes-csi/azuredisk-csi:" .Chart.AppVersion }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.csi.azure.com}
spec: {attachRequired: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: csi-azuredisk-controller}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {app: csi-azuredisk-controller}
  template:
    metadata:
      labels: {app: csi-azuredisk-controller}
    spec:
      hostNetwork: true
      priorityClassName: system-cluster-critical
      {{- if .Values.controller.runOnControlPlane }}
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      {{- end }}
      tolerations: {{ toJson .Values.controller.tolerations }}
      containers:
        - name: azuredisk
          image: {{ $image }}
          # A port of the host, so no two replicas fit on one node.
          ports: [{name: metrics, containerPort: 29604}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: csi-azuredisk-node}
spec:
  selector:
    matchLabels: {app: csi-azuredisk-node}
  template:
    metadata:
      labels: {app: csi-azuredisk-node}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
        - name: azuredisk
          image: {{ $image }}

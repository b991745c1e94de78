apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-oci-node
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-oci-node
rules:
  # It reads its availability domain from its Node.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-oci-node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-oci-node}
subjects:
  - {kind: ServiceAccount, name: csi-oci-node, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: csi-oci-node
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: csi-oci-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: csi-oci-node}
    spec:
      serviceAccountName: csi-oci-node
      priorityClassName: system-node-critical
      # The driver reads the zone label once, so it must not start before the cloud controller has set it.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: topology.kubernetes.io/zone, operator: Exists}]
      tolerations: [{operator: Exists}]
      hostNetwork: true
      dnsPolicy: Default
      containers:
        - name: driver
          image: "{{ .Values.image }}"
          command: [/usr/local/bin/oci-csi-node-driver]
          args: ["--endpoint=unix:///csi/csi.sock", "--nodeid=$(NODE)", "--fss-csi-driver-enabled=false"]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: plugin, mountPath: /csi}
            - {name: devices, mountPath: /dev}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/blockvolume.csi.oraclecloud.com/csi.sock
          volumeMounts:
            - {name: plugin, mountPath: /csi}
            - {name: registry, mountPath: /registration}
      volumes:
        - {name: devices, hostPath: {path: /dev}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: DirectoryOrCreate}}
        - name: plugin
          hostPath: {path: /var/lib/kubelet/plugins/blockvolume.csi.oraclecloud.com, type: DirectoryOrCreate}

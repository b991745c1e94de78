apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: blockvolume.csi.oraclecloud.com
spec:
  fsGroupPolicy: File
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: oci-bv
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: blockvolume.csi.oraclecloud.com
# The driver's default is iSCSI, for which Talos has no tools.
parameters: {attachment-type: paravirtualized}
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-oci-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-oci-controller
rules:
  - {apiGroups: [""], resources: [nodes, pods, serviceaccounts], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, update, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, patch, update]}
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create, patch, update]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattributesclasses]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments, volumeattachments/status]
    verbs: [get, list, watch, patch]
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots, volumesnapshotcontents], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-oci-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-oci-controller}
subjects:
  - {kind: ServiceAccount, name: csi-oci-controller, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-oci-controller
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: csi-oci-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: csi-oci-controller}
    spec:
      serviceAccountName: csi-oci-controller
      priorityClassName: system-cluster-critical
      # Only control planes are in the dynamic group.
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{operator: Exists, effect: NoSchedule}]
      hostNetwork: true
      dnsPolicy: Default
      containers:
        - name: driver
          image: "{{ .Values.image }}"
          command: [/usr/local/bin/oci-csi-controller-driver]
          # It always serves File Storage too, so that needs a socket, though nothing calls it.
          args: ["--endpoint=unix:///csi/csi.sock", "--fss-csi-endpoint=unix:///csi/unused.sock"]
          volumeMounts:
            - {name: config, mountPath: /etc/oci, readOnly: true}
            - {name: sockets, mountPath: /csi}
        {{- range list "provisioner:v6.3.0" "attacher:v4.12.0" "resizer:v2.2.0" }}
        - name: {{ splitList ":" . | first }}
          image: registry.k8s.io/sig-storage/csi-{{ . }}
          args: [--csi-address=/csi/csi.sock, --timeout=120s, --leader-election]
          volumeMounts:
            - {name: sockets, mountPath: /csi}
        {{- end }}
      volumes:
        - {name: config, secret: {secretName: oci-volume-provisioner}}
        - {name: sockets, emptyDir: {}}

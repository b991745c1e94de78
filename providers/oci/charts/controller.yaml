apiVersion: v1
kind: ServiceAccount
metadata:
  name: oci-cloud-controller-manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oci-cloud-controller-manager
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, update, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status, services/status], verbs: [get, patch, update]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch]}
  # For the certificates that a Service's annotations name.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oci-cloud-controller-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: oci-cloud-controller-manager}
subjects:
  - {kind: ServiceAccount, name: oci-cloud-controller-manager, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: oci-cloud-controller-manager
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: oci-cloud-controller-manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oci-cloud-controller-manager}
    spec:
      serviceAccountName: oci-cloud-controller-manager
      priorityClassName: system-cluster-critical
      # Only control planes are in the dynamic group, and no node comes into service until this runs.
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{operator: Exists}]
      hostNetwork: true
      dnsPolicy: Default
      containers:
        - name: controller
          image: "{{ .Values.image }}"
          command: [/usr/local/bin/oci-cloud-controller-manager]
          args:
            - --cloud-provider=oci
            - --cloud-config=/etc/oci/cloud-provider.yaml
            - --leader-elect-resource-lock=leases
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/oci, readOnly: true}
      volumes:
        - {name: config, secret: {secretName: oci-cloud-controller-manager}}

//! Emulated Talos nodes that run real etcd and Kubernetes.

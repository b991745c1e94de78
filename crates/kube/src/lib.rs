//! Kubernetes access, Helm releases and the Argo CD hand-off.

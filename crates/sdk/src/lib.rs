//! Takes one file to a running Talos Linux cluster with Argo CD.

#!/bin/sh
# Runs for each cluster of a wave, with KUBECONFIG and TALOS_CLOUD_CLUSTER set. Any exit but 0 halts the rollout.
set -eu

kubectl get --raw /readyz
kubectl --namespace argocd rollout status deployment/argocd-server --timeout 60s

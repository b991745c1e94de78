#!/usr/bin/env bash
# Rolls a fleet out in the sandbox, wave by wave, with a gate of its own. It needs talos-cloud and jq on the path.
set -euo pipefail
fleet=${1:-$(dirname "$0")/fleet.yaml}

# Without --sandbox, the clusters are real and are billed.
cloud() { talos-cloud --sandbox --file "$fleet" --output json "$@"; }
trap 'talos-cloud --file "$fleet" sandbox stop >&2' EXIT

# Argo CD runs, and every node has one and the same version of Talos.
gate() {
  cloud status --cluster "$1" | jq --exit-status '.argocd.ready and ([.nodes[].talosVersion] | unique | length == 1)'
}

plan=$(cloud plan)
jq --raw-output '"The plan has \(.changes | length) changes."' <<<"$plan"
mapfile -t waves < <(jq --raw-output '.waves[].name' <<<"$plan")

# A rollout skips what is done, but knows nothing of this gate. So every run asks the gate of every wave again.
for wave in "${waves[@]}"; do
  cloud rollout --yes --wave "$wave" --approve "$wave" | jq --raw-output --unbuffered '
    if .event == "phase" and .cluster then "\(.cluster): \(.phase)"
    elif .event == "result" and (.ok | not) then "Halted: \(.error.message)"
    else empty end'

  for cluster in $(jq --raw-output --arg wave "$wave" '.waves[] | select(.name == $wave).clusters[].name' <<<"$plan"); do
    if ! gate "$cluster" >/dev/null; then
      echo "Halted: $cluster has failed the gate."
      exit 1
    fi
  done
  echo "The wave $wave has passed."
done

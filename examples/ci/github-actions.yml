# Plans a fleet on each pull request, and rolls it out on merge. Copy it to .github/workflows/ in the repository that
# holds fleet.yaml, whose waves are named `canary` and `production`. docs/ci.md says what to set up first.
name: Clusters

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  STATE: s3://${{ vars.STATE_BUCKET }}/clusters
  AWS_REGION: ${{ vars.STATE_REGION }}

# One rollout at a time, and never one that cuts another short.
concurrency:
  group: clusters-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  plan:
    # A plan opens the clusters' keys and runs the commands that the files name, so a fork gets none.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    # It has talos-cloud on its path, and an address that `network.adminCidrs` lists.
    runs-on: self-hosted
    environment: plan
    steps:
      - uses: actions/checkout@v5
      - run: talos-cloud validate -f fleet.yaml
      - name: Plan
        env: &credentials
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          TALOS_CLOUD_STATE_KEY: ${{ secrets.TALOS_CLOUD_STATE_KEY }}
        run: |
          talos-cloud plan -f fleet.yaml --state "$STATE" | tee "$RUNNER_TEMP/plan.txt"
          sed 's/^/    /' "$RUNNER_TEMP/plan.txt" >>"$GITHUB_STEP_SUMMARY"

  canary:
    if: github.event_name == 'push'
    runs-on: self-hosted
    environment: canary
    steps:
      - uses: actions/checkout@v5
      # With exec, a job that is cancelled stops the run, which gives up its locks.
      - name: Roll out the canary wave
        env: *credentials
        run: exec talos-cloud rollout -f fleet.yaml --state "$STATE" --yes --wave canary

  production:
    needs: canary
    runs-on: self-hosted
    # Its required reviewers give the approval.
    environment: production
    steps:
      - uses: actions/checkout@v5
      - name: Roll out the rest
        env: *credentials
        run: exec talos-cloud rollout -f fleet.yaml --state "$STATE" --yes --approve production

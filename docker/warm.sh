#!/bin/bash
# Fill numba's cache, by running small simulated studies that use the common models and tests.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

latentbold demo demo
for correction in cluster_mass peak_permutation tfce; do
    printf '[group.%s]\ncorrection = "%s"\npermutations = 50\n' "$correction" "$correction"
done >> demo/bids/code/latentbold.toml
printf '[group.slope]\ncovariates = "rl.alpha"\npermutations = 50\n' >> demo/bids/code/latentbold.toml
latentbold demo/bids demo/results group --no-report

for template in charpentier2020 dunne2016; do
    latentbold simulate "$template" "$template" --participants 7 --runs 2
    latentbold "$template" "$template-results" group --no-report
done

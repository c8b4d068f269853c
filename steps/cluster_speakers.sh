#!/usr/bin/env bash
# Copy a data directory, adding spk2cluster for steps/train_map.sh --by cluster.
# Run it without arguments for its usage. The code is in pyaccent/steps/cluster_speakers.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" cluster-speakers "$@"

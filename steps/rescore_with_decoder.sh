#!/usr/bin/env bash
# Add the costs of Whisper's decoder to each lattice's best paths, and prune the others.
# Run it without arguments for its usage. The code is in pyaccent/steps/rescore_with_decoder.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" rescore-with-decoder "$@"

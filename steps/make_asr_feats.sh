#!/usr/bin/env bash
# Copy a data directory and add the recogniser's features and per-speaker CMVN statistics.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_asr_feats.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-asr-feats "$@"

#!/usr/bin/env bash
# Copy a data directory and add normalised PLP features with deltas.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_accent_feats.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-accent-feats "$@"

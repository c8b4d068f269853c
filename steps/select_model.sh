#!/usr/bin/env bash
# Copy a system with one group's model as its final.mdl, for Kaldi's own scripts.
# Run it without arguments for its usage. The code is in pyaccent/steps/select_model.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" select-model "$@"

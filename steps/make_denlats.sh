#!/usr/bin/env bash
# Decode training data with a unigram model of its transcripts, for steps/train_mmi.sh.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_denlats.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-denlats "$@"

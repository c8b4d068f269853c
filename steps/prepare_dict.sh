#!/usr/bin/env bash
# Make a Kaldi dictionary directory from --lexicon, or from CMUdict for the sources' words.
# Run it without arguments for its usage. The code is in pyaccent/steps/prepare_dict.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" prepare-dict "$@"

#!/usr/bin/env bash
# Write each utterance's posteriors to posteriors.ark, and its accent or `unknown` to `hyp`.
# Run it without arguments for its usage. The code is in pyaccent/steps/decide_accents.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" decide-accents "$@"

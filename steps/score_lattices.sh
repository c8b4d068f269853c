#!/usr/bin/env bash
# Write the hypotheses to `hyp`, and their word errors by utterance and by speaker.
# Run it without arguments for its usage. The code is in pyaccent/steps/score_lattices.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" score-lattices "$@"

#!/usr/bin/env bash
# Score each utterance under each accent, and write the scores to scores.ark.
# Run it without arguments for its usage. The code is in pyaccent/steps/score_accents.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" score-accents "$@"

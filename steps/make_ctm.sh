#!/usr/bin/env bash
# Write `ctm`: recording, channel, start, duration, word and, after consensus, confidence.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_ctm.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-ctm "$@"

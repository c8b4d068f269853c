#!/usr/bin/env bash
# Classify a random clip of each duration from each labelled utterance that is long enough.
# Run it without arguments for its usage. The code is in pyaccent/steps/test_clips.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" test-clips "$@"

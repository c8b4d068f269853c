#!/usr/bin/env bash
# Synthesise the demo corpus. No two utterances share a sentence, and no two folds a voice.
# Run it without arguments for its usage. The code is in pyaccent/steps/synthesise_demo.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" synthesise-demo "$@"

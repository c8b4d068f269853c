#!/usr/bin/env bash
# Give transcripts the base model's capitals and punctuation, and cut long utterances.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_whisper_targets.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-whisper-targets "$@"

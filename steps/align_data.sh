#!/usr/bin/env bash
# Force-align transcripts with their audio, and copy the model beside the alignments.
# Run it without arguments for its usage. The code is in pyaccent/steps/align_data.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" align-data "$@"

#!/usr/bin/env bash
# Export a back end and its systems as a model for pyaccent classify.
# Run it without arguments for its usage. The code is in pyaccent/steps/export_accent_model.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" export-accent-model "$@"

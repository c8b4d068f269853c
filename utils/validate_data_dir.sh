#!/usr/bin/env bash
# Check that both pyaccent and Kaldi can use a data directory, and that its audio decodes.
# Run it without arguments for its usage. The code is in pyaccent/steps/validate_data_dir.py.
exec "$(dirname "$(readlink -f "$0")")/run_step.sh" "$0" validate-data-dir "$@"

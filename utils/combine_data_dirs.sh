#!/usr/bin/env bash
# Combine data directories. The last argument is the output.
# Run it without arguments for its usage. The code is in pyaccent/steps/combine_data_dirs.py.
exec "$(dirname "$(readlink -f "$0")")/run_step.sh" "$0" combine-data-dirs "$@"

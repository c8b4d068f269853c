#!/usr/bin/env bash
# Split a data directory into even parts for parallel jobs, as DATA_DIR/splitN/1 to N.
# Run it without arguments for its usage. The code is in pyaccent/steps/split_data_dir.py.
exec "$(dirname "$(readlink -f "$0")")/run_step.sh" "$0" split-data-dir "$@"

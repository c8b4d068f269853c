#!/usr/bin/env bash
# Replace the scores of a lang directory's pruned language model by those of its full one.
# Run it without arguments for its usage. The code is in pyaccent/steps/rescore_lattices.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" rescore-lattices "$@"

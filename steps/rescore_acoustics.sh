#!/usr/bin/env bash
# Replace lattices' acoustic scores by those of another model, which is faster than decoding.
# Run it without arguments for its usage. The code is in pyaccent/steps/rescore_acoustics.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" rescore-acoustics "$@"

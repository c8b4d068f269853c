#!/usr/bin/env bash
# Write the index of each frame's best Gaussian to indices.ark, one sequence per utterance.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_index_seqs.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-index-seqs "$@"

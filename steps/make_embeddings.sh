#!/usr/bin/env bash
# Copy a data directory, with embeddings as its features.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_embeddings.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-embeddings "$@"

#!/usr/bin/env bash
# Installs conda-forge's Kaldi in .kaldi, as the oracle for tests and the peer for benchmarks.
set -euo pipefail
cd "$(dirname "$0")/.."
[ ! -x .kaldi/bin/copy-feats ] || exit 0

for conda in micromamba mamba conda; do
  if command -v "$conda" >/dev/null; then
    exec "$conda" create --yes --quiet --prefix "$PWD/.kaldi" --override-channels \
      --channel conda-forge 'kaldi=5.5.1172=cpu*'
  fi
done
echo "error: install micromamba or conda first, or set KALDI_BIN to Kaldi's programs." >&2
exit 1

#!/usr/bin/env bash
# Installs PyTorch, transformers and faster-whisper in .transformers, as an oracle for tests and
# peers for benchmarks.
# On Linux, point pip at PyTorch's CPU builds first, or it takes gigabytes of CUDA.
set -euo pipefail
cd "$(dirname "$0")/.."
packages=(torch==2.13.0 transformers==5.27.1 soundfile soxr
  faster-whisper==1.2.1 whisper-normalizer==1.1.1 jiwer==4.0.0)
[ "$(cat .transformers/installed 2>/dev/null)" != "${packages[*]}" ] || exit 0

.venv/bin/python -m venv .transformers
.transformers/bin/python -m pip install --quiet --disable-pip-version-check "${packages[@]}"
echo "${packages[*]}" >.transformers/installed

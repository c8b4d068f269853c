#!/usr/bin/env bash
# Times pyaccent's tools and steps against Kaldi's, as whole commands, and prints the table.
# Usage: benchmarks/run.sh [SPEECH_DIR] [--accents CORPUS] [--transcribed CORPUS] [--kaldi-egs DIR]
#                          [--hours 3] [--only PATTERN] [--work-dir DIR]    (more under --help)
#        benchmarks/run.sh large SPEECHOCEAN_DIR TEXT_FILE
#        benchmarks/run.sh models classify|transcribe MODEL_DIR AUDIO_DIR [--files 200] [--peer ID]
#        benchmarks/run.sh whisper SPEECHOCEAN_DIR CALL [--files 50] [--seconds N] [--cores 1 2]
#        benchmarks/run.sh whisper_noise COMMON_VOICE_DIR MUSIC_DIR [--files 8] [--model ID]
#        benchmarks/run.sh exported_wer MODEL_DIR DATA_DIR SCORE_DIR [--stride N]
#        benchmarks/run.sh other_speech MODEL_DIR [--other-text DIR] [--unseen DIR] [--music FILE...]
#        benchmarks/run.sh long_audio RECORDING [--classifier MODEL...] [--recogniser MODEL...]
#        benchmarks/run.sh alignment MODEL_DIR DATA_DIR [--speakers N]
#        benchmarks/run.sh g2p [--words N]
#        benchmarks/run.sh diarisation [--calls DIR] [--corpora CORPUS...] [--music DIR] [--partitioner DIR]
#        benchmarks/run.sh cluster WORK_DIR LAUNCHER
# whisper, whisper_noise and --peer require tests/install_transformers.sh.
# SPEECH_DIR is any directory of audio files, repeated as needed; without one, synthetic speech is used.
# Kaldi is taken from $KALDI_BIN, .kaldi or PATH, and installed in .kaldi if it is not found.
# benchmarks/README.md has the method and the results.
set -euo pipefail
root=$(cd -P "$(dirname "$0")/.." && pwd)
"$root/utils/setup.sh"
. "$root/path.sh"

case ${1:-} in
  # These do not need Kaldi's binaries.
  alignment | g2p | models | whisper | whisper_noise | exported_wer | diarisation | other_speech | long_audio | cluster) PYTHONPATH=$root exec python -m "benchmarks.$1" "${@:2}" ;;
esac

export PATH=$PATH:${KALDI_BIN:-$root/.kaldi/bin}
command -v gmm-global-acc-stats >/dev/null || "$root/tests/install_kaldi.sh"
module=speed
case ${1:-} in large) module=$1 && shift ;; esac
PYTHONPATH=$root exec python -m "benchmarks.$module" "$@"

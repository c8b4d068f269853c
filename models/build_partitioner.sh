#!/usr/bin/env bash
# Trains the partitioner that ships with the package, from scratch. Speakers of fold 1, and every
# second music file, are held out. pyaccent/diarisation/builtin/README.md lists the data.
#
# Usage: models/build_partitioner.sh <common-voice-dir> <music-dir> <work-dir> <out-dir>
#  e.g.: models/build_partitioner.sh common-voice music exp/builtin pyaccent/diarisation/builtin

set -euo pipefail

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 4 ] || exit_with_usage
corpus_dir=$1 music_dir=$2 work_dir=$3 out_dir=$4

"$root"/local/prepare_corpus.sh "$corpus_dir" "$work_dir/all"
grep -v ' 1$' "$work_dir/all/spk2fold" >"$work_dir/training_speakers"
"$root"/utils/subset_data_dir.sh --spk-list "$work_dir/training_speakers" "$work_dir/all" "$work_dir/train"
"$root"/steps/train_partitioner.sh --from-scratch true --detector-iters 2200 --embedder-iters 2400 \
  --music "$music_dir" "$work_dir/train" "$work_dir/partitioner"
mkdir -p "$out_dir"
cp "$work_dir"/partitioner/{partitioner.json,weights.safetensors} "$out_dir"

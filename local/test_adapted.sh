#!/usr/bin/env bash
# Decodes the test set with an adapted system, and scores it. The fMLLR transforms and the LM weight
# are those of <base-system>, so that only the models differ between the rows of Table 2.
#
# Usage: local/test_adapted.sh [--option value]... <data-dir> <base-system> <model-system> <out-system>
#  e.g.: local/test_adapted.sh data/asr/plp/test exp/asr/hlda exp/asr/accent_aware exp/asr/accent_aware
# Takes --nj, --cmd, and:
#   --labelled-data DIR   decode this copy of <data-dir>, whose labels select the models
#   --dev-data DIR        also decode and score this labelled dev set
#   --graph DIR           decode with this graph in place of <base-system>'s
#   --new-transforms BOOL estimate the fMLLR transforms, for a model with other features
#   --rescore BOOL        rescore the lattices of <base-system> in place of decoding
#   --accent NAME         decode every speaker with this accent's model
#   --beam X              as for steps/decode_data.sh, like the next five
#   --max-active N
#   --lattice-beam X
#   --acoustic-scale X
#   --cmllr-passes N
#   --mllr-tau X

set -euo pipefail
labelled_data=
dev_data=
graph=
new_transforms=false
rescore=false
accent=
acoustic_scale=

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 4 ] || exit_with_usage
data=$1 base=$2 model=$3 system=$4
model_options=(--accent="$accent" ${acoustic_scale:+--acoustic-scale "$acoustic_scale"})

for set in test ${dev_data:+dev}; do
  if [ "$set" = dev ]; then data=$dev_data labelled_data=$dev_data; fi
  inputs=("${graph:-$base/graph_$set}" "${labelled_data:-$data}" "$model")
  if [ "$rescore" = true ]; then
    "$root"/steps/rescore_acoustics.sh "${model_options[@]}" "${inputs[@]}" "$base/decode_$set" "$system/decode_$set"
  else
    transforms=
    if [ "$new_transforms" = false ] && [ -f "$base/final.alimdl" ]; then transforms=$base/decode_$set; fi
    "$root"/steps/decode_data.sh "${step_options[@]}" "${model_options[@]}" ${transforms:+--transforms "$transforms"} \
      "${inputs[@]}" "$system/decode_$set"
  fi
  "$root"/steps/score_lattices.sh --nj "$nj" --tuned "$base/score_dev" \
    "$data" "$base/graph_$set" "$system/decode_$set" "$system/score_$set"
done

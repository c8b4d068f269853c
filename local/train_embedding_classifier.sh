#!/usr/bin/env bash
# Embeds a corpus, trains a linear classifier on train and dev, and classifies dev and test.
# The scores of train and dev come from cross-validation, in <system-dir>/held_out.
#
# Usage: local/train_embedding_classifier.sh [--option value]... <corpus-feats-dir> <data-dir> \
#          <extractor-dir> <embeddings-dir> <system-dir>
#  e.g.: local/train_embedding_classifier.sh data/plp data exp/background data/supervectors exp/supervector
# <data-dir> holds dev/ and test/. Takes --nj, --cmd, --fold, and:
#   --copies N     as for steps/make_embeddings.sh
#   --penalty X    as for steps/train_linear.sh
#   --priors NAME  as for steps/train_backend.sh
#   --abstain X, --false-rejection X  as for steps/train_backend.sh

set -euo pipefail
copies=
penalty=
priors=
abstain=
false_rejection=

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 5 ] || exit_with_usage
corpus_feats=$1 data=$2 extractor=$3 embeddings=$4 system=$5
sets=$data/${system##*/}_sets

"$root"/steps/make_embeddings.sh "${jobs[@]}" "$corpus_feats" "$extractor" "$embeddings"
"$root"/steps/make_embeddings.sh "${jobs[@]}" --crops=true ${copies:+--copies "$copies"} \
  "$corpus_feats" "$extractor" "${embeddings}_crops"
for set in train dev test; do
  "$root"/utils/select_set.sh --fold "${fold:-0}" "$embeddings" $set "$sets/$set"
done
"$root"/steps/train_linear.sh "${jobs[@]}" ${penalty:+--penalty "$penalty"} --crops "${embeddings}_crops" \
  "$extractor" "$sets/train" "$sets/dev" "$system"
"$root"/steps/train_backend.sh ${priors:+--priors "$priors"} ${abstain:+--abstain "$abstain"} \
  ${false_rejection:+--false-rejection "$false_rejection"} "$system/held_out" "$system/held_out" "$system/backend"
"$root"/steps/decide_accents.sh "$data/dev" "$system/backend" "$system/held_out" "$system/decide_dev"
"$root"/steps/score_accents.sh "${jobs[@]}" "$sets/test" "$system" "$system/scores_test"
"$root"/steps/decide_accents.sh "$data/test" "$system/backend" "$system/scores_test" "$system/decide_test"

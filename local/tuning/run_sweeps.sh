#!/usr/bin/env bash
# Stage 9: the first paper's sweeps, scored on dev, for its Figures 1 to 6 and Table 1.
#
# Usage: local/tuning/run_sweeps.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/tuning/run_sweeps.sh --sweep-orders "64 128" data exp
# Needs stages 2 to 5. conf/paper.conf shows how to write the three sweep_ settings.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare sweep_orders sweep_mmi sweep_gt mmi_e

root=$(cd -P "$(dirname "$0")/../.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
. "$root/local/accent_options.sh"
data=$1${fold:+/fold$fold} exp=$2${fold:+/fold$fold}
sweep=$exp/sweep

stage 9 "Sweep GMM orders, the MMI constant E, and tokenizers" || exit 0
[ -n "$sweep_orders$sweep_mmi$sweep_gt" ] || echo "Skipped: the sweep_ settings are empty." >&2

# Sweeps share models. A step whose output is up to date returns at once.
for order in $sweep_orders; do
  [[ $order =~ ^[0-9]+$ ]] || exit_with_error 2 "sweep_orders takes whole numbers, not '$order'."
  "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$order" "$data/train" "$sweep/ml_$order"
  "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$order" --hlda-dir "$exp/hlda" \
    "$data/train" "$sweep/ml_hlda_$order"
  for system in "ml_$order" "ml_hlda_$order"; do
    "$root"/local/score_classifier.sh "${scoring_options[@]}" --sets dev "$data" "$sweep/$system"
  done
done

for name in $sweep_mmi; do
  [[ $name =~ ^([0-9]+)_e([0-9.]+)$ ]] ||
    exit_with_error 2 "sweep_mmi takes <order>_e<E>, such as 256_e5, not '$name'."
  order=${BASH_REMATCH[1]} e=${BASH_REMATCH[2]}
  "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$order" --hlda-dir "$exp/hlda" \
    "$data/train" "$sweep/ml_hlda_$order"
  "$root"/steps/train_accent_mmi.sh "${mmi_options[@]}" --e "$e" \
    "$data/train" "$data/dev" "$sweep/ml_hlda_$order" "$sweep/mmi_hlda_$name"
  "$root"/local/score_classifier.sh "${scoring_options[@]}" --sets dev "$data" "$sweep/mmi_hlda_$name"
done

for name in $sweep_gt; do
  [[ $name != *_mmi_*_ai && $name =~ ^([0-9]+)(_mmi)?_([0-9])gram_(ad|ai)$ ]] ||
    exit_with_error 2 "sweep_gt takes <order>[_mmi]_<n>gram_ad or <order>_<n>gram_ai, not '$name'."
  order=${BASH_REMATCH[1]} ngram=${BASH_REMATCH[3]}
  case $name in
    *_ai) tokenizer=$sweep/shared_$order shared=true ;; # one GMM for all accents
    *) tokenizer=$sweep/ml_hlda_$order shared=false ;;
  esac
  "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$order" --hlda-dir "$exp/hlda" \
    --shared=$shared "$data/train" "$tokenizer"
  if [[ $name = *_mmi_* ]]; then
    tokenizer=$sweep/mmi_hlda_${order}_e$mmi_e
    "$root"/steps/train_accent_mmi.sh "${mmi_options[@]}" \
      "$data/train" "$data/dev" "$sweep/ml_hlda_$order" "$tokenizer"
  fi
  "$root"/steps/make_index_seqs.sh "${jobs[@]}" "$data/train" "$tokenizer" "$tokenizer/indices_train"
  "$root"/steps/train_index_lms.sh "${jobs[@]}" --ngram "$ngram" \
    "$data/train" "$tokenizer/indices_train" "$sweep/gt_$name"
  "$root"/local/score_classifier.sh "${scoring_options[@]}" --sets dev "$data" "$sweep/gt_$name"
done

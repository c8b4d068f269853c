#!/usr/bin/env bash
# Stage 22.3: a language model for each region. It has shown no gain on real speech.
#
# Usage: local/tuning/run_regional_lm.sh [--option value]... <data-dir> <exp-dir>
# Needs stages 11 to 22. run.sh runs it if the setting `adaptations` names regional_lm.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare lm_max_ngrams accent_rescore

root=$(cd -P "$(dirname "$0")/../.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
data=$1${fold:+/fold$fold}/asr exp=$2${fold:+/fold$fold}/asr

stage 22.3 "Adapt the language model to each region" || exit 0
has_regions "$exp" || skip_stage "the training set has fewer than two regions" || exit 0
[ "$accent_rescore" = false ] ||
  exit_with_error 2 "this decodes with new graphs, so its baseline must be decoded too. Rerun from stage 21 with accent_rescore=false."
base=$(resolve_link "$exp/base" 15)
train=$(resolve_link "$data/base_train" 15)
feats=${train%/*}
. "$root/local/asr_options.sh" "${feats##*/}"
. "$root/local/adaptation_options.sh"

"$root"/steps/adapt_lm.sh "$feats/train" "$feats/dev" "${lm:-$data/lm}" "$exp/lms"
"$root"/steps/make_accent_graphs.sh --max-ngrams "$lm_max_ngrams" --lms "$exp/lms" \
  "$data/dict_probs" "${lm:-$data/lm}" "$base" "$exp/regional_lm/graph_test"
"$root"/local/test_adapted.sh "${adapted_options[@]}" \
  --graph "$exp/regional_lm/graph_test" "$feats/test" "$base" "$exp/mmie" "$exp/regional_lm"

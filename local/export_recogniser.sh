#!/usr/bin/env bash
# Exports the final recogniser for `pyaccent transcribe`: the system that exp/asr/final links to.
# A run that stops before stage 23 exports the system of stage 15.2, if it has one.
# The model then transcribes each test utterance as a separate file, for the row `exported`.
#
# Usage: local/export_recogniser.sh [--option value]... <data-dir> <exp-dir> <model-dir>
#  e.g.: local/export_recogniser.sh data exp exp/asr_model

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type accent_rule decoder_weight decoder_width

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 3 ] || exit_with_usage
load_settings "$1"
data=$1${fold:+/fold$fold}/asr corpus_exp=$2 exp=$2${fold:+/fold$fold}/asr model_dir=$3

if reaches_stage 23.1; then
  export_stage=23.1
elif reaches_stage 23; then
  export_stage=23
elif reaches_stage 15.2 && [ -L "$exp/final_decoder" ]; then
  export_stage=15.2
else
  exit 0
fi
stage $export_stage "Export the recogniser" || exit 0

base=$(resolve_link "$exp/base" 15)
train=$(resolve_link "$data/base_train" 15)
feats=${train%/*}
. "$root/local/asr_options.sh" "${feats##*/}"

options=("${search_options[@]}") tuned_system=$exp/consensus
if [ $export_stage = 15.2 ]; then
  final=$base
  options+=(--mllr=false)
else
  final=$(resolve_link "$exp/final" 18)
  options+=(--mllr=true)
  if [ -L "$exp/final_classifier" ] && [ "$feature_type" != corpus ]; then
    classifier=$(resolve_link "$exp/final_classifier" 23)
    [ "${classifier##*/}" = region_model ] || accent_rule=sum # as in stage 23.1
    options+=(--accent-model "$classifier" --accent-rule "$accent_rule")
  fi
fi
if [ "$feats" = "$data/encoder" ]; then options+=(--encoder "$exp/encoder_lda"); fi
if [ -L "$exp/final_decoder" ]; then
  tuned_system=$exp/decoder
  options+=(--decoder "$corpus_exp/asr_decoder" --decoder-weight "$decoder_weight"
    --decoder-width "$decoder_width" --decoder-acoustic-scale "$decode_acoustic_scale")
fi

"$root"/steps/export_asr_model.sh "${options[@]}" --train-data "$feats/train" --dev-data "$feats/dev" \
  "$final" "$data/lang_probs_test" "$base/graph_test" "$tuned_system/score_dev" builtin "$model_dir"
[ "$feature_type" != corpus ] || skip_stage "the test of the exported model needs audio" || exit 0
"$root"/steps/score_asr_model.sh --nj "$nj" "$model_dir" "$feats/test" "$exp/exported/score_test"
printf 'Try the model with:\n  . %q; pyaccent transcribe %q AUDIO...\n' "$root/path.sh" "$model_dir" >&2

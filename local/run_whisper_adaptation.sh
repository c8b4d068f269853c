#!/usr/bin/env bash
# Stages 23.5 and 23.6: the second paper's design on Whisper, with LoRA adapters in place of MAP.
#
# Usage: local/run_whisper_adaptation.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_whisper_adaptation.sh --whisper openai/whisper-small data exp
# Needs PyTorch and stage 11; stage 23.6 takes its accent classifier from stage 23 or 23.1.
# Takes the options of run.sh, and any setting as --name value.
# The models are in exp/asr/whisper_*/model, and pyaccent transcribe runs them.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type whisper whisper_epochs whisper_rank whisper_learning_rate whisper_tau \
  whisper_min_minutes

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
data=$1${fold:+/fold$fold}/asr/$feature_type exp=$2${fold:+/fold$fold}/asr

[ -n "$whisper" ] || exit 0
lora_options=("${jobs[@]}" --epochs "$whisper_epochs" --rank "$whisper_rank" --learning-rate "$whisper_learning_rate")

if stage 23.5 "Adapt Whisper to all accents"; then
  "$root"/steps/prepare_whisper_model.sh "${jobs[@]}" "$whisper" "$data/dev" "$exp/whisper_stock"
  "$root"/steps/make_whisper_targets.sh "${jobs[@]}" "$exp/whisper_stock" "$data/train" "$exp/whisper_targets"
  "$root"/steps/train_whisper_adapter.sh "${lora_options[@]}" \
    "$exp/whisper_stock" "$data/train" "$exp/whisper_targets" "$exp/whisper_adapter"
  "$root"/steps/merge_whisper_adapter.sh "${jobs[@]}" \
    "$exp/whisper_stock" "$exp/whisper_adapter" "$data/train" "$data/dev" "$exp/whisper_pooled"
  for system in whisper_stock whisper_pooled; do
    "$root"/steps/score_whisper_model.sh "${jobs[@]}" "$exp/$system/model" "$data/test" "$exp/$system/score_test"
  done
fi

if stage 23.6 "Adapt Whisper to each accent" &&
  { [ -L "$exp/final_classifier" ] || skip_stage "it needs two or more regions, and stage 23"; }; then
  "$root"/steps/train_accent_adapters.sh "${lora_options[@]}" --tau "$whisper_tau" --min-minutes "$whisper_min_minutes" \
    "$exp/whisper_pooled" "$data/train" "$exp/whisper_targets" "$data/dev" "$exp/whisper_accent_adapters"
  "$root"/steps/select_accent_adapters.sh "${jobs[@]}" --accent-model "$(resolve_link "$exp/final_classifier" 23)" \
    "$exp/whisper_pooled" "$exp/whisper_accent_adapters" "$data/dev" "$exp/whisper_accent"
  "$root"/steps/score_whisper_model.sh "${jobs[@]}" "$exp/whisper_accent/model" "$data/test" "$exp/whisper_accent/score_test"
fi

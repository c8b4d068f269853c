#!/usr/bin/env bash
# Reports on the systems that the settings train and that have results, in <exp-dir>/results.
# To report a system of your own, add it to the lists below.
#
# Usage: local/make_report.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/make_report.sh --fold all data exp

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare gt_variants sweep_orders sweep_mmi sweep_gt asr_pitch asr_splice asr_speeds asr_encoder \
  partner_splice accent_variants adaptations whisper

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
corpus_data=$1 corpus_exp=$2

classifiers="ml ml_hlda mmi_hlda gt_mmi_ad"
[ "$gt_variants" = false ] || classifiers+=" gt_ml_ad gt_ml_ai gt_mmi_units"
classifiers+=" gt_mmi_hlda"
for order in $sweep_orders; do classifiers+=" sweep/ml_$order sweep/ml_hlda_$order"; done
for name in $sweep_mmi; do classifiers+=" sweep/mmi_hlda_$name"; done
for name in $sweep_gt; do classifiers+=" sweep/gt_$name"; done
embedding_systems=$(list_embedding_systems "$corpus_data")
classifiers+=${embedding_systems:+ $embedding_systems fusion}

# Arguments: a recogniser under exp/asr; optionally the second paper's table that it belongs in
# (5 is past the paper), the system that its p-value is against, and the name of its row.
add_recogniser() {
  [ -f "$exp/asr/$1/score_test/step.json" ] || [ -f "$exp/asr/$1/tables.json" ] || return 0
  system_dirs+=("$exp/asr/$1")
  [ $# = 1 ] || printf 'table %s\nagainst %s\nname %s\n' "$2" "$3" "${4:-$1}" >"$exp/asr/$1/.row"
}

system_dirs=()
for number in $(list_folds "$corpus_data"); do
  exp=$corpus_exp/fold$number data=$corpus_data/fold$number
  [ "$number" != 0 ] || exp=$corpus_exp data=$corpus_data
  for system in $classifiers; do
    if [ -f "$exp/$system/decide_dev/step.json" ]; then system_dirs+=("$exp/$system"); fi
  done

  # Each of these is compared with the row before it.
  add_recogniser tri
  [ "$asr_pitch" = false ] || add_recogniser pitch
  add_recogniser sat
  [ "$asr_splice" = 0 ] || add_recogniser hlda
  [ -z "$asr_speeds" ] || add_recogniser speed
  [ "$asr_encoder" = false ] || add_recogniser encoder_feats
  add_recogniser mllr
  add_recogniser gender
  add_recogniser mmie
  [ ! -f "$data/asr/lang_probs_test/full.arpa" ] || add_recogniser rescored
  add_recogniser consensus
  [ "$partner_splice" = 0 ] || add_recogniser combined
  [ "$asr_encoder" = false ] || [ ! -L "$exp/asr/final_decoder" ] || add_recogniser decoder '' encoder_feats
  [ "$asr_encoder" = false ] || add_recogniser encoder_stock '' none

  add_recogniser regions
  add_recogniser one_region 2 none
  add_recogniser equal_hours 2 one_region
  add_recogniser pooled_ml 2 one_region
  add_recogniser pooled 2 pooled_ml
  if [ -f "$exp/asr/regions/regions" ] && has_regions "$exp/asr"; then
    region_number=0
    while IFS= read -r region; do
      region_number=$((region_number + 1))
      add_recogniser "adapt$region_number" 2 pooled "${region}_adapt"
    done <"$exp/asr/regions/regions"
  fi
  add_recogniser accent_aware 2 pooled
  for variant in $accent_variants; do add_recogniser "aware_$variant" 2 pooled; done
  if [ -n "$whisper" ]; then
    add_recogniser whisper_stock 2 none
    add_recogniser whisper_pooled 2 whisper_stock
    add_recogniser whisper_accent 2 whisper_pooled
  fi
  for system in $adaptations; do add_recogniser "$system" 5 pooled; done
  if [ "$(list_folds "$corpus_data" | grep -c .)" = 1 ]; then # only the first fold is exported
    exported_system=$(readlink "$exp/asr/final") || true
    [ "$exported_system" != mmie ] || exported_system=consensus
    [ ! -L "$exp/asr/final_decoder" ] || exported_system=decoder
    add_recogniser exported '' "${exported_system:-none}"
  fi
  add_recogniser true_segments 4 none
  add_recogniser speaker_id 4 show_id
  add_recogniser show_id 4 true_segments
  for tables in partition lexicons lms; do add_recogniser $tables; done
done

current_dirs=()
[ ${#system_dirs[@]} = 0 ] || indices=$("$root"/utils/run_step.sh "$0" select-current-systems \
  --fold-count "$(list_folds "$corpus_data" | grep -c .)" -- "${system_dirs[@]}")
for index in ${indices-}; do current_dirs+=("${system_dirs[index]}"); done
[ ${#current_dirs[@]} != 0 ] ||
  exit_with_error 1 "no system has results yet. Start from --stage $(has_accents "$corpus_data" && echo 2 || echo 11)."
[ ! -f "$corpus_data/audited/audit.json" ] || current_dirs+=("$corpus_data/audited")

list_settings >"$corpus_exp/settings.txt"
"$root"/steps/make_accent_report.sh --settings-file "$corpus_exp/settings.txt" "${current_dirs[@]}" "$corpus_exp/results"
printf '\nThe results are in %s.\n' "$corpus_exp/results" >&2

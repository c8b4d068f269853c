#!/usr/bin/env bash
# More of stage 15: also train on the speech at other speeds. It has shown no gain.
#
# Usage: local/tuning/run_speed_perturbation.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/tuning/run_speed_perturbation.sh --asr-speeds "0.9 1.1" data exp
# Needs stages 11 to 15. run.sh runs it, and builds on its system, if asr_speeds is set.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type asr_speeds asr_splice asr_pitch extra_pitch

root=$(cd -P "$(dirname "$0")/../.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
. "$root/local/asr_options.sh" "$feature_type"
data=$1${fold:+/fold$fold}/asr exp=$2${fold:+/fold$fold}/asr
[ -n "$asr_speeds" ] || exit_with_error 2 'asr_speeds is empty. Add: --asr-speeds "0.9 1.1"'

# The first alignments come from the last system that was trained on the same features.
feats=$data/$feature_type aligner=sat
if [ "$asr_pitch" = true ]; then
  if [ "$extra_pitch" = true ]; then feats=$data/${feature_type}_pitch; else aligner=tri; fi
fi
if [ "$asr_splice" != 0 ]; then aligner=hlda; fi

if stage 15 "Train on speed-perturbed copies of the speech too"; then
  "$root"/steps/label_groups.sh "${jobs[@]}" --regions=false "$feats/train" "$feats/voiced"
  "$root"/steps/perturb_speed.sh "${jobs[@]}" --speeds "$asr_speeds" "$feats/voiced" "$feats/train_speeds"
  "$root"/steps/align_data.sh "${jobs[@]}" "$feats/train_speeds" "$data/lang_probs" "$exp/$aligner" "$exp/speed_start"
  "$root"/steps/train_triphones.sh "${spliced_options[@]}" \
    "$feats/train_speeds" "$data/lang_probs" "$exp/speed_start" "$exp/speed"
  "$root"/local/test_recogniser.sh "${decode_options[@]}" "$data/lang_probs" "$feats" "$exp/speed"
fi

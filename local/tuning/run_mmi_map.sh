#!/usr/bin/env bash
# Stage 22.1: MMI-MAP (Povey, Gales, Kim and Woodland, 2003). It has not beaten plain MAP.
#
# Usage: local/tuning/run_mmi_map.sh [--option value]... <data-dir> <exp-dir>
# Needs stages 11 to 22. run.sh runs it if the setting `adaptations` names mmi_map.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare mmi_map_iters accent_tau

root=$(cd -P "$(dirname "$0")/../.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
corpus_data=$1 data=$1${fold:+/fold$fold}/asr exp=$2${fold:+/fold$fold}/asr

stage 22.1 "Adapt to each region and gender by MMI-MAP" || exit 0
has_regions "$exp" || skip_stage "the training set has fewer than two regions" || exit 0
base=$(resolve_link "$exp/base" 15)
train=$(resolve_link "$data/base_train" 15)
feats=${train%/*}
. "$root/local/asr_options.sh" "${feats##*/}"
. "$root/local/adaptation_options.sh"

# It replaces the MMIE of stage 18, so it starts from the same models.
prior_system=$base map_by=accent
if has_genders "$corpus_data"; then prior_system=$exp/gender map_by=both; fi
"$root"/steps/train_mmi_map.sh "${mmie_options[@]}" --iters "$mmi_map_iters" --map-by $map_by --map-tau "$accent_tau" \
  "$data/groups/train_asr" "$data/lang_probs" "$prior_system" "$base/denlats" "$exp/mmi_map"
"$root"/local/test_adapted.sh "${adapted_options[@]}" "$feats/test" "$base" "$exp/mmi_map" "$exp/mmi_map"

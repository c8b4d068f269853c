#!/usr/bin/env bash
# Exports the final accent classifier for `pyaccent classify`: the fusion of stage 9.5, or the
# paper's system of stage 8 if the run stops before 9.5 or trains no embedding classifier.
#
# Usage: local/export_classifier.sh [--option value]... <data-dir> <exp-dir> <model-dir>
#  e.g.: local/export_classifier.sh data exp exp/accent_model

set -euo pipefail

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 3 ] || exit_with_usage
load_settings "$1"
corpus_data=$1 data=$1${fold:+/fold$fold} exp=$2${fold:+/fold$fold} model_dir=$3

export_stage=8 backend=$exp/gt_mmi_hlda/backend models=()
if reaches_stage 9.5; then
  export_stage=9.5
  for system in $(list_embedding_systems "$corpus_data"); do
    backend=$exp/fusion/backend models+=("$exp/$system")
  done
fi
models+=("$exp/mmi_hlda" "$exp/gt_mmi_ad")

if stage $export_stage "Export the classifier"; then
  "$root"/steps/export_accent_model.sh --audit "$corpus_data/audited" \
    "$data/train" "$data/dev" "$backend" "${models[@]}" "$model_dir"
  printf 'Try the model with:\n  . %q; pyaccent classify %q AUDIO...\n' "$root/path.sh" "$model_dir" >&2
fi

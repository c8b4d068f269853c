# shellcheck shell=bash
# Step options that several of the classifier's scripts share. Source it after load_settings.
# shellcheck disable=SC2034  # the sourcing script uses the arrays
declare jobs gmm_iters gmm_seed mmi_iters mmi_e mmi_tau mmi_chunk_frames mmi_scale \
  mmi_update_weights score_norm priors

# steps/train_accent_gmms.sh
gmm_options=("${jobs[@]}" --iters "$gmm_iters" --seed "$gmm_seed")
# steps/train_accent_mmi.sh
mmi_options=("${jobs[@]}" --iters "$mmi_iters" --e "$mmi_e" --tau "$mmi_tau"
  --chunk-frames "$mmi_chunk_frames" --scale "$mmi_scale" --update-weights="$mmi_update_weights")
# local/score_classifier.sh
scoring_options=("${jobs[@]}" --score-norm "$score_norm" --priors "$priors")

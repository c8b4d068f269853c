# shellcheck shell=bash
# The conditions of the second paper's Table 2. Source it after local/asr_options.sh, with $data set.
# shellcheck disable=SC2154  # $data and $decode_options are the sourcing script's
declare accent_dev accent_rescore

# local/test_adapted.sh. With adapted_options, each speaker gets the model of their true region and gender.
test_options=("${decode_options[@]}" --rescore "$accent_rescore")
adapted_options=("${test_options[@]}" --labelled-data "$data/groups/test_asr")
if [ "$accent_dev" = true ]; then adapted_options+=(--dev-data "$data/groups/dev_asr"); fi

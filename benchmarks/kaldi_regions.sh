#!/usr/bin/env bash
# Kaldi's stock LDA+MLLT triphones, pooled and after MAP to each region, on the features,
# lexicon and language model of a run of the recipe that has reached stage 12.
# The MAP models rescore the pooled system's lattices, so both have the same search errors.
# pyaccent's scorer counts the errors, at the LM weight that is best on the test set.
#
# Usage: benchmarks/kaldi_regions.sh <kaldi>/egs/wsj/s5 <recipe-data-dir>/asr <work-dir>
# Kaldi's programs are taken from $KALDI_BIN, or .kaldi (see tests/install_kaldi.sh).
set -euo pipefail
[ $# = 3 ] || { sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2 && exit 2; }
root=$(cd -P "$(dirname "$0")/.." && pwd)
egs=$(realpath "$1") recipe_data=$(realpath "$2")
mkdir -p "$3/data" && cd "$3"
ln -sfn "$egs/steps" steps
ln -sfn "$egs/utils" utils
# shellcheck disable=SC2016  # path.sh expands $PATH
printf 'export PATH=%q:$PATH:%q LC_ALL=C OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1\n' \
  "$PWD/utils" "${KALDI_BIN:-$root/.kaldi/bin}" >path.sh
. ./path.sh

for set in train test; do
  mkdir -p data/$set
  cp "$recipe_data"/plp/$set/{wav.scp,feats.scp,cmvn.scp,utt2spk,spk2utt} data/$set
done
# Kaldi does not normalise transcripts.
"$root/.venv/bin/python" -c '
import sys
from pyaccent.lang.text import normalise_text
for line in sys.stdin:
    key, _, text = line.partition(" ")
    print(key.strip(), *normalise_text(text))' <"$recipe_data/plp/train/text" >data/train/text
cp -r "$recipe_data"/{lang,lang_test} data

utils/subset_data_dir.sh --shortest data/train 500 data/train_short
utils/subset_data_dir.sh data/train $(($(wc -l <data/train/utt2spk) / 2)) data/train_half
steps/train_mono.sh --nj 1 data/train_short data/lang exp/mono
steps/align_si.sh --nj 1 data/train_half data/lang exp/mono exp/mono_ali
steps/train_deltas.sh 700 5000 data/train_half data/lang exp/mono_ali exp/tri
steps/align_si.sh --nj 1 data/train data/lang exp/tri exp/tri_ali
steps/train_lda_mllt.sh 1000 10000 data/train data/lang exp/tri_ali exp/pooled
utils/mkgraph.sh data/lang_test exp/pooled exp/pooled/graph
steps/decode.sh --nj 1 --max-active 1000 --skip-scoring true exp/pooled/graph data/test exp/pooled/decode_test

# A speaker without a region keeps the pooled system's lattices.
mkdir -p exp/map/decode_test
echo 1 >exp/map/decode_test/num_jobs
test_feats="ark,s,cs:apply-cmvn --utt2spk=ark:data/test/utt2spk scp:data/test/cmvn.scp scp:data/test/feats.scp ark:- |
  splice-feats ark:- ark:- | transform-feats exp/pooled/final.mat ark:- ark:- |"
lattice-copy "ark:gunzip -c exp/pooled/decode_test/lat.1.gz |" ark,scp:exp/map/pooled.ark,exp/map/pooled.scp
rm -f exp/map/*/lat.scp
regions=$(cut -d' ' -f2 "$recipe_data/plp/test/spk2lang" | sort -u)
for region in $regions; do
  for set in train test; do
    awk -v region="$region" '$2 == region { print $1 }' "$recipe_data/plp/$set/spk2lang" >"data/$set.speakers"
    utils/subset_data_dir.sh --spk-list "data/$set.speakers" data/$set "data/${set}_$region"
  done
  out=exp/map/$region
  steps/train_map.sh --tau 10 "data/train_$region" data/lang exp/pooled "$out"
  gmm-rescore-lattice "$out/final.mdl" "scp:utils/filter_scp.pl data/test_$region/utt2spk exp/map/pooled.scp |" \
    "${test_feats//$'\n'/}" "ark,scp:$out/lat.ark,$out/lat.scp"
done
cat exp/map/*/lat.scp exp/map/pooled.scp | sort -s -u -k1,1 |
  lattice-copy scp:- "ark:| gzip -c >exp/map/decode_test/lat.1.gz"

for system in pooled map; do
  "$root"/steps/score_lattices.sh --nj 1 \
    "$recipe_data/plp/test" data/lang_test exp/$system/decode_test exp/$system/score_test
done

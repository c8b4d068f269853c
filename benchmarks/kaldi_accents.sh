#!/usr/bin/env bash
# The default training of train_accent_gmms.sh and train_accent_mmi.sh, with Kaldi's binaries.
# Five EM iterations on 100 frames per Gaussian replace k-means. Kaldi implements extended Baum-Welch
# only for a final.mdl, so each accent becomes a one-state phone. As in pyaccent, competing accents
# with negligible posteriors are pruned.
# Usage: kaldi_accents.sh <order> <jobs> <data-dir> <out-dir>
# shellcheck disable=SC2016,SC2089,SC2090  # the quoted programs are awk's
set -euo pipefail
order=$1 jobs=$2 data=$3 out=$4
export LC_ALL=C
mkdir -p "$out"

# One line per utterance: accent number, frame count, key, feature rxfilename.
cut -d' ' -f2 "$data/utt2lang" | sort -u >"$out/accents"
num_accents=$(wc -l <"$out/accents")
join "$data/utt2lang" "$data/utt2num_frames" | join - "$data/feats.scp" |
  awk 'NR == FNR { number[$1] = NR; next } { print number[$2], $3, $1, $4 }' "$out/accents" - \
    >"$out/utterances"

train_accent_gmm() { # accent
  local feats=$out/$1.scp gmm=$out/$1.gmm
  awk -v accent="$1" '$1 == accent { print $3, $4 }' "$out/utterances" >"$feats"
  gmm-global-init-from-feats --num-gauss="$order" --num-frames=$((100 * order)) --num-iters=5 \
    --min-gaussian-occupancy=3 --remove-low-count-gaussians=false "scp:$feats" "$gmm"
  for _ in $(seq 8); do
    gmm-global-acc-stats "$gmm" "scp:$feats" "$gmm.acc"
    gmm-global-est --min-gaussian-occupancy=3 --remove-low-count-gaussians=false \
      "$gmm" "$gmm.acc" "$gmm"
  done
}

# Converts each chunk's log-likelihoods to Kaldi posteriors. Every frame gets +1 for the true accent
# (numerator) and -posterior for each accent (denominator), weighted to balance the accents.
posterior_program='
NR == FNR { frames[$1] += $2; total += $2; next }
{
  split($1, key_fields, ":"); label = key_fields[2]; size = key_fields[3]; best = -1e30; sum = pruned_sum = 0
  for (a = 1; a <= num_accents; a++) if ((score[a] = 3 * $(a + 2) / size) > best) best = score[a]
  for (a = 1; a <= num_accents; a++) sum += p[a] = exp(score[a] - best)
  weight = total / num_accents / frames[label]
  objective += weight * size * log(p[label] / sum) / total
  for (a = 1; a <= num_accents; a++) pruned_sum += p[a] *= (a == label || p[a] >= 0.01 * sum || p[a] >= 0.1)
  frame = " [ " (2 * label - 1) " " weight
  for (a = 1; a <= num_accents; a++) if (p[a]) frame = frame " " (2 * a - 1) " " (-weight * p[a] / pruned_sum)
  printf "%s", $1
  for (t = 0; t < size; t++) printf "%s ]", frame
  print ""
}
END { print objective > objective_file }'

accumulate_mmi_stats() { # job
  gmm-compute-likes "$out/final.mdl" "ark:$out/chunks.$1.ark" ark:- | matrix-sum-rows ark:- ark,t:- |
    awk -v num_accents="$num_accents" -v objective_file="$out/objective.$1" "$posterior_program" "$out/utterances" - |
    gmm-acc-stats2 "$out/final.mdl" "ark:$out/chunks.$1.ark" ark,s,cs:- "$out/num.$1" "$out/den.$1"
}

run_in_parallel() { # function count
  seq "$2" | xargs -P "$jobs" -n 1 bash -euo pipefail -c "$1"' "$0"'
}
export -f train_accent_gmm accumulate_mmi_stats
export order out num_accents posterior_program

run_in_parallel train_accent_gmm "$num_accents"

dim=$(feat-to-dim "scp:$data/feats.scp" -)
echo "<Topology> <TopologyEntry> <ForPhones> $(seq "$num_accents" | xargs) </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>
</TopologyEntry> </Topology>" >"$out/topo"
{
  gmm-init-mono --binary=false "$out/topo" "$dim" - "$out/tree" | sed -n '1,/<\/TransitionModel>/p'
  echo "<DIMENSION> $dim <NUMPDFS> $num_accents"
  for accent in $(seq "$num_accents"); do gmm-global-copy --binary=false "$out/$accent.gmm" -; done
} | gmm-copy - "$out/final.mdl"

# Split utterances into chunks of about 250 frames, keyed index:accent:frame_count.
for job in $(seq "$jobs"); do
  awk -v job="$job" -v jobs="$jobs" 'NR % jobs == job - 1 {
    chunks = $2 < 375 ? 1 : int($2 / 250 + 0.5); size = int(($2 + chunks - 1) / chunks)
    for (first = 0; first < $2; first += size) {
      end = first + size < $2 ? first + size : $2
      printf "%09d:%d:%d %s[%d:%d]\n", ++number, $1, end - first, $4, first, end - 1
    }
  }' "$out/utterances" | copy-feats scp:- "ark:$out/chunks.$job.ark"
done
for _ in $(seq 8); do
  run_in_parallel accumulate_mmi_stats "$jobs"
  for stats in num den; do gmm-sum-accs "$out/$stats" "$out/$stats".*; done
  gmm-est-gaussians-ebw --E=2 --tau=0 "$out/final.mdl" "$out/num" "$out/den" "$out/final.mdl"
done
awk '{ sum += $1 } END { print sum }' "$out"/objective.* >"$out/objective"

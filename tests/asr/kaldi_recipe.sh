#!/usr/bin/env bash
# Trains triphones and compiles their graph with Kaldi's programs alone, in the current directory.
# Silence gets Kaldi's five states with skips, which our own lang directories do not have.
# Usage: kaldi_recipe.sh <lang-with-G> <features.ark> <transcripts.int>
set -euo pipefail
lang=$1 feats=ark:$2 text=ark:$3

state() { # number target...
  printf '<State> %s <PdfClass> %s ' "$1" "$1"
  for target in "${@:2}"; do printf '<Transition> %s %s ' "$target" "$([ $# = 3 ] && echo 0.5 || echo 0.25)"; done
  echo '</State>'
}
{
  echo "<Topology> <TopologyEntry> <ForPhones> $(xargs <"$lang/phones/nonsilence.int") </ForPhones>"
  state 0 0 1 && state 1 1 2 && state 2 2 3
  echo "<State> 3 </State> </TopologyEntry>"
  echo "<TopologyEntry> <ForPhones> $(xargs <"$lang/phones/silence.int") </ForPhones>"
  state 0 0 1 2 3 && state 1 1 2 3 4 && state 2 1 2 3 4 && state 3 1 2 3 4 && state 4 4 5
  echo "<State> 5 </State> </TopologyEntry> </Topology>"
} >topo

train() { # gaussians...
  compile-train-graphs tree final.mdl "$lang/L.fst" "$text" ark:graphs
  [ -f ali ] || align-equal-compiled ark:graphs "$feats" ark:ali
  for size in "$@"; do
    gmm-acc-stats-ali final.mdl "$feats" ark:ali stats
    gmm-est --mix-up="$size" final.mdl stats final.mdl
    gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=10 --retry-beam=40 \
      final.mdl ark:graphs "$feats" ark:ali
  done
}

gmm-init-mono --shared-phones="$lang/phones/sets.int" --train-feats="$feats" topo \
  "$(feat-to-dim "$feats" -)" final.mdl tree
train 0 0 0 200 250 300
acc-tree-stats --ci-phones="$(cat "$lang/phones/silence.csl")" final.mdl "$feats" ark:ali contexts
cluster-phones contexts "$lang/phones/sets.int" questions
compile-questions topo questions questions.qst
build-tree --max-leaves=200 contexts "$lang/phones/roots.int" questions.qst topo tree
mv final.mdl mono.mdl && mv ali mono.ali
gmm-init-model tree contexts topo final.mdl
convert-ali mono.mdl final.mdl tree ark:mono.ali ark:ali
train 400 500

fsttablecompose "$lang/L_disambig.fst" "$lang/G.fst" | fstdeterminizestar --use-log=true |
  fstminimizeencoded | fstpushspecial |
  fstcomposecontext --read-disambig-syms="$lang/phones/disambig.int" ilabels |
  fstarcsort --sort_type=ilabel >CLG.fst
make-h-transducer --disambig-syms-out=disambig ilabels tree final.mdl |
  fsttablecompose - CLG.fst | fstdeterminizestar --use-log=true | fstrmsymbols disambig |
  fstrmepslocal | fstminimizeencoded |
  add-self-loops --self-loop-scale=0.1 --reorder=true final.mdl | fstconvert --fst_type=const >HCLG.fst

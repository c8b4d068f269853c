# shellcheck shell=bash
# The launcher that run.sh uses without --cmd. Empty is threads on this machine, the fastest way
# on one machine. Any Kaldi-style launcher will do, such as our "slurm.sh --mem 4G".
# See docs/clusters.md.
export train_cmd=""

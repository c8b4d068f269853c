#!/usr/bin/env bash
# As careless as Kaldi's launchers are: it pastes its arguments into a shell command, passes on
# only PATH, and heeds no signal. With --detach its jobs outlive it, as a queue's would.
detach=
if [ "$1" = --detach ]; then detach=-m && shift; fi
count=${1#JOB=1:} line="${*:3} >$2 2>&1" jobs=() status=0
set ${detach:-+m}
for ((job = 1; job <= count; job++)); do
  env -i PATH="$PATH" bash -c "${line//JOB/$job}" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status

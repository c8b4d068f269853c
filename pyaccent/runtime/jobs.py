"""Runs shards of work on local threads or through a Kaldi-style launcher.

Callers split work into shards independently of the number of jobs, and get the results in order.
The output therefore does not depend on --nj or --cmd.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pyaccent.log import report_progress
from pyaccent.options import require_between
from pyaccent.runtime.threads import Result, Shard, count_usable_cores, map_threads


@dataclass(frozen=True)
class Jobs:
    """Where a step's shards run, and in how many jobs. A launcher's jobs log to `log_dir`."""

    nj: Annotated[int, "number of parallel jobs; 0: one for each core"] = 0
    cmd: Annotated[str, "Kaldi-style job launcher, such as slurm.sh; default: local threads"] = ""
    log_dir: Path = field(default=Path(), metadata={"internal": True})

    def __post_init__(self) -> None:
        require_between(self, 0, 10_000, "nj")

    def map(
        self, function: Callable[[Shard], Result], shards: Sequence[Shard], label: str
    ) -> Iterator[Result]:
        """Yield `function(shard)` for each shard in order. `label` names it in progress lines.

        With a launcher, `function`, the shards and the results must be picklable.
        """
        if self.cmd and shards:
            from pyaccent.runtime.launch import launch_jobs

            max_jobs = self.nj or count_usable_cores()
            return launch_jobs(function, shards, self.cmd, max_jobs, self.log_dir)
        return report_progress(map_threads(function, shards, self.nj), label, len(shards))

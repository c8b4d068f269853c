"""An order-preserving thread pool, and the batching of work for it."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Shard = TypeVar("Shard")
Result = TypeVar("Result")


def count_usable_cores() -> int:
    """Return the number of cores that this process may use.

    PYACCENT_CORES limits it. So does SLURM_CPUS_ON_NODE, since Slurm does not always set a job's
    CPU affinity to the cores that it allocates.
    """
    has_affinity = hasattr(os, "sched_getaffinity")
    core_count = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for name in ("PYACCENT_CORES", "SLURM_CPUS_ON_NODE"):
        limit = os.environ.get(name, "")
        if limit.isdecimal() and int(limit) > 0:
            core_count = min(core_count, int(limit))
    return core_count


@functools.lru_cache(1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """Scan the loaded libraries, which takes milliseconds.

    `module_count` is only the cache key, since an import may load another BLAS.
    """
    return ThreadpoolController()


def map_threads(
    function: Callable[[Shard], Result],
    shards: Iterable[Shard],
    num_threads: int = 0,
    should_run_inline: Callable[[Shard], bool] = lambda _: False,
    stop_event: threading.Event | None = None,
) -> Iterator[Result]:
    """Yield `function(shard)` for each shard in order, on `num_threads` threads (0: one a core).

    At most three shards for each thread are read ahead. A shard for which `should_run_inline` is
    true runs on the calling thread if no other is pending: for very short work, contention for the
    GIL costs more than threads save. `stop_event` is set before the pool is shut down, so that
    running shards can end early after an interrupt or an error.
    """
    num_threads = num_threads or count_usable_cores()
    with _find_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        if num_threads == 1:
            yield from map(function, shards)
            return
        pool = ThreadPoolExecutor(num_threads)
        pending: deque[Future[Result]] = deque()
        try:
            for shard in shards:
                if not pending and should_run_inline(shard):
                    yield function(shard)
                    continue
                pending.append(pool.submit(function, shard))
                while len(pending) > 3 * num_threads or (pending and pending[0].done()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            if stop_event:
                stop_event.set()
            pool.shutdown(cancel_futures=True)


def group_into_batches(
    items: Iterable[Shard], get_size: Callable[[Shard], int], limit: int
) -> Iterator[list[Shard]]:
    """Yield lists of consecutive `items`, ending each when its total size reaches `limit`."""
    batch = []
    total_size = 0
    for item in items:
        batch.append(item)
        total_size += get_size(item)
        if total_size >= limit:
            yield batch
            batch = []
            total_size = 0
    if batch:
        yield batch

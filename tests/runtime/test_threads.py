"""`map_threads`: the order of results, and which thread computes them."""

import threading
import time

from hypothesis import given
from hypothesis import strategies as st

from pyaccent.runtime.threads import map_threads


def get_shard_and_thread_id(shard):
    time.sleep(shard / 1e4)
    return shard, threading.get_ident()


@given(st.lists(st.integers(0, 9), max_size=20))
def test_results_of_inline_and_pooled_shards_are_in_order(shards):
    assert [
        shard for shard, _ in map_threads(get_shard_and_thread_id, shards, 2, lambda n: n < 5)
    ] == shards


def test_only_inline_shards_run_on_the_calling_thread():
    (_, inline_thread_id), (_, pool_thread_id) = map_threads(
        get_shard_and_thread_id, [1, 9], 2, lambda n: n < 5
    )
    assert inline_thread_id == threading.get_ident() != pool_thread_id

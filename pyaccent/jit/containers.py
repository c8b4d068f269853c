"""A binary heap, a hash table and an index filter for kernels, in caller-allocated arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyaccent.arrays import Array, Floats, Ints
from pyaccent.jit import inline
from pyaccent.jit.simd import (
    LANES,
    broadcast,
    compare_less_equal,
    count_trailing_zeros,
    load_vector,
    prefetch,
)

SELECT_BLOCK_SIZE = (
    64  # `select_indices` reads whole blocks of this size, so its input needs this padding
)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio


@inline
def push_heap(heap: Ints, size: int, item: int) -> None:
    """Insert `item` into a binary min-heap of `size` items. The caller increments the size."""
    index = size
    while index > 0 and heap[(index - 1) >> 1] > item:
        parent = (index - 1) >> 1
        heap[index] = heap[parent]
        index = parent
    heap[index] = item


@inline
def pop_heap(heap: Ints, size: int) -> int:
    """Remove and return the minimum of a min-heap of `size` items. The caller decrements `size`."""
    min_item = heap[0]
    last_item = heap[size - 1]
    index = 0
    while 2 * index + 2 < size:
        child = 2 * index + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= last_item:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = last_item
    return min_item


def make_hash_table(capacity: int) -> Ints:
    """Return an empty hash table for up to `capacity` int64 keys, for `get_or_insert`.

    Element 0 is the bit mask of slot indices, and element 1 is padding. Each slot then has two
    elements: its key, and its value plus 1, which is 0 in an empty slot.
    """
    slot_count = 1 << (2 * capacity).bit_length()
    table = np.zeros(2 + 2 * slot_count, np.int64)
    table[0] = slot_count - 1
    return table


@inline
def hash_key(key: int) -> int:
    """Return a 64-bit hash of `key`, by two rounds of multiplication and xor-shift."""
    hashed = np.uint64(key) * _HASH_MULTIPLIER
    hashed = (hashed ^ (hashed >> np.uint64(32))) * _HASH_MULTIPLIER
    return np.int64(hashed ^ (hashed >> np.uint64(29)))  # type: ignore[return-value]


@inline
def get_or_insert(table: Ints, key: int, new_value: int) -> int:
    """Return the value of `key` in a `make_hash_table`, inserting `new_value` if it is absent.

    Collisions are resolved by linear probing.
    """
    slot = hash_key(key) & table[0]
    while table[2 * slot + 3] != 0 and table[2 * slot + 2] != key:
        slot = (slot + 1) & table[0]
    if table[2 * slot + 3] == 0:
        table[2 * slot + 2] = key
        table[2 * slot + 3] = new_value + 1
    return table[2 * slot + 3] - 1


@inline
def prefetch_range(array: Array, start: int, count: int) -> None:
    """Start loading every cache line of array[start : start + count], of 4-byte elements."""
    for offset in range(0, count + LANES - 1, LANES):
        prefetch(array, start + offset)


@inline
def select_indices(
    values: Floats, count: int, threshold: Any, indices: Ints, offset: int = 0, sign: int = 1
) -> int:
    """Write to `indices` each i < `count` with sign * values[offset + i] <= threshold.

    Return the number of indices written.
    """
    selected_count = 0
    thresholds = broadcast(np.float32(threshold))
    signs = broadcast(np.float32(sign))
    for block_start in range(0, count, SELECT_BLOCK_SIZE):
        bit_mask = 0
        for first_bit in range(0, SELECT_BLOCK_SIZE, LANES):
            signed_values = signs * load_vector(values, offset + block_start + first_bit)
            bit_mask |= compare_less_equal(signed_values, thresholds) << first_bit
        if count - block_start < SELECT_BLOCK_SIZE:
            bit_mask &= ~(-1 << (count - block_start))
        while bit_mask:
            indices[selected_count] = block_start + count_trailing_zeros(bit_mask)
            bit_mask &= bit_mask - 1  # clears the lowest set bit
            selected_count += 1
    return selected_count

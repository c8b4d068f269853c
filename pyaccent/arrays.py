"""Type aliases for the arrays that modules exchange, and index arithmetic on them."""

import math
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_MIN_MAPPED_BYTES = 1 << 22  # from this size on, NumPy asks for huge pages

_CACHE_LINE_BYTES = 64


def compute_offsets(sizes: Ints) -> Ints:
    """Return the start offsets of consecutive ranges of `sizes`, followed by their total size."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def expand_ranges(starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Concatenate the ranges [start, start + size); return each element's range index and value.

    For example, `starts` [5, 2] and `sizes` [2, 3] give [0, 0, 1, 1, 1] and [5, 6, 2, 3, 4].
    """
    range_indices = np.repeat(np.arange(len(sizes)), sizes)
    shifts = starts - compute_offsets(sizes)[:-1]
    return range_indices, np.arange(len(range_indices)) + shifts[range_indices]


def find_sorted(sorted_values: Ints, queries: Ints) -> Ints:
    """Return the index of each of `queries` in `sorted_values`, or -1 where it is absent."""
    if not len(sorted_values):
        return np.full(np.shape(queries), -1)
    indices = np.minimum(np.searchsorted(sorted_values, queries), len(sorted_values) - 1)
    return np.where(sorted_values[indices] == queries, indices, -1)


def allocate_arrays(size: int, dtype_codes: str) -> Any:
    """Return a list of uninitialised arrays of `size` elements, one for each NumPy type code.

    For example, "if" gives an int32 and a float32 array. Untouched pages use no physical memory.
    """
    return [_allocate_array(size, dtype_code) for dtype_code in dtype_codes]


def _allocate_array(size: int, type_code: str) -> Array:
    """Return an uninitialised array. A large one takes physical memory only where it is written.

    With `np.empty`, huge pages and the reuse of freed blocks would make all of it resident in time.
    """
    byte_count = int(size) * np.dtype(type_code).itemsize
    if byte_count < _MIN_MAPPED_BYTES:
        return np.empty(size, type_code)
    return np.frombuffer(mmap.mmap(-1, byte_count, flags=mmap.MAP_PRIVATE), type_code)


def compute_moving_average(values: Floats, width: int) -> Floats:
    """Return the centred mean over an odd `width`, padding with the first and last values."""
    return np.convolve(np.pad(values, width // 2, "edge"), np.ones(width) / width, "valid")


def compute_log_softmax(logits: Floats) -> Floats:
    """Return the log probabilities of each row of `logits`."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def allocate_aligned(
    shape: tuple[int, ...], dtype: type = np.float32, allocate: Callable[..., Array] = np.zeros
) -> Any:
    """Return an array that starts at a cache line, so that no vector load spans two."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = allocate(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)

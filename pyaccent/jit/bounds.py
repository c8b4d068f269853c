"""Call a kernel that was compiled with bounds checks (PYACCENT_BOUNDS_CHECK=1).

Such a kernel receives each array as a pointer to a descriptor of int64 fields. At the first
out-of-range access it records the index in the descriptor and returns a non-zero status.

Indices are flat, so an index that strays into another row of the same array is not detected.
"""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pyaccent.arrays import Array

# The fields of a descriptor.
ADDRESS_FIELD = 0
SIZE_FIELD = 1  # elements in the array: the limit for indexing and for vector stores
BUFFER_SIZE_FIELD = 2  # elements up to the end of a view's base array: the limit for vector loads
FAILED_INDEX_FIELD = 3

_NO_FAILURE = -(1 << 63)


def call_with_bounds_checks(
    entry_point: Any,
    function: Callable[..., object],
    arguments: Sequence[Any],
    c_values: Sequence[Any],
) -> int:
    """Call `entry_point`, the compiled `function`, and return its result or raise IndexError.

    `c_values` are the flattened `arguments`, as an unchecked kernel would receive them.
    """
    parameter_names = inspect.signature(function).parameters
    checked_values = list(c_values)
    descriptors = {}
    for position, (name, value) in enumerate(_flatten_with_names(parameter_names, arguments)):
        if isinstance(value, np.ndarray):
            descriptors[name] = _make_descriptor(value)
            checked_values[position] = descriptors[name].ctypes.data
    result = ctypes.c_int64()
    exception = ctypes.c_void_p()
    status = entry_point(ctypes.byref(result), ctypes.byref(exception), *checked_values)
    for name, descriptor in descriptors.items():
        if descriptor[FAILED_INDEX_FIELD] != _NO_FAILURE:
            raise IndexError(
                f"kernel {function.__name__}: index {descriptor[FAILED_INDEX_FIELD]} is out of "
                f"bounds for {name}, of size {descriptor[SIZE_FIELD]}"
            )
    assert status == 0, f"kernel {function.__name__} returned status {status}"
    return result.value


def _flatten_with_names(names: Iterable[str], values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each value with its name, and each field of a named tuple as `name.field`."""
    for name, value in zip(names, values, strict=True):
        if isinstance(value, tuple):
            field_names = value._fields  # type: ignore[attr-defined]
            yield from _flatten_with_names([f"{name}.{field}" for field in field_names], value)
        else:
            yield name, value


def _make_descriptor(array: Array) -> Array:
    base = array.base if isinstance(array.base, np.ndarray) else array
    buffer_end = np.lib.array_utils.byte_bounds(base)[1]
    buffer_size = (buffer_end - array.ctypes.data) // array.itemsize
    return np.array([array.ctypes.data, array.size, buffer_size, _NO_FAILURE], np.int64)

"""SIMD intrinsics on vectors of `LANES` float32 values, for use in kernels.

LLVM vectorises simple loops by itself, but does not keep several vector accumulators in registers,
which scoring a GMM requires. These functions are stubs that work only in kernels:
instructions.py gives each its instructions. Vectors also support + - * and /.
"""

from __future__ import annotations

from typing import Any

from pyaccent.arrays import Array, Floats, Ints

LANES = 16
NARROW_LANES = 4
MAX_WIDE_LANES = 64

Vector = Any


def load_vector(array: Floats, start: int) -> Vector:
    """Return array[start : start + LANES] as a vector."""


def store_vector(array: Array, start: int, vector: Vector) -> None:
    """Write all lanes of `vector`, of any width, to `array` from index `start`."""


def store_bytes(array: Array, start: int, vector: Vector) -> None:
    """Write the lanes of `vector`, integers from 0 to 255, to the uint8 `array` from `start`."""


def prefetch(array: Array, index: int) -> None:
    """Start loading the cache line of array[index]. An index past the end is harmless."""


def broadcast(scalar: Any) -> Vector:
    """Return a vector with the float32 `scalar` in every lane."""


def load_wide(array: Floats, start: int) -> Vector:
    """Load `get_wide_lane_count()` values. A wide vector supports only stores and arithmetic."""


def broadcast_wide(scalar: Any) -> Vector:
    """Return a wide vector with the float32 `scalar` in every lane."""


def get_wide_lane_count() -> Any:
    """Return the width at which six accumulators fit in registers: 64 with AVX-512, else 16."""


def load_narrow(array: Array, start: int) -> Vector:
    """Load `NARROW_LANES` float32 or int32 values. Only the former support arithmetic."""


def broadcast_narrow(scalar: Any) -> Vector:
    """Return a narrow vector with the float32 `scalar` in every lane."""


def make_narrow_range(first: int, step: int) -> Vector:
    """Return a narrow int32 vector with `first` + i * `step` in lane i."""


def copy_selected(source: Array, start: int, bit_mask: int, target: Array, offset: int) -> None:
    """Copy source[start + i] for each set bit i < `LANES` of `bit_mask` to target[offset:].

    Both arrays are float32, or both int32. Up to `LANES` elements of `target` are overwritten. It
    may be `source`, if `offset` <= `start`.
    """


def maximum(left: Vector, right: Vector) -> Vector:
    """Return the lane-wise maximum."""


def reduce_maximum(vector: Vector) -> Any:
    """Return the maximum over the lanes."""


def reduce_sum(vector: Vector) -> Any:
    """Return the sum over the lanes."""


def round_to_integers(vector: Vector) -> Vector:
    """Round each lane to the nearest integer, with ties to even."""


def get_power_of_two(vector: Vector) -> Vector:
    """Return 2^x for the integer x, from -126 to 127, in each lane."""


def select_if_less(left: Vector, right: Vector, if_true: Vector, if_false: Vector) -> Vector:
    """Return `if_true` in the lanes where left < right, and `if_false` in the others."""


def get_exponent(vector: Vector) -> Vector:
    """Return floor(log2 x) for the positive x in each lane."""


def get_mantissa(vector: Vector) -> Vector:
    """Return x / 2^floor(log2 x), which is in [1, 2), for the positive x in each lane."""


def compare_less_equal(left: Vector, right: Vector) -> Any:
    """Return an integer whose bit i is set if left <= right in lane i."""


def count_set_bits(bits: int) -> Any:
    """Return the number of bits that are 1."""


def count_trailing_zeros(bits: int) -> Any:
    """Return the index of the lowest set bit of `bits`, which must not be 0."""


def make_zero_sums() -> Vector:
    """Return `get_wide_lane_count()` int32 accumulators for `add_byte_products`, all 0."""


def add_byte_products(sums: Vector, word: Any, words: Ints, start: int) -> Vector:
    """Return `sums` plus, in lane i, the dot product of the bytes of `word` and words[start + i].

    Both are int32. The four bytes of `word` are unsigned, and those of `words` signed. The result
    is exact, and takes one instruction for 16 lanes with AVX-512 VNNI.
    """


def make_zero_pair_sums() -> Vector:
    """Return `LANES` int32 accumulators for `add_pair_products`, all 0."""


def add_pair_products(sums: Vector, word: Any, words: Ints, start: int) -> Vector:
    """Return `sums` plus, in lane i, the dot product of the int16s of `word` and words[start + i].

    Both are int32. With AVX-512 VNNI this is one instruction, for twice the products of an FMA.
    """


def convert_sums(sums: Vector) -> Vector:
    """Return the accumulators `sums` as a float32 vector of the same width."""

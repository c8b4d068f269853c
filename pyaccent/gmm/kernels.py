"""Kernels for scoring Gaussians. They index arrays as flat; docstrings give the 2-D shapes."""

from __future__ import annotations

import math

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.jit import inline, kernel
from pyaccent.jit.containers import select_indices
from pyaccent.jit.simd import (
    LANES,
    MAX_WIDE_LANES,
    broadcast,
    broadcast_wide,
    get_wide_lane_count,
    load_vector,
    load_wide,
    store_vector,
)

UNROLLED_ROWS = 6  # rows that `multiply_panels` computes at a time
_CACHE_BLOCK_ROWS = 8 * UNROLLED_ROWS  # these fit in the L1 cache together with one panel
_MIN_EXPONENT = np.float32(-60)  # lower exponents would lead to denormal numbers, which are slow
# The Taylor coefficients of 2^x.
_C0, _C1, _C2, _C3, _C4, _C5 = (np.float32(math.log(2) ** n / math.factorial(n)) for n in range(6))
_EXPONENT_BIAS = np.float32(127)  # of a float32
_EXPONENT_UNIT = np.float32(1 << 23)  # the lowest bit of its exponent field


@inline
def approximate_exp2(x: np.float32) -> np.float32:
    """Return 2^x to a relative error of 3e-6, with x floored at `_MIN_EXPONENT`.

    2^round(x) is built from its bit pattern, and multiplied by a Taylor series in the remainder.
    A loop that called the library function would not be vectorised.
    """
    x = x if x > _MIN_EXPONENT else _MIN_EXPONENT
    rounded = np.rint(x)
    r = x - rounded
    power_of_two = np.int32((rounded + _EXPONENT_BIAS) * _EXPONENT_UNIT).view(np.float32)
    return power_of_two * (_C0 + r * (_C1 + r * (_C2 + r * (_C3 + r * (_C4 + r * _C5)))))


@kernel
def write_moments(
    frames: Floats, centre: Floats, moments: Floats, num_frames: int, dim: int, row_stride: int
) -> None:
    """Start each row of `moments`, (frames, row_stride), with [x, x², 1] for x = frame - centre."""
    for t in range(num_frames):
        for d in range(dim):
            x = frames[t * dim + d] - centre[d]
            moments[t * row_stride + d] = x
            moments[t * row_stride + dim + d] = x * x
        moments[t * row_stride + 2 * dim] = 1


@kernel
def multiply_panels(
    left: Floats,
    panels: Floats,
    product: Floats,
    num_rows: int,
    row_stride: int,
    num_terms: int,
    num_columns: int,
) -> None:
    """Compute product = left[:, :num_terms] @ right, as a register-blocked matrix product.

    `left` is (rows, row_stride) and `product` is (rows, columns). `panels` is the right operand,
    packed as (panels, terms, MAX_WIDE_LANES). With so few terms, BLAS would spend a third of its
    time on packing and clearing.

    Rows and columns are rounded up, so `left` and `product` need padding rows. The last panel
    writes into the next row, so the panels run in reverse and the first overwrites those values.
    """
    lane_count = get_wide_lane_count()
    for block_start in range(0, num_rows, _CACHE_BLOCK_ROWS):
        for column in range((num_columns - 1) // lane_count * lane_count, -1, -lane_count):
            panel = column // MAX_WIDE_LANES * MAX_WIDE_LANES * num_terms + column % MAX_WIDE_LANES
            block_end = min(block_start + _CACHE_BLOCK_ROWS, num_rows)
            for row in range(block_start, block_end, UNROLLED_ROWS):
                sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = broadcast_wide(np.float32(0))
                for term in range(num_terms):
                    right = load_wide(panels, panel + term * MAX_WIDE_LANES)
                    index = row * row_stride + term
                    sum_0 = sum_0 + right * broadcast_wide(left[index])
                    sum_1 = sum_1 + right * broadcast_wide(left[index + row_stride])
                    sum_2 = sum_2 + right * broadcast_wide(left[index + 2 * row_stride])
                    sum_3 = sum_3 + right * broadcast_wide(left[index + 3 * row_stride])
                    sum_4 = sum_4 + right * broadcast_wide(left[index + 4 * row_stride])
                    sum_5 = sum_5 + right * broadcast_wide(left[index + 5 * row_stride])
                index = row * num_columns + column
                store_vector(product, index, sum_0)
                store_vector(product, index + num_columns, sum_1)
                store_vector(product, index + 2 * num_columns, sum_2)
                store_vector(product, index + 3 * num_columns, sum_3)
                store_vector(product, index + 4 * num_columns, sum_4)
                store_vector(product, index + 5 * num_columns, sum_5)


@kernel
def exponentiate_scores(
    scores: Floats, max_scores: Floats, ratio_sums: Floats, num_rows: int, num_gaussians: int
) -> None:
    """Replace the base-2 log-likelihoods `scores`, (rows, Gaussians), by 2^(score - row maximum).

    Write each row's maximum to `max_scores`, and the sum of its ratios to `ratio_sums`.
    """
    for row in range(num_rows):
        start = row * num_gaussians
        # LLVM vectorises the maximum of integers only. Floats have the order of their bit
        # patterns once all but the sign bit of the negative ones are inverted.
        max_bits = np.int32(-(2**31))
        for g in range(num_gaussians):
            bits = np.float32(scores[start + g]).view(np.int32)
            max_bits = max(max_bits, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
        max_score = np.int32(max_bits ^ ((max_bits >> 31) & 0x7FFFFFFF)).view(np.float32)
        ratio_sum = np.float32(0)
        for g in range(num_gaussians):
            ratio = approximate_exp2(scores[start + g] - max_score)
            scores[start + g] = ratio
            ratio_sum += ratio
        max_scores[row] = max_score
        ratio_sums[row] = ratio_sum


@kernel
def accumulate_sparse(
    ratios: Floats,
    scales: Floats,
    moments: Floats,
    sums: Floats,
    selected_gaussians: Ints,
    num_frames: int,
    ratio_stride: int,
    num_gaussians: int,
    row_size: int,
    beam_bits: int,
) -> None:
    """Compute sums[g] += ratios[t, g] * scales[t] * moments[t], for ratios >= 2^-beam_bits.

    `ratios` is (frames, ratio_stride). The rows of `moments` and `sums` have `row_size` elements,
    a multiple of LANES. `selected_gaussians`, (Gaussians,), is scratch space.
    """
    min_ratio = np.float32(1 / (1 << beam_bits))
    for t in range(num_frames):
        count = select_indices(
            ratios, num_gaussians, -min_ratio, selected_gaussians, t * ratio_stride, -1
        )
        for index in range(count):
            g = selected_gaussians[index]
            weight = broadcast(ratios[t * ratio_stride + g] * scales[t])
            for d in range(0, row_size, LANES):
                total = load_vector(sums, g * row_size + d) + weight * load_vector(
                    moments, t * row_size + d
                )
                store_vector(sums, g * row_size + d, total)

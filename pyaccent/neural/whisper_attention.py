"""Multi-head attention over audio frames in int8, for Whisper's encoder and cross-attention.

ONNX Runtime's attention is float32 only. Over 1500 frames that takes as long as all of the
encoder's linear layers, and the decoder would read 110 MB of Whisper small's keys and values for
each token. Here keys and values are quantised by channel, queries by row, and probabilities by row
and by block of 64 frames, so that a dominant frame does not round the other blocks to zero.

A row's result depends on no other query, so it does not depend on how queries are batched.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Array, Floats, Ints, allocate_aligned, compute_offsets
from pyaccent.gmm.kernels import approximate_exp2
from pyaccent.jit import FINITE_INFINITY, inline, kernel
from pyaccent.jit.simd import (
    LANES,
    Vector,
    add_byte_products,
    broadcast,
    broadcast_wide,
    convert_sums,
    get_power_of_two,
    get_wide_lane_count,
    load_vector,
    load_wide,
    make_zero_sums,
    maximum,
    reduce_maximum,
    reduce_sum,
    round_to_integers,
    store_bytes,
    store_vector,
)

# Products are computed on tiles of _ROWS queries by _BLOCK frames, or by _BLOCK channels.
_BLOCK = 64
_ROWS = 4
_BLOCK_WORDS = _BLOCK // 4  # a word is an int32 that holds 4 bytes
_TILE_SIZE = _ROWS * _BLOCK
MAX_HEAD_DIM = _BLOCK  # that of every model of OpenAI's; smaller heads are padded with zeros

_MAX_INT8 = np.float32(127)
_MIN_EXPONENT = np.float32(-10)  # 254 * 2^x rounds to 0 from here down
# The polynomial for 254 * 2^x where |x| <= 0.5, to a relative error of 0.002.
_C0, _C1, _C2 = 254 * np.array([1.000443, 0.703448, 0.238429], np.float32)
_QUERY_ZERO_POINT = np.float32(128)
_MIN_RANGE = np.float32(1e-12)
LOG2_E = np.float32(np.log2(np.e))


class QuantisedKeyValues(NamedTuple):
    """One layer's keys and values for several windows, each padded to whole blocks of frames.

    A channel's value is its scale times the int8, plus its offset.
    """

    key_words: Ints  # (heads, blocks, channels / 4, frames of the block)
    value_words: Ints  # (heads, blocks, frames of the block / 4, channels)
    key_sums: Floats  # (heads, blocks, frames of the block): the int8 keys summed over channels
    scales: Floats  # (windows, 2, heads, head_dim): of the keys, then of the values
    offsets: Floats  # the same shape
    log2_frame_weights: Floats  # (blocks, frames of the block), added to the scores
    block_offsets: Ints  # each window's first block, followed by `block_count`
    head_count: int
    head_dim: int
    block_count: int


class _Workspace(NamedTuple):
    """The intermediate values of `_ROWS` queries, for one head and one window."""

    query_bytes: Array  # (_ROWS, _BLOCK)
    query_words: Ints  # the same memory
    query_scales: Floats  # (_ROWS,)
    tile: Floats  # (_ROWS, _BLOCK)
    probability_bytes: Array  # (blocks, _ROWS, _BLOCK)
    probability_words: Ints  # the same memory
    block_weights: Floats  # (_ROWS, blocks)
    block_sums: Floats  # (_ROWS, blocks, LANES)


class FrameAttention:
    """One layer's attention over the frames of several windows. It is not thread-safe.

    `frame_weights` has a vector for each window: a frame gets the attention that as many copies of
    it would get.
    """

    def __init__(self, frame_weights: Sequence[Floats], head_count: int, head_dim: int) -> None:
        block_counts = np.array([math.ceil(len(weights) / _BLOCK) for weights in frame_weights])
        block_offsets = compute_offsets(block_counts)
        block_count = int(block_offsets[-1])
        log2_weights = np.full(block_count * _BLOCK, -FINITE_INFINITY)
        for start, weights in zip(block_offsets[:-1] * _BLOCK, frame_weights, strict=True):
            log2_weights[start : start + len(weights)] = np.log2(weights)
        self._key_values = QuantisedKeyValues(
            allocate_aligned((head_count, block_count, _BLOCK_WORDS, _BLOCK), np.int32),
            allocate_aligned((head_count, block_count, _BLOCK_WORDS, _BLOCK), np.int32),
            allocate_aligned((head_count, block_count, _BLOCK), np.float32),
            np.zeros((len(frame_weights), 2, head_count, head_dim), np.float32),
            np.zeros((len(frame_weights), 2, head_count, head_dim), np.float32),
            log2_weights,
            block_offsets,
            head_count,
            head_dim,
            block_count,
        )
        max_block_count = int(block_counts.max())
        query_bytes = allocate_aligned((_ROWS, _BLOCK), np.uint8)
        probability_bytes = allocate_aligned((max_block_count, _ROWS, _BLOCK), np.uint8)
        self._workspace = _Workspace(
            query_bytes,
            query_bytes.view(np.int32),
            np.zeros(_ROWS, np.float32),
            allocate_aligned((_ROWS, _BLOCK), np.float32),
            probability_bytes,
            probability_bytes.view(np.int32),
            np.zeros((_ROWS, max_block_count), np.float32),
            allocate_aligned((_ROWS, max_block_count, LANES), np.float32),
        )
        self._max_frame_count = max_block_count * _BLOCK

    def store_key_values(self, window: int, projections: Floats) -> None:
        """Quantise the keys and values of `window`: the last columns of (frames, columns)."""
        key_values = self._key_values
        frame_count, column_count = projections.shape
        columns = projections[:, -key_values.scales[window].size :]
        minima, maxima = columns.min(axis=0), columns.max(axis=0)
        key_values.offsets[window].flat = (minima + maxima) / 2
        key_values.scales[window].flat = np.maximum(maxima - minima, _MIN_RANGE) / (2 * _MAX_INT8)
        frame_bytes = np.zeros((2, key_values.head_count, _BLOCK), np.int8)
        _pack_key_values(
            projections,
            frame_count,
            column_count,
            key_values.offsets[window],
            1 / key_values.scales[window],
            frame_bytes,
            frame_bytes.view(np.int32),
            key_values.block_offsets[window],
            key_values,
        )

    def attend(
        self, projections: Floats, row_offsets: Ints, return_weights: bool = False
    ) -> tuple[Floats, Floats]:
        """Return the (rows, width) attention of the queries: the first columns of `projections`.

        The rows from row_offsets[i] to row_offsets[i + 1] attend to window i. The second result is
        the (rows, heads, frames) probabilities with `return_weights`, and otherwise has no frames.
        """
        key_values = self._key_values
        row_count, column_count = projections.shape
        frame_count = self._max_frame_count if return_weights else 0
        attended = np.empty((row_count, key_values.head_count * key_values.head_dim), np.float32)
        weights = np.zeros((row_count, key_values.head_count, frame_count), np.float32)
        _attend_to_frames(
            projections,
            column_count,
            row_offsets,
            len(row_offsets) - 1,
            key_values,
            self._workspace,
            attended,
            weights,
            frame_count,
        )
        return attended, weights


@kernel
def _pack_key_values(
    projections: Floats,
    frame_count: int,
    column_count: int,
    offsets: Floats,
    inverse_scales: Floats,
    frame_bytes: Array,
    frame_words: Ints,
    first_block: int,
    output: QuantisedKeyValues,
) -> None:
    """Write a window's words and key sums to `output`, from the block `first_block`.

    `frame_bytes`, (2, heads, _BLOCK), is zeroed scratch memory, and `frame_words` a view of it.
    """
    head_count, head_dim = output.head_count, output.head_dim
    for frame in range(frame_count):
        row_start = (frame + 1) * column_count - 2 * head_count * head_dim
        for head in range(2 * head_count):  # of the keys, then of the values
            for channel in range(head_dim):
                index = head * head_dim + channel
                value = (projections[row_start + index] - offsets[index]) * inverse_scales[index]
                frame_bytes[head * _BLOCK + channel] = _round_to_int8(value)
        block_frame = frame % _BLOCK
        shift = np.int32(8 * (frame % 4))
        for head in range(head_count):
            head_block = head * output.block_count + first_block + frame // _BLOCK
            block_start = head_block * _BLOCK_WORDS * _BLOCK
            for word in range(_BLOCK_WORDS):
                key_index = block_start + word * _BLOCK + block_frame
                output.key_words[key_index] = frame_words[head * _BLOCK_WORDS + word]
            key_sum = np.int32(0)
            for channel in range(_BLOCK):
                key_sum = np.int32(key_sum + frame_bytes[head * _BLOCK + channel])
            output.key_sums[head_block * _BLOCK + block_frame] = key_sum
            value_start = block_start + block_frame // 4 * _BLOCK
            for channel in range(_BLOCK):
                value_byte = np.uint8(frame_bytes[(head_count + head) * _BLOCK + channel])
                other_bytes = output.value_words[value_start + channel] & ~(0xFF << shift)
                output.value_words[value_start + channel] = other_bytes | value_byte << shift


@inline
def _round_to_int8(value: np.float32) -> np.int32:
    return np.int32(np.rint(min(max(value, -_MAX_INT8), _MAX_INT8)))


@kernel
def _attend_to_frames(
    projections: Floats,
    column_count: int,
    row_offsets: Ints,
    window_count: int,
    key_values: QuantisedKeyValues,
    workspace: _Workspace,
    attended: Floats,
    weights: Floats,
    weight_frame_count: int,
) -> None:
    """See `FrameAttention.attend`. A `weight_frame_count` of 0 leaves `weights` alone."""
    head_count, head_dim = key_values.head_count, key_values.head_dim
    for window in range(window_count):
        first_block = key_values.block_offsets[window]
        block_count = key_values.block_offsets[window + 1] - first_block
        for head in range(head_count):
            head_block = head * key_values.block_count + first_block
            key_channel = (2 * window * head_count + head) * head_dim
            value_channel = key_channel + head_count * head_dim
            for first_row in range(row_offsets[window], row_offsets[window + 1], _ROWS):
                row_count = min(_ROWS, row_offsets[window + 1] - first_row)
                for row in range(row_count):
                    start = (first_row + row) * column_count + head * head_dim
                    _quantise_query(projections, start, key_values, key_channel, workspace, row)
                for block in range(block_count):
                    _score_block(key_values, head_block + block, workspace)
                    for row in range(row_count):
                        _quantise_probabilities(
                            key_values, first_block, block, block_count, workspace, row
                        )
                for row in range(row_count):
                    _normalise_block_weights(workspace, row, block_count)
                _sum_values(key_values, head_block, block_count, workspace)
                for row in range(row_count):
                    row_head = (first_row + row) * head_count + head
                    for channel in range(head_dim):
                        value = workspace.tile[row * _BLOCK + channel]
                        value *= key_values.scales[value_channel + channel]
                        value += key_values.offsets[value_channel + channel]
                        attended[row_head * head_dim + channel] = value
                    if weight_frame_count:
                        start = row_head * weight_frame_count
                        _write_probabilities(workspace, row, block_count, weights, start)


@inline
def _quantise_query(
    projections: Floats,
    start: int,
    key_values: QuantisedKeyValues,
    key_channel: int,
    workspace: _Workspace,
    row: int,
) -> None:
    """Quantise one query times the keys' scales. The keys' offsets cancel in the softmax."""
    for channel in range(_BLOCK):
        workspace.tile[channel] = 0
    for channel in range(key_values.head_dim):
        key_scale = key_values.scales[key_channel + channel]
        workspace.tile[channel] = projections[start + channel] * key_scale
    zeros = broadcast(np.float32(0))
    maxima = broadcast(_MIN_RANGE)
    for lane in range(0, _BLOCK, LANES):
        values = load_vector(workspace.tile, lane)
        maxima = maximum(maxima, maximum(values, zeros - values))
    scale = reduce_maximum(maxima) / _MAX_INT8
    for lane in range(0, _BLOCK, LANES):
        rounded = round_to_integers(load_vector(workspace.tile, lane) / broadcast(scale))
        shifted = rounded + broadcast(_QUERY_ZERO_POINT)
        store_bytes(workspace.query_bytes, row * _BLOCK + lane, shifted)
    workspace.query_scales[row] = scale * LOG2_E / np.sqrt(np.float32(key_values.head_dim))


@inline
def _multiply_tile(
    left: Ints, left_start: int, right: Ints, right_start: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return (_ROWS, _BLOCK) unsigned bytes times one wide vector's columns of a packed block."""
    sums0 = sums1 = sums2 = sums3 = make_zero_sums()
    for word in range(_BLOCK_WORDS):
        index = left_start + word
        start = right_start + word * _BLOCK
        sums0 = add_byte_products(sums0, left[index], right, start)
        sums1 = add_byte_products(sums1, left[index + _BLOCK_WORDS], right, start)
        sums2 = add_byte_products(sums2, left[index + 2 * _BLOCK_WORDS], right, start)
        sums3 = add_byte_products(sums3, left[index + 3 * _BLOCK_WORDS], right, start)
    return convert_sums(sums0), convert_sums(sums1), convert_sums(sums2), convert_sums(sums3)


@inline
def _score_block(key_values: QuantisedKeyValues, head_block: int, workspace: _Workspace) -> None:
    """Write the products of the quantised queries and one block's keys to the tile."""
    for lane in range(0, _BLOCK, get_wide_lane_count()):
        key_start = head_block * _BLOCK_WORDS * _BLOCK + lane
        row0, row1, row2, row3 = _multiply_tile(
            workspace.query_words, 0, key_values.key_words, key_start
        )
        key_sums = load_wide(key_values.key_sums, head_block * _BLOCK + lane)
        zero_point_term = key_sums * broadcast_wide(_QUERY_ZERO_POINT)
        store_vector(workspace.tile, lane, row0 - zero_point_term)
        store_vector(workspace.tile, _BLOCK + lane, row1 - zero_point_term)
        store_vector(workspace.tile, 2 * _BLOCK + lane, row2 - zero_point_term)
        store_vector(workspace.tile, 3 * _BLOCK + lane, row3 - zero_point_term)


@inline
def _quantise_probabilities(
    key_values: QuantisedKeyValues,
    first_block: int,
    block: int,
    block_count: int,
    workspace: _Workspace,
    row: int,
) -> None:
    """Store 2^(score - maximum) of a row of the tile as bytes, with their sums and the maximum."""
    scale = broadcast(workspace.query_scales[row])
    start = row * _BLOCK
    maxima = broadcast(-FINITE_INFINITY)
    for lane in range(0, _BLOCK, LANES):
        bias = load_vector(key_values.log2_frame_weights, (first_block + block) * _BLOCK + lane)
        scores = load_vector(workspace.tile, start + lane) * scale + bias
        store_vector(workspace.tile, start + lane, scores)
        maxima = maximum(maxima, scores)
    max_score = reduce_maximum(maxima)
    sums = broadcast(np.float32(0))
    for lane in range(0, _BLOCK, LANES):
        exponents = load_vector(workspace.tile, start + lane) - broadcast(max_score)
        probabilities = _compute_probability_bytes(exponents)
        store_bytes(workspace.probability_bytes, block * _TILE_SIZE + start + lane, probabilities)
        sums = sums + probabilities
    workspace.block_weights[row * block_count + block] = max_score
    store_vector(workspace.block_sums, (row * block_count + block) * LANES, sums)


@inline
def _compute_probability_bytes(exponents: Vector) -> Vector:
    """Return 254 * 2^x rounded to an integer, for x <= 0."""
    floored = maximum(exponents, broadcast(_MIN_EXPONENT))
    integers = round_to_integers(floored)
    x = floored - integers
    series = broadcast(_C0) + x * (broadcast(_C1) + x * broadcast(_C2))
    return round_to_integers(series * get_power_of_two(integers))


@inline
def _normalise_block_weights(workspace: _Workspace, row: int, block_count: int) -> None:
    """Replace a row's block maxima by the factors that turn its bytes into probabilities."""
    weights, start = workspace.block_weights, row * block_count
    max_score = -FINITE_INFINITY
    for block in range(block_count):
        max_score = max(max_score, weights[start + block])
    for block in range(block_count):
        weights[start + block] = approximate_exp2(weights[start + block] - max_score)
    sums = broadcast(np.float32(0))
    for block in range(block_count):
        block_sums = load_vector(workspace.block_sums, (start + block) * LANES)
        sums = sums + broadcast(weights[start + block]) * block_sums
    total = reduce_sum(sums)
    for block in range(block_count):
        weights[start + block] /= total


@inline
def _sum_values(
    key_values: QuantisedKeyValues, head_block: int, block_count: int, workspace: _Workspace
) -> None:
    """Write the probability-weighted sums of the int8 values from `head_block` on to the tile."""
    weights = workspace.block_weights
    for index in range(_TILE_SIZE):
        workspace.tile[index] = 0
    for block in range(block_count):
        probability_start = block * _ROWS * _BLOCK_WORDS
        for lane in range(0, _BLOCK, get_wide_lane_count()):
            value_start = (head_block + block) * _BLOCK_WORDS * _BLOCK + lane
            row0, row1, row2, row3 = _multiply_tile(
                workspace.probability_words, probability_start, key_values.value_words, value_start
            )
            _accumulate(workspace.tile, lane, weights[block], row0)
            _accumulate(workspace.tile, _BLOCK + lane, weights[block_count + block], row1)
            _accumulate(workspace.tile, 2 * _BLOCK + lane, weights[2 * block_count + block], row2)
            _accumulate(workspace.tile, 3 * _BLOCK + lane, weights[3 * block_count + block], row3)


@inline
def _accumulate(totals: Floats, start: int, weight: np.float32, wide_vector: Vector) -> None:
    store_vector(totals, start, load_wide(totals, start) + broadcast_wide(weight) * wide_vector)


@inline
def _write_probabilities(
    workspace: _Workspace, row: int, block_count: int, output: Floats, start: int
) -> None:
    for block in range(block_count):
        weight = workspace.block_weights[row * block_count + block]
        for frame in range(_BLOCK):
            byte = workspace.probability_bytes[block * _TILE_SIZE + row * _BLOCK + frame]
            output[start + block * _BLOCK + frame] = weight * np.float32(byte)

"""Kaldi's compressed matrices (`CompressedMatrix`), whose three formats have the tokens below.

Each starts with a header: the minimum value, the range, and the numbers of rows and columns.

    CM2, CM3   two bytes or one for each value, quantised uniformly over the range, row by row
    CM         four 16-bit percentiles for each column; then, column by column, one byte for each
               value, which interpolates linearly between the percentiles
"""

from __future__ import annotations

import struct

import numpy as np

from pyaccent.arrays import Array, Floats

HEADER = struct.Struct("<ffii")

_CODE_DTYPES: dict[bytes, np.dtype[np.integer]] = {b"CM2": np.dtype("<u2"), b"CM3": np.dtype("u1")}
_PERCENTILE_CODES = np.array([0, 64, 192, 255])  # the bytes for percentiles 0, 25, 75 and 100

# By Kaldi's --compression-method: the token, and the (minimum, maximum) if those are fixed.
METHODS: dict[int, tuple[bytes, tuple[float, float] | None]] = {
    2: (b"CM", None),
    3: (b"CM2", None),
    4: (b"CM2", (-32768, 32767)),
    5: (b"CM3", None),
    6: (b"CM3", (0, 255)),
    7: (b"CM3", (0, 1)),
}


def compute_payload_size(token: bytes, row_count: int, column_count: int) -> int:
    """Return the number of bytes that follow the header."""
    if token == b"CM":
        return column_count * (8 + row_count)
    return row_count * column_count * _CODE_DTYPES[token].itemsize


def decompress(token: bytes, header: bytes, payload: bytes) -> Floats:
    """Return the float32 matrix, (rows, columns), that `header` and `payload` encode."""
    minimum, value_range, row_count, column_count = HEADER.unpack(header)
    if token != b"CM":
        values = _dequantise(np.frombuffer(payload, _CODE_DTYPES[token]), minimum, value_range)
        return values.reshape(row_count, column_count)
    percentiles = _dequantise(np.frombuffer(payload, "<u2", 4 * column_count), minimum, value_range)
    # (4, 256): the weight of each percentile in the value of each byte.
    weights = np.array([np.interp(np.arange(256), _PERCENTILE_CODES, unit) for unit in np.eye(4)])
    lookup_table = (percentiles.reshape(column_count, 4) @ weights).astype(np.float32)
    codes = np.frombuffer(payload, "u1", offset=8 * column_count).reshape(column_count, row_count)
    matrix: Floats = lookup_table.take(codes.T + 256 * np.arange(column_count))
    return np.ascontiguousarray(matrix)


def compress(matrix: Floats, method: int) -> bytes:
    """Return the token, header and payload of the non-empty `matrix`.

    `method` is Kaldi's --compression-method. 1 selects 2 for more than 8 rows, and else 3.
    """
    if method == 1:
        method = 2 if len(matrix) > 8 else 3
    token, fixed_bounds = METHODS[method]
    minimum, maximum = np.array(fixed_bounds or (matrix.min(), matrix.max()), np.float32)
    value_range = maximum - minimum if maximum > minimum else 1 + abs(minimum)
    header = token + b" " + HEADER.pack(minimum, value_range, *matrix.shape)
    if token != b"CM":
        return header + _quantise(matrix, minimum, value_range, _CODE_DTYPES[token]).tobytes()

    row_count = len(matrix)
    columns = np.ascontiguousarray(matrix.T)
    ranks = (
        [0, row_count // 4, 3 * (row_count // 4), row_count - 1]
        if row_count > 4
        else np.arange(4).clip(0, row_count - 1)
    )
    percentiles = np.sort(columns).T[ranks]  # (4, columns)
    quantised = _quantise(percentiles, minimum, value_range, _CODE_DTYPES[b"CM2"]).astype(int)
    for i in range(4):  # the four must increase strictly
        quantised[i] = quantised[i].clip(quantised[i - 1] + 1 if i else 0, 65532 + i)
    column_headers = quantised.astype("<u2").T

    # A value's code sums its progress through the three intervals between the percentiles.
    edges = _dequantise(column_headers, minimum, value_range).T[..., None]
    codes = np.full(columns.shape, 0.5, np.float32)  # 0.5 makes the final truncation round
    code_counts = np.diff(_PERCENTILE_CODES).tolist()
    for lower, upper, code_count in zip(edges, edges[1:], code_counts, strict=False):
        fraction = columns.clip(lower, upper)
        fraction -= lower
        fraction /= np.where(upper > lower, upper - lower, 1)
        codes += code_count * fraction
    return header + column_headers.tobytes() + codes.astype("u1").tobytes()


def _quantise(
    values: Floats, minimum: float, value_range: float, dtype: np.dtype[np.integer]
) -> Array:
    fractions = ((values - minimum) / value_range).clip(0, 1)
    return (fractions * np.iinfo(dtype).max + 0.499).astype(dtype)


def _dequantise(codes: Array, minimum: float, value_range: float) -> Floats:
    return np.float32(minimum) + codes * np.float32(value_range / np.iinfo(codes.dtype).max)

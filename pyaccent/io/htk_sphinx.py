"""The HTK and Sphinx feature formats, which some of Kaldi's tools read or write."""

from __future__ import annotations

import struct
from io import BufferedReader

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError
from pyaccent.io.records import read_exactly

# An HTK parameter kind is a base kind and qualifiers.
HTK_MFCC = 0o6
HTK_FBANK = 0o7
HTK_PLP = 0o13
HTK_WITH_ENERGY = 0o100
HTK_WITH_C0 = 0o20000

_HTK_HEADER = struct.Struct(">iihH")  # frame count, period in 100 ns, frame bytes, parameter kind
_HTK_COMPRESSED = 0o2000
_SPHINX_DIM = 13


def encode_htk(features: Floats, frame_shift_ms: float, parameter_kind: int) -> bytes:
    """Return an HTK file of `parameter_kind` that holds `features`, (frames, dim)."""
    frame_count, dim = features.shape
    header = _HTK_HEADER.pack(frame_count, round(frame_shift_ms * 1e4), 4 * dim, parameter_kind)
    return header + features.astype(">f4").tobytes()


def read_htk(stream: BufferedReader) -> Floats:
    """Read an uncompressed HTK feature file, as float32 (frames, dim)."""
    frame_count, _, frame_bytes, parameter_kind = _HTK_HEADER.unpack(
        read_exactly(stream, _HTK_HEADER.size)
    )
    if frame_count < 0 or frame_bytes <= 0 or frame_bytes % 4 or parameter_kind & _HTK_COMPRESSED:
        raise PyaccentError("these are not uncompressed HTK features. Convert them with HCopy.")
    values = np.frombuffer(read_exactly(stream, frame_count * frame_bytes), ">f4")
    return values.astype(np.float32).reshape(frame_count, frame_bytes // 4)


def read_sphinx(stream: BufferedReader) -> Floats:
    """Read a big-endian Sphinx feature file, as float32 (frames, 13)."""
    (value_count,) = struct.unpack(">i", read_exactly(stream, 4))
    if value_count < 0 or value_count % _SPHINX_DIM:
        raise PyaccentError("these are not big-endian Sphinx features of 13 dimensions.")
    values = np.frombuffer(read_exactly(stream, 4 * value_count), ">f4")
    return values.astype(np.float32).reshape(-1, _SPHINX_DIM)

"""Reads and writes one Kaldi object on a stream: a matrix, a vector, integers or a number.

kaldi_io reads and writes the uncompressed binary matrices and vectors. It trusts their headers, so
sizes are checked here first.
"""

from __future__ import annotations

import io
import math
import os
import struct
from dataclasses import dataclass
from types import ModuleType
from typing import BinaryIO

import numpy as np

from pyaccent.arrays import Array, Floats, Ints
from pyaccent.errors import PyaccentError
from pyaccent.io import compressed
from pyaccent.io.streams import count_remaining_bytes
from pyaccent.io.text import read_line

BINARY_MARKER = b"\0B"
MAX_RECORD_BYTES = 2**31 - 1  # kaldi_io counts bytes in 32 bits: 28 hours of 52-dimensional frames

_CHUNK_BYTES = 1 << 24
_SIZED_INT = np.dtype([("size", "u1"), ("value", "<i4")])
_REMEDY = "Regenerate the file."


def _import_kaldi_io() -> ModuleType:
    """Import kaldi_io without its side effects: a warning about KALDI_ROOT, and a changed PATH."""
    saved_variables = {name: os.environ.get(name) for name in ("KALDI_ROOT", "PATH")}
    os.environ["KALDI_ROOT"] = "/"
    os.environ.setdefault("PATH", os.defpath)
    import kaldi_io

    for name, value in saved_variables.items():
        del os.environ[name]
        if value is not None:
            os.environ[name] = value
    return kaldi_io


_kaldi_io = _import_kaldi_io()


def require_bytes(stream: io.BufferedReader, size: int) -> None:
    """Raise PyaccentError if `stream` is a regular file with fewer than `size` unread bytes."""
    remaining = count_remaining_bytes(stream)
    if remaining is not None and size > remaining:
        raise PyaccentError(f"the header claims {size:,} bytes and {remaining:,} follow. {_REMEDY}")


def _require_within_limit(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise PyaccentError(
            f"a record of {size:,} bytes is over the limit of 2 GiB. If the file is not damaged, "
            "cut the recording into segments."
        )


def read_exactly(stream: io.BufferedReader, size: int) -> bytes:
    """Read `size` bytes or raise PyaccentError, allocating no more than the stream holds."""
    if size > _CHUNK_BYTES:
        require_bytes(stream, size)
        _require_within_limit(size)
    chunks = []
    missing_bytes = size
    while missing_bytes and (chunk := stream.read(min(missing_bytes, _CHUNK_BYTES))):
        chunks.append(chunk)
        missing_bytes -= len(chunk)
    if missing_bytes:
        raise PyaccentError(
            f"the record is cut off after {size - missing_bytes:,} of {size:,} bytes. {_REMEDY}"
        )
    return b"".join(chunks)


def read_token(stream: io.BufferedReader, max_bytes: int = 4096) -> bytes:
    """Return the next word, and consume one whitespace byte. Return b"" at the stream's end.

    If that byte is a newline, it is included in the result.
    """
    token = bytearray()
    while (byte := stream.read(1)) and not (token and byte.isspace()):
        if not byte.isspace():
            token += byte
        if byte == b"\0" or len(token) > max_bytes:
            raise PyaccentError("this is not Kaldi data of the kind expected. Check the file name.")
    if byte == b"\n":
        token += byte  # distinguishes a key with an empty record from one whose record follows
    return bytes(token)


def read_binary_marker(stream: io.BufferedReader) -> bool:
    """Consume Kaldi's binary marker if it is next in `stream`, and return whether it was."""
    if stream.peek(1)[:1] != b"\0":
        return False
    if stream.read(2) != BINARY_MARKER:
        raise PyaccentError(f"the binary marker is damaged. {_REMEDY}")
    return True


def read_record(stream: io.BufferedReader) -> Array:
    """Read a matrix, a vector or an integer vector, in binary or text form."""
    return read_object(stream, read_binary_marker(stream))


def read_object(stream: io.BufferedReader, binary: bool) -> Array:
    """Like `read_record`, for an object without a binary marker, such as a part of a model."""
    value = _read_binary_object(stream) if binary else _read_text_object(stream)
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        row = int(np.argwhere(~np.isfinite(value))[0][0])
        raise PyaccentError(
            f"row {row} holds a NaN or an infinity. Recompute it, or drop this key."
        )
    return value


def read_number(stream: io.BufferedReader) -> float:
    """Read one finite floating-point number, in binary or text form."""
    if read_binary_marker(stream):
        size = read_exactly(stream, 1)[0]
        if size not in (4, 8):
            raise PyaccentError("expected a number. Check the file name.")
        values = np.frombuffer(read_exactly(stream, size), f"<f{size}")
    else:
        values = _parse_numbers(read_line(stream), np.float64)
    if len(values) != 1 or not np.isfinite(values[0]):
        raise PyaccentError("expected one number after the key. Correct the line.")
    return float(values[0])


def read_integer_lists(stream: io.BufferedReader) -> list[Ints]:
    """Read a list of int32 vectors, such as the Gaussian selection of each frame."""
    if read_binary_marker(stream):
        return [_read_integers(stream) for _ in range(_parse_sizes(read_exactly(stream, 5))[0])]
    return [_parse_numbers(part, np.int32) for part in read_line(stream).split(b";")[:-1]]


class _ReplayStream:
    """A stream for kaldi_io: it returns a header that has been validated, then the payload."""

    def __init__(self, header: bytes, payload: bytes) -> None:
        self._header = io.BytesIO(header)
        self._payload = payload

    def read(self, size: int) -> bytes:
        return self._header.read(size) or self._payload


def _read_binary_object(stream: io.BufferedReader) -> Array:
    if stream.peek(1)[:1] == b"\4":
        return _read_integers(stream)
    token = read_token(stream, 8)
    if token in (b"CM", b"CM2", b"CM3"):
        header = read_exactly(stream, compressed.HEADER.size)
        row_count, column_count = compressed.HEADER.unpack(header)[2:]
        if min(row_count, column_count) < 0 or (row_count == 0) != (column_count == 0):
            raise PyaccentError(f"the header is damaged. {_REMEDY}")
        if row_count == 0:
            if stream.peek(1)[:1] == b"\0":
                stream.read(4)  # Kaldi writes an empty one with four bytes too many
            return np.zeros((0, 0), np.float32)
        _require_within_limit(4 * row_count * column_count)  # once it is decompressed
        payload = read_exactly(
            stream, compressed.compute_payload_size(token, row_count, column_count)
        )
        with np.errstate(all="ignore"):
            return compressed.decompress(token, header, payload)
    if token not in (b"FM", b"DM", b"FV", b"DV"):
        found = f"an object of type '{token.decode(errors='replace')}'" if token else "nothing"
        raise PyaccentError(f"expected a matrix or a vector and found {found}. {_REMEDY}")
    is_matrix = token.endswith(b"M")
    item_bytes = 4 if token.startswith(b"F") else 8
    header = read_exactly(stream, 10 if is_matrix else 5)
    shape = _parse_sizes(header)
    payload = read_exactly(stream, math.prod(shape) * item_bytes)
    if not payload:
        return np.zeros([0] * len(shape), f"<f{item_bytes}")
    read = _kaldi_io.read_mat if is_matrix else _kaldi_io.read_vec_flt
    return read(_ReplayStream(BINARY_MARKER + token + b" " + header, payload))


def _parse_sizes(header: bytes) -> list[int]:
    """Return the non-negative int32 values in `header`, each of which follows its size byte."""
    fields = list(struct.iter_unpack("<Bi", header))
    if any(integer_bytes != 4 or size < 0 for integer_bytes, size in fields):
        raise PyaccentError(f"the header is damaged. {_REMEDY}")
    return [size for _, size in fields]


def _read_integers(stream: io.BufferedReader) -> Ints:
    (length,) = _parse_sizes(read_exactly(stream, 5))
    items = np.frombuffer(read_exactly(stream, 5 * length), _SIZED_INT)
    if (items["size"] != 4).any():
        raise PyaccentError("this is not a vector of integers. Check the file name.")
    return items["value"].copy()


def _read_text_object(stream: io.BufferedReader) -> Array:
    line = read_line(stream).strip()
    if not line.startswith(b"["):
        is_integral = not line.translate(None, b"0123456789+- \t")
        return _parse_numbers(line, np.int32 if is_integral else np.float64)
    lines = [line[1:]]
    size = 0
    while not lines[-1].endswith(b"]"):
        line = read_line(stream)
        if not line:
            raise PyaccentError(f"the record is cut off: its closing ] is missing. {_REMEDY}")
        size += len(line)
        _require_within_limit(size)
        lines.append(line.strip())
    if len(lines) == 1:
        return _parse_numbers(lines[0][:-1], np.float64)
    lines[-1] = lines[-1][:-1]
    rows = [_parse_numbers(line, np.float64) for line in lines if line.strip()]
    if len({len(row) for row in rows}) > 1:
        raise PyaccentError("the rows differ in length. Correct them.")
    return np.array(rows)


def _parse_numbers(text: bytes, dtype: type[np.number]) -> Array:
    try:
        return np.array(text.split(), dtype)
    except (ValueError, OverflowError):
        excerpt = text.strip()[:40].decode(errors="replace")
        raise PyaccentError(
            f"expected numbers and found {excerpt!r}. "
            "If this file lists locations, read it as scp:."
        ) from None


def as_matrix(value: Array) -> Floats:
    """Return `value` as a matrix. In text form, one with at most one row is read as a vector."""
    if value.dtype.kind != "f" or (value.ndim == 1 and value.dtype == np.float32):
        raise PyaccentError("expected a matrix and found a vector. Check the file name.")
    return value if value.ndim == 2 else value.reshape(min(1, len(value)), len(value))


@dataclass(frozen=True)
class CompressedMatrix:
    """A matrix to be written by one of Kaldi's compression methods, 1 to 7."""

    matrix: Floats
    method: int


@dataclass(frozen=True)
class EncodedRecord:
    """The bytes of an already encoded record, to be written without a binary marker."""

    data: bytes


Record = Array | CompressedMatrix | EncodedRecord | int | float


def encode_object(value: Array | CompressedMatrix | int | float, binary: bool) -> bytes:
    """Return `value` in Kaldi's binary or text form, without the binary marker."""
    if isinstance(value, CompressedMatrix):
        if binary and value.matrix.size:
            _require_within_limit(4 * value.matrix.size)
            return compressed.compress(value.matrix, value.method)
        value = value.matrix
    if isinstance(value, int | float):
        struct_format = "<Bi" if isinstance(value, int) else "<Bf"
        return struct.pack(struct_format, 4, value) if binary else f"{value:.10g} \n".encode()
    _require_within_limit(value.nbytes)
    if not binary:
        return _encode_text(value).encode()
    if value.dtype.kind != "f":  # kaldi_io would take a Python call for each element
        items = np.empty(len(value) + 1, _SIZED_INT)
        items["size"], items["value"] = 4, np.append(len(value), value)
        return items.tobytes()
    buffer = _WriteBuffer()
    if value.ndim == 1:
        _kaldi_io.write_vec_flt(buffer, value)
    else:
        _kaldi_io.write_mat(buffer, value if value.size else value[:0, :0])
    return buffer.getvalue()[len(BINARY_MARKER) :]


def write_record(stream: BinaryIO, value: Record, binary: bool = True) -> None:
    """Write `value` to `stream` in text form, or in binary form after the binary marker."""
    if isinstance(value, EncodedRecord):
        stream.write(value.data)
    else:
        stream.write(BINARY_MARKER if binary else b"")
        stream.write(encode_object(value, binary))


class _WriteBuffer(io.BytesIO):
    mode = "wb"  # kaldi_io checks this attribute


def _encode_text(value: Array) -> str:
    if value.dtype.kind != "f":
        return "%d " * len(value) % tuple(value.tolist()) + "\n"
    row_format = ("%.7g " if value.dtype == np.float32 else "%.15g ") * value.shape[-1]
    record_format = (
        f" [ {row_format}]\n"
        if value.ndim == 1
        else " [" + f"\n  {row_format}" * len(value) + "]\n"
    )
    return record_format % tuple(value.ravel().tolist()) if value.size else " [ ]\n"

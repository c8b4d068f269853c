"""Reads and writes the tokens and numbers of Kaldi's models and trees, in binary or text form."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from io import BufferedReader

import numpy as np

from pyaccent.errors import PyaccentError
from pyaccent.io.records import read_binary_marker, read_exactly, read_token


class FieldReader:
    """Reads a Kaldi object field by field. `kind`, such as "a tree", names it in error messages."""

    def __init__(self, stream: BufferedReader, kind: str) -> None:
        self.stream = stream
        self.kind = kind
        self.binary = read_binary_marker(stream)

    def make_format_error(self) -> PyaccentError:
        """Return the error to raise when a field is invalid."""
        return PyaccentError(f"this is not {self.kind}, or it is cut off. Check the file.")

    def read_token(self) -> str:
        """Return the next whitespace-delimited token, or "" at the end of the stream."""
        return read_token(self.stream).strip().decode(errors="replace")

    def expect_token(self, *tokens: str) -> str:
        """Return the next token, which must be one of `tokens`."""
        token = self.read_token()
        if token not in tokens:
            raise self.make_format_error()
        return token

    def read_integer(self) -> int:
        return self._to_integer(self._read_number("<i"))

    def read_index(self, size: int) -> int:
        """Return the next integer, which must be in [0, `size`)."""
        value = self.read_integer()
        if not 0 <= value < size:
            raise self.make_format_error()
        return value

    def read_float(self) -> float:
        return self._read_number("<f")

    def read_integer_vector(self) -> list[int]:
        """Return the next integer vector, as Kaldi's `WriteIntegerVector` writes it."""
        if not self.binary:
            self.expect_token("[")
            return self.read_integers_until("]")
        count = self.read_integer()
        if count < 0:
            raise self.make_format_error()
        return np.frombuffer(read_exactly(self.stream, 4 * count), "<i4").tolist()

    def read_integers_until(self, end_token: str) -> list[int]:
        """Return the integers before `end_token`, which is consumed. For text form only."""
        return [
            self._to_integer(self._parse_number(token))
            for token in iter(self.read_token, end_token)
        ]

    def _read_number(self, struct_format: str) -> float:
        if not self.binary:
            return self._parse_number(self.read_token())
        raw = read_exactly(self.stream, 5)
        if raw[0] not in (4, 256 - 4):  # the size in bytes, negated for an unsigned type
            raise self.make_format_error()
        return struct.unpack(struct_format, raw[1:])[0]

    def _to_integer(self, value: float) -> int:
        if not abs(value) <= 2**31 or value % 1:
            raise self.make_format_error()
        return int(value)

    def _parse_number(self, token: str) -> float:
        try:
            return float(token)
        except ValueError:
            raise self.make_format_error() from None


def encode_fields(*fields: str | int | float | Iterable[int]) -> bytes:
    """Return tokens, 32-bit integers, floats and integer vectors in Kaldi's binary form."""
    parts = []
    for field in fields:
        if isinstance(field, str):
            parts.append(f"{field} ".encode())
        elif isinstance(field, int | float):
            parts.append(struct.pack("<Bi" if isinstance(field, int) else "<Bf", 4, field))
        else:
            values = list(field)
            parts.append(struct.pack(f"<Bi{len(values)}i", 4, len(values), *values))
    return b"".join(parts)

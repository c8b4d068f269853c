"""Kaldi tables: `ark:` and `scp:` specifiers, read and written a record at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Generic, TypeVar, cast

import numpy as np

from pyaccent.arrays import Array, Floats, Ints
from pyaccent.errors import PyaccentError, UsageError, add_error_context
from pyaccent.io.atomic import get_final_path
from pyaccent.io.input_protection import register_input
from pyaccent.io.records import Record, as_matrix, read_record, read_token, write_record
from pyaccent.io.streams import (
    format_scp_location,
    is_plain_path,
    open_decompressed,
    open_input,
    open_output,
    split_offset,
)
from pyaccent.io.text import decode_utf8, iter_keyed_lines, read_line
from pyaccent.log import logger

T = TypeVar("T")
Reader = Callable[[BufferedReader], T]
Writer = Callable[[str, Record], None]

_SPECIFIER_FLAGS = {
    "ark",
    "scp",
    "b",
    "t",
    "f",
    "nf",
    "p",
    "np",
    "o",
    "no",
    "s",
    "ns",
    "cs",
    "ncs",
    "bg",
}
_MULTILINE_READERS: set[object] = set()
_ROW_TOLERANCE = 3  # as in Kaldi, a range may end up to this many rows past the last


@dataclass(frozen=True)
class Specifier:
    """An rspecifier or wspecifier. `ark,t:-` has the flags `ark` and `t`, and the name `-`."""

    flags: list[str]
    name: str

    @classmethod
    def parse(cls, text: str) -> Specifier:
        if not is_table(text):
            raise UsageError(f"'{text}' is not a table specifier. Write ark:FILE or scp:FILE.")
        flags, name = text.split(":", 1)
        return cls(flags.split(","), name)


def is_table(text: str) -> bool:
    """Return whether `text` is a table specifier, such as `ark:FILE`, and not a file name."""
    flags = set(text.partition(":")[0].split(","))
    return ":" in text and flags <= _SPECIFIER_FLAGS and bool(flags & {"ark", "scp"})


def read_matrix(stream: BufferedReader) -> Floats:
    """Read a float32 or float64 matrix, in binary or text form."""
    return as_matrix(read_record(stream))


def read_features(stream: BufferedReader) -> Floats:
    """Read a feature matrix as float32, (frames, dim)."""
    matrix = read_matrix(stream)
    if matrix.dtype != np.float32 and np.abs(matrix).max(initial=0) > np.finfo(np.float32).max:
        raise PyaccentError("it holds a number too large for 32 bits. Recompute it.")
    return matrix.astype(np.float32, copy=False)


def mark_multiline_reader(read: Reader[T]) -> Reader[T]:
    """Decorate a reader whose text records start on the line after their key, as lattices do."""
    _MULTILINE_READERS.add(read)
    return read


def read_integers(stream: BufferedReader) -> Ints:
    """Read an int32 vector, such as an alignment."""
    value = read_record(stream)
    if value.dtype.kind != "i":
        raise PyaccentError("expected a vector of integers. Check the file name.")
    return value


def read_words(stream: BufferedReader) -> list[str]:
    """Read the rest of the line as a list of words."""
    return decode_utf8(read_line(stream), "the line").split()


def split_range(location: str) -> tuple[str, str]:
    """Split `name[ranges]` into the name and the ranges, which are empty if there are none."""
    match = re.fullmatch(r"(.+)\[([^\[\]]*:[^\[\]]*)\]", location)
    return (match[1], match[2]) if match else (location, "")


def read_location(location: str, read: Reader[T]) -> T:
    """Read, with `read`, the object at the `location` of an scp line, such as `a.ark:12[0:9]`."""
    name, ranges = split_range(location)
    with open_input(name) as stream, add_error_context(name):
        value = read(stream)
    return cast(T, _apply_ranges(value, ranges)) if ranges else value


def _apply_ranges(value: object, ranges: str) -> Array:
    """Slice `value` by `rows` or `rows,columns`. Each is `first:last` (inclusive) or `:`."""
    array = np.asarray(value)
    matches = [re.fullmatch(r"([0-9]{1,18}):([0-9]{1,18})|:", part) for part in ranges.split(",")]
    slices = []
    for match, size, tolerance in zip(matches, array.shape, (_ROW_TOLERANCE, 0), strict=False):
        if not match:
            break
        if match[0] == ":":
            slices.append(slice(None))
            continue
        first, last = int(match[1]), int(match[2])
        if first <= last < size + tolerance and first < size:
            slices.append(slice(first, last + 1))
    if len(slices) != len(matches):
        shape = " x ".join(map(str, array.shape))
        raise PyaccentError(
            f"the range [{ranges}] does not fit {shape}. "
            "Write [first:last] or [first:last,first:last], counting from 0, ends included."
        )
    return array[tuple(slices)]


def read_scp_entries(name: str) -> Iterator[tuple[str, str, str]]:
    """Yield ("file:line: key", key, location) for each line of the script file `name`."""
    seen_keys: set[str] = set()
    with open_input(name) as stream:
        for context, key, location in iter_keyed_lines(stream, name):
            with add_error_context(f"{context}: {key}"):
                _add_unique_key(key, seen_keys)
                if not location:
                    raise PyaccentError("no file or command follows the key. Add one.")
            yield f"{context}: {key}", key, location


def _add_unique_key(key: str, seen_keys: set[str]) -> None:
    if key in seen_keys:
        raise PyaccentError("this key comes twice. Remove or rename one of them.")
    seen_keys.add(key)


def _read_archive_records(
    stream: BufferedReader, name: object, read: Reader[T]
) -> Iterator[tuple[str, T]]:
    """Yield (key, object) from the archive on `stream`. `name` is for error messages."""
    seen_keys: set[str] = set()
    while True:
        with add_error_context(name):
            token = read_token(stream)
        if not token:
            return
        key = decode_utf8(token, name).strip()
        with add_error_context(f"{name}: {key}"):
            _add_unique_key(key, seen_keys)
            may_be_empty = token.endswith(b"\n") or read is read_words
            if not may_be_empty and not stream.peek(1):
                raise PyaccentError("the file is cut off after this key. Regenerate it.")
            is_empty = token.endswith(b"\n") and read not in _MULTILINE_READERS
            value = read(BufferedReader(BytesIO()) if is_empty else stream)
        yield key, value


def read_archive(path: Path, read: Reader[T]) -> Iterator[tuple[str, T]]:
    """Yield (key, object) from the archive file `path`, which may be gzipped."""
    with open_decompressed(path) as stream:
        yield from _read_archive_records(stream, path, read)


def read_file(path: Path, read: Reader[T]) -> T:
    """Read the single object in `path`, which may be gzipped, with `read`."""
    with open_decompressed(path) as stream, add_error_context(path):
        return read(stream)


def write_matrix(path: Path, matrix: Floats) -> None:
    """Write `matrix` to `path` as a binary float32 Kaldi matrix."""
    with open(path, "wb") as stream:
        write_record(stream, matrix.astype("float32"))


def encode_gzipped_record(key: str, value: Record) -> bytes:
    """Return one archive entry as a gzip member. Concatenated members form a gzipped archive."""
    import gzip

    buffer = BytesIO()
    write_record(buffer, value)
    return gzip.compress(key.encode() + b" " + buffer.getvalue(), compresslevel=1, mtime=0)


def read_table(
    rspecifier: str, read: Reader[T], read_scp_entry: Callable[[str], T] | None = None
) -> Iterator[tuple[str, T]]:
    """Yield (key, object) from the table `rspecifier`, in order, parsing each object with `read`.

    If `read_scp_entry` is given, it reads the locations of an scp file instead. With the `p` flag,
    bad records are skipped with a warning. With `s`, the keys must be sorted.
    """
    specifier = Specifier.parse(rspecifier)
    previous_key = ""
    read_entry = read_scp_entry or (lambda location: read_location(location, read))
    for key, value in _read_table_records(specifier, read, read_entry):
        if "s" in specifier.flags and key < previous_key:
            raise PyaccentError(
                f"{specifier.name}: {key}: comes after {previous_key}, but the s flag "
                "declares sorted keys. Sort them with LC_ALL=C, or drop the flag."
            )
        previous_key = key
        yield key, value


def _read_table_records(
    specifier: Specifier, read: Reader[T], locate: Callable[[str], T]
) -> Iterator[tuple[str, T]]:
    @contextmanager
    def skip_errors_if_permissive() -> Iterator[None]:
        try:
            yield
        except PyaccentError as error:
            if "p" not in specifier.flags:
                raise
            logger.warning("skipped: %s", error)

    if "ark" in specifier.flags:
        with skip_errors_if_permissive(), open_input(specifier.name) as stream:
            yield from _read_archive_records(stream, specifier.name, read)
        return
    for context, key, location in read_scp_entries(specifier.name):
        with skip_errors_if_permissive(), add_error_context(context):
            yield key, locate(location)


class RandomAccessTable(Generic[T]):
    """Looks up records by key, or by the key's speaker if the rspecifier `utt2spk` is given.

    Memory use is constant for a script file, and for an archive with the flags `s,cs` (sorted, and
    called in sorted order). Any other archive is cached as far as it has been read, as in Kaldi.
    """

    def __init__(self, rspecifier: str, read: Reader[T], utt2spk: str = "") -> None:
        specifier = Specifier.parse(rspecifier)
        self._name = specifier.name
        self._read = read
        self._is_sorted = "s" in specifier.flags
        self._discards_records = self._is_sorted and "cs" in specifier.flags
        self._speakers = dict(read_table(utt2spk, read_words)) if utt2spk else None
        is_script = "scp" in specifier.flags
        entries = read_scp_entries(specifier.name) if is_script else ()
        self._locations = {key: (context, location) for context, key, location in entries}
        for _, location in self._locations.values():  # even those that are never looked up
            register_input(split_offset(split_range(location)[0])[0])
        self._unread_records = iter(()) if is_script else read_table(rspecifier, read)
        self._cached_records: dict[str, T] = {}

    def __getitem__(self, key: str) -> T:
        if self._speakers is not None:
            if not self._speakers.get(key):
                raise PyaccentError(f"{key} has no speaker in the --utt2spk table. Add its line.")
            key = self._speakers[key][0]
        if key in self._locations and key not in self._cached_records:
            context, location = self._locations[key]
            with add_error_context(context):
                self._cached_records = {key: read_location(location, self._read)}
        if key not in self._cached_records:
            for name, value in self._unread_records:
                if self._discards_records:
                    self._cached_records.clear()
                self._cached_records[name] = value
                if name == key or (self._is_sorted and name > key):
                    break
        if key not in self._cached_records:
            raise PyaccentError(
                f"{self._name} has no entry for {key}. Make it from the same data, "
                "and give --utt2spk if its keys are speakers."
            )
        return self._cached_records[key]


@contextmanager
def write_table(wspecifier: str) -> Iterator[Writer]:
    """Yield `write(key, value)` for `wspecifier`. Files appear if the block raises no error."""
    specifier = Specifier.parse(wspecifier)
    binary = "t" not in specifier.flags
    table_types = [flag for flag in specifier.flags if flag in ("ark", "scp")]
    if table_types == ["scp"]:
        yield _make_script_writer(specifier.name, binary)
        return
    ark, scp = specifier.name, ""
    if table_types != ["ark"]:
        ark, _, scp = specifier.name.partition(",")
        is_file = is_plain_path(ark) and not ark.lstrip().startswith("|")
        if table_types != ["ark", "scp"] or not (is_file and ark) or scp in ("", ark):
            raise UsageError(f"cannot write '{wspecifier}'. Write ark,scp:FILE.ark,FILE.scp.")
    with _open_archive_writer(ark, scp, ark, binary, flush="f" in specifier.flags) as write:
        yield write


@contextmanager
def write_archive(path: Path) -> Iterator[Writer]:
    """Yield `write(key, value)` for the archive `path` and an scp file with the same stem.

    If `path` is in a staging directory, the scp file holds the archive's final path.
    """
    ark = path.absolute()
    with _open_archive_writer(
        str(ark), str(ark.with_suffix(".scp")), str(get_final_path(ark))
    ) as write:
        yield write


@contextmanager
def _open_archive_writer(
    ark: str, scp: str, ark_in_scp: str, binary: bool = True, flush: bool = False
) -> Iterator[Writer]:
    """Yield `write(key, value)`. If `scp` is not empty, it indexes `ark` as `ark_in_scp`."""
    ark_in_scp = format_scp_location(ark_in_scp) if scp else ""
    with ExitStack() as stack:
        script = stack.enter_context(open_output(scp)) if scp else None
        archive = stack.enter_context(open_output(ark))

        def write(key: str, value: Record) -> None:
            archive.write(key.encode() + b" ")
            if script:
                script.write(f"{key} {ark_in_scp}:{archive.tell()}\n".encode())
            write_record(archive, value, binary)
            if flush:
                archive.flush()

        yield write


def _make_script_writer(name: str, binary: bool) -> Writer:
    """Return `write(key, value)`, which writes to the file that the scp `name` gives for `key`."""
    targets = {key: location for _, key, location in read_scp_entries(name)}

    def write(key: str, value: Record) -> None:
        if key not in targets:
            raise PyaccentError(f"{name} names no file for {key}. Add a line for it.")
        if split_offset(split_range(targets[key])[0])[1] is not None:
            raise PyaccentError(
                f"{name}: {key}: cannot write into the middle of an archive. To make a new one "
                "and its index, write ark,scp:FILE.ark,FILE.scp."
            )
        with open_output(targets[key]) as stream:
            write_record(stream, value, binary)

    return write

"""Text files: numbered lines, keyed lines, tab-separated results and JSON descriptions."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BufferedReader
from pathlib import Path
from typing import Any

from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.io.atomic import open_atomic_file, write_text
from pyaccent.io.streams import open_file

MAX_LINE_BYTES = 1 << 26
_BLOCK_BYTES = 1 << 16
_NEWLINE = b"\n"

# Control characters, Unicode's line separators, and the bytes of a file name that is not UTF-8.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"
_ESCAPE_CODE = r"[trn]|x[0-9a-f]{2}|u[0-9a-f]{4}"
# A backslash is doubled only where it would otherwise be read as part of an escape sequence.
_NEEDS_ESCAPE = re.compile(rf"\\+(?={_ESCAPE_CODE}|{_UNPRINTABLE})|{_UNPRINTABLE}")
_ESCAPE_SEQUENCE = re.compile(rf"\\+(?:{_ESCAPE_CODE})")
# Leading apostrophes match too, so that the one that `_encode_cell` adds is unambiguous.
_FORMULA = re.compile(r"""'*[" ]*[-=+@\uff0d\uff1d\uff0b\uff20]""")
_NEGATIVE_NUMBER = re.compile(r"-[0-9.]*(?:[0-9]e[-+]?[0-9]+)?")


def decode_utf8(raw: bytes, source: object) -> str:
    """Decode `raw` as UTF-8, without a byte order mark. `source` names it in the error message."""
    try:
        return raw.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line_suffix = (
            f":{raw.count(_NEWLINE, 0, error.start) + 1}" if isinstance(source, Path) else ""
        )
        raise PyaccentError(
            f"{source}{line_suffix}: this is not UTF-8 text. Save it as UTF-8."
        ) from None


def read_text(path: Path) -> str:
    """Return the contents of the UTF-8 file `path`."""
    return decode_utf8(read_text_bytes(path), path)


def read_text_bytes(path: Path) -> bytes:
    """Return the undecoded contents of `path`, whose lines must be within MAX_LINE_BYTES."""
    with open_file(path) as stream:
        return b"".join(_read_line_blocks(stream, path))


def read_line(stream: BufferedReader, consumed_bytes: int = 0) -> bytes:
    """Read a line, or the rest of one after `consumed_bytes`. Refuse one over MAX_LINE_BYTES."""
    line = stream.readline(MAX_LINE_BYTES + 1 - consumed_bytes)
    if consumed_bytes + len(line) > MAX_LINE_BYTES:
        raise PyaccentError(f"a line is over {MAX_LINE_BYTES >> 20} MiB. Is this a text file?")
    return line


def _read_line_blocks(stream: BufferedReader, name: object) -> Iterator[bytes]:
    """Yield blocks of complete lines as they become available. `name` is for error messages."""
    while block := stream.read1(_BLOCK_BYTES):
        with add_error_context(name):
            consumed_bytes = len(block) - block.rfind(b"\n") - 1
            rest = read_line(stream, consumed_bytes) if consumed_bytes else b""
        yield block + rest


def iter_numbered_lines(stream: BufferedReader, name: object) -> Iterator[tuple[int, bytes]]:
    """Yield (line number from 1, line without its LF, CRLF or CR). `name` is for error messages."""
    line_lists = map(bytes.splitlines, _read_line_blocks(stream, name))
    return enumerate(itertools.chain.from_iterable(line_lists), 1)


def iter_keyed_lines(stream: BufferedReader, name: object) -> Iterator[tuple[str, str, str]]:
    """Yield ("name:line number", first word, rest of the line) for each line that is not blank."""
    name = str(name)
    for line_number, line in iter_numbered_lines(stream, name):
        location = f"{name}:{line_number}"
        if fields := decode_utf8(line, location).strip().split(maxsplit=1):
            yield location, fields[0], "".join(fields[1:])


def read_text_table(path: Path) -> dict[str, str]:
    """Read a Kaldi text table, such as utt2spk, as {first word: rest of the line}."""
    with open_file(path) as stream:
        return {key: value for _, key, value in iter_keyed_lines(stream, path)}


def write_text_table(path: Path, table: Mapping[str, object]) -> None:
    """Write a Kaldi text table: a line `key value` for each key, sorted as in the C locale."""
    with open_atomic_file(path) as stream:
        stream.writelines(f"{key} {table[key]}".rstrip().encode() + b"\n" for key in sorted(table))


def format_tsv_row(cells: Iterable[object]) -> str:
    """Return `cells` as an escaped TSV line, without a newline."""
    return "\t".join(map(_encode_cell, cells))


def parse_tsv_row(line: str) -> list[str]:
    """Return the cells of a `line` that `format_tsv_row` wrote."""
    return [_decode_cell(cell) for cell in line.split("\t")]


def _encode_cell(value: object) -> str:
    """Return `value` as a single-line TSV cell that CSV readers and spreadsheets keep as text.

    Control characters get backslash escapes, a formula gets a leading apostrophe, and a cell that
    starts with a quotation mark is quoted as in CSV. `_decode_cell` is the inverse.
    """
    text = _NEEDS_ESCAPE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = "'" + text
    if text.lstrip(" ").startswith('"'):
        text = '"' + text.replace('"', '""') + '"'
    return text


def _decode_cell(cell: str) -> str:
    """Return the text that `_encode_cell` wrote as `cell`."""
    if len(cell) > 1 and cell[0] == cell[-1] == '"':
        cell = cell[1:-1].replace('""', '"')
    if cell.startswith("'") and _FORMULA.match(cell):
        cell = cell[1:]
    return _ESCAPE_SEQUENCE.sub(lambda match: match[0].encode().decode("unicode_escape"), cell)


def write_tsv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `header` and `rows` to `path` atomically, with cells escaped as in `format_tsv_row`."""
    write_text(path, "".join(format_tsv_row(row) + "\n" for row in [header, *rows]))


def read_tsv(path: Path) -> list[dict[str, str]]:
    """Return the rows that were given to `write_tsv`, as strings keyed by column name."""
    lines = re.split(r"\r?\n", read_text(path).rstrip("\r\n"))
    header, *rows = map(parse_tsv_row, lines)
    for line_number, row in enumerate(rows, 2):
        if len(row) != len(header):
            raise PyaccentError(
                f"{path}:{line_number}: expected {len(header)} columns, found {len(row)}. "
                "Rerun the step that wrote this file."
            )
    return [dict(zip(header, row, strict=True)) for row in rows]


def escape_nist_id(key: str) -> str:
    """Return the Kaldi id `key` as a field of a CTM, STM or RTTM file.

    SCTK reads a line that starts with `;` as a comment, and `<NA>` as a missing value. The first
    character of such an id is escaped as in `data.ids`, whose unescaping reverses it.
    """
    if key.startswith(";") or key.upper() == "<NA>":
        return f"={ord(key[0]):02X}{key[1:]}"
    return key


def write_json(path: Path, value: object) -> None:
    """Write `value` to `path` atomically, as indented UTF-8 JSON."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Return the value in the JSON file `path`. Raise PyaccentError if it is missing or invalid."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise PyaccentError(
            f"{path}:{error.lineno}: {error.msg}. The file is damaged. Regenerate or replace it."
        ) from None
    except (RecursionError, ValueError):  # nested too deep, or a number of thousands of digits
        raise PyaccentError(f"{path} is damaged: it is not valid JSON. Replace it.") from None

"""Read CSV and TSV files as spreadsheets save them: with any separator, title lines or quoting."""

from __future__ import annotations

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from pyaccent.data.ids import get_label_key
from pyaccent.errors import PyaccentError
from pyaccent.io.streams import open_file
from pyaccent.io.text import decode_utf8, iter_numbered_lines

# Column name -> its accepted headings, as `normalise_heading` returns them, in order of preference.
ColumnHeadings = Mapping[str, Sequence[str]]

_SEPARATORS = "\t,;|"
_MAX_HEADER_LINE_NUMBER = 50
# NUL padding, zero-width spaces and stray byte order marks would make one label into two.
_INVISIBLE_CHARACTERS = re.compile(r"[\x00\u200b\ufeff]")
_SET_NAME_SYNONYMS = {
    "training": "train",
    "development": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "testing": "test",
    "eval": "test",
    "evaluation": "test",
}


class _SpreadsheetHeader(NamedTuple):
    line_number: int  # from 1
    separator: str
    headings: list[str]  # normalised


def read_spreadsheet(
    path: Path, required: ColumnHeadings, optional: ColumnHeadings
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the "file:line" of each non-empty row, and its stripped cells by column name.

    The header is the first line that has the `required` columns, and it determines the separator.
    An `optional` column that is absent gives "". Rows that repeat the header are skipped.
    """
    with open_file(path) as stream:
        lines = _decode_lines(stream, path)
        header = _find_header(path, lines, required)
        if header is None:
            raise make_header_error(path, required)
        column_indices = _find_column_indices(path, header, {**required, **optional})
        empty_row = dict.fromkeys(optional, "")
        for line_number, cells in _split_rows(path, lines, header):
            location = f"{path}:{line_number}"
            _check_cell_count(cells, header, location)
            row_text = "".join(cells)
            if not row_text.strip() or _is_header_row(cells, header):
                continue
            if not row_text.isprintable():
                cells = [_INVISIBLE_CHARACTERS.sub("", cell) for cell in cells]
            cells += [""] * (len(header.headings) - len(cells))
            row = {name: cells[index].strip() for name, index in column_indices.items()}
            yield location, empty_row | row


def has_header(path: Path, required: ColumnHeadings) -> bool:
    """Return whether the table has the `required` columns. Only its first lines are read."""
    with open_file(path) as stream:
        return _find_header(path, _decode_lines(stream, path), required) is not None


def normalise_set_name(name: str) -> str:
    """Return train, dev or test for a synonym such as "Validation", or else the lower-case name."""
    key = get_label_key(name)
    return _SET_NAME_SYNONYMS.get(key, key)


@functools.lru_cache  # the first cell of every row is compared with the header, and often repeats
def normalise_heading(cell: str) -> str:
    """Return only the letters and digits of `cell`, in lower case: Speaker_ID gives speakerid."""
    return re.sub(r"[\W_]+", "", cell.casefold())


def make_header_error(path: Path, required: ColumnHeadings) -> PyaccentError:
    expected = " and ".join(required)
    return PyaccentError(
        f"{path} has no header row with the columns {expected}. Add one, and separate the columns "
        "with tabs, commas or semicolons."
    )


def _decode_lines(stream: BufferedReader, path: Path) -> Iterator[str]:
    """Yield the lines of the UTF-8 `stream`, without their line endings."""
    name = str(path)
    for line_number, line in iter_numbered_lines(stream, name):
        yield decode_utf8(line, f"{name}:{line_number}")


def _find_header(
    path: Path, lines: Iterator[str], required: ColumnHeadings
) -> _SpreadsheetHeader | None:
    """Consume `lines` up to the first that has all the `required` columns with some separator."""
    for line_number, line in enumerate(itertools.islice(lines, _MAX_HEADER_LINE_NUMBER), 1):
        for separator in _SEPARATORS:
            # A plain split comes first, so that a CSV error in a title line is not reported.
            if not _has_columns(line.split(separator), required):
                continue
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise PyaccentError(f"{path}:{line_number}: {error}. Correct the header.") from None
            if _has_columns(cells, required):
                headings = [normalise_heading(cell) for cell in cells]
                return _SpreadsheetHeader(line_number, separator, headings)
    return None


def _has_columns(cells: list[str], columns: ColumnHeadings) -> bool:
    headings = {normalise_heading(cell) for cell in cells}
    return all(headings.intersection(accepted) for accepted in columns.values())


def _find_column_indices(
    path: Path, header: _SpreadsheetHeader, columns: ColumnHeadings
) -> dict[str, int]:
    """Return the index of each of `columns` that `header` has."""
    indices = {}
    for name, accepted in columns.items():
        heading = next((heading for heading in accepted if heading in header.headings), None)
        if heading is None:
            continue
        if header.headings.count(heading) > 1:
            raise PyaccentError(
                f"{path}:{header.line_number}: two columns are called {heading}. Rename one."
            )
        indices[name] = header.headings.index(heading)
    return indices


def _check_cell_count(cells: list[str], header: _SpreadsheetHeader, location: str) -> None:
    """Raise PyaccentError if a separator or a line break inside a cell has split the row."""
    column_count = len(header.headings)
    is_tsv = header.separator == "\t"
    if "".join(cells[column_count:]).strip():
        if is_tsv:
            remedy = "Remove the tab from the cell that contains one."
        else:
            remedy = f"Put quotation marks around a cell that contains {header.separator!r}."
        raise PyaccentError(
            f"{location}: the row has {len(cells)} cells and the header {column_count}. {remedy}"
        )
    if is_tsv and len(cells) < column_count and cells[-1].startswith('"'):
        raise PyaccentError(f"{location}: a cell has a line break in it. Join the lines.")


def _is_header_row(cells: list[str], header: _SpreadsheetHeader) -> bool:
    """Return whether `cells` repeat `header`, as in tables that were concatenated."""
    if len(cells) != len(header.headings):
        return False
    return all(map(str.__eq__, map(normalise_heading, cells), header.headings))


def _split_rows(
    path: Path, lines: Iterator[str], header: _SpreadsheetHeader
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each row of `lines`, which follow `header`."""
    first_line_number = header.line_number + 1
    if header.separator == "\t":
        # In a TSV such as Common Voice's, an unmatched quotation mark is ordinary text.
        for line_number, line in enumerate(lines, first_line_number):
            cells = line.split("\t")
            yield line_number, [*map(_strip_quotes, cells)] if '"' in line else cells
        return
    body = (line + "\n" for line in lines)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    line_number = first_line_number
    try:
        for cells in reader:
            yield line_number, cells
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        raise PyaccentError(
            f"{path}:{line_number}: {error}. Check this row's quotation marks."
        ) from None


def _strip_quotes(cell: str) -> str:
    """Return the contents of a fully quoted cell, and any other cell unchanged."""
    match = re.fullmatch(r'"((?:[^"]|"")*)"', cell.strip())
    return match[1].replace('""', '"') if match else cell

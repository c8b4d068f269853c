"""Find a corpus's audio, tables and transcripts, excluding pyaccent's own outputs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from pyaccent.corpora.spreadsheet import (
    ColumnHeadings,
    has_header,
    make_header_error,
    normalise_heading,
)
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.atomic import is_pyaccent_output
from pyaccent.io.audio import is_possible_recording

TABLE_SUFFIXES = (".csv", ".tsv")

_UNSUPPORTED_TABLE_SUFFIXES = (".xlsx", ".xls", ".ods", ".jsonl", ".parquet")
# Hidden files, Office's lock files, a macOS archive's resource forks, and fsck's directory.
_IGNORED_PREFIXES = (".", "~$", "__MACOSX", "lost+found")
# Normalised headings of the predictions of train and classify, and of the tables of results.
_OUTPUT_HEADINGS = (
    {"recording", "accent", "probability"},
    {"system", "set", "balancedaccuracy"},
)
_MAX_OUTPUT_HEADER_BYTES = 4096
_STDOUT_DESCRIPTOR = 1


def find_corpus_files(root: Path) -> list[Path]:
    """Return the sorted files below `root`, following symbolic links.

    Hidden files are skipped, and so are subdirectories that pyaccent wrote, such as a model or
    the steps' outputs in a work directory.
    """
    paths: list[Path] = []
    visited: set[str] = set()
    if not root.is_dir():
        raise PyaccentError(f"{root} is not a directory. Check the corpus's path and --corpus.")
    for parent, directories, files in os.walk(root, onerror=_raise_listing_error, followlinks=True):
        visited.add(os.path.realpath(parent))
        directories[:] = sorted(
            name
            for name in directories
            if not name.startswith(_IGNORED_PREFIXES)
            and os.path.realpath(os.path.join(parent, name)) not in visited
            and not is_pyaccent_output(Path(parent, name))
        )
        paths += [Path(parent, name) for name in files if not name.startswith(_IGNORED_PREFIXES)]
    for path in paths:
        # A broken link to a directory is listed as a file, and would hide all that it held.
        if not path.suffix and not path.exists():
            raise PyaccentError(
                f"{path} is a broken symbolic link to {os.readlink(path)}. Restore its target, or "
                "remove the link."
            )
    return sorted(paths)


def _raise_listing_error(error: OSError) -> NoReturn:
    raise PyaccentError(
        f"cannot list {error.filename}: {error.strerror}. Check its permissions, or move it out "
        "of the corpus."
    )


def find_corpus_audio(root: Path) -> list[Path]:
    """Return the sorted audio files among `find_corpus_files(root)`."""
    return [path for path in find_corpus_files(root) if is_possible_recording(path)]


def build_audio_index(paths: Iterable[Path], get_key: Callable[[Path], str]) -> dict[str, Path]:
    """Return `paths` by the key that identifies them in a corpus's tables or transcripts.

    Files of one directory with the same key are one recording in several formats.
    """
    index: dict[str, Path] = {}
    for path in paths:
        key = get_key(path)
        other = index.get(key)
        if other and other.parent != path.parent and not other.samefile(path):
            raise PyaccentError(
                f"{other} and {path} have the same name, and this corpus identifies recordings by "
                "name. Rename or remove one of them."
            )
        index[key] = path
    return index


def is_output_table(path: Path) -> bool:
    """Return whether `path` holds pyaccent's predictions or results, whatever its name."""
    with suppress(OSError):  # standard output may be closed
        if os.path.samestat(os.fstat(_STDOUT_DESCRIPTOR), path.stat()):
            return True  # the target of `> results.tsv`, which is still empty
    # Not open_file, which would register the file as an input that must not be overwritten.
    with open(path, "rb") as stream:
        first_line = stream.readline(_MAX_OUTPUT_HEADER_BYTES).decode(errors="replace")
    headings = {normalise_heading(cell) for cell in re.split(r"[\t,;\r]", first_line)}
    return any(headings >= output_headings for output_headings in _OUTPUT_HEADINGS)


def find_table(directory: Path, required: ColumnHeadings) -> Path | None:
    """Return the one table in `directory` whose header has the `required` columns.

    Return None only if `directory` has no table at all. Raise PyaccentError if a CSV or TSV file
    is unreadable, or if the number of tables with that header is not one.
    """
    paths = [
        path
        for path in sorted(directory.iterdir())
        if not path.name.startswith(_IGNORED_PREFIXES) and not path.is_dir()
    ]
    tables = [
        path
        for path in paths
        if path.suffix.lower() in TABLE_SUFFIXES and not is_output_table(path)
    ]
    candidates = [table for table in tables if has_header(table, required)]
    if len(candidates) > 1:
        names = format_truncated_list([table.name for table in candidates])
        raise PyaccentError(
            f"{directory} has several tables that could describe the corpus: {names}. Keep only "
            "one of them in that directory."
        )
    if candidates:
        return candidates[0]
    if tables:
        raise make_header_error(tables[0], required)
    for path in paths:
        if path.suffix.lower() in _UNSUPPORTED_TABLE_SUFFIXES:
            raise PyaccentError(
                f"{path}: {path.suffix} tables are not supported. Save it as a UTF-8 CSV file, or "
                "move it out of that directory."
            )
    return None

"""accents.txt: a Kaldi symbol table that orders the accents' models and the columns of scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from pyaccent.data.ids import escape_id, get_label_key, unescape_id
from pyaccent.errors import PyaccentError
from pyaccent.io.atomic import write_text
from pyaccent.io.text import read_text_table

_ACCENTS_FILE = "accents.txt"


def write_accents(directory: Path, accents: Sequence[str]) -> None:
    lines = [f"{escape_id(accent)} {index}\n" for index, accent in enumerate(accents)]
    write_text(directory / _ACCENTS_FILE, "".join(lines))


def read_accents(directory: Path) -> list[str]:
    """Return the accents of `directory`/accents.txt, in index order."""
    path = directory / _ACCENTS_FILE
    table = read_text_table(path)
    if not table or list(table.values()) != [str(index) for index in range(len(table))]:
        raise PyaccentError(
            f"{path}: expected one accent per line, numbered consecutively from 0. Rerun the step "
            "that wrote it."
        )
    return [unescape_id(symbol) for symbol in table]


def get_accent_indices(accents: Sequence[str], labels: Sequence[str | None]) -> list[int]:
    """Return each label's index in `accents`, or -1. Spellings are normalised before matching."""
    index_by_key = {get_label_key(accent): index for index, accent in enumerate(accents)}
    return [index_by_key.get(get_label_key(label or ""), -1) for label in labels]


def get_utterance_accent_indices(
    accents: Sequence[str], labels: Mapping[str, str]
) -> dict[str, int]:
    """Map each utterance id in `labels` to the index of its label in `accents`, or to -1."""
    return dict(zip(labels, get_accent_indices(accents, list(labels.values())), strict=True))

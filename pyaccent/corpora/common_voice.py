"""Importer for the English releases of Mozilla Common Voice, with short labels for its accents."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyaccent.corpora.entries import CorpusEntry
from pyaccent.corpora.labels import split_accents
from pyaccent.corpora.spreadsheet import has_header, normalise_heading, read_spreadsheet
from pyaccent.corpora.table import (
    COMMON_VOICE_TABLE,
    CorpusTable,
    build_entries,
    read_corpus_table,
    resolve_audio_path,
    select_single_accents,
)
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.log import logger

# Each predefined accent: its code in the column `accent` of old releases, its description in the
# column `accents` of new ones (without the part in parentheses), and its label.
_PREDEFINED_ACCENTS = (
    ("us", "United States English", "north-american"),
    ("canada", "Canadian English", "north-american"),
    ("england", "England English", "english"),
    ("australia", "Australian English", "australian"),
    ("indian", "India and South Asia", "south-asian"),
    ("african", "Southern African", "southern-african"),
    ("bermuda", "West Indies and Bermuda", "caribbean"),
    ("hongkong", "Hong Kong English", "hong-kong"),
    ("ireland", "Irish English", "irish"),
    ("malaysia", "Malaysian English", "malaysian"),
    ("newzealand", "New Zealand English", "new-zealand"),
    ("philippines", "Filipino", "filipino"),
    ("scotland", "Scottish English", "scottish"),
    ("singapore", "Singaporean English", "singaporean"),
    ("southatlandtic", "South Atlantic", "south-atlantic"),  # Mozilla's spelling
    ("wales", "Welsh English", "welsh"),
)
_LABELS_BY_CODE = {code: label for code, _, label in _PREDEFINED_ACCENTS}
_LABELS_BY_DESCRIPTION = {
    normalise_heading(description): label for _, description, label in _PREDEFINED_ACCENTS
}
# Marks a speaker's own description, so that the free text "english" is not the label `english`.
_FREE_TEXT_PREFIX = "free text: "

# The table, relative to the corpus directory: a locale's directory, a release's, or its parent.
_TABLE_PATTERNS = (
    COMMON_VOICE_TABLE,
    f"en/{COMMON_VOICE_TABLE}",
    f"cv-corpus*/en/{COMMON_VOICE_TABLE}",
)
_SPONTANEOUS_TABLE = "ss-corpus-en.tsv"
_CLIPS_DIRECTORY = "clips"
_SPEAKER_COLUMN = {"speaker": ("clientid",)}
_ACCENT_COLUMN = {"accent": ("accent", "accents")}
_DETECTION_ROW_COUNT = 2000
_CLIENT_ID_PATTERN = "[0-9a-f]{128}"
_SPEAKER_ID_LENGTH = 16


def is_english_release(directory: Path) -> bool:
    """Return whether `directory` has Common Voice's table, with mostly predefined accents.

    A release in another language, and a table that a user has relabelled, give False.
    """
    table_paths = _find_tables(directory)
    if not table_paths or not has_header(table_paths[0], _SPEAKER_COLUMN):
        return False
    rows = read_spreadsheet(table_paths[0], _SPEAKER_COLUMN, _ACCENT_COLUMN)
    speaker_accents = {
        row["speaker"]: row["accent"]
        for _, row in itertools.islice(rows, _DETECTION_ROW_COUNT)
        if row["accent"]
    }
    predefined_count = sum(
        any(map(_get_predefined_label, split_accents(cell))) for cell in speaker_accents.values()
    )
    return 2 * predefined_count >= len(speaker_accents)


def read_entries(source: Path) -> list[CorpusEntry]:
    """Return an entry for each validated clip of the release `source`, or each row of a table.

    A speaker has a label if all the accents that they name are predefined and have that label.
    """
    table_path = _resolve_table_path(source)
    if not has_header(table_path, _SPEAKER_COLUMN):
        raise PyaccentError(
            f"{table_path} has no column client_id, so it is not a table of Common Voice. Give "
            "--corpus table."
        )
    table = read_corpus_table(table_path)
    table = replace(table, speakers=_shorten_client_ids(table.speakers))
    paths = _resolve_clip_paths(table_path.parent, table.paths)
    return build_entries(table, paths, _label_rows(table))


def _find_tables(directory: Path) -> list[Path]:
    """Return the matches of the first of _TABLE_PATTERNS that has any in `directory`."""
    matches = (sorted(directory.glob(pattern)) for pattern in _TABLE_PATTERNS)
    return next(filter(None, matches), [])


def _resolve_table_path(source: Path) -> Path:
    """Return `source` if it is a file, or else the table of the release in that directory."""
    if not source.is_dir():
        return source
    table_paths = _find_tables(source) or list(source.glob(_SPONTANEOUS_TABLE))
    if not table_paths:
        raise PyaccentError(
            f"{source} has neither {COMMON_VOICE_TABLE} nor en/{COMMON_VOICE_TABLE}. Give the "
            "directory of an unpacked English release of Common Voice, or one of its tables."
        )
    if len(table_paths) > 1:
        names = format_truncated_list([path.parents[1].name for path in table_paths])
        raise PyaccentError(f"{source} holds several releases: {names}. Give one of them.")
    return table_paths[0]


def _resolve_clip_paths(directory: Path, names: Sequence[str]) -> list[Path]:
    """Return the audio file of each of `names`, the path cells of a table in `directory`."""
    clips_directory = directory / _CLIPS_DIRECTORY
    if not clips_directory.is_dir():
        return [resolve_audio_path(directory, name) for name in names]
    paths = []
    for name in names:
        if "/" in name or "\\" in name:
            paths.append(resolve_audio_path(directory, name))
        else:  # The first release with client ids omits the suffix.
            paths.append(clips_directory / (name if "." in name else f"{name}.mp3"))
    return paths


def _shorten_client_ids(client_ids: list[str]) -> list[str]:
    """Return a prefix of each of Mozilla's `client_ids`, unless two would become equal.

    Every utterance id starts with its speaker id, so the full ids would triple the tables' size.
    """
    short_ids = {
        client_id: client_id[:_SPEAKER_ID_LENGTH]
        if re.fullmatch(_CLIENT_ID_PATTERN, client_id)
        else client_id
        for client_id in set(client_ids)
    }
    if len(set(short_ids.values())) < len(short_ids):
        return client_ids
    return [short_ids[client_id] for client_id in client_ids]


def _get_predefined_label(accent: str) -> str | None:
    """Return the label of `accent` if it is a predefined code or description."""
    description = normalise_heading(accent.partition("(")[0])
    return _LABELS_BY_CODE.get(accent) or _LABELS_BY_DESCRIPTION.get(description)


def _parse_labels(cell: str) -> list[str]:
    """Return the distinct labels of the accents in `cell`. Free text gets _FREE_TEXT_PREFIX."""
    accents = split_accents(cell)
    labels = [_get_predefined_label(accent) or _FREE_TEXT_PREFIX + accent for accent in accents]
    return list(dict.fromkeys(labels))


def _label_rows(table: CorpusTable) -> list[str]:
    """Return the label of each row of `table`, or "" if its speaker has none."""
    labels_by_cell = {cell: _parse_labels(cell) for cell in set(table.labels)}
    row_labels = select_single_accents(table, [labels_by_cell[cell] for cell in table.labels])
    speaker_labels = {
        speaker: label for speaker, label in zip(table.speakers, row_labels, strict=True) if label
    }
    free_texts = {
        speaker: label.removeprefix(_FREE_TEXT_PREFIX)
        for speaker, label in speaker_labels.items()
        if label.startswith(_FREE_TEXT_PREFIX)
    }
    if free_texts:
        descriptions = [text for text, _ in Counter(free_texts.values()).most_common()]
        logger.warning(
            "%d speakers are unlabelled, since their accent is not one that Common Voice "
            "predefines for English: %s. --corpus table keeps such labels.",
            len(free_texts),
            format_truncated_list([repr(text) for text in descriptions], 3),
        )
    return [
        "" if speaker in free_texts else speaker_labels.get(speaker, "")
        for speaker in table.speakers
    ]

"""Importer for a CSV or TSV with a row for each recording."""

from __future__ import annotations

import functools
import os
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pyaccent.corpora.discovery import TABLE_SUFFIXES, find_table, is_output_table
from pyaccent.corpora.entries import CorpusEntry, parse_gender
from pyaccent.corpora.labels import parse_accent_lists, parse_label
from pyaccent.corpora.sidecars import read_sidecar_transcripts
from pyaccent.corpora.spreadsheet import has_header, normalise_set_name, read_spreadsheet
from pyaccent.data.ids import get_label_key, merge_spellings
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.log import logger

COMMON_VOICE_TABLE = "validated.tsv"

PATH_HEADINGS = tuple(
    "path filepath audiopath audiofilepath audiofile file filename audio wav".split()
)
SPEAKER_HEADINGS = ("speaker", "speakerid", "speakername", "clientid", "spk", "spkid")
_ACCENT_HEADINGS = ("accent", "accents", "nativelanguage", "l1", "dialect", "label")
TEXT_HEADINGS = ("text", "sentence", "transcript", "transcription")
_REQUIRED_COLUMNS = {"path": PATH_HEADINGS, "accent or text": _ACCENT_HEADINGS + TEXT_HEADINGS}
_OPTIONAL_COLUMNS = {
    "accent": _ACCENT_HEADINGS,
    "speaker": SPEAKER_HEADINGS,
    "text": TEXT_HEADINGS,
    "gender": ("gender", "sex"),
    "fold": ("fold",),
    "set": ("set", "split"),
    "common_voice_id": ("clientid",),
    "accent_list": ("accents",),
}
# Their cells repeat, so they are interned.
_CATEGORICAL_COLUMNS = ("speaker", "accent", "gender", "fold", "set")
_AUDIO_DIRECTORIES = ("", "clips", "audios")  # Common Voice's scripted and spontaneous releases
_UNASSIGNED = "unassigned"


@dataclass(frozen=True)
class CorpusTable:
    """The rows of a table, stored by column: a million dictionaries would take gigabytes."""

    locations: list[str]  # the "file:line" of each row
    paths: list[str]
    speakers: list[str]
    labels: list[str]  # the cells of the accent column
    texts: list[str]
    genders: list[str]
    folds: list[str]
    set_names: list[str]
    is_common_voice: bool  # whether the speakers are in a column client_id
    has_accent_lists: bool  # whether the labels are in a column accents

    @property
    def speaker_keys(self) -> list[str]:
        """The speaker of each row. In a table without speakers, each recording counts as one."""
        return self.speakers if any(self.speakers) else self.paths


def find_corpus_table(directory: Path) -> Path | None:
    """Return the table that lists the recordings of `directory`, or None if it has no table."""
    if (directory / COMMON_VOICE_TABLE).is_file():  # Common Voice ships several tables
        return directory / COMMON_VOICE_TABLE
    return find_table(directory, _REQUIRED_COLUMNS)


def reject_nested_tables(directory: Path, paths: Sequence[Path]) -> None:
    """Raise PyaccentError if one of `paths`, in a subdirectory, is a table of accents."""
    for path in paths:
        is_table = path.suffix.lower() in TABLE_SUFFIXES and not is_output_table(path)
        if is_table and has_header(path, {"path": PATH_HEADINGS, "accent": _ACCENT_HEADINGS}):
            raise PyaccentError(
                f"{path} lists recordings and their accents, but is not at the top of {directory}."
            )


def read_entries(source: Path) -> list[CorpusEntry]:
    """Return an entry for each row of the table `source`, or of the one in that directory."""
    table_path = _resolve_table_path(source)
    table = read_corpus_table(table_path)
    labels = list(map(parse_label, table.labels, table.locations))
    accent_lists = parse_accent_lists(set(labels), table.is_common_voice or table.has_accent_lists)
    accents = select_single_accents(table, [accent_lists[label] for label in labels])
    if table.labels and not any(table.labels):
        logger.warning(
            "%s has no accent labels, so it can train only a recogniser. If it has a column of "
            "accents, name that column 'accent'. If directories are named after the accents, give "
            "--corpus folders.",
            table_path,
        )
    paths = [resolve_audio_path(table_path.parent, name) for name in table.paths]
    return build_entries(table, paths, accents)


def read_corpus_table(path: Path) -> CorpusTable:
    """Read the CSV or TSV file `path`. Equivalent spellings of a speaker are merged."""
    locations = []
    columns: dict[str, list[str]] = {name: [] for name in ("path", "text", *_CATEGORICAL_COLUMNS)}
    is_common_voice = has_accent_lists = False
    for location, row in read_spreadsheet(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS):
        if not row["path"]:
            raise PyaccentError(f"{location}: the row has no path. Fill it in, or remove the row.")
        locations.append(location)
        columns["path"].append(row["path"])
        columns["text"].append(row["text"])
        for name in _CATEGORICAL_COLUMNS:
            columns[name].append(sys.intern(row[name]))
        is_common_voice |= bool(row["common_voice_id"])
        has_accent_lists |= bool(row["accent_list"])
    speaker_spellings = merge_spellings(columns["speaker"])
    if "" in speaker_spellings and len(speaker_spellings) > 1:
        raise PyaccentError(
            f"{locations[columns['speaker'].index('')]}: the row has no speaker, and others do. "
            "Fill it in: a speaker who is both in training and in test inflates accuracy."
        )
    return CorpusTable(
        locations,
        paths=columns["path"],
        speakers=[speaker_spellings[speaker] for speaker in columns["speaker"]],
        labels=columns["accent"],
        texts=columns["text"],
        genders=columns["gender"],
        folds=columns["fold"],
        set_names=columns["set"],
        is_common_voice=is_common_voice,
        has_accent_lists=has_accent_lists,
    )


def build_entries(
    table: CorpusTable, paths: Sequence[Path], accents: Sequence[str]
) -> list[CorpusEntry]:
    """Return an entry for each row of `table`, given its audio file and its accent."""
    set_names = _parse_sets(table)
    genders = {cell: parse_gender(cell) for cell in set(table.genders)}
    transcripts = read_sidecar_transcripts(
        path for path, text in zip(paths, table.texts, strict=True) if not text
    )
    return [
        CorpusEntry(
            location,
            paths[index],
            accents[index],
            speaker=table.speakers[index],
            text=table.texts[index] or transcripts.get(paths[index], ""),
            gender=genders[table.genders[index]],
            fold=_parse_fold(table.folds[index], location),
            set_name=set_names[index],
        )
        for index, location in enumerate(table.locations)
    ]


def _resolve_table_path(source: Path) -> Path:
    """Return the corpus's table: `source` itself, or the one in the directory `source`."""
    if source.is_dir():
        table_path = find_corpus_table(source)
        if table_path is None:
            raise PyaccentError(
                f"{source} holds no CSV or TSV table of recordings. Check the path."
            )
        return table_path
    if source.is_file() and is_output_table(source):
        raise PyaccentError(
            f"{source} holds pyaccent's predictions or results, not a corpus's true labels. Give "
            "the corpus's own table."
        )
    return source


def select_single_accents(table: CorpusTable, accent_lists: Sequence[list[str]]) -> list[str]:
    """Return each row's accent, or "" if it has none or its speaker names several.

    `accent_lists` has the accents that each row of `table` names.
    """
    speakers = table.speaker_keys
    get_accent_key = functools.cache(get_label_key)
    first_accents: dict[str, str] = {}
    multi_accent_locations: dict[str, str] = {}  # by speaker
    for location, speaker, accents in zip(table.locations, speakers, accent_lists, strict=True):
        if not accents:
            continue
        accent_key = get_accent_key(accents[0])
        # Common Voice's rows differ where a speaker edited their profile between recordings.
        has_changed = first_accents.setdefault(speaker, accent_key) != accent_key
        if len(accents) > 1 or (table.is_common_voice and has_changed):
            multi_accent_locations.setdefault(speaker, location)
    if multi_accent_locations:
        logger.warning(
            "%d speakers name several accents, so they are unlabelled and take no part in "
            "training a classifier: %s.",
            len(multi_accent_locations),
            format_truncated_list(list(multi_accent_locations.values()), 3),
        )
    return [
        "" if speaker in multi_accent_locations else "".join(accents)
        for speaker, accents in zip(speakers, accent_lists, strict=True)
    ]


def _parse_fold(cell: str, location: str) -> str:
    """Return the fold number in `cell`, which a spreadsheet may write as 2.0 or 2,00."""
    if not cell:
        return ""
    with suppress(ValueError):
        number = float(cell.replace(",", "."))
        if number.is_integer() and number >= 0:
            return str(int(number))
    raise PyaccentError(
        f"{location}: expected a fold number such as 1 and found '{cell}'. Correct the cell."
    )


def _parse_sets(table: CorpusTable) -> list[str]:
    """Return each row's set. An unassigned row joins its speaker's set, or else train."""
    # Common Voice's Spontaneous Speech releases also leave the cell empty.
    unassigned_names = (_UNASSIGNED, "") if table.is_common_voice else (_UNASSIGNED,)
    names = list(map(functools.cache(normalise_set_name), table.set_names))
    speakers = table.speaker_keys
    speaker_sets = {
        speaker: name
        for speaker, name in zip(speakers, names, strict=True)
        if name not in (_UNASSIGNED, "")
    }
    if not speaker_sets:
        return [""] * len(names)
    unassigned_count = sum(name in unassigned_names for name in names)
    if unassigned_count:
        logger.info("%d unassigned rows join their speaker's set, or else train.", unassigned_count)
    return [
        speaker_sets.get(speaker, "train") if name in unassigned_names else name
        for speaker, name in zip(speakers, names, strict=True)
    ]


def resolve_audio_path(directory: Path, name: str) -> Path:
    """Return the path of the audio file `name`, in `directory` or its audio subdirectory.

    Windows writes backslashes, and macOS may store an accented letter as two characters.
    """
    posix_name = name.replace("\\", "/")
    spellings = [name, *(unicodedata.normalize(form, posix_name) for form in ("NFC", "NFD"))]
    paths = (
        os.path.join(directory, subdirectory, spelling)
        for spelling in dict.fromkeys(spellings)
        for subdirectory in _AUDIO_DIRECTORIES
    )
    return Path(next(filter(os.path.isfile, paths), os.path.join(directory, name)))

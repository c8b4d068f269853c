"""Importer for the Speech Accent Archive, where each speaker reads the same passage once."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from pyaccent.corpora.discovery import build_audio_index, find_corpus_audio
from pyaccent.corpora.entries import CorpusEntry, parse_gender
from pyaccent.corpora.labels import is_missing_label
from pyaccent.corpora.spreadsheet import read_spreadsheet
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.text import read_text
from pyaccent.log import logger

SPEAKER_TABLE = "speakers_all.csv"

_GENDER_COLUMN = {"gender": ("sex", "gender")}


def read_entries(root: Path) -> list[CorpusEntry]:
    """Return an entry for each speaker, whose accent is their first language.

    If folds.tsv exists, it selects the recordings, and gives their accents, folds and regions.
    """
    audio_directory = root / "recordings"
    audio_paths = build_audio_index(
        find_corpus_audio(audio_directory), lambda path: path.stem.casefold()
    )
    if not audio_paths:
        raise PyaccentError(f"{audio_directory} holds no audio. Check the corpus directory.")
    passage_paths = (root / "lang" / "passage.txt", root / "reading-passage.txt")
    passage = next((read_text(path) for path in passage_paths if path.is_file()), "")
    table_path = root / "folds.tsv"
    if table_path.exists():
        required = {"recording": ("recording",), "accent": ("accent",), "fold": ("fold",)}
        rows = list(read_spreadsheet(table_path, required, _GENDER_COLUMN | {"group": ("group",)}))
    else:
        table_path = root / SPEAKER_TABLE
        rows = _read_speaker_table(table_path, audio_paths.keys())
    listed_names = {row["recording"].casefold() for _, row in rows}
    if unlisted_names := sorted(audio_paths.keys() - listed_names):
        logger.warning(
            "%s has no row for these recordings, which are left out: %s.",
            table_path,
            format_truncated_list(unlisted_names),
        )
    entries = []
    for location, row in rows:
        name = row["recording"]
        path = audio_paths.get(name.casefold(), audio_directory / f"{name}.mp3")
        entry = CorpusEntry(
            location,
            path,
            accent="" if is_missing_label(row["accent"]) else row["accent"],
            speaker=path.stem,
            text=passage,
            gender=parse_gender(row["gender"].replace("famale", "female")),  # the archive's typo
            fold=row.get("fold", ""),
            region=row.get("group", ""),
        )
        entries.append(entry)
    return entries


def _read_speaker_table(
    path: Path, audio_names: Collection[str]
) -> list[tuple[str, dict[str, str]]]:
    """Return the rows of speakers_all.csv that have audio, with the column names of folds.tsv."""
    required = {"filename": ("filename",), "native_language": ("nativelanguage",)}
    all_rows = list(read_spreadsheet(path, required, _GENDER_COLUMN))
    rows = [
        (location, row | {"recording": row["filename"], "accent": row["native_language"]})
        for location, row in all_rows
        if row["filename"].casefold() in audio_names
    ]
    logger.info("%s: %d of its %d rows have a recording.", path, len(rows), len(all_rows))
    return rows

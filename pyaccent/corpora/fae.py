"""Importer for CSLU Foreign Accented English (LDC2007S08): one call per speaker."""

from __future__ import annotations

import re
from pathlib import Path

from pyaccent.corpora.discovery import find_corpus_audio, find_corpus_files
from pyaccent.corpora.entries import CorpusEntry, parse_gender
from pyaccent.errors import format_truncated_list
from pyaccent.log import logger

_CALL_ID_LENGTH = 7  # AR00013: a name without its leading F

ACCENTS = {
    "AR": "Arabic",
    "BP": "Brazilian Portuguese",
    "CA": "Cantonese",
    "CZ": "Czech",
    "FA": "Farsi",
    "FR": "French",
    "GE": "German",
    "HI": "Hindi",
    "HU": "Hungarian",
    "IN": "Indonesian",
    "IT": "Italian",
    "JA": "Japanese",
    "KO": "Korean",
    "MA": "Mandarin",
    "MY": "Malay",
    "PO": "Polish",
    "PP": "Iberian Portuguese",
    "RU": "Russian",
    "SD": "Swedish",
    "SP": "Spanish",
    "SW": "Swahili",
    "TA": "Tamil",
    "VI": "Vietnamese",
}


def parse_accent(path: Path) -> str | None:
    """Return the accent of a call named like FAR00013.wav, or None for any other name."""
    match = re.fullmatch(r"F([A-Z]{2})[0-9]{5}", path.stem.upper())
    return ACCENTS.get(match[1]) if match else None


def read_entries(root: Path) -> list[CorpusEntry]:
    """Return an entry for each call below `root`. The file's stem is the speaker."""
    # About a third of the calls have an .inf file, named with or without the leading F.
    info_paths = {
        path.stem.upper()[-_CALL_ID_LENGTH:]: path
        for path in find_corpus_files(root)
        if path.suffix.lower() == ".inf"
    }
    entries = []
    skipped_names = []
    for path in find_corpus_audio(root):
        accent = parse_accent(path)
        if accent is None:
            skipped_names.append(path.name)
            continue
        speaker = path.stem.upper()
        info_path = info_paths.get(speaker[-_CALL_ID_LENGTH:])
        gender = _read_gender(info_path) if info_path else ""
        entries.append(CorpusEntry(str(path), path, accent, speaker, gender=gender))
    if skipped_names:
        logger.warning(
            "%s: not named like FAE's calls, and left out: %s.",
            root,
            format_truncated_list(skipped_names),
        )
    return entries


def _read_gender(info_path: Path) -> str:
    match = re.search(r"\bgender\s+(\w+)", info_path.read_text("latin-1"))
    return parse_gender(match[1]) if match else ""

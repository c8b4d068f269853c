"""Importer for the CSTR VCTK Corpus, version 0.92 or 0.80."""

from __future__ import annotations

import re
from pathlib import Path

from pyaccent.corpora.discovery import build_audio_index, find_corpus_audio
from pyaccent.corpora.entries import CorpusEntry, parse_gender
from pyaccent.corpora.labels import is_missing_label
from pyaccent.errors import PyaccentError
from pyaccent.io.streams import open_file
from pyaccent.io.text import iter_keyed_lines, read_text

SPEAKER_TABLE = "speaker-info.txt"

# The labels of the accents that are not simply their name in lower case, as for Common Voice.
_LABELS = {
    "american": "north-american",
    "canadian": "north-american",
    "indian": "south-asian",
    "newzealand": "new-zealand",
    "northernirish": "northern-irish",
    "southafrican": "southern-african",
}
_HEADER = ["id", "age", "gender", "accents"]
# Version 0.92 also has most utterances from a second microphone, as _mic2. Those are not read.
_AUDIO_STEM = re.compile(r"(?P<utterance>(?P<speaker>[ps][0-9]+)_[0-9]+)(?:_mic1)?")
_AUDIO_DIRECTORIES = ("wav48_silence_trimmed", "wav48")


def find_audio_directory(root: Path) -> Path | None:
    """Return the directory of `root` that has VCTK's audio, or None."""
    return next((root / name for name in _AUDIO_DIRECTORIES if (root / name).is_dir()), None)


def read_entries(root: Path) -> list[CorpusEntry]:
    """Return an entry for each utterance. Some have no transcript, such as all those of p315."""
    speakers = _read_speaker_table(root / SPEAKER_TABLE)
    audio_directory = find_audio_directory(root)
    if audio_directory is None:
        raise PyaccentError(f"{root} has no directory {_AUDIO_DIRECTORIES[0]}. Check the path.")
    audio_paths = [path for path in find_corpus_audio(audio_directory) if path.suffix != ".raw"]
    entries = []
    for stem, path in build_audio_index(audio_paths, lambda path: path.stem).items():
        match = _AUDIO_STEM.fullmatch(stem)
        if not match:
            continue
        speaker = match["speaker"]
        if speaker not in speakers:
            raise PyaccentError(
                f"{root / SPEAKER_TABLE} has no line for {speaker}, the speaker of {path}. Add one."
            )
        accent, gender = speakers[speaker]
        text_path = root / "txt" / speaker / f"{match['utterance']}.txt"
        text = read_text(text_path) if text_path.is_file() else ""
        entries.append(CorpusEntry(str(path), path, accent, speaker, text, gender))
    return entries


def _read_speaker_table(path: Path) -> dict[str, tuple[str, str]]:
    """Return the accent label and the gender of each speaker."""
    speakers = {}
    with open_file(path) as stream:
        for location, speaker, description in iter_keyed_lines(stream, path):
            fields = [speaker.lower(), *description.lower().split()][: len(_HEADER)]
            if fields == _HEADER:
                continue
            if len(fields) < len(_HEADER) or not parse_gender(fields[2]):
                raise PyaccentError(
                    f"{location}: expected an id, an age, M or F, and an accent, separated by "
                    "spaces. Correct the line."
                )
            speaker, _, gender, accent = fields
            label = "" if is_missing_label(accent) else _LABELS.get(accent, accent)
            # Version 0.80 omits the p of the speakers' directories.
            speakers[f"p{speaker}" if speaker.isdecimal() else speaker] = (
                label,
                parse_gender(gender),
            )
    return speakers

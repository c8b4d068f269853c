"""Importer for speechocean762: train/ and test/, with audio in WAVE/ (as released) or audio/."""

from __future__ import annotations

from pathlib import Path

from pyaccent.corpora.discovery import build_audio_index, find_corpus_audio
from pyaccent.corpora.entries import CorpusEntry, parse_gender
from pyaccent.errors import PyaccentError
from pyaccent.io.streams import open_file
from pyaccent.io.text import iter_keyed_lines, read_text_table


def read_entries(root: Path) -> list[CorpusEntry]:
    """Return an entry for each utterance. None has an accent: all speakers are L1 Mandarin."""
    audio_paths = build_audio_index(find_corpus_audio(root), lambda path: path.stem)
    return [
        *_read_set(root / "train", audio_paths),
        *_read_set(root / "test", audio_paths),
    ]


def _read_set(directory: Path, audio_paths: dict[str, Path]) -> list[CorpusEntry]:
    """Return the entries of train/ or test/. `audio_paths` is keyed by utterance id."""
    utt2spk = read_text_table(directory / "utt2spk")
    spk2gender = read_text_table(directory / "spk2gender")
    entries = []
    with open_file(directory / "text") as stream:
        for location, utterance, text in iter_keyed_lines(stream, directory / "text"):
            if utterance not in utt2spk or utterance not in audio_paths:
                problem = "no audio file has" if utterance in utt2spk else "utt2spk lacks"
                raise PyaccentError(
                    f"{location}: {problem} the name {utterance}. Download the corpus again."
                )
            speaker = utt2spk[utterance]
            entry = CorpusEntry(
                location,
                audio_paths[utterance],
                accent="",
                speaker=speaker,
                text=text,
                gender=parse_gender(spk2gender.get(speaker, "")),
                set_name=directory.name,
                utterance_id=utterance if utterance.startswith(f"{speaker}-") else "",
            )
            entries.append(entry)
    return entries

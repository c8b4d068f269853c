"""Transcripts stored beside their recordings, under the same stem."""

from __future__ import annotations

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pyaccent.corpora.transcript_files import TRANSCRIPT_SUFFIXES, read_transcript_file


def read_sidecar_transcripts(audio_paths: Iterable[Path]) -> dict[Path, str]:
    """Return the transcript of each recording in `audio_paths` that has one.

    Of several files, the first in the order of TRANSCRIPT_SUFFIXES that has any text is used.
    """
    transcripts = {}
    for audio_path, paths in find_sidecar_paths(audio_paths).items():
        if text := next(filter(None, map(read_transcript_file, paths)), ""):
            transcripts[audio_path] = text
    return transcripts


def find_sidecar_paths(audio_paths: Iterable[Path]) -> dict[Path, list[Path]]:
    """Return the transcript files of each recording that has any, in order of preference."""
    paths_by_directory = defaultdict(list)
    for audio_path in audio_paths:
        if os.path.isfile(audio_path):  # Path.is_file raises if the name is too long
            paths_by_directory[audio_path.parent].append(audio_path)
    sidecar_paths = {}
    for directory, paths in paths_by_directory.items():
        sidecars = _group_sidecars_by_stem(directory)
        for audio_path in paths:
            if _normalise_stem(audio_path) in sidecars:
                sidecar_paths[audio_path] = sidecars[_normalise_stem(audio_path)]
    return sidecar_paths


def _group_sidecars_by_stem(directory: Path) -> dict[str, list[Path]]:
    """Return the transcript files of `directory` by stem, in order of preference."""
    paths = sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in TRANSCRIPT_SUFFIXES and not path.is_dir()
    )
    paths.sort(key=lambda path: TRANSCRIPT_SUFFIXES.index(path.suffix.lower()))
    sidecars = defaultdict(list)
    for path in paths:
        sidecars[_normalise_stem(path)].append(path)
    return sidecars


def _normalise_stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem)

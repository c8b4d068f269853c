"""Importers for Google's corpora at OpenSLR: 83 (British Isles) and 70 (Nigeria).

Both have files such as sof_07060_01012381485.wav: two letters for the accent, one for the gender,
the speaker's number and the recording's. A line index lists their transcripts.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pyaccent.corpora.discovery import build_audio_index, find_corpus_files
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.audio import is_possible_recording
from pyaccent.io.streams import open_file
from pyaccent.io.text import decode_utf8, iter_numbered_lines
from pyaccent.log import logger

_BRITISH_ISLES_ACCENTS = {
    "ir": "irish",
    "mi": "midlands-english",
    "no": "northern-english",
    "sc": "scottish",
    "so": "southern-english",
    "we": "welsh",
}
_NIGERIAN_ACCENTS = {"ng": "nigerian"}
_INDEX_NAME_PATTERN = r"line_index\w*\.[ct]sv"
_FILE_ID = re.compile(r"(?P<speaker>(?P<accent>[a-z]{2})(?P<gender>[fm])_[0-9]+)_[0-9]+")


def read_british_isles_entries(root: Path) -> list[CorpusEntry]:
    """Return an entry for each recording of OpenSLR 83 below `root`."""
    return _read_entries(root, _BRITISH_ISLES_ACCENTS)


def read_nigerian_entries(root: Path) -> list[CorpusEntry]:
    """Return an entry for each recording of OpenSLR 70 below `root`."""
    return _read_entries(root, _NIGERIAN_ACCENTS)


def detect_corpus_kind(audio_paths: list[Path], root: Path) -> str | None:
    """Return "openslr83" or "openslr70" if `root` has a line index and only that corpus's audio."""
    matches = [_FILE_ID.fullmatch(path.stem) for path in audio_paths]
    accent_codes = {match["accent"] if match else "" for match in matches}
    for kind, accents in (("openslr83", _BRITISH_ISLES_ACCENTS), ("openslr70", _NIGERIAN_ACCENTS)):
        if accent_codes and accent_codes <= accents.keys():
            return kind if any(map(_is_line_index, find_corpus_files(root))) else None
    return None


def _is_line_index(path: Path) -> bool:
    return bool(re.fullmatch(_INDEX_NAME_PATTERN, path.name))


def _read_entries(root: Path, accents: Mapping[str, str]) -> list[CorpusEntry]:
    """Return the entries whose file id starts with a key of `accents`, which has their labels."""
    paths = find_corpus_files(root)
    index_paths = list(filter(_is_line_index, paths))
    if not index_paths:
        raise PyaccentError(
            f"{root} has no line_index.csv or line_index.tsv. Check the path, or fetch the corpus "
            "with local/download_corpus.sh."
        )
    audio_paths = build_audio_index(filter(is_possible_recording, paths), lambda path: path.stem)
    # By file id, since OpenSLR's line_index_all.csv repeats the rows of each archive's index.
    entries: dict[str, CorpusEntry] = {}
    missing_ids = set()
    for index_path in index_paths:
        for location, file_id, text in _read_line_index(index_path):
            match = _FILE_ID.fullmatch(file_id)
            if not match or match["accent"] not in accents:
                raise PyaccentError(
                    f"{location}: expected a file id such as {min(accents)}m_02484_00388339333 and "
                    f"found '{file_id}'. Check --corpus, or download the corpus again."
                )
            if file_id not in audio_paths:
                missing_ids.add(file_id)
                continue
            entries[file_id] = CorpusEntry(
                location,
                audio_paths[file_id],
                accents[match["accent"]],
                speaker=match["speaker"],
                text=text,
                gender=match["gender"],
            )
    unlisted_ids = audio_paths.keys() - entries.keys()
    for file_ids, reason in ((missing_ids, "no audio file"), (unlisted_ids, "no line in an index")):
        if file_ids:
            logger.warning(
                "%s: left out, with %s: %s.", root, reason, format_truncated_list(sorted(file_ids))
            )
    return list(entries.values())


def _read_line_index(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the "file:line", file id and transcript of each line that is not blank.

    A CSV line is `prompt id, file id, transcript`, with no quoting. A TSV line starts with the
    file id and ends with the transcript.
    """
    ambiguous_locations = []
    with open_file(path) as stream:
        for line_number, raw_line in iter_numbered_lines(stream, path):
            location = f"{path}:{line_number}"
            line = decode_utf8(raw_line, location).strip()
            if not line:
                continue
            fields = line.split(",", 2)[1:] if path.suffix == ".csv" else line.split("\t")
            if len(fields) < 2:
                raise PyaccentError(
                    f"{location}: expected a file id and a transcript. Download the corpus again."
                )
            if "".join(fields[1:-1]).strip():
                ambiguous_locations.append(location)
            yield location, fields[0].strip(), fields[-1].strip()
    if ambiguous_locations:
        logger.warning(
            "these lines have over two fields, of which the last is taken as the transcript: %s.",
            format_truncated_list(ambiguous_locations, 3),
        )

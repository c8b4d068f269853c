"""Read a recogniser's output: Kaldi text, CTM, CSV, TSV, JSON Lines or JSON."""

from __future__ import annotations

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pyaccent.corpora.broadcast_transcripts import select_training_words
from pyaccent.corpora.discovery import find_corpus_files
from pyaccent.corpora.nist import Track, assign_ctm_tokens, read_ctm
from pyaccent.corpora.spreadsheet import has_header, normalise_heading, read_spreadsheet
from pyaccent.corpora.table import PATH_HEADINGS
from pyaccent.data.directory import DataDir
from pyaccent.data.ids import COLOUR_CODE
from pyaccent.errors import PyaccentError
from pyaccent.io.streams import open_file
from pyaccent.io.text import (
    decode_utf8,
    escape_nist_id,
    iter_numbered_lines,
    parse_tsv_row,
    read_text,
)

HypothesisFormat = Literal["text", "ctm", "table", "json"]

# Column and key names, as `normalise_heading` returns them, in order of preference.
_ID_NAMES = ("utterance", "utteranceid", "uttid", "utt", "key", *PATH_HEADINGS, "id", "recording")
_HYPOTHESIS_NAMES = ("hypothesis", "hypotheses", "hyp", "prediction", "predtext", "pred")
# These also name references, so they count only in a file without any of _HYPOTHESIS_NAMES.
_TRANSCRIPT_NAMES = ("text", "transcript", "transcription")
_TABLE_COLUMNS = {"id": _ID_NAMES, "text": _HYPOTHESIS_NAMES + _TRANSCRIPT_NAMES}
_NAMES_REMEDY = "Name one 'utterance' or 'path', and the other 'hypothesis'."

_DIRECTORY_SUFFIXES = (".json", ".jsonl", ".ctm", ".txt")  # in order of preference
_CTM_LINE = re.compile(r";;|\S+\s+\w+\s+[0-9]*\.[0-9]+\s+[0-9]*\.[0-9]+\s+\S")
_JSON_START = re.compile(r'\{\s*("|$)|\[\s*(\{|\]|$)')
_JSON_WHITESPACE = re.compile(r"[ \t\r\n]*")


@dataclass(frozen=True)
class HypothesisEntry:
    location: str  # the "file:line" or file, for error messages
    name: str  # an utterance id, or the path or name of an audio file
    text: str


@dataclass(frozen=True)
class HypothesisFile:
    entries: list[HypothesisEntry]
    omits_empty_hypotheses: bool = False  # a CTM has no line for an utterance without words


def read_hypotheses(path: Path, data: DataDir, channel: int | None = None) -> HypothesisFile:
    """Read the file `path`, or the directory that `pyaccent transcribe --output-dir` wrote.

    For a CTM of whole recordings, `data` has the segments, and `channel` (from 0) selects one.
    """
    if path.is_dir():
        return HypothesisFile(list(_read_directory(path, channel)))
    if path.exists() and not path.is_file():
        raise PyaccentError(f"{path} is not a regular file. Save the hypotheses to a file first.")
    match _detect_format(path):
        case "ctm":
            return HypothesisFile(_read_ctm(path, data, channel), omits_empty_hypotheses=True)
        case "json":
            return HypothesisFile(list(_read_json(path)))
        case "table":
            return HypothesisFile(list(_read_table(path)))
        case "text":
            return HypothesisFile(list(_read_kaldi_text(path)))


def _iter_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the "file:line" and the text of each line of `path` that is not blank."""
    with open_file(path) as stream:
        for line_number, raw_line in iter_numbered_lines(stream, path):
            location = f"{path}:{line_number}"
            line = COLOUR_CODE.sub("", decode_utf8(raw_line, location))
            if line.strip():
                yield location, line


def _detect_format(path: Path) -> HypothesisFormat:
    """Return the format of `path`, from its suffix or else its first lines."""
    first_lines = [line.strip() for _, line in itertools.islice(_iter_lines(path), 3)]
    if not first_lines:
        raise PyaccentError(f"{path} is empty. Check the path, and the job that wrote the file.")
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl") or _JSON_START.match(first_lines[0]):
        return "json"
    if suffix == ".ctm" or all(map(_CTM_LINE.match, first_lines)):
        return "ctm"
    if has_header(path, _TABLE_COLUMNS):
        return "table"
    if suffix == ".csv":
        raise PyaccentError(f"{path} has no header with an id and a text column. {_NAMES_REMEDY}")
    return "text"


def _read_kaldi_text(path: Path) -> Iterator[HypothesisEntry]:
    """Yield the lines `ID WORDS`. If most have a tab after the id, ids may contain spaces."""
    lines = list(_iter_lines(path))
    is_tab_separated = 2 * sum("\t" in line.strip() for _, line in lines) > len(lines)
    for location, line in lines:
        if is_tab_separated and "\t" in line.lstrip():
            name, *cells = parse_tsv_row(line.strip())
        else:
            name, *cells = line.split(maxsplit=1)
        if len(cells) > 1:
            raise PyaccentError(
                f"{location}: expected an id and its words, and found {1 + len(cells)} "
                f"tab-separated columns. Add a header row for two of them. {_NAMES_REMEDY}"
            )
        yield HypothesisEntry(location, name.strip(), "".join(cells))


def _select_text_name(has_name: Callable[[str], bool], location: object) -> str | None:
    """Return the column or key with the hypothesis, among those for which `has_name` is true."""
    names = list(filter(has_name, _HYPOTHESIS_NAMES)) or list(filter(has_name, _TRANSCRIPT_NAMES))
    if len(names) > 1:
        raise PyaccentError(
            f"{location}: both '{names[0]}' and '{names[1]}' could be the hypothesis. Name it "
            "'hypothesis', and rename the other."
        )
    return names[0] if names else None


def _read_table(path: Path) -> Iterator[HypothesisEntry]:
    def has_column(name: str) -> bool:
        return has_header(path, {"id": _ID_NAMES, "text": (name,)})

    text_name = _select_text_name(has_column, path) or ""
    for location, row in read_spreadsheet(path, {"id": _ID_NAMES, "text": (text_name,)}, {}):
        yield HypothesisEntry(location, row["id"], row["text"])


def _read_json(path: Path) -> Iterator[HypothesisEntry]:
    for location, record in _iter_json_records(path):
        if not isinstance(record, dict):
            raise PyaccentError(f"{location}: expected a JSON object with an id and a text.")
        values = {normalise_heading(key): value for key, value in record.items()}
        id_name = next(filter(values.__contains__, _ID_NAMES), None)
        text_name = _select_text_name(values.__contains__, location)
        if not id_name or not text_name:
            raise PyaccentError(f"{location}: expected an id and a text key. {_NAMES_REMEDY}")
        name = values[id_name]
        text = values[text_name]
        if not isinstance(name, str | int) or not isinstance(text, str | None):
            raise PyaccentError(f"{location}: '{id_name}' and '{text_name}' must be strings.")
        if text is not None:  # null is a missing hypothesis
            yield HypothesisEntry(location, str(name), text)


def _iter_json_records(path: Path) -> Iterator[tuple[str, object]]:
    """Yield each top-level value of `path`, or each element of one that is an array."""
    text = read_text(path)
    decoder = json.JSONDecoder()
    line_number = 1
    start = end = 0
    while (whitespace := _JSON_WHITESPACE.match(text, end)) and whitespace.end() < len(text):
        line_number += text.count("\n", start, whitespace.end())
        start = whitespace.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (RecursionError, ValueError) as error:
            raise PyaccentError(
                f"{path}:{line_number}: invalid JSON: {error}. Correct the record."
            ) from None
        if isinstance(value, list):
            yield from ((f"{path}: element {index}", item) for index, item in enumerate(value))
        else:
            yield f"{path}:{line_number}", value


def _read_ctm(path: Path, data: DataDir, channel: int | None) -> list[HypothesisEntry]:
    """Return the words of each file id, or of each segment of `data` if the ids are recordings'."""
    texts = _read_ctm_texts(path)
    names = {name for name, _ in texts}
    if "segments" not in data.tables or names.isdisjoint(map(data.get_recording_id, data.utt2spk)):
        return list(_select_channel(texts, channel, path))
    speech_tokens, nonspeech_tokens = assign_ctm_tokens(data, path)
    return [
        HypothesisEntry(str(path), key, _join_tokens(speech_tokens[key] + nonspeech_tokens[key]))
        for key in data.utt2spk
        if escape_nist_id(data.get_recording_id(key)) in names
    ]


def _read_ctm_texts(path: Path) -> dict[Track, str]:
    """Return the words of each recording and channel, in order of time."""
    tokens_by_track = defaultdict[Track, list[str]](list)
    for track, _, tokens in sorted(read_ctm(path), key=lambda word: word[1]):
        tokens_by_track[track] += tokens
    return {track: _join_tokens(tokens) for track, tokens in tokens_by_track.items()}


def _join_tokens(tokens: Iterable[str]) -> str:
    """Return CTM `tokens` as text, with the first of each set of alternatives."""
    return " ".join(select_training_words(list(tokens)))


def _select_channel(
    texts: dict[Track, str], channel: int | None, path: Path
) -> Iterator[HypothesisEntry]:
    """Yield each recording's text in `channel` (from 0), or else in its only channel."""
    seen_names = set()
    for (name, channel_number), text in texts.items():
        if channel is not None and channel_number != channel + 1:
            continue
        if name in seen_names:
            raise PyaccentError(f"{path}: {name} has words in several channels. Pass --channel.")
        seen_names.add(name)
        yield HypothesisEntry(str(path), name, text)


def _read_directory(directory: Path, channel: int | None) -> Iterator[HypothesisEntry]:
    """Yield the hypothesis in each file below `directory`, named by the file's relative path."""
    paths = find_corpus_files(directory)
    suffixes = {path.suffix for path in paths}
    suffix = next(filter(suffixes.__contains__, _DIRECTORY_SUFFIXES), None)
    if not suffix:
        raise PyaccentError(
            f"{directory} has no {', '.join(_DIRECTORY_SUFFIXES)} files. Give a model, a file of "
            "hypotheses, or the --output-dir of pyaccent transcribe."
        )
    for path in paths:
        if path.suffix != suffix:
            continue
        name = path.relative_to(directory).with_suffix("").as_posix()
        if suffix == ".txt":
            yield HypothesisEntry(str(path), name, read_text(path))
        elif suffix == ".ctm":
            entries = list(_select_channel(_read_ctm_texts(path), channel, path))
            for entry in entries or [HypothesisEntry(str(path), name, "")]:
                yield replace(entry, name=name)
        else:
            yield from _read_json(path)

"""Readers for the transcript of one recording: plain text, label files, subtitles and TextGrids."""

from __future__ import annotations

import codecs
import html
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyaccent.errors import PyaccentError
from pyaccent.io.text import decode_utf8, read_text, read_text_bytes

# In lower case and in order of preference. Compare with `path.suffix.lower()`.
TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".srt", ".vtt", ".textgrid")

# Smaller integers at the start of a line are spoken numbers, not HTK times or sample indices.
MIN_INTEGER_END_TIME = 10_000
# Tiers of different speakers overlap less than this fraction of the shorter tier's duration.
MAX_SPEAKER_OVERLAP = 0.5

_MAX_PATH_LENGTH = 4096
_PATH_PATTERN = re.compile(
    r"""
    \S*[/\\_]\S*                        # one token with a separator or an underscore
    | (?:[~.]*/|[A-Za-z]:\\).*          # an absolute or explicitly relative path
    | \S*\w\w\.[A-Za-z]\w*              # one token with any extension, unlike U.S or 3.14
    | .*\w\.[a-z][a-zA-Z0-9]{1,7}       # a name with spaces and an extension, unlike "at 9 a.m"
    """,
    re.VERBOSE,
)
_SILENCE_LABELS = {"sil", "sp", "pau", "h#", "!enter", "!exit", "sent-start", "sent-end", "<eps>"}
_TIME = r"[0-9]+(?:[.,][0-9]+)?"
_LABEL_LINE = re.compile(rf"({_TIME})\s+({_TIME})(?:\s+(.*))?")
_HTK_SCORE = re.compile(r"-[0-9]+|-?[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]+)?")
_CUE_TIMING = re.compile(r"\s*[0-9:]+[.,][0-9]+\s*-->")
_WORD_TIER = re.compile(r"(?:.*[\s_-])?words?(?: [0-9]+)?|ort(?:-mau)?", re.IGNORECASE)
_ANNOTATION_TIER = re.compile(
    r"(?:.*[\s_-])?(?:phones?|phonemes?|syllables?|notes?|comments?)(?: [0-9]+)?", re.IGNORECASE
)
# The number of intervals that a tier declares, in the long and in the short text format.
_INTERVAL_COUNT = re.compile(
    r'intervals: size ?= ?([0-9]+)|^"IntervalTier"\s+".*"\s+\S+\s+\S+\s+([0-9]+)', re.MULTILINE
)


def resolve_transcript(text_or_path: str | os.PathLike[str]) -> str:
    """Return the text of the file `text_or_path`, or the string itself if it is not like a path.

    A string that could be a path is never returned as words, even if no such file exists.
    """
    if isinstance(text_or_path, str) and not _is_like_path(text_or_path):
        return text_or_path
    if not os.path.exists(text_or_path):
        raise PyaccentError(
            f"{text_or_path} does not exist. Check the transcript's path. If these are the spoken "
            "words, put them in a .txt file."
        )
    return read_transcript_file(Path(text_or_path))


def _is_like_path(text: str) -> bool:
    """Return whether `text` has an extension, a directory or a file name's punctuation."""
    if "\n" in text or len(text) > _MAX_PATH_LENGTH:
        return False
    if text.lower().endswith(TRANSCRIPT_SUFFIXES) or _PATH_PATTERN.fullmatch(text):
        return True
    return "/" in text and os.path.isdir(text.partition("/")[0])


def read_transcript_file(path: Path) -> str:
    """Return the text of the transcript `path` as one line, without times or markup.

    The suffix selects the format. Any suffix but .srt, .vtt and .TextGrid is read as plain text,
    or as labels (HTK, TIMIT, Audacity) if the lines start with times.
    """
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        segments = _read_textgrid(path)
    elif suffix in (".srt", ".vtt"):
        segments = _read_subtitles(path, suffix[1:])
    else:
        segments = _read_text_or_labels(path)
    return " ".join(" ".join(segments).split())


def _remove_silence_labels(labels: Iterable[str]) -> list[str]:
    return [label for label in labels if label.lower() not in _SILENCE_LABELS]


def _read_text_or_labels(path: Path) -> list[str]:
    """Return the lines of a text file, or only the labels if its lines are START END LABEL."""
    lines = {
        line_number: line.strip()
        for line_number, line in enumerate(read_text(path).splitlines(), 1)
        if line.strip()
    }
    for line_number, line in lines.items():
        _require_supported_line(line, f"{path}:{line_number}")
    for (_, line), (line_number, next_line) in itertools.pairwise(lines.items()):
        if line == "#" and re.match(r"[0-9]*\.[0-9]+\s+-?[0-9]+\s", next_line):
            raise PyaccentError(
                f"{path}:{line_number}: found an xwaves label: end time, colour and name. "
                "Replace the file with the spoken words as plain text."
            )
    if "///" in lines.values():  # separates HTK's alternative transcriptions, best first
        lines = dict(itertools.takewhile(lambda item: item[1] != "///", lines.items()))
    matches = {line_number: _LABEL_LINE.fullmatch(line) for line_number, line in lines.items()}
    if not any(match and _has_label_times(match) for match in matches.values()):
        return list(lines.values())
    labels = {}
    for line_number, match in matches.items():
        if match is None:
            raise PyaccentError(
                f"{path}:{line_number}: expected a start time, an end time and a label, as on the "
                f"other lines, and found {lines[line_number]!r}. Correct or delete the line."
            )
        labels[line_number] = match[3] or ""
    has_integer_times = all(match and match[2].isdigit() for match in matches.values())
    if has_integer_times and path.suffix.lower() == ".lab":
        return _remove_silence_labels(_select_htk_words(labels, path))
    return _remove_silence_labels(labels.values())


def _require_supported_line(line: str, location: str) -> None:
    """Reject the timed formats whose times would otherwise be read as spoken numbers."""
    if _CUE_TIMING.match(line):
        raise PyaccentError(
            f"{location}: found subtitle times. Give the file the suffix .srt or .vtt."
        )
    if line == 'File type = "ooTextFile"':
        raise PyaccentError(
            f"{location}: found a Praat header. Give the file the suffix .TextGrid."
        )
    if line == "#!MLF!#":
        raise PyaccentError(
            f"{location}: an HTK master label file holds many transcripts. "
            "Split it into one .lab file per recording."
        )


def _has_label_times(match: re.Match[str]) -> bool:
    """Return whether the two leading numbers of a line are a start time and an end time."""
    start, end = match.group(1, 2)
    if float(start.replace(",", ".")) > float(end.replace(",", ".")):
        return False
    if start.isdigit() and end.isdigit():
        return float(end) >= MIN_INTEGER_END_TIME
    # Seconds. A comma before exactly three digits is a thousands separator.
    is_decimal = re.compile(r"0|[0-9]+(?:\.[0-9]+|,(?![0-9]{3}$)[0-9]+)").fullmatch
    return bool(is_decimal(start) and is_decimal(end))


def _select_htk_words(labels: dict[int, str], path: Path) -> list[str]:
    """Return the top level of HTK labels, each `name [score] {auxname [auxscore]}`."""
    rows = {line_number: label.split() for line_number, label in labels.items() if label}
    if all(len(fields) > 1 and _HTK_SCORE.fullmatch(fields[1]) for fields in rows.values()):
        name_rows = [
            [field for field in fields if not _HTK_SCORE.fullmatch(field)]
            for fields in rows.values()
        ]
        level_count = max(map(len, name_rows), default=0)
        return [names[-1] for names in name_rows if names and len(names) == level_count]
    if {len(fields) for fields in rows.values()} == {1, 2}:
        line_number = next(number for number, fields in rows.items() if len(fields) == 2)
        raise PyaccentError(
            f"{path}:{line_number}: the label {labels[line_number]!r} is either two words, or a "
            "phone and its word. Write one word per line."
        )
    return list(labels.values())


def _read_subtitles(path: Path, format_name: str) -> list[str]:
    """Return the text of each cue, sorted by time. `format_name` is "srt" or "vtt"."""
    import pysubs2

    lines = read_text(path).splitlines()
    timing_indices = [index for index, line in enumerate(lines) if "-->" in line]
    if not timing_indices and "".join(lines).strip() not in ("", "WEBVTT"):
        raise PyaccentError(
            f"{path}: found no cue times such as 00:00:01,000 --> 00:00:02,000. "
            "If the file is plain text, give it the suffix .txt."
        )
    events = []
    # pysubs2 gets one cue at a time: given a whole file, it reads malformed times, WebVTT's cue
    # identifiers and its NOTE blocks as text of the preceding cue.
    for start, end in itertools.pairwise([*timing_indices, len(lines)]):
        payload = lines[start + 1 : end]
        if format_name == "vtt":
            payload = list(itertools.takewhile(bool, payload))
        elif end < len(lines) and payload and payload[-1].strip().isdigit():
            payload.pop()  # the next cue's index
        text = re.sub(r"<[0-9:.]+>", "", " ".join(payload))  # WebVTT's inline timestamps
        cues = pysubs2.SSAFile.from_string(f"{lines[start]}\n{text}\n", format_=format_name)
        if len(cues) != 1 or re.search(r"[0-9]{2}:[0-9]{2}[.,][0-9]{3}", text):
            raise PyaccentError(
                f"{path}:{start + 1}: malformed times in or after this cue. "
                "Write each cue's times as START --> END, each with hours and milliseconds."
            )
        events.append(cues[0])
    events.sort(key=lambda event: event.start)
    return [html.unescape(event.plaintext) for event in events]


def _read_textgrid(path: Path) -> list[str]:
    """Return the labels of the word tiers, or else of the speakers' tiers, sorted by time."""
    tiers = [tier for tier in _parse_interval_tiers(path) if tier["entries"]]
    word_tiers = [tier for tier in tiers if _WORD_TIER.fullmatch(tier["name"])]
    text_tiers = word_tiers or [
        tier for tier in tiers if not _ANNOTATION_TIER.fullmatch(tier["name"])
    ]
    if tiers and not text_tiers:
        raise PyaccentError(f"{path} has no tier of words. Add an interval tier named 'words'.")
    for first, second in itertools.combinations(text_tiers, 2):
        if not word_tiers and _compute_overlap(first, second) > MAX_SPEAKER_OVERLAP:
            raise PyaccentError(
                f"{path}: the tiers {first['name']!r} and {second['name']!r} annotate the same "
                "speech. Rename the tier that holds the transcript to 'words'."
            )
    intervals = [interval for tier in text_tiers for interval in tier["entries"]]
    intervals.sort(key=lambda interval: interval[0])
    return [label for _, _, label in intervals]


def _parse_interval_tiers(path: Path) -> list[dict[str, Any]]:
    """Return praatio's interval tiers, with only the (start, end, label) entries of speech."""
    from praatio.utilities import errors, textgrid_io

    raw = read_text_bytes(path)
    try:
        # Praat writes UTF-16 with a byte order mark when a label is not ASCII.
        is_utf16 = raw.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        text = raw.decode("utf-16") if is_utf16 else decode_utf8(raw, path)
        text = "\n".join(text.strip().splitlines()) + "\n"  # praatio drops an unterminated line
        textgrid = textgrid_io.parseTextgridStr(text, includeEmptyIntervals=True)
        tiers = [tier for tier in textgrid["tiers"] if tier["class"] == "IntervalTier"]
        interval_count = sum(len(tier["entries"]) for tier in tiers)
        for tier in tiers:
            tier["entries"] = [
                (float(start), float(end), label)
                for start, end, label in tier["entries"]
                if label and label.lower() not in _SILENCE_LABELS
            ]
    except (errors.PraatioException, AttributeError, LookupError, ValueError):
        raise PyaccentError(
            f"{path} is not a valid TextGrid. In Praat, use 'Save as text file'."
        ) from None
    declared_count = sum(int(long or short) for long, short in _INTERVAL_COUNT.findall(text))
    if interval_count < declared_count:
        raise PyaccentError(
            f"{path} is truncated: it declares {declared_count} intervals and has "
            f"{interval_count}. Save it again from Praat."
        )
    if not tiers:
        raise PyaccentError(f"{path} has no interval tier. Add one named 'words'.")
    return tiers


def _compute_overlap(first: dict[str, Any], second: dict[str, Any]) -> float:
    """Return the time labelled in both tiers, as a fraction of the shorter labelled duration."""
    durations = [sum(end - start for start, end, _ in tier["entries"]) for tier in (first, second)]
    overlap_seconds = 0.0
    latest_end = 0.0
    for start, end, _ in sorted(first["entries"] + second["entries"]):
        overlap_seconds += max(0.0, min(end, latest_end) - start)
        latest_end = max(latest_end, end)
    return overlap_seconds / min(durations) if min(durations) > 0 else 0.0

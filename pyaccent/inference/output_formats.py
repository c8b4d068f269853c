"""Timed text as subtitles, Praat TextGrids and RTTM."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

TimedText = tuple[float, float, str]  # start and end in seconds, and text

_MIN_INTERVAL_SECONDS = 0.001  # Praat has no intervals of zero length
_MIN_CUE_MILLISECONDS = 10  # a cue must end after it starts
_WORD_JOINER = "\u2060"  # invisible


def format_subtitles(cues: Iterable[TimedText], file_format: Literal["srt", "vtt"]) -> str:
    """Return `cues` as a SubRip or WebVTT file, sorted by start time."""
    import pysubs2

    subtitles = pysubs2.SSAFile()
    for start, end, text in sorted(cues, key=lambda cue: cue[0]):
        start_ms = round(1000 * start)
        end_ms = max(round(1000 * end), start_ms + _MIN_CUE_MILLISECONDS)
        subtitles.append(pysubs2.SSAEvent(start_ms, end_ms, _escape_cue_text(text)))
    return subtitles.to_string(file_format, keep_ssa_tags=True)


def _escape_cue_text(text: str) -> str:
    """Return `text` on one line, such that players display it and interpret none of it.

    An ampersand is escaped only where it would start a character reference, so `AT&T` is unchanged.
    A word joiner after a backslash disables SubStation's escapes and tags, such as \\N and {\\p1}.
    """
    text = " ".join(text.split())
    text = re.sub(
        r"&[#\w]+;?",
        lambda match: match[0] if html.unescape(match[0]) == match[0] else html.escape(match[0]),
        text,
    )
    return text.replace("<", "&lt;").replace(">", "&gt;").replace("\\", "\\" + _WORD_JOINER)


def format_textgrid(duration_seconds: float, tiers: Mapping[str, Sequence[TimedText]]) -> str:
    """Return a TextGrid in Praat's long text format. Each tier's intervals must be sorted."""
    from praatio.utilities import constants, textgrid_io

    max_interval_count = max([1, *map(len, tiers.values())])
    end_time = round(max(duration_seconds, max_interval_count * _MIN_INTERVAL_SECONDS), 3)
    tier_records = [
        {
            "class": constants.INTERVAL_TIER,
            "name": name,
            "xmin": 0,
            "xmax": end_time,
            "entries": list(_separate_intervals(intervals, end_time)),
        }
        for name, intervals in tiers.items()
    ]
    textgrid = {"xmin": 0, "xmax": end_time, "tiers": tier_records}
    return textgrid_io.getTextgridAsStr(textgrid, "long_textgrid", includeBlankSpaces=True)


def _separate_intervals(intervals: Sequence[TimedText], end_time: float) -> Iterator[TimedText]:
    """Yield `intervals`, moved or extended so that none is empty, overlaps or passes `end_time`."""
    previous_end = 0.0
    for index, (start, end, text) in enumerate(intervals):
        later_count = len(intervals) - 1 - index
        latest_end = end_time - later_count * _MIN_INTERVAL_SECONDS
        start = round(max(previous_end, min(start, latest_end - _MIN_INTERVAL_SECONDS)), 3)
        previous_end = round(max(start + _MIN_INTERVAL_SECONDS, min(end, latest_end)), 3)
        yield start, previous_end, text


def format_rttm(turns: Iterable[TimedText], nist_id: str, channel_index: int) -> str:
    """Return an RTTM line for each (start, end, speaker). `channel_index` counts from 0."""
    return "".join(
        f"SPEAKER {nist_id} {1 + channel_index} {start:.3f} {round(end, 3) - round(start, 3):.3f} "
        f"<NA> <NA> {speaker} <NA> <NA>\n"
        for start, end, speaker in turns
        if round(end, 3) > round(start, 3)
    )

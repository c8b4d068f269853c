"""NIST formats: writing a data directory as STM (sclite) and RTTM (md-eval), and reading CTM."""

from __future__ import annotations

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pyaccent.corpora.broadcast_transcripts import (
    ALTERNATION_TOKENS,
    IGNORE_SEGMENT_TOKEN,
    NONSPEECH_TABLE,
    is_optional_word,
    strip_nist_tags,
)
from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import UtteranceSegment, list_recordings
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.atomic import write_text
from pyaccent.io.streams import open_file
from pyaccent.io.text import escape_nist_id, iter_keyed_lines
from pyaccent.lang.references import read_references
from pyaccent.log import logger

Track = tuple[str, int]  # a recording id, and its channel from 1

_END_OF_RECORDING_SECONDS = 99_999.0  # later than any recording ends
_CTM_ALTERNATION_TAGS = {"<ALT_BEGIN>": "{", "<ALT>": "/", "<ALT_END>": "}"}


class TrackInterval(NamedTuple):
    """A time interval in one channel of a recording: one line of an STM file."""

    start: float  # seconds
    end: float
    utterance_id: str  # empty if the interval is not scored
    is_speech: bool = True  # if not, its words are insertions in `utterance_id`, the nearest


def list_track_intervals(
    data: DataDir, with_nonspeech: bool = False
) -> dict[Track, list[TrackInterval]]:
    """Return the segments of `data` by track, sorted by time.

    `with_nonspeech` adds the segments that are annotated as having no speech. In a broadcast news
    corpus, all untranscribed time is added as unscored intervals.
    """
    if "segments" not in data.tables:
        raise PyaccentError(
            f"{data.path} has no segments. Make shows with local/assemble_shows.sh."
        )
    tracks = defaultdict(list)
    for utterance_id, line in data.tables["segments"].items():
        segment = UtteranceSegment.parse_line(line)
        track = (escape_nist_id(data.get_recording_id(utterance_id)), 1 + (segment.channel or 0))
        end = segment.end
        if end == -1:
            end = segment.start + _read_utterance_seconds(data, utterance_id)
        tracks[track].append(TrackInterval(segment.start, end, utterance_id))
    if with_nonspeech:
        for track, start, end in _read_nonspeech(data):
            if track in tracks:
                nearest = min(tracks[track], key=lambda interval: abs(interval.start - end))
                tracks[track].append(
                    TrackInterval(start, end, nearest.utterance_id, is_speech=False)
                )
    if "text" in data.tables and data.metadata.get("corpus", {}).get("kind") == "bn":
        for intervals in tracks.values():
            intervals.extend(_find_gaps(sorted(intervals)))
    return {track: sorted(intervals) for track, intervals in sorted(tracks.items())}


def _read_utterance_seconds(data: DataDir, utterance_id: str) -> float:
    (recording,) = list_recordings(data.select_utterances([utterance_id]))
    ((_, audio),) = recording.open_utterances()
    return audio.seconds


def _read_nonspeech(data: DataDir) -> Iterator[tuple[Track, float, float]]:
    for recording, line in data.get_table(NONSPEECH_TABLE).items():
        fields = line.split()
        try:
            for channel, start, end in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
                yield (escape_nist_id(recording), 1 + int(channel)), float(start), float(end)
        except ValueError:
            raise PyaccentError(
                f"{data.format_location(NONSPEECH_TABLE, recording)}: expected a channel, a start "
                "and an "
                "end for each segment. Correct the line."
            ) from None


def _find_gaps(intervals: list[TrackInterval]) -> list[TrackInterval]:
    """Return unscored intervals for the time before, between and after the sorted `intervals`."""
    gap_starts = [0.0, *(interval.end for interval in intervals)]
    gap_ends = [*(interval.start for interval in intervals), _END_OF_RECORDING_SECONDS]
    return [
        TrackInterval(start, end, "")
        for start, end in zip(gap_starts, gap_ends, strict=True)
        if end > start
    ]


def read_ctm(path: Path) -> Iterator[tuple[Track, float, list[str]]]:
    """Yield the track, the midpoint and the tokens of each word or set of alternatives.

    Channels A and B are 1 and 2. Alternatives are yielded as the tokens { A / B }, with the
    midpoint of the time that they span.
    """
    tokens: list[str] = []
    times: list[float] = []
    depth = 0  # of nested alternatives
    with open_file(path) as stream:
        for location, recording, fields in iter_keyed_lines(stream, path):
            if recording.startswith(";;"):
                continue
            try:
                channel, start, duration, word, *_ = fields.split()
                track = (recording, _parse_channel(channel))
                if word.upper() not in _CTM_ALTERNATION_TAGS:
                    times += [float(start), float(start) + float(duration)]
                    if not math.isfinite(times[-1]):
                        raise ValueError
            except (TypeError, ValueError):
                raise PyaccentError(
                    f"{location}: expected a recording, a channel, a start, a duration and a word. "
                    "Correct the line."
                ) from None
            if token := _CTM_ALTERNATION_TAGS.get(word.upper()):
                if not depth and token != "{":
                    raise PyaccentError(f"{location}: {word} has no <ALT_BEGIN>. Add one above it.")
                depth += (token == "{") - (token == "}")
                tokens.append(token)
            else:
                word = strip_nist_tags(word)
                if word not in ALTERNATION_TOKENS:
                    tokens.append(word.strip("()") if is_optional_word(word) else word)
            if not depth:
                if times:
                    yield track, (min(times) + max(times)) / 2, tokens
                tokens = []
                times = []
    if depth:
        raise PyaccentError(f"{path} ends inside a set of alternatives. Add its <ALT_END>.")


def _parse_channel(channel: str) -> int:
    return 1 + ord(channel.upper()) - ord("A") if channel.isalpha() else int(channel)


def assign_ctm_tokens(
    data: DataDir, ctm_path: Path
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Return, by utterance id, the tokens in its segment and those in nearby non-speech."""
    tracks = list_track_intervals(data, with_nonspeech=True)
    end_times = {
        track: [interval.end for interval in intervals] for track, intervals in tracks.items()
    }
    speech_tokens = defaultdict[str, list[str]](list)
    nonspeech_tokens = defaultdict[str, list[str]](list)
    unscored_counts = Counter[str]()
    for track, midpoint, tokens in read_ctm(ctm_path):
        if track not in tracks:
            recording_id, channel = track
            unscored_counts[f"{recording_id} channel {channel}"] += 1
            continue
        intervals = tracks[track]
        index = bisect.bisect_right(end_times[track], midpoint)
        interval = intervals[min(index, len(intervals) - 1)]
        destination = speech_tokens if interval.is_speech else nonspeech_tokens
        destination[interval.utterance_id] += tokens
    if unscored_counts and not speech_tokens:
        raise PyaccentError(
            f"{ctm_path} has only recordings that {data.path} lacks: "
            f"{format_truncated_list(list(unscored_counts))}. Use the recording ids and channels "
            "of its segments."
        )
    if unscored_counts:
        logger.warning(
            "%d words are not scored, because %s has no segment of: %s.",
            unscored_counts.total(),
            data.path,
            format_truncated_list(list(unscored_counts)),
        )
    return speech_tokens, nonspeech_tokens


def write_stm(data: DataDir, path: Path) -> None:
    """Write the segments and normalised transcripts of `data` as a reference for sclite."""
    references = read_references(data)
    lines = []
    for (recording, channel), intervals in list_track_intervals(data, with_nonspeech=True).items():
        for start, end, utterance_id, is_speech in intervals:
            speaker = escape_nist_id(data.utt2spk.get(utterance_id, "excluded_region"))
            if not is_speech:
                text = ""
            elif utterance_id in references:
                text = " ".join(references[utterance_id])
            else:
                text = IGNORE_SEGMENT_TOKEN
            lines.append(f"{recording} {channel} {speaker} {start:.2f} {end:.2f} {text}\n")
    write_text(path, "".join(lines))


def write_rttm(data: DataDir, path: Path) -> None:
    """Write the segments and speakers of `data` for md-eval."""
    lines = (
        f"SPEAKER {recording} {channel} {start:.2f} {end - start:.2f} <NA> <NA> "
        f"{escape_nist_id(data.utt2spk[utterance_id])} <NA> <NA>\n"
        for (recording, channel), intervals in list_track_intervals(data).items()
        for start, end, utterance_id, _ in intervals
        if utterance_id
    )
    write_text(path, "".join(lines))

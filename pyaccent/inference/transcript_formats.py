"""The output formats of one recording's transcripts, of which there is one for each channel."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

from pyaccent.inference.output_formats import (
    TimedText,
    format_rttm,
    format_subtitles,
    format_textgrid,
)

if TYPE_CHECKING:
    from pyaccent.inference.transcript import Transcript, TranscriptSegment, Word

TranscriptFormat = Literal["text", "ctm", "json", "jsonl", "srt", "vtt", "textgrid", "rttm"]

_MAX_CUE_CHARACTERS = 80  # two lines, without the speaker's label
_MIN_SENTENCE_CUE_CHARACTERS = 20  # so that "Mr." does not end a cue
_MAX_CUE_SECONDS = 7.0
_MAX_CUE_PAUSE_SECONDS = 1.0


def format_transcripts(
    transcripts: Sequence[Transcript],
    file_format: TranscriptFormat,
    name: str = "",
    nist_id: str = "",
    speaker_labels: bool | None = None,
) -> str:
    """Return the contents of a `file_format` file.

    `name` is the recording's name in JSON, and `nist_id` its escaped id in CTM and RTTM.
    `speaker_labels` is whether text and subtitles name the speakers; None: if there are several.
    """
    if speaker_labels is None:
        speaker_labels = sum(len(transcript.speakers) for transcript in transcripts) > 1
    match file_format:
        case "text":
            turns = [turn for item in transcripts for turn in list_text_turns(item, speaker_labels)]
            return "".join(f"{text}\n" for _, _, text in sorted(turns))
        case "ctm":
            return "".join(_format_ctm(transcript, nist_id) for transcript in transcripts)
        case "json" | "jsonl":
            rows = [make_json_row(transcript, name) for transcript in transcripts]
            return format_json_rows(rows, file_format)
        case "srt" | "vtt":
            cues = (cue for item in transcripts for cue in _iter_cues(item, speaker_labels))
            return format_subtitles(cues, file_format)
        case "textgrid":
            return _format_textgrid(transcripts)
        case "rttm":
            return "".join(_format_rttm(transcript, nist_id) for transcript in transcripts)


def format_json_rows(rows: Sequence[object], file_format: str) -> str:
    """Return `rows` as a JSON array, or for the `file_format` jsonl, as a line each."""
    if file_format == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    return json.dumps(rows, indent=2) + "\n"


def format_channel_name(name: str, channel: int | None) -> str:
    """Return the recording's `name`, with `#channel` if its channels have different speech."""
    return name if channel is None else f"{name}#{channel}"


def make_json_row(transcript: Transcript, name: str) -> dict[str, Any]:
    """Return the fields of `transcript`, without optional ones that no model estimated."""
    segments = [asdict(segment) for segment in transcript.segments]
    for segment in segments:
        for key in ("gender", "accent_probability"):
            if segment[key] is None:
                del segment[key]
    return {
        "recording": format_channel_name(name, transcript.channel),
        "text": transcript.text,
        "segments": segments,
        "seconds": transcript.seconds,
        "skipped_seconds": transcript.skipped_seconds,
        "channel": transcript.channel,
    }


def list_text_turns(transcript: Transcript, speaker_labels: bool) -> list[TimedText]:
    """Return the words of each run of one speaker's segments, after any label of the speaker."""
    segments = [segment for segment in transcript.segments if segment.words]
    turns = []
    for _, group in itertools.groupby(segments, lambda segment: segment.speaker):
        run = list(group)
        label = _format_label(transcript, run[0]) if speaker_labels else ""
        words = [word for segment in run for word in segment.words]
        turns.append(_join_words(words, label))
    return turns


def _format_label(transcript: Transcript, segment: TranscriptSegment) -> str:
    """Return `[speaker, accent] `. WER normalisers, such as Whisper's, drop text in brackets."""
    channel_prefix = "" if transcript.channel is None else f"channel{transcript.channel} "
    accent_suffix = f", {' '.join(segment.accent.split())}" if segment.accent else ""
    return f"[{channel_prefix}{segment.speaker}{accent_suffix}] "


def _join_words(words: Sequence[Word], prefix: str = "") -> TimedText:
    return words[0].start, words[-1].end, prefix + " ".join(word.text for word in words)


def _iter_cues(transcript: Transcript, speaker_labels: bool) -> Iterator[TimedText]:
    for segment in transcript.segments:
        label = _format_label(transcript, segment) if speaker_labels else ""
        for phrase in _split_into_phrases(segment.words):
            yield from (_join_words(words, label) for words in _split_evenly(phrase))


def _split_into_phrases(words: Sequence[Word]) -> Iterator[list[Word]]:
    """Split `words` at long pauses and at the ends of sentences."""
    phrase: list[Word] = []
    for word in words:
        if phrase and (
            word.start - phrase[-1].end > _MAX_CUE_PAUSE_SECONDS or _is_sentence(phrase)
        ):
            yield phrase
            phrase = []
        phrase.append(word)
    if phrase:
        yield phrase


def _is_sentence(words: Sequence[Word]) -> bool:
    has_terminator = words[-1].text.endswith((".", "?", "!"))
    return has_terminator and len(_join_words(words)[2]) >= _MIN_SENTENCE_CUE_CHARACTERS


def _split_evenly(words: Sequence[Word]) -> Iterator[list[Word]]:
    """Split `words` into parts of similar length, of about a cue's maximum size at most."""
    start, end, text = _join_words(words)
    part_count = math.ceil(max(len(text) / _MAX_CUE_CHARACTERS, (end - start) / _MAX_CUE_SECONDS))
    parts: dict[int, list[Word]] = {}
    offset = 0
    for word in words:
        part_index = (offset + len(word.text) // 2) * part_count // (len(text) + 1)
        parts.setdefault(part_index, []).append(word)
        offset += len(word.text) + 1
    yield from parts.values()


def _format_ctm(transcript: Transcript, nist_id: str) -> str:
    return "".join(
        f"{nist_id} {1 + transcript.channel_index} {word.start:.2f} "
        f"{word.end - word.start:.2f} {word.text} {word.confidence:.3f}\n"
        for word in transcript.words
    )


def _format_rttm(transcript: Transcript, nist_id: str) -> str:
    """Return a line for each segment with words, without the padding that the decoder was given."""
    turns = (
        (segment.words[0].start, segment.words[-1].end, segment.speaker)
        for segment in transcript.segments
        if segment.words
    )
    return format_rttm(turns, nist_id, transcript.channel_index)


def _format_textgrid(transcripts: Sequence[Transcript]) -> str:
    """Return a Praat TextGrid with a speaker tier and a word tier for each channel's transcript."""
    tiers = {}
    for transcript in transcripts:
        suffix = "" if transcript.channel is None else f" {transcript.channel}"
        speaker_tier = []
        for segment in transcript.segments:
            label = " ".join(filter(None, (segment.speaker, segment.gender, segment.accent)))
            speaker_tier.append((segment.start, segment.end, label))
        tiers[f"speakers{suffix}"] = speaker_tier
        tiers[f"words{suffix}"] = [(word.start, word.end, word.text) for word in transcript.words]
    return format_textgrid(transcripts[0].seconds, tiers)

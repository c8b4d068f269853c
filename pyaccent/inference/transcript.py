"""The result of transcription: speaker segments with timed words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyaccent.data.ids import escape_id
from pyaccent.inference.transcript_formats import format_transcripts
from pyaccent.io.text import escape_nist_id


@dataclass(frozen=True)
class Word:
    text: str
    start: float  # seconds from the start of the recording
    end: float
    confidence: float  # from 0 to 1


@dataclass(frozen=True)
class TranscriptSegment:
    """One speaker turn and its words."""

    start: float  # seconds from the start of the recording
    end: float
    speaker: str  # such as speaker1; unique only within one transcript
    gender: str | None  # m or f; None if no trained partitioner classified it
    accent: str | None  # None if the model has no accent classifier
    words: Sequence[Word]
    accent_probability: float | None = None  # set with a separate `accent_model`


@dataclass(frozen=True)
class Transcript:
    """The transcript of one channel of a recording."""

    segments: Sequence[TranscriptSegment]  # sorted by start time; empty if there is no speech
    seconds: float  # the duration of the recording
    channel: int | None = None  # from 0; None unless the channels have different speech
    skipped: Sequence[tuple[float, float]] = ()  # the (start, end) intervals that were not decoded
    sole_channel: int = 0  # the channel that was transcribed, if `channel` is None

    @property
    def skipped_seconds(self) -> float:
        """The duration of the audio that was classified as non-speech, and so was not decoded."""
        return round(sum((end - start for start, end in self.skipped), 0.0), 3)

    @property
    def channel_index(self) -> int:
        """The channel of the recording that was transcribed, from 0."""
        return self.sole_channel if self.channel is None else self.channel

    @property
    def speakers(self) -> list[str]:
        """The speakers that have words, in order of appearance."""
        return list(dict.fromkeys(segment.speaker for segment in self.segments if segment.words))

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def __str__(self) -> str:
        return self.text

    def as_text(self, speaker_labels: bool | None = None) -> str:
        """Return a line for each speaker turn.

        With `speaker_labels`, each starts with `[speaker, accent]`. None: if there are several.
        """
        return format_transcripts([self], "text", speaker_labels=speaker_labels)

    def as_srt(self, speaker_labels: bool | None = None) -> str:
        """Return SubRip subtitles. `speaker_labels` is as for `as_text`."""
        return format_transcripts([self], "srt", speaker_labels=speaker_labels)

    def as_vtt(self, speaker_labels: bool | None = None) -> str:
        """Return WebVTT subtitles. `speaker_labels` is as for `as_text`."""
        return format_transcripts([self], "vtt", speaker_labels=speaker_labels)

    def as_textgrid(self) -> str:
        """Return a Praat TextGrid with a tier of speakers and a tier of words."""
        return format_transcripts([self], "textgrid")

    def as_ctm(self, recording: str) -> str:
        """Return a CTM line for each word, with `recording` as the file id."""
        return format_transcripts([self], "ctm", nist_id=format_ctm_name(recording))

    def as_rttm(self, recording: str) -> str:
        """Return an RTTM line for each segment that has words, with `recording` as the file id."""
        return format_transcripts([self], "rttm", nist_id=format_ctm_name(recording))

    def as_json(self, recording: str = "") -> str:
        """Return a JSON array of one object, as `pyaccent transcribe` prints for `recording`."""
        return format_transcripts([self], "json", recording)

    def as_jsonl(self, recording: str = "") -> str:
        """Return the object of `as_json` on one line."""
        return format_transcripts([self], "jsonl", recording)


def format_speaker(index: int) -> str:
    """Return the label of the speaker `index`, which counts from 0: speaker1, speaker2, ..."""
    return f"speaker{index + 1}"


def find_skipped_intervals(
    decoded_intervals: Iterable[tuple[float, float]], duration_seconds: float
) -> list[tuple[float, float]]:
    """Return the parts of [0, `duration_seconds`] outside all `decoded_intervals`, to 1 ms."""
    skipped = []
    covered_end = 0.0
    for start, end in [*sorted(decoded_intervals), (duration_seconds, duration_seconds)]:
        gap_end = round(min(start, duration_seconds), 3)
        if gap_end > covered_end:
            skipped.append((covered_end, gap_end))
        covered_end = max(covered_end, round(end, 3))
    return skipped


def format_ctm_name(path: str) -> str:
    """Return `path` as one UTF-8 word that is valid as the first field of a CTM line."""
    # Python decodes each byte of a file name that is not UTF-8 as U+DC00 plus that byte.
    name = re.sub("[\udc80-\udcff]", lambda match: f"={ord(match[0]) & 0xFF:02X}", escape_id(path))
    return escape_nist_id(name)

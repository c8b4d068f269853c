"""The result of aligning a transcript with a recording, and its output formats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, NamedTuple, Self

from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.inference.output_formats import TimedText, format_textgrid
from pyaccent.inference.transcript import format_ctm_name

MIN_MATCHED_FRACTION = 0.5

MismatchKind = Literal["untranscribed", "unspoken", "different", "low-confidence"]

_MAX_QUOTED_WORDS = 8


class _TimedText(NamedTuple):
    start: float  # seconds from the start of the recording
    end: float
    text: str


class AlignedUnit(_TimedText):
    """A word or a phone. As a tuple it is (start, end, text); the other fields are attributes."""

    confidence: float  # from 0 to 1: how well the audio matches it
    word_index: int  # of the word, or of the phone's word, in Alignment.transcript_words

    def __new__(
        cls, start: float, end: float, text: str, confidence: float = 0.0, word_index: int = 0
    ) -> Self:
        unit = super().__new__(cls, start, end, text)
        unit.confidence = confidence
        unit.word_index = word_index
        return unit

    def __repr__(self) -> str:
        return (
            f"AlignedUnit(start={self.start}, end={self.end}, text={self.text!r}, "
            f"confidence={self.confidence}, word_index={self.word_index})"
        )


@dataclass(frozen=True)
class Mismatch:
    """An interval in which the audio and the transcript disagree.

    `kind` is `untranscribed` for sound that has no text, `unspoken` for text that has no speech,
    and `different` where there are both. The words of those two have no times. `low-confidence`
    words are aligned, but match the audio poorly.
    """

    start: float  # seconds from the start of the recording
    end: float
    kind: MismatchKind
    text: str
    word_indices: range  # of `text`, in Alignment.transcript_words

    def __str__(self) -> str:
        interval = f"{self.start:.2f}-{self.end:.2f} s"
        if not self.word_indices:
            return f"{interval}: {self.kind}: sound that is not in the text"
        words = self.text.split()
        if len(words) > _MAX_QUOTED_WORDS:
            edge_count = _MAX_QUOTED_WORDS // 2
            words[edge_count:-edge_count] = ["..."]
        first, last = self.word_indices.start + 1, self.word_indices.stop
        numbers = f"word {first}" if first == last else f"words {first}-{last}"
        return f"{interval}: {self.kind}: {numbers}, {' '.join(words)}"


@dataclass(frozen=True)
class Alignment:
    """The words and phones that were found in a recording, and the intervals that do not match."""

    words: Sequence[AlignedUnit]
    phones: Sequence[AlignedUnit]
    seconds: float  # the duration of the recording
    mismatches: Sequence[Mismatch]  # sorted by time
    transcript_words: Sequence[str]  # the whole text, normalised, whether aligned or not
    unknown_words: Sequence[str]  # those with no pronunciation, which match any sound
    matched_text_fraction: float  # of `transcript_words`, those outside every mismatch
    matched_audio_fraction: float  # of the frames that are not silent, those in such words
    channel: int | None = None  # from 0, if one was selected

    @property
    def is_match(self) -> bool:
        """Whether at least half of the text, or half of the sound, is matched."""
        fraction = max(self.matched_text_fraction, self.matched_audio_fraction)
        return fraction >= MIN_MATCHED_FRACTION

    def require_match(self) -> None:
        """Raise PyaccentError unless `is_match`."""
        if not self.is_match:
            raise PyaccentError(self.describe_failure())

    def describe_failure(self) -> str:
        return (
            f"cannot align the {len(self.transcript_words)} words of the text with "
            f"{self.seconds:.1f} s of audio: {self.matched_text_fraction:.0%} of the words and "
            f"{self.matched_audio_fraction:.0%} of the sound match. Check that the text is the "
            "transcript of this audio."
        )

    def describe_unknown_words(self) -> str:
        names = format_truncated_list(list(self.unknown_words))
        return f"words with no pronunciation are aligned as noise: {names}."

    def as_ctm(self, recording: str, channel: int | None = None, phones: bool = False) -> str:
        """Return a CTM line for each word, or each phone. `channel` is numbered from 0."""
        channel_index = (self.channel or 0) if channel is None else channel
        return "".join(
            f"{format_ctm_name(recording)} {1 + channel_index} {unit.start:.2f} "
            f"{unit.end - unit.start:.2f} {unit.text} {unit.confidence:.3f}\n"
            for unit in (self.phones if phones else self.words)
        )

    def as_textgrid(self) -> str:
        """Return a Praat TextGrid with the tiers words, phones, confidence and mismatches."""
        return format_speaker_textgrid({"": self})


def join_alignments(parts: Sequence[tuple[float, Alignment]], seconds: float) -> Alignment:
    """Return one alignment of a recording from those of its segments, each with its start time."""
    words: list[AlignedUnit] = []
    phones: list[AlignedUnit] = []
    mismatches: list[Mismatch] = []
    transcript_words: list[str] = []
    for offset, part in parts:
        first_index = len(transcript_words)
        words += [_shift_unit(word, offset, first_index) for word in part.words]
        phones += [_shift_unit(phone, offset, first_index) for phone in part.phones]
        mismatches += [_shift_mismatch(item, offset, first_index) for item in part.mismatches]
        transcript_words += part.transcript_words
    alignments = [part for _, part in parts]
    return Alignment(
        words=words,
        phones=phones,
        seconds=seconds,
        mismatches=mismatches,
        transcript_words=transcript_words,
        unknown_words=sorted({word for part in alignments for word in part.unknown_words}),
        matched_text_fraction=fmean(
            [part.matched_text_fraction for part in alignments],
            [len(part.transcript_words) for part in alignments],
        ),
        matched_audio_fraction=fmean(
            [part.matched_audio_fraction for part in alignments],
            [part.seconds or 1 for part in alignments],
        ),
    )


def _shift_unit(unit: AlignedUnit, seconds: float, word_count: int) -> AlignedUnit:
    start, end = round(unit.start + seconds, 3), round(unit.end + seconds, 3)
    return AlignedUnit(start, end, unit.text, unit.confidence, unit.word_index + word_count)


def _shift_mismatch(mismatch: Mismatch, seconds: float, word_count: int) -> Mismatch:
    indices = mismatch.word_indices
    return replace(
        mismatch,
        start=round(mismatch.start + seconds, 3),
        end=round(mismatch.end + seconds, 3),
        word_indices=range(indices.start + word_count, indices.stop + word_count),
    )


def format_speaker_textgrid(alignments: Mapping[str, Alignment]) -> str:
    """Return a TextGrid of one recording's `alignments`, by speaker.

    If there are several speakers, their tiers have names such as `SPEAKER - words`.
    """
    tiers: dict[str, Sequence[TimedText]] = {}
    for speaker, alignment in alignments.items():
        prefix = f"{speaker} - " if len(alignments) > 1 else ""
        tiers[f"{prefix}words"] = alignment.words
        tiers[f"{prefix}phones"] = alignment.phones
        tiers[f"{prefix}confidence"] = [
            (word.start, word.end, f"{word.confidence:.3f}") for word in alignment.words
        ]
        tiers[f"{prefix}mismatches"] = [
            (item.start, item.end, f"{item.kind}: {item.text}" if item.text else item.kind)
            for item in alignment.mismatches
        ]
    return format_textgrid(max(alignment.seconds for alignment in alignments.values()), tiers)

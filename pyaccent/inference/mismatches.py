"""Find the intervals of an alignment in which the audio and the transcript disagree."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Mask
from pyaccent.inference.alignment import AlignedUnit, Mismatch, MismatchKind

MIN_CONFIDENCE = 0.3  # a word with a lower confidence is reported as a mismatch
MIN_UNTRANSCRIBED_SECONDS = 0.3  # of sound between two words


@dataclass(frozen=True)
class SoundTrack:
    """The frames of a recording that have speech, music or noise."""

    is_sound: Mask  # (frames,)
    frame_shift: float  # seconds

    def list_sound_times(self, start: float, end: float) -> Floats:
        """Return the start time of each frame of sound between `start` and `end` seconds."""
        first_frame = round(start / self.frame_shift)
        frames = np.flatnonzero(self.is_sound[first_frame : round(end / self.frame_shift)])
        return (first_frame + frames) * self.frame_shift

    def compute_coverage(self, words: Sequence[AlignedUnit]) -> float:
        """Return the fraction of the frames of sound that lie within `words`."""
        frame_count = sum(len(self.list_sound_times(word.start, word.end)) for word in words)
        return frame_count / max(1, int(self.is_sound.sum()))


def find_mismatches(
    words: Sequence[AlignedUnit],
    transcript_words: Sequence[str],
    sound: SoundTrack,
    duration_seconds: float,
) -> list[Mismatch]:
    """Return the mismatches around and among the aligned `words`, in order of time."""
    start_marker = AlignedUnit(0.0, 0.0, "", 1.0, -1)
    end_marker = AlignedUnit(duration_seconds, duration_seconds, "", 1.0, len(transcript_words))
    mismatches: list[Mismatch] = []

    def add_mismatch(start: float, end: float, kind: MismatchKind, indices: range) -> None:
        text = " ".join(transcript_words[indices.start : indices.stop])
        mismatches.append(
            Mismatch(round(float(start), 3), round(float(end), 3), kind, text, indices)
        )

    for previous, word in itertools.pairwise([start_marker, *words, end_marker]):
        skipped_indices = range(previous.word_index + 1, word.word_index)
        sound_times = sound.list_sound_times(previous.end, word.start)
        if len(sound_times) * sound.frame_shift >= MIN_UNTRANSCRIBED_SECONDS:
            kind: MismatchKind = "different" if skipped_indices else "untranscribed"
            add_mismatch(sound_times[0], sound_times[-1] + sound.frame_shift, kind, skipped_indices)
        elif skipped_indices:
            add_mismatch(min(previous.end, word.start), word.start, "unspoken", skipped_indices)
        if word.confidence < MIN_CONFIDENCE:
            start, first_index = word.start, word.word_index
            if previous.confidence < MIN_CONFIDENCE and mismatches[-1].kind == "low-confidence":
                run = mismatches.pop()
                start, first_index = run.start, run.word_indices.start
            add_mismatch(start, word.end, "low-confidence", range(first_index, word.word_index + 1))
    return mismatches

"""Sequential sampling of long speech: pieces are scored until the accent posterior converges.

The pieces, their order and the stopping rule are fixed, so that no result depends on the number
of threads.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.io.audio_signal import Audio, AudioSignal
from pyaccent.runtime.threads import map_threads

Statistics = TypeVar("Statistics")

_PIECES_PER_ROUND = 4  # scored between tests of convergence
_MAX_STANDARD_ERROR = 0.02  # of any accent's posterior
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class SamplingPlan:
    """How much of a recording or of a speaker a classifier scores."""

    max_whole_seconds: float  # audio up to this duration is not sampled
    max_separate_turn_seconds: float  # turns up to this total duration are scored one by one
    piece_seconds: float
    max_piece_count: int  # of pieces with speech, where the posterior does not converge


ENCODER_SAMPLING = SamplingPlan(
    max_whole_seconds=120, max_separate_turn_seconds=0, piece_seconds=10, max_piece_count=10
)
# These pieces are as long as training utterances, since CMVN and supervectors depend on length.
DEFAULT_SAMPLING = SamplingPlan(
    max_whole_seconds=300, max_separate_turn_seconds=300, piece_seconds=30, max_piece_count=40
)


@dataclass(frozen=True)
class SpeechPiece:
    """Intervals of one channel that are concatenated, and scored as one utterance."""

    intervals: Floats  # (intervals, 2): start and end times, in seconds
    gender: str = ""

    def read_audio(self, audio: AudioSignal) -> Audio:
        """Return the concatenated intervals of `audio`, the whole recording."""
        excerpts = [audio.excerpt(start, end).samples for start, end in self.intervals.tolist()]
        return Audio(np.hstack(excerpts), audio.rate)


def split_into_pieces(
    intervals: Floats, piece_seconds: float, gender: str = ""
) -> list[SpeechPiece]:
    """Divide `intervals`, (intervals, 2), into pieces of equal duration, near `piece_seconds`."""
    durations = intervals[:, 1] - intervals[:, 0]
    end_offsets = np.cumsum(durations)  # offsets are times in the concatenation of `intervals`
    start_offsets = end_offsets - durations
    piece_count = max(1, round(end_offsets[-1] / piece_seconds))
    pieces = []
    for start, end in itertools.pairwise(np.linspace(0, end_offsets[-1], piece_count + 1)):
        overlapping = slice(end_offsets.searchsorted(start), start_offsets.searchsorted(end) + 1)
        offsets = np.column_stack([start_offsets[overlapping], end_offsets[overlapping]])
        times = intervals[overlapping] + offsets.clip(start, end) - offsets
        pieces.append(SpeechPiece(times, gender))
    return pieces


def sample_until_converged(
    pieces: Sequence[SpeechPiece],
    compute_statistics: Callable[[SpeechPiece], Statistics | None],
    compute_posteriors: Callable[[list[Statistics]], Floats],
    max_piece_count: int,
    threads: int,
) -> list[Statistics]:
    """Return the statistics of as many `pieces` as the posterior needs, up to `max_piece_count`.

    `compute_statistics` returns None for a piece without speech, which does not count.
    `compute_posteriors` pools the statistics of several pieces into posteriors, (accents,).
    """
    # By the three-distance theorem, every prefix of this order is spread almost evenly over the
    # pieces, and it has no period that could coincide with one of the recording's.
    order = np.argsort((np.arange(len(pieces)) + 0.5) * _GOLDEN_RATIO % 1)
    remaining = (pieces[index] for index in order.tolist())
    sample: list[Statistics] = []
    while len(sample) < max_piece_count:
        batch_size = min(_PIECES_PER_ROUND, max_piece_count - len(sample))
        batch = list(itertools.islice(remaining, batch_size))
        if not batch:
            break
        results = map_threads(compute_statistics, batch, threads)
        sample += [statistics for statistics in results if statistics is not None]
        if len(sample) >= _PIECES_PER_ROUND and _has_converged(sample, compute_posteriors):
            break
    return sample


def _has_converged(
    sample: list[Statistics], compute_posteriors: Callable[[list[Statistics]], Floats]
) -> bool:
    """Return whether no one piece decides the best accent, and the jackknife's error is small."""
    posteriors = np.array(
        [compute_posteriors(sample[:index] + sample[index + 1 :]) for index in range(len(sample))]
    )
    standard_errors = np.sqrt((len(sample) - 1) * posteriors.var(axis=0))
    best_accents = set(posteriors.argmax(axis=1).tolist())
    return len(best_accents) == 1 and bool(standard_errors.max() <= _MAX_STANDARD_ERROR)

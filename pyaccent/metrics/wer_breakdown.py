"""Word error rates of groups of utterances, with intervals and paired tests over speakers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.metrics.paired import compute_paired_interval, compute_paired_p_value
from pyaccent.metrics.wer import WordErrors


@dataclass(frozen=True)
class ScoredUtterance:
    """One utterance's normalised words, and its speaker's attributes."""

    utterance_id: str
    speaker: str
    accent: str
    is_accent_predicted: bool  # by a classifier, since the corpus has no label
    gender: str
    reference: tuple[str, ...]
    hypothesis: tuple[str, ...] | None  # None if it is missing, which is scored as no words
    baseline_hypothesis: tuple[str, ...] | None = None

    @cached_property
    def errors(self) -> WordErrors:
        return WordErrors.from_transcripts(self.reference, self.hypothesis or ())

    @cached_property
    def baseline_errors(self) -> WordErrors:
        return WordErrors.from_transcripts(self.reference, self.baseline_hypothesis or ())


@dataclass(frozen=True)
class BaselineComparison:
    """A baseline's WER on the same utterances, and a test that is paired by speaker."""

    wer: float
    missing_count: int  # utterances without a hypothesis of the baseline
    difference: float  # the system's WER minus the baseline's, in percentage points
    interval: tuple[float, float]  # 95%, of `difference`
    p_value: float  # two-sided


@dataclass(frozen=True)
class GroupWer:
    """The result on a group of utterances. Rates are in per cent, and None if it has no words."""

    utterances: Sequence[ScoredUtterance]
    errors: WordErrors
    wer: float | None = None
    interval: tuple[float, float] | None = None  # 95%, over speakers
    baseline: BaselineComparison | None = None

    def __repr__(self) -> str:
        return f"GroupWer(wer={self.wer}, interval={self.interval}, errors={self.errors})"

    @property
    def speaker_count(self) -> int:
        return len({utterance.speaker for utterance in self.utterances})

    @property
    def predicted_speaker_count(self) -> int:
        """The number of speakers whose accent is a classifier's prediction."""
        return len({item.speaker for item in self.utterances if item.is_accent_predicted})

    @property
    def missing_count(self) -> int:
        """The number of utterances without a hypothesis."""
        return sum(utterance.hypothesis is None for utterance in self.utterances)


def group_utterances(
    utterances: Iterable[ScoredUtterance], get_key: Callable[[ScoredUtterance], str]
) -> dict[str, list[ScoredUtterance]]:
    """Return `utterances` grouped by `get_key`, with the keys in sorted order."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[get_key(utterance)].append(utterance)
    return dict(sorted(groups.items()))


def compute_group_wer(utterances: Sequence[ScoredUtterance], has_baseline: bool) -> GroupWer:
    """Return the WER of `utterances` with its interval, and the comparison if `has_baseline`."""
    total = sum((utterance.errors for utterance in utterances), WordErrors())
    if not total.words:
        return GroupWer(utterances, total)
    speaker_indices = np.unique([item.speaker for item in utterances], return_inverse=True)[1]

    def sum_by_speaker(counts: list[int]) -> Floats:
        return np.bincount(speaker_indices, counts).astype(float)

    weights = sum_by_speaker([item.errors.words for item in utterances]) / total.words
    error_size = 100 / total.words
    error_counts = sum_by_speaker([item.errors.errors for item in utterances])
    # A WER is the paired difference from a system that makes no errors.
    low, high = compute_paired_interval(error_size * error_counts, weights, error_size)
    comparison = None
    if has_baseline:
        baseline_counts = sum_by_speaker([item.baseline_errors.errors for item in utterances])
        count_differences = error_counts - baseline_counts
        comparison = BaselineComparison(
            wer=100 * float(baseline_counts.sum()) / total.words,
            missing_count=sum(item.baseline_hypothesis is None for item in utterances),
            difference=100 * float(count_differences.sum()) / total.words,
            interval=compute_paired_interval(error_size * count_differences, weights, error_size),
            p_value=compute_paired_p_value(error_counts, baseline_counts),
        )
    return GroupWer(utterances, total, total.rate, (max(low, 0.0), high), comparison)

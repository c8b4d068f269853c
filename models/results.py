"""The cross-validated results in a ready model's card."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from models.training import Sample, Trainer, pool_speakers
from pyaccent.accent.backend import UNKNOWN_ACCENT
from pyaccent.io.text import format_tsv_row
from pyaccent.metrics.classification import (
    LabelledDecision,
    compute_calibration_error,
    evaluate_decisions,
)

_COLUMNS = (
    *("speech", "speakers", "items", "accuracy", "balanced_accuracy", "balanced_low"),
    *("balanced_high", "balanced_accuracy_with_unknown", "abstained", "calibration_error"),
)
_DURATION_BOUNDARIES_SECONDS = 0, 5, 10, 20, 120


def group_samples(clips: Sequence[Sample]) -> dict[str, list[Sample]]:
    """Return the speakers and the clean clips, and the speakers by accent, gender and duration."""
    speakers = pool_speakers(clips)
    groups = {"speakers": speakers, "clips": [clip for clip in clips if clip.condition == "clean"]}
    for accent in sorted({speaker.accent for speaker in speakers}):
        groups[f"{accent} speakers"] = [item for item in speakers if item.accent == accent]
    for gender in sorted({speaker.gender for speaker in speakers}):
        name = f"speakers of gender {gender or 'not given'}"
        groups[name] = [item for item in speakers if item.gender == gender]
    for low, high in itertools.pairwise(_DURATION_BOUNDARIES_SECONDS):
        name = f"speakers with {low} to {high} s of speech"
        groups[name] = [item for item in speakers if low <= item.frame_count / 100 < high]
    return groups


def print_cross_validation(trainer: Trainer, groups: Mapping[str, Sequence[Sample]]) -> None:
    """Print a TSV row for each of `groups`. A sample is classified with its fold held out."""
    classifiers = {fold: trainer.train_classifier(frozenset({fold})) for fold in trainer.folds}
    print(format_tsv_row(_COLUMNS))
    for name, samples in groups.items():
        decisions = [classifiers[sample.fold].classify_sample(sample) for sample in samples]
        if decisions:
            print(format_tsv_row([name, *summarise_decisions(decisions)]))


def summarise_decisions(decisions: Sequence[LabelledDecision]) -> list[object]:
    """Return the values of _COLUMNS after the first."""
    closed_set = evaluate_decisions(decisions, closed_set=True)
    percentages = [
        closed_set.accuracy,
        closed_set.balanced_accuracy,
        *closed_set.balanced_interval,
        evaluate_decisions(decisions).balanced_accuracy,
        100 * np.mean([decision.predicted_label == UNKNOWN_ACCENT for decision in decisions]),
    ]
    return [
        closed_set.speaker_count,
        len(decisions),
        *(f"{percentage:.1f}" for percentage in percentages),
        f"{compute_calibration_error(decisions):.3f}",
    ]

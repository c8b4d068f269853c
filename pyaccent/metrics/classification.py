"""Classification metrics: accuracy, confusion matrix, confidence intervals and calibration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.metrics.weights import compute_effective_size, compute_equal_speaker_weights

_BOOTSTRAP_RESAMPLES = 2000
_RELIABILITY_BINS = 10
_QUANTILES = 0.025, 0.975
# The bootstrap alone is used only with this many speakers in every class, and with this many
# speakers' worth of both correct and incorrect decisions.
_MIN_CLASS_SPEAKERS = 30
_MIN_OUTCOMES = 25


@dataclass(frozen=True)
class LabelledDecision:
    """A classifier's output for one utterance, with the utterance's true label."""

    utterance_id: str
    speaker: str
    true_label: str
    predicted_label: (
        str  # not a class label if the classifier rejects the utterance or finds no speech
    )
    top_label: str = ""  # the class with the highest posterior, even if the utterance is rejected
    top_posterior: float | None = None  # that class's posterior
    gender: str = ""

    @classmethod
    def from_posteriors(
        cls,
        utterance_id: str,
        speaker: str,
        true_label: str,
        predicted_label: str,
        posteriors: Mapping[str, float],
    ) -> LabelledDecision:
        """Build a decision from the posterior of each class. `posteriors` may be empty."""
        top_label = max(posteriors, key=posteriors.__getitem__, default="")
        top_posterior = posteriors.get(top_label)
        return cls(utterance_id, speaker, true_label, predicted_label, top_label, top_posterior)

    @property
    def closed_set_label(self) -> str:
        """The prediction before any rejection: `top_label`, if there are posteriors."""
        return self.top_label or self.predicted_label


def evaluate_decisions(
    decisions: Sequence[LabelledDecision], *, closed_set: bool = False
) -> Evaluation:
    """Return the accuracies, their intervals and the confusion matrix of `decisions`.

    A rejected utterance is an error, or with `closed_set` is scored by its most probable class.
    """
    return evaluate_predictions(
        [decision.true_label for decision in decisions],
        [
            decision.closed_set_label if closed_set else decision.predicted_label
            for decision in decisions
        ],
        [decision.speaker for decision in decisions],
    )


def compute_reliability_curve(decisions: Sequence[LabelledDecision]) -> Floats:
    """Return the points of a reliability diagram, shape (non-empty probability bins, 3).

    The columns are a bin's total weight, mean posterior and accuracy, from 0 to 1. Each speaker's
    decisions have a total weight of 1. Decisions without a posterior are ignored.
    """
    scored = [decision for decision in decisions if decision.top_posterior]
    weights = compute_equal_speaker_weights(
        [decision.speaker for decision in scored], [decision.true_label for decision in scored]
    )
    rows = [
        (1, decision.top_posterior, decision.top_label == decision.true_label)
        for decision in scored
    ]
    values = np.array(rows, float).reshape(-1, 3)
    bin_indices = np.minimum(values[:, 1] * _RELIABILITY_BINS, _RELIABILITY_BINS - 1).astype(int)
    sums = np.zeros((_RELIABILITY_BINS, 3))
    np.add.at(sums, bin_indices, weights[:, None] * values)
    sums = sums[sums[:, 0] > 0]
    return np.column_stack([sums[:, 0], sums[:, 1:] / sums[:, :1]])


def compute_calibration_error(decisions: Sequence[LabelledDecision]) -> float | None:
    """Return the expected calibration error, from 0 to 1, or None if there are no posteriors.

    It is the weighted mean, over probability bins, of |mean posterior - accuracy|.
    """
    bin_weights, mean_posteriors, bin_accuracies = compute_reliability_curve(decisions).T
    if not len(bin_weights):
        return None
    return float(np.average(np.abs(mean_posteriors - bin_accuracies), weights=bin_weights))


def compute_class_balanced_weights(label_ids: Ints, sample_weights: Floats | None = None) -> Floats:
    """Return one weight per sample, such that all sum to 1 and every class has the same total.

    Within a class, the weights are proportional to `sample_weights`, or equal if that is None.
    """
    class_totals = np.bincount(label_ids, sample_weights)
    weights = (1 if sample_weights is None else sample_weights) / class_totals[label_ids]
    return weights / weights.sum()


def compute_accuracies(
    label_ids: Ints, is_correct: Mask, speakers: ArrayLike | None = None
) -> tuple[float, float]:
    """Return accuracy and balanced accuracy, in per cent. Each array has one element per sample.

    Accuracy counts samples. Balanced accuracy gives equal weight to the classes present, and within
    a class to its `speakers`. If `speakers` is None, each sample is a different speaker.
    """
    weights = None if speakers is None else compute_equal_speaker_weights(speakers, label_ids)
    accuracy = 100 * float(is_correct.mean())
    balanced_accuracy = 100 * float(compute_class_balanced_weights(label_ids, weights) @ is_correct)
    return accuracy, balanced_accuracy


@dataclass(frozen=True)
class Evaluation:
    """A classifier's accuracies and their 95% intervals, in per cent, and its confusion matrix.

    A prediction that is not one of the true labels, such as no-speech, counts as an error.
    """

    accuracy: float
    balanced_accuracy: float
    accuracy_interval: tuple[float, float]
    balanced_interval: tuple[float, float]
    labels: list[str]  # the true labels, then any other predicted labels
    confusion_matrix: Ints  # utterance counts, shape (true labels, labels)
    speaker_count: int

    @property
    def utterance_count(self) -> int:
        return int(self.confusion_matrix.sum())

    @property
    def chance_accuracy(self) -> float:
        """The balanced accuracy of random guessing, in per cent."""
        return 100 / len(self.confusion_matrix)


def evaluate_predictions(
    true_labels: Sequence[str], predicted_labels: Sequence[str], speakers: Sequence[str]
) -> Evaluation:
    """Return the accuracies, their intervals and the confusion matrix of a list of predictions.

    Each argument has one element per utterance.
    """
    classes = sorted(set(true_labels))
    labels = classes + sorted(set(predicted_labels) - set(classes))
    label_ids = {label: label_id for label_id, label in enumerate(labels)}
    true_ids = np.array([label_ids[label] for label in true_labels])
    predicted_ids = np.array([label_ids[label] for label in predicted_labels])
    confusion_matrix = np.zeros((len(classes), len(labels)), int)
    np.add.at(confusion_matrix, (true_ids, predicted_ids), 1)
    is_correct = true_ids == predicted_ids
    speaker_ids = np.unique(speakers, return_inverse=True)[1]
    estimates = compute_accuracies(true_ids, is_correct, speaker_ids)
    intervals = _estimate_intervals(true_ids, is_correct, speaker_ids)
    return Evaluation(*estimates, *intervals, labels, confusion_matrix, len(set(speakers)))


def _estimate_intervals(
    label_ids: Ints, is_correct: Mask, speaker_ids: Ints
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return the 95% intervals of accuracy and balanced accuracy, in per cent.

    Speakers are resampled within each class. With few speakers, or few errors, that bootstrap
    misses most of the variance, so it is widened to include the Clopper-Pearson interval.
    """
    rng = np.random.default_rng(0)
    class_count = int(label_ids.max()) + 1
    correct_counts, total_counts, recalls = np.zeros((3, class_count, _BOOTSTRAP_RESAMPLES))
    counts_by_class = []  # (speakers, 2) for each class: correct utterances, and all utterances
    for label_id in range(class_count):
        in_class = label_ids == label_id
        speaker_indices = np.unique(speaker_ids[in_class], return_inverse=True)[1]
        counts = np.column_stack(
            [np.bincount(speaker_indices, is_correct[in_class]), np.bincount(speaker_indices)]
        )
        # Speakers with equal counts are drawn together, so many speakers cost no more than few.
        unique_counts, frequencies = np.unique(counts, axis=0, return_counts=True)
        speaker_count = len(counts)
        draws = rng.multinomial(speaker_count, frequencies / speaker_count, _BOOTSTRAP_RESAMPLES)
        correct_counts[label_id], total_counts[label_id] = (draws @ unique_counts).T
        recalls[label_id] = draws @ (unique_counts[:, 0] / unique_counts[:, 1]) / speaker_count
        counts_by_class.append(counts)

    speaker_accuracies = np.concatenate([counts[:, 0] / counts[:, 1] for counts in counts_by_class])
    utterance_weights = [counts[:, 1].astype(float) for counts in counts_by_class]
    equal_weights = [np.full(len(counts), 1 / len(counts)) for counts in counts_by_class]
    resampled_accuracies = correct_counts.sum(axis=0) / total_counts.sum(axis=0)
    return (
        _compute_interval(resampled_accuracies, speaker_accuracies, utterance_weights),
        _compute_interval(recalls.mean(axis=0), speaker_accuracies, equal_weights),
    )


def _compute_interval(
    resamples: Floats, speaker_accuracies: Floats, weights_by_class: Sequence[Floats]
) -> tuple[float, float]:
    """Return the percentile interval of `resamples`, widened where the sample is small.

    The Clopper-Pearson interval is taken at the effective number of speakers. It treats each
    speaker as one Bernoulli trial, which has the largest variance of any value in [0, 1].
    """
    low, high = np.quantile(resamples, _QUANTILES)
    weights = np.concatenate(weights_by_class)
    trials = compute_effective_size(weights)
    successes = trials * float(np.average(speaker_accuracies, weights=weights))
    failures = trials * float(np.average(1 - speaker_accuracies, weights=weights))
    min_class_size = min(map(compute_effective_size, weights_by_class))
    if round(min_class_size) < _MIN_CLASS_SPEAKERS or min(successes, failures) < _MIN_OUTCOMES:
        from scipy.special import betaincinv  # kept out of the start-up of `classify`

        low = min(low, betaincinv(successes, failures + 1, _QUANTILES[0]) if successes else 0)
        high = max(high, betaincinv(successes + 1, failures, _QUANTILES[1]) if failures else 1)
    return 100 * float(low), 100 * float(high)

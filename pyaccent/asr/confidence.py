"""Word confidences: logistic-regression calibration of overconfident lattice posteriors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from kaldialign import align

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_arc_posteriors

_L2_PENALTY = 1.0  # on each weight except the bias
_PSEUDOCOUNT = 1e-9  # gives the mean cost to a word that is not in the lattice


def compute_confidence_features(
    posteriors: Floats, frame_counts: Floats, words: Sequence[str]
) -> Floats:
    """Return (num_words, 7) features from each word's posterior, duration and spelling.

    The columns are: a bias of 1; the word's certainty, -log(1 - posterior); the mean certainty of
    its two neighbours, and of the utterance; its log length in letters; its log duration; and the
    squared difference of those two. The constants bring each column to about unit range.
    """
    certainty = -np.log(1.002 - posteriors) / 3
    padded = np.pad(certainty, 1, "edge")
    log_letters = np.log([len(word) for word in words]) - 1.5
    log_duration = np.log(frame_counts + 1) - 3.5
    columns = [
        np.ones_like(certainty),
        certainty,
        (padded[2:] + padded[:-2]) / 2,
        np.full(len(certainty), certainty.mean()),
        log_letters,
        log_duration,
        (log_duration - log_letters) ** 2,
    ]
    return np.column_stack(columns)


def compute_graph_cost_features(lattice: Lattice, arc_costs: Floats, word_ids: Ints) -> Floats:
    """Return (num_words, 2) features: each word's expected graph cost, and the log mean per word.

    They are informative mainly when the graph costs include those of a neural decoder.
    """
    posteriors, _ = compute_arc_posteriors(lattice, arc_costs)
    min_length = word_ids.max() + 1
    mean_cost = max(float(posteriors @ lattice.graph_cost) / len(word_ids), 0.1)
    expected_counts = np.bincount(lattice.word, posteriors, min_length)[word_ids]
    cost_sums = np.bincount(lattice.word, posteriors * lattice.graph_cost, min_length)[word_ids]
    word_costs = (cost_sums + _PSEUDOCOUNT * mean_cost) / (expected_counts + _PSEUDOCOUNT)
    return np.column_stack([word_costs / 10, np.full(len(word_ids), np.log(mean_cost) - 2)])


def mark_correct_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[bool]:
    """Return, for each word of `hypothesis`, whether sclite's alignment counts it as correct."""
    pairs = align(list(reference), list(hypothesis), "", sclite_mode=True)
    return [reference_word == word for reference_word, word in pairs if word]


def predict_confidences(features: Floats, weights: Sequence[float] | Floats) -> Floats:
    """Return sigmoid(`features` @ `weights`) for each word, clipped to [0.001, 0.999]."""
    # Importing SciPy's `expit` would add to the start-up time of `pyaccent transcribe`.
    negated_logits = np.clip(-features @ np.array(weights), -30, 30)
    return np.clip(1 / (1 + np.exp(negated_logits)), 0.001, 0.999)


def fit_confidence_weights(features: Floats, is_correct: Mask) -> tuple[float, ...]:
    """Return L2-regularised logistic-regression weights, one for each column of `features`.

    The targets are smoothed, to allow for one unobserved error.
    """
    from scipy.optimize import minimize  # kept out of the start-up of `transcribe`
    from scipy.special import expit, log_expit

    word_count, dim = features.shape
    targets = (is_correct * word_count + 0.5) / (word_count + 1)
    penalties = _L2_PENALTY * (np.arange(dim) > 0) + 1e-6

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits = features @ weights
        cross_entropy = -targets @ log_expit(logits) - (1 - targets) @ log_expit(-logits)
        gradient = features.T @ (expit(logits) - targets) + penalties * weights
        return float(cross_entropy + penalties @ weights**2 / 2), gradient

    result = minimize(compute_loss_and_gradient, x0=np.zeros(dim), method="BFGS", jac=True)
    return tuple(result.x.round(4).tolist())

"""Calibration of a linear classifier's scores, fitted on the scores of held-out speakers."""

from __future__ import annotations

import numpy as np

from pyaccent.accent.backend import fit_fusion_weights
from pyaccent.arrays import Floats, Ints
from pyaccent.metrics.classification import compute_class_balanced_weights

_PRIOR_SPEAKER_COUNT = 3  # weight of the prior in each accent's mean scores
_HALF_WEIGHT_FRAME_CANDIDATES = (0, 50, 100, 200, 400, 800, 1600)
_LOSS_DECIMALS = 6  # so that error-free scores tie, and the lowest candidate is chosen


def fit_gaussian_backend(
    scores: Floats, labels: Ints, speaker_counts: Ints, sample_weights: Floats
) -> Floats:
    """Return the affine map from scores to log-likelihoods, (accents, accents + 1), offsets last.

    Each accent's rows of `scores`, (utterances, accents), are modelled as Gaussian, with one shared
    covariance. With low `speaker_counts`, (accents,), the means shrink towards a prior in which all
    accents are interchangeable, and the covariance towards a multiple of the identity.
    """
    accent_count = len(speaker_counts)
    masks = [labels == label for label in range(accent_count)]
    means = np.array(
        [np.average(scores[mask], axis=0, weights=sample_weights[mask]) for mask in masks]
    )
    impostor_mean = (means.sum() - means.trace()) / (accent_count**2 - accent_count)
    target_margin = max(means.trace() / accent_count - impostor_mean, 1e-3)
    prior_means = impostor_mean + target_margin * np.eye(accent_count)
    shrinkage = _PRIOR_SPEAKER_COUNT / (_PRIOR_SPEAKER_COUNT + speaker_counts)
    means += shrinkage[:, None] * (prior_means - means)

    residuals = scores - means[labels]
    covariance = (residuals.T * compute_class_balanced_weights(labels, sample_weights)) @ residuals
    mean_variance = max(covariance.trace() / accent_count, 1e-3)
    diagonal_loading = (0.1 + accent_count / speaker_counts.sum()) * mean_variance
    coefficients = np.linalg.solve(covariance + diagonal_loading * np.eye(accent_count), means.T).T
    return np.column_stack([coefficients, -np.vecdot(coefficients, means) / 2])


def fit_half_weight_frames(
    scores: Floats, frame_counts: Floats, labels: Ints, sample_weights: Floats
) -> int:
    """Return the H for which scaling scores by frames / (frames + H) has the least cross entropy.

    The scaling makes posteriors less confident on short speech. `scores`, (utterances, accents),
    should include crops of all lengths.
    """
    from scipy.special import softmax  # kept out of the start-up of `classify`

    targets = np.eye(scores.shape[1])[labels]
    balanced_weights = compute_class_balanced_weights(labels, sample_weights)

    def compute_loss(half_weight_frames: int) -> float:
        scaled = scores * (frame_counts / (frame_counts + half_weight_frames))[:, None]
        inverse_temperature = fit_fusion_weights(scaled[:, None], targets, balanced_weights)
        posteriors = softmax(inverse_temperature * scaled, axis=1)
        loss = -balanced_weights @ np.log(np.vecdot(posteriors, targets) + 1e-6)
        return round(float(loss), _LOSS_DECIMALS)

    return min(_HALF_WEIGHT_FRAME_CANDIDATES, key=compute_loss)

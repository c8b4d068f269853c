"""Sample weights that keep one speaker's many utterances from dominating an estimate."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from pyaccent.arrays import Floats

_MAX_UTTERANCE_RATIO = 5  # of one utterance's weighted size to the median speaker's total size


def compute_equal_speaker_weights(speakers: ArrayLike, labels: ArrayLike) -> Floats:
    """Return a weight for each utterance, summing to 1 for each pair of speaker and label."""
    speaker_ids = np.unique(speakers, return_inverse=True)[1]
    label_ids = np.unique(labels, return_inverse=True)[1]
    pair_ids = label_ids * len(speaker_ids) + speaker_ids
    _, inverse, counts = np.unique(pair_ids, return_inverse=True, return_counts=True)
    return 1 / counts[inverse]


def compute_capped_speaker_weights(speakers: ArrayLike, sizes: ArrayLike) -> Floats:
    """Return a weight in (0, 1] for each utterance, to apply to each of its `sizes` frames or rows.

    A speaker's weighted total is capped at the median speaker's total, so more utterances add
    detail but no influence. Speakers below the cap are not scaled up, which would amplify their
    noise. Recordings differ in length by nature, so the cap rises to the speaker's mean utterance
    size, up to `_MAX_UTTERANCE_RATIO` times the median.
    """
    speaker_ids = np.unique(speakers, return_inverse=True)[1]
    totals = np.maximum(np.bincount(speaker_ids, np.asarray(sizes, float)), 1)
    median = np.quantile(totals, 0.5, method="lower")
    caps = np.clip(totals / np.bincount(speaker_ids), median, _MAX_UTTERANCE_RATIO * median)
    return np.minimum(caps / totals, 1)[speaker_ids]


def compute_effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size: the number of equal weights with the same variance."""
    return float(weights.sum() ** 2 / (weights @ weights))

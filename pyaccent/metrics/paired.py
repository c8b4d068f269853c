"""Paired significance test and confidence interval for two systems on the same speakers.

Errors are counted by speaker, since one speaker's errors are not independent.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from pyaccent.arrays import Floats
from pyaccent.metrics.weights import compute_effective_size

_PERMUTATION_COUNT = 20_000
_PERMUTATIONS_PER_BATCH = 500  # bounds the memory use
_TIE_DECIMALS = 9  # totals that differ only by rounding error are ties
_PRIOR_ERRORS = 2  # pseudo-counts: one error of each system that the other does not make
_PRIOR_DEVIATION = 5.0  # percentage points by which one pseudo-speaker differs from the mean


def compute_paired_p_value(errors_a: ArrayLike, errors_b: ArrayLike) -> float:
    """Return the two-sided p-value of a paired permutation test of the total errors.

    Each argument has one system's errors, shape (speakers,). Under the null hypothesis, each
    speaker's difference is equally likely to have either sign. The test is exact if up to 14
    speakers differ, and otherwise draws random signs with a fixed seed.
    """
    from scipy.stats import permutation_test  # kept out of the start-up of other commands

    def compute_absolute_total(signed_differences: Floats, axis: int) -> Floats:
        return np.abs(signed_differences.sum(axis=axis)).round(_TIE_DECIMALS)

    differences = np.subtract(errors_a, errors_b, dtype=float)
    differences = differences[differences != 0]
    if len(differences) < 2:
        return 1.0
    result = permutation_test(
        (differences,),
        compute_absolute_total,
        permutation_type="samples",  # of a single sample, this flips the signs
        vectorized=True,
        n_resamples=_PERMUTATION_COUNT,
        batch=_PERMUTATIONS_PER_BATCH,
        alternative="greater",
        rng=0,
    )
    return float(result.pvalue)


def compute_paired_interval(
    differences: Floats, weights: Floats, error_size: float
) -> tuple[float, float]:
    """Return the 95% Student's t interval of `differences.sum()`, in percentage points.

    `differences` has each speaker's contribution to the change in a rate, and `weights` has their
    weights in that rate, which sum to 1. `error_size` is the change that one error causes.

    The variance is the jackknife's, plus a prior term: a few speakers can agree by chance, as when
    neither system makes an error, and that is no evidence that all speakers would.
    """
    from scipy.special import stdtrit  # kept out of the start-up of other commands

    total = float(differences.sum())
    bounds = min(total, -100.0), max(total, 100.0)
    if np.count_nonzero(weights) < 2:
        return bounds
    speaker_count = compute_effective_size(weights)
    residuals = (differences - weights * total) / (1 - weights)
    variance = (residuals @ residuals) * (len(weights) - 1) / len(weights)
    variance += _PRIOR_ERRORS * error_size**2 + (_PRIOR_DEVIATION / speaker_count) ** 2
    margin = float(stdtrit(max(speaker_count - 1, 1), 0.975) * np.sqrt(variance))
    return max(total - margin, bounds[0]), min(total + margin, bounds[1])

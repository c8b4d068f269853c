"""Update rules for GMMs (ML, MAP and extended Baum-Welch), and MAP supervectors."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.gmm.model import DiagGmm, GmmStats

_MIN_EBW_WEIGHT = 1e-5
_MAP_VARIANCE_FLOOR_FRACTION = 0.01  # of the prior's variance; only constant frames approach it


def update_ml(
    gmm: DiagGmm, stats: GmmStats, variance_floor: Floats | float, min_occupancy: float = 3.0
) -> DiagGmm:
    """Return the maximum-likelihood GMM for `stats`, which is the M step of EM.

    A Gaussian with under `min_occupancy` frames keeps its mean and variance from `gmm`.
    """
    is_updated = (stats.occupancy >= min_occupancy)[:, None]
    occupancy = np.maximum(stats.occupancy, min_occupancy)[:, None]
    means = stats.mean_accumulator / occupancy
    variances = np.maximum(stats.variance_accumulator / occupancy - means**2, variance_floor)
    weights = np.maximum(stats.occupancy, 1e-10)
    return DiagGmm(
        weights / weights.sum(),
        np.where(is_updated, means, gmm.means),
        np.where(is_updated, variances, gmm.variances),
    )


def update_map(prior: DiagGmm, stats: GmmStats, tau: float, weight_tau: Floats | float) -> DiagGmm:
    """Return `prior` with all parameters MAP-adapted to `stats` (Gauvain and Lee, 1994).

    The prior counts as `tau` frames for each mean and variance, and as `weight_tau` frames in
    total for the weights.
    """
    smoothed_stats = stats + GmmStats.from_gmm(prior, np.full(prior.num_gaussians, tau))
    variance_floor = _MAP_VARIANCE_FLOOR_FRACTION * prior.variances
    adapted = update_ml(prior, smoothed_stats, variance_floor, min_occupancy=1e-3)
    weights = np.maximum(stats.occupancy + weight_tau * prior.weights, 1e-10)
    return DiagGmm(weights / weights.sum(), adapted.means, adapted.variances)


def compute_map_mean_shifts(
    prior: DiagGmm, occupancy: Floats, mean_accumulator: Floats, tau: float
) -> Floats:
    """Return the MAP-adapted means minus the prior's, as (..., Gaussians, dim).

    `occupancy` is (..., Gaussians) and `mean_accumulator` is (..., Gaussians, dim), where a leading
    axis may index speakers. `tau` is the prior's weight, in frames.
    """
    counts = occupancy[..., None]
    return (mean_accumulator - counts * prior.means) / (counts + tau)


def compute_supervectors(prior: DiagGmm, shifts: Floats) -> Floats:
    """Return unit-length supervectors, (..., Gaussians * dim), for cosine scoring.

    `shifts` come from `compute_map_mean_shifts`, and are scaled by sqrt(weight / variance).
    """
    scaled_shifts = shifts * np.sqrt(prior.weights[:, None] / prior.variances)
    vectors = scaled_shifts.reshape(*shifts.shape[:-2], -1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-10)


def update_ebw(
    gmm: DiagGmm, numerator: GmmStats, denominator: GmmStats, e: float, tau: float = 0.0
) -> DiagGmm:
    """Return `gmm` with means and variances updated by extended Baum-Welch.

    Each Gaussian's smoothing constant D is the larger of `tau` + `e` * its denominator occupancy
    and twice the minimum D that keeps its variances positive (Woodland and Povey, 2000).
    """
    difference = numerator - denominator
    d = np.maximum(tau + e * denominator.occupancy, 2 * _compute_min_d(gmm, difference))
    smoothed_stats = difference + GmmStats.from_gmm(gmm, d)
    is_updated = (numerator.occupancy + denominator.occupancy > 1e-8)[:, None]
    occupancy = np.where(is_updated, smoothed_stats.occupancy[:, None], 1.0)
    means = smoothed_stats.mean_accumulator / occupancy
    variances = smoothed_stats.variance_accumulator / occupancy - means**2
    return DiagGmm(
        gmm.weights,
        np.where(is_updated, means, gmm.means),
        np.where(is_updated, variances, gmm.variances),
    )


def _compute_min_d(gmm: DiagGmm, stats: GmmStats) -> Floats:
    """Return for each Gaussian the EBW constant D above which all its new variances are positive.

    With sums centred on the old mean, a new variance has the sign of the quadratic
    (squares + D variance)(count + D) - sums². Its larger root is maximised over the dimensions.
    """
    counts = stats.occupancy[:, None]
    sums = stats.mean_accumulator - counts * gmm.means
    squares = (
        stats.variance_accumulator - 2 * gmm.means * stats.mean_accumulator + counts * gmm.means**2
    )
    linear_coefficient = squares + counts * gmm.variances
    discriminant = (squares - counts * gmm.variances) ** 2 + 4 * gmm.variances * sums**2
    return ((np.sqrt(discriminant) - linear_coefficient) / (2 * gmm.variances)).max(axis=1)


def update_ebw_weights(
    gmm: DiagGmm, numerator: GmmStats, denominator: GmmStats, iters: int = 50
) -> DiagGmm:
    """Return `gmm` with discriminative weights: Povey's thesis (2003), equations 4.34 and 4.35."""
    denominator_ratios = denominator.occupancy / gmm.weights
    weights = gmm.weights
    for _ in range(iters):
        weights = numerator.occupancy + (denominator_ratios.max() - denominator_ratios) * weights
        weights = weights / weights.sum()
    weights = np.maximum(weights, _MIN_EBW_WEIGHT)
    return DiagGmm(weights / weights.sum(), gmm.means, gmm.variances)

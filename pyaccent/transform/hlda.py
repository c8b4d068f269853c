"""Heteroscedastic linear discriminant analysis (Kumar, 1997), by maximum likelihood.

The model: after a square transform, each class is a diagonal Gaussian in the first `dim`
dimensions, and all classes share one diagonal Gaussian in the remaining (nuisance) dimensions. The
rows are re-estimated one at a time by Gales's (1999) cofactor update, which never lowers the
likelihood.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Ints

_MIN_CLASS_OCCUPANCY = 1e-3  # frames; a class with less is ignored


@dataclass(frozen=True)
class ClassStats:
    """Full-covariance statistics of the frames x of each class."""

    occupancy: Floats  # (classes,): the sum of 1
    mean_accumulator: Floats  # (classes, dim): the sum of x
    covariance_accumulator: Floats  # (classes, dim, dim): the sum of x xᵀ

    def __add__(self, other: ClassStats) -> ClassStats:
        return ClassStats(
            self.occupancy + other.occupancy,
            self.mean_accumulator + other.mean_accumulator,
            self.covariance_accumulator + other.covariance_accumulator,
        )

    @classmethod
    def from_frames(
        cls, frames: Floats, class_ids: Ints, num_classes: int, weights: Floats | None = None
    ) -> ClassStats:
        """Return the statistics of `frames`, (frames, dim), given each frame's class and weight."""
        dim = frames.shape[1]
        stats = cls(
            np.zeros(num_classes), np.zeros((num_classes, dim)), np.zeros((num_classes, dim, dim))
        )
        stats.accumulate_frames(frames, class_ids, weights)
        return stats

    def accumulate_frames(
        self, frames: Floats, class_ids: Ints, weights: Floats | None = None
    ) -> None:
        """Add `frames` to the sums in place, each with its weight in `weights` (default: 1)."""
        scales = np.ones(len(frames)) if weights is None else np.sqrt(weights, dtype=float)
        class_ends = np.cumsum(np.bincount(class_ids))[:-1]
        rows_by_class = np.split(np.argsort(class_ids, kind="stable"), class_ends)
        for class_id, rows in enumerate(rows_by_class):
            row_scales = scales[rows, None]
            scaled_frames = row_scales * frames[rows]
            self.occupancy[class_id] += np.square(row_scales).sum()
            self.mean_accumulator[class_id] += (row_scales * scaled_frames).sum(axis=0)
            self.covariance_accumulator[class_id] += scaled_frames.T @ scaled_frames

    @classmethod
    def concatenate_classes(cls, all_stats: Sequence[ClassStats]) -> ClassStats:
        """Concatenate the statistics of disjoint sets of classes."""
        return cls(
            np.concatenate([stats.occupancy for stats in all_stats]),
            np.concatenate([stats.mean_accumulator for stats in all_stats]),
            np.concatenate([stats.covariance_accumulator for stats in all_stats]),
        )


def estimate_hlda(
    stats: ClassStats, dim: int, iters: int, smoothing: float
) -> tuple[Floats, list[float]]:
    """Return the (dim, input dim) projection, and the log-likelihood per frame of each iteration.

    Each log-likelihood is measured before that iteration's update. Each class's covariance is
    smoothed with `smoothing` frames of the within-class covariance. The initial transform is LDA,
    so that is the result if `iters` is 0.
    """
    is_observed = stats.occupancy > _MIN_CLASS_OCCUPANCY
    counts = stats.occupancy[is_observed]
    priors = counts / counts.sum()
    means = stats.mean_accumulator[is_observed] / counts[:, None]
    covariances = stats.covariance_accumulator[
        is_observed
    ]  # large, so it is updated in place, class by class
    for covariance, count, mean in zip(covariances, counts, means, strict=True):
        covariance[:] = covariance / count - np.outer(mean, mean)
    within_covariance = np.tensordot(priors, covariances, 1)
    centred_means = means - priors @ means
    total_covariance = within_covariance + (centred_means.T * priors) @ centred_means
    for covariance, count in zip(covariances, counts, strict=True):
        covariance += smoothing / (count + smoothing) * (within_covariance - covariance)
    flat_covariances = covariances.reshape(len(counts), -1)

    transform = compute_lda_transform(within_covariance, total_covariance)
    input_dim = len(transform)
    log_likelihoods = []
    for _ in range(iters):
        outer_products = (transform[:, :, None] * transform[:, None]).reshape(input_dim, -1)
        class_variances = flat_covariances @ outer_products.T
        total_variances = np.einsum("ij,jk,ik->i", transform, total_covariance, transform)
        # Retain the rows that gain most from class-specific Gaussians. Row updates alone would
        # need hundreds of iterations to bring in a direction that LDA ranked low.
        log_variance_ratios = priors @ np.log(class_variances) - np.log(total_variances)
        ranking = np.argsort(log_variance_ratios, kind="stable")
        transform = transform[ranking]
        class_variances = class_variances[:, ranking[:dim]]
        nuisance_variances = total_variances[ranking[dim:]]

        log_variance = priors @ np.log(class_variances).sum(axis=1)
        log_variance += np.log(nuisance_variances).sum()
        constant = input_dim * np.log(2 * np.pi * np.e)
        log_determinant = np.linalg.slogdet(transform)[1]
        log_likelihoods.append(float(log_determinant - 0.5 * (log_variance + constant)))

        retained_scatters = (priors[:, None] / class_variances).T @ flat_covariances
        scatters = list(retained_scatters.reshape(dim, input_dim, input_dim))
        scatters += [total_covariance / variance for variance in nuisance_variances]
        for row, scatter in enumerate(scatters):
            cofactors = np.linalg.inv(transform)[:, row]
            direction = np.linalg.solve(scatter, cofactors)
            transform[row] = direction / np.sqrt(cofactors @ direction)
    return transform[:dim], log_likelihoods


def compute_lda_transform(within_covariance: Floats, total_covariance: Floats) -> Floats:
    """Return the square LDA transform, with the most discriminant row first.

    Each row gives unit within-class variance.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(within_covariance))
    _, eigenvectors = np.linalg.eigh(whitening @ total_covariance @ whitening.T)
    return eigenvectors[:, ::-1].T @ whitening

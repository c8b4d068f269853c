"""Constrained MLLR, Kaldi's fMLLR: an affine transform of one speaker's features (Gales, 1998)."""

from __future__ import annotations

import math

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.gmm.am_scorer import AmGmmScorer
from pyaccent.gmm.model import DiagGmm
from pyaccent.gmm.moments import add_rows
from pyaccent.jit import kernel
from pyaccent.transform.affine import apply_transform
from pyaccent.transform.affine_stats import AffineTransformStats

_NUM_ITERS = 20  # passes over all the rows


def accumulate_cmllr_stats(
    scorer: AmGmmScorer,
    features: Floats,
    pdf_posteriors: tuple[Ints, Ints, Floats],
    transform: Floats | None = None,
) -> AffineTransformStats:
    """Return the CMLLR statistics of the untransformed `features`, (frames, dim).

    `pdf_posteriors` is parallel arrays of frame indices, pdf ids and weights. Gaussian posteriors
    are computed after applying the current `transform`, if there is one.
    """
    frame_indices, pdf_ids, weights = pdf_posteriors
    used_frames, frame_indices = np.unique(frame_indices, return_inverse=True)
    features = features[used_frames]
    dim = features.shape[1]
    transformed = apply_transform(features, transform)
    # For each frame, the posterior-weighted sum of [mean / variance, -1 / (2 variance), gconst].
    sums = np.zeros((len(used_frames), 2 * dim + 1), np.float32)
    parameters = scorer.natural_parameters
    for batch in scorer.iterate_posteriors(transformed, frame_indices, pdf_ids, weights):
        add_rows(sums, batch.frame_indices, parameters, batch.gaussian_indices, batch.weights)
    return AffineTransformStats.from_points(
        features, sums[:, :dim], -2 * sums[:, dim:-1], float(weights.sum())
    )


def compute_cmllr_prior_stats(gaussians: DiagGmm) -> AffineTransformStats:
    """Return the expected CMLLR statistics of one frame drawn from `gaussians`.

    Adding a multiple of them to a speaker's statistics regularises the transform to the identity.
    """
    dim = gaussians.dim
    weights = (gaussians.weights / gaussians.weights.sum())[:, None]
    precisions = weights / gaussians.variances
    stats = AffineTransformStats.from_points(
        gaussians.means, gaussians.means * precisions, precisions, 1.0
    )
    rows, columns = np.triu_indices(dim + 1)
    diagonal_indices = np.flatnonzero(rows == columns)[:dim]
    stats.quadratic[:, diagonal_indices] += precisions.T @ gaussians.variances
    return stats


def estimate_cmllr(stats: AffineTransformStats, initial_transform: Floats | None = None) -> Floats:
    """Return the ML transform, (dim, dim + 1) with the offset last, by row-by-row updates.

    The updates start from `initial_transform`, or from the identity.
    """
    dim = len(stats.linear)
    if initial_transform is None:
        transform = np.eye(dim, dim + 1)
    else:
        transform = initial_transform.astype(float)
    g_inverses = stats.unpack_quadratic()
    _invert_in_place(g_inverses, np.empty(dim + 1), dim, dim + 1)
    g_inverse_k = np.einsum("dij,dj->di", g_inverses, stats.linear)
    cofactors = np.linalg.inv(transform[:, :dim]).T.copy()
    g_inverse_c = np.empty(dim + 1)
    _update_rows(
        transform, cofactors, g_inverses, g_inverse_k, g_inverse_c, dim, float(stats.occupancy)
    )
    return transform.astype(np.float32)


@kernel
def _invert_in_place(matrices: Floats, pivot_row: Floats, matrix_count: int, size: int) -> None:
    """Invert positive definite `matrices`, (matrix_count, size, size), by Gauss-Jordan elimination.

    At these sizes LAPACK takes several times as long. `pivot_row`, (size,), is scratch space.
    """
    for matrix in range(matrix_count):
        first_row = matrix * size
        for pivot in range(size):
            pivot_start = (first_row + pivot) * size
            factor = 1 / matrices[pivot_start + pivot]
            matrices[pivot_start + pivot] = 1
            for j in range(size):
                pivot_row[j] = matrices[pivot_start + j] * factor
            for row in range(first_row, first_row + size):
                multiple = matrices[row * size + pivot]
                for j in range(size):
                    matrices[row * size + j] -= multiple * pivot_row[j]
                matrices[row * size + pivot] = -multiple * factor
            for j in range(size):
                matrices[pivot_start + j] = pivot_row[j]


@kernel
def _update_rows(
    transform: Floats,
    cofactors: Floats,
    g_inverses: Floats,
    g_inverse_k: Floats,
    g_inverse_c: Floats,
    dim: int,
    occupancy: float,
) -> None:
    """Apply Gales's row update: each row becomes G⁻¹(alpha c + k), where c is its cofactors.

    `transform` and `g_inverse_k` are (dim, dim + 1), and `g_inverses` is (dim, dim + 1, dim + 1).
    `cofactors`, (dim, dim), is the transposed inverse of the square part of `transform`, and is
    kept current by the Sherman-Morrison formula. `g_inverse_c`, (dim + 1,), is scratch space.
    """
    row_size = dim + 1
    for step in range(_NUM_ITERS * dim):
        row = step % dim
        for i in range(row_size):
            total = 0.0
            for j in range(dim):
                total += g_inverses[(row * row_size + i) * row_size + j] * cofactors[row * dim + j]
            g_inverse_c[i] = total
        a = b = 0.0
        for j in range(dim):
            a += cofactors[row * dim + j] * g_inverse_c[j]
            b += cofactors[row * dim + j] * g_inverse_k[row * row_size + j]
        # Of the two roots of a alpha² + b alpha = occupancy, this gives the larger determinant.
        root = math.sqrt(b * b + 4 * a * occupancy)
        alpha = ((root if b >= 0 else -root) - b) / (2 * a)
        for i in range(row_size):
            transform[row * row_size + i] = alpha * g_inverse_c[i] + g_inverse_k[row * row_size + i]
        for j in range(dim):
            cofactors[row * dim + j] /= alpha * a + b
        for other_row in range(dim):
            dot_product = 0.0
            for j in range(dim):
                dot_product += cofactors[other_row * dim + j] * transform[row * row_size + j]
            for j in range(dim if other_row != row else 0):
                cofactors[other_row * dim + j] -= dot_product * cofactors[row * dim + j]

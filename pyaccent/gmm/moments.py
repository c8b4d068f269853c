"""Statistics as rows of moments [x, x², 1], which are summed by Gaussian, pdf or context."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.gmm.kernels import write_moments
from pyaccent.gmm.model import GmmStats
from pyaccent.jit import kernel


def compute_moments(features: Floats) -> Floats:
    """Return [x, x², 1] for each frame x of `features`, as float32 (frames, 2 dim + 1)."""
    num_frames, dim = features.shape
    features = np.ascontiguousarray(features, np.float32)
    moments = np.empty((num_frames, 2 * dim + 1), np.float32)
    write_moments(features, np.zeros(dim, np.float32), moments, num_frames, dim, 2 * dim + 1)
    return moments


def convert_moments_to_stats(sums: Floats, log_likelihood: float = 0.0) -> GmmStats:
    """Split `sums` of [x, x², 1], (Gaussians, 2 dim + 1), into the arrays of `GmmStats`."""
    dim = sums.shape[1] // 2
    return GmmStats(sums[:, -1], sums[:, :dim], sums[:, dim:-1], log_likelihood)


def sum_rows_by_group(
    values: Floats, row_indices: Ints, group_ids: Ints, num_groups: int
) -> Floats:
    """Return (num_groups, columns) sums, with values[row_indices[n]] added to row group_ids[n]."""
    sums = np.zeros((num_groups, values.shape[1]))
    add_rows(sums, group_ids, values, row_indices, np.ones(len(row_indices), np.float32))
    return sums


def add_rows(
    sums: Floats, target_rows: Ints, values: Floats, source_rows: Ints, weights: Floats
) -> None:
    """Compute sums[target_rows[n]] += weights[n] * values[source_rows[n]] for each n."""
    assert sums.shape[1] == values.shape[1]
    target_rows = np.ascontiguousarray(target_rows, np.int32)
    source_rows = np.ascontiguousarray(source_rows, np.int32)
    _add_rows(sums, target_rows, values, source_rows, weights, len(weights), sums.shape[1])


@kernel
def _add_rows(
    sums: Floats,
    target_rows: Ints,
    values: Floats,
    source_rows: Ints,
    weights: Floats,
    count: int,
    row_size: int,
) -> None:
    """The kernel of `add_rows`: a weighted scatter-add of `count` rows."""
    for n in range(count):
        target_offset = target_rows[n] * row_size
        source_offset = source_rows[n] * row_size
        weight = weights[n]
        for d in range(row_size):
            sums[target_offset + d] += weight * values[source_offset + d]

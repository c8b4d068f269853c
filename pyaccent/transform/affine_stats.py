"""The statistics of an affine transform that is estimated row by row (Gales, 1998).

With diagonal covariances, the auxiliary function is a quadratic in each row w: w k - w G wᵀ / 2.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.jit import kernel

_POINTS_PER_BATCH = 256


@dataclass(frozen=True)
class AffineTransformStats:
    """The vector k and the matrix G of each row, as in Kaldi's AffineXformStats."""

    occupancy: float  # frames
    linear: Floats  # (dim, dim + 1): each row's k
    quadratic: Floats  # (dim, (dim + 1)(dim + 2) / 2): the upper triangle of each row's G

    @classmethod
    def zeros(cls, dim: int) -> AffineTransformStats:
        """Return the statistics of no frames."""
        return cls(0.0, np.zeros((dim, dim + 1)), np.zeros((dim, (dim + 1) * (dim + 2) // 2)))

    @classmethod
    def from_points(
        cls, points: Floats, weighted_targets: Floats, precisions: Floats, occupancy: float
    ) -> AffineTransformStats:
        """Return the statistics of a weighted least-squares regression from points to targets.

        All three arrays are (points, dim). `weighted_targets` is the targets times `precisions`.
        """
        dim = points.shape[1]
        pair_count = (dim + 1) * (dim + 2) // 2
        linear = np.zeros((dim + 1, dim))
        quadratic = np.zeros((pair_count, dim))
        buffer = np.empty(pair_count * _POINTS_PER_BATCH, np.float32)
        for start in range(0, len(points), _POINTS_PER_BATCH):
            span = slice(start, start + _POINTS_PER_BATCH)
            point_count = len(points[span])
            extended = np.ones((dim + 1, point_count), np.float32)  # a column is [point, 1]
            extended[:dim] = points[span].T
            products = buffer[: pair_count * point_count].reshape(pair_count, point_count)
            _multiply_row_pairs(extended, products, dim + 1, point_count)
            linear += extended @ weighted_targets[span].astype(np.float32, copy=False)
            quadratic += products @ precisions[span].astype(np.float32, copy=False)
        return cls(occupancy, linear.T.copy(), quadratic.T.copy())

    def __add__(self, other: AffineTransformStats) -> AffineTransformStats:
        return AffineTransformStats(
            self.occupancy + other.occupancy,
            self.linear + other.linear,
            self.quadratic + other.quadratic,
        )

    def __mul__(self, factor: float) -> AffineTransformStats:
        return AffineTransformStats(
            factor * self.occupancy, factor * self.linear, factor * self.quadratic
        )

    def unpack_quadratic(self) -> Floats:
        """Return each row's G, (dim, dim + 1, dim + 1), with its diagonal loaded for inversion."""
        size = self.linear.shape[1]
        g = np.empty((size - 1, size, size))
        rows, columns = np.triu_indices(size)
        g[:, rows, columns] = self.quadratic
        g[:, columns, rows] = self.quadratic
        diagonal = np.arange(size)
        g[:, diagonal, diagonal] = g[:, diagonal, diagonal] * (1 + 1e-6) + 1e-10
        return g


@kernel
def _multiply_row_pairs(rows: Floats, products: Floats, row_count: int, row_size: int) -> None:
    """Fill `products` with rows[i] * rows[j] for each i <= j, in the order of `np.triu_indices`."""
    offset = 0
    for i in range(row_count):
        for j in range(i, row_count):
            for column in range(row_size):
                products[offset + column] = (
                    rows[i * row_size + column] * rows[j * row_size + column]
                )
            offset += row_size

"""Detection of speech that is unlike all of a classifier's training data, such as another language.

A linear classifier extrapolates, so its scores can be high for such speech. The Mahalanobis
distance of the mean embedding from the training data is not.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.io.tables import read_features, read_file, write_matrix

NOVELTY_FILE = "novelty.mat"

_COMPONENT_COUNT = 100
_MIN_DEVIATION = 1e-6
# The mean of fewer frames than this is noisier, so its distance is scaled down in proportion.
_FULL_DISTANCE_FRAMES = 400


@dataclass(frozen=True)
class NoveltyDetector:
    """A Gaussian whose covariance has principal components and an isotropic remainder."""

    mean: Floats  # (dim,)
    scales: Floats  # (dim,), which give the remainder the same variance in every direction
    components: Floats  # (components, dim), orthogonal, of norm sqrt(1 - remainder / variance)

    @classmethod
    def fit(cls, vectors: Floats, sample_weights: Floats) -> NoveltyDetector:
        """Fit probabilistic PCA to `vectors`, (rows, dim), after standardising them."""
        weights = sample_weights / sample_weights.sum()
        mean = weights @ vectors
        deviations = np.sqrt(weights @ (vectors - mean) ** 2) + _MIN_DEVIATION
        weighted = (vectors - mean) / deviations * np.sqrt(weights)[:, None]
        variances, directions = np.linalg.eigh(weighted.T @ weighted)
        dim = len(mean)
        remainder_count = dim - min(_COMPONENT_COUNT, dim // 2, len(vectors) // 2)
        variances = np.maximum(variances, _MIN_DEVIATION**2)
        remainder_variance = variances[:remainder_count].mean()
        norms = np.sqrt(np.maximum(1 - remainder_variance / variances[remainder_count:], 0))
        components = (directions[:, remainder_count:] * norms).T
        return cls(mean, 1 / (deviations * np.sqrt(dim * remainder_variance)), components)

    def apply_precision(self, offsets: Floats) -> Floats:
        """Multiply `offsets` from the mean, (..., dim), by the scaled inverse covariance."""
        scaled = offsets * self.scales
        return (scaled - scaled @ self.components.T @ self.components) * self.scales

    def compute_distance(self, vector: Floats, frame_count: float) -> float:
        """Return the scaled, squared Mahalanobis distance of `vector`, a mean of frames."""
        offset = vector - self.mean
        distance = float(offset @ self.apply_precision(offset))
        return distance * min(1, frame_count / _FULL_DISTANCE_FRAMES)

    def normalise_distances(self, limit: float) -> NoveltyDetector:
        """Return a copy whose distances are divided by `limit`, so that novel speech is over 1."""
        return NoveltyDetector(self.mean, self.scales / np.sqrt(limit), self.components)

    def to_matrix(self) -> Floats:
        return np.vstack([self.mean, self.scales, self.components]).astype(np.float32)

    @classmethod
    def from_matrix(cls, rows: Floats) -> NoveltyDetector:
        return cls(rows[0], rows[1], rows[2:])

    def write(self, directory: Path) -> None:
        write_matrix(directory / NOVELTY_FILE, self.to_matrix())

    @classmethod
    def read(cls, directory: Path) -> NoveltyDetector:
        return cls.from_matrix(read_file(directory / NOVELTY_FILE, read_features))

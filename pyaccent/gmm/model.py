"""A diagonal-covariance Gaussian mixture model and its sufficient statistics."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Array, Floats
from pyaccent.errors import PyaccentError

# Within these limits a log-likelihood is finite in float32, which the kernels assume.
MAX_FEATURE = 1e6
MAX_PARAMETER = 1e15


@dataclass(frozen=True)
class DiagGmm:
    """A GMM with diagonal covariances. All arrays are float64."""

    weights: Floats  # (Gaussians,)
    means: Floats  # (Gaussians, dim)
    variances: Floats  # (Gaussians, dim)

    @property
    def num_gaussians(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return int(self.means.shape[1])

    def require_features(self, features: Floats) -> None:
        """Raise PyaccentError unless `features` is (frames, dim), with values that are in range."""
        if features.shape[1] != self.dim:
            raise PyaccentError(
                f"the features have dimension {features.shape[1]} and the model {self.dim}. "
                "Use the features that it was trained on."
            )
        require_features_in_range(features)

    def compute_natural_parameters(self) -> Floats:
        """Return the (Gaussians, 2 dim + 1) matrix whose product with [x, x², 1] is log w N(x)."""
        precisions = 1 / self.variances
        normalisers = (np.log(2 * np.pi * self.variances) + self.means**2 * precisions).sum(axis=1)
        gconsts = np.log(np.maximum(self.weights, 1e-300)) - 0.5 * normalisers
        return np.column_stack([self.means * precisions, -0.5 * precisions, gconsts])

    def select_gaussians(self, indices: Array | slice) -> DiagGmm:
        """Return the Gaussians at `indices`, without renormalising their weights."""
        return DiagGmm(self.weights[indices], self.means[indices], self.variances[indices])

    def shift_means(self, offset: Floats) -> DiagGmm:
        """Return a copy with `offset` added to every mean."""
        return DiagGmm(self.weights, self.means + offset, self.variances)


def require_features_in_range(features: Floats) -> None:
    """Raise PyaccentError if a value is NaN or its magnitude exceeds `MAX_FEATURE`."""
    if not -MAX_FEATURE <= features.min(initial=0) <= features.max(initial=0) <= MAX_FEATURE:
        raise PyaccentError(
            f"the features have a value of magnitude over {MAX_FEATURE:,.0f}, which no GMM can "
            "score. Check the features and any transform applied to them."
        )


def merge_to_one_gaussian(*gmms: DiagGmm) -> DiagGmm:
    """Return the Gaussian with the mean and variance of an equally weighted mixture of `gmms`."""
    mean = sum(gmm.weights @ gmm.means for gmm in gmms) / len(gmms)
    variance_sum = sum(gmm.weights @ (gmm.variances + (gmm.means - mean) ** 2) for gmm in gmms)
    return DiagGmm(np.ones(1), np.atleast_2d(mean), np.atleast_2d(variance_sum / len(gmms)))


@dataclass(frozen=True)
class GmmStats:
    """Posterior-weighted sums over frames x, as in Kaldi's AccumDiagGmm."""

    occupancy: Floats  # (Gaussians,): the sum of 1
    mean_accumulator: Floats  # (Gaussians, dim): the sum of x
    variance_accumulator: Floats  # (Gaussians, dim): the sum of x²
    log_likelihood: float = 0.0  # the total over the frames

    @classmethod
    def zeros(cls, num_gaussians: int, dim: int) -> GmmStats:
        """Return the statistics of no frames."""
        shape = num_gaussians, dim
        return cls(np.zeros(num_gaussians), np.zeros(shape), np.zeros(shape))

    @classmethod
    def from_gmm(cls, gmm: DiagGmm, occupancy: Floats) -> GmmStats:
        """Return the expected statistics of `occupancy[g]` frames drawn from each Gaussian g."""
        counts = occupancy[:, None]
        return cls(occupancy, counts * gmm.means, counts * (gmm.variances + gmm.means**2))

    def __add__(self, other: GmmStats) -> GmmStats:
        return GmmStats(
            self.occupancy + other.occupancy,
            self.mean_accumulator + other.mean_accumulator,
            self.variance_accumulator + other.variance_accumulator,
            self.log_likelihood + other.log_likelihood,
        )

    def __sub__(self, other: GmmStats) -> GmmStats:
        return self + GmmStats(
            -other.occupancy,
            -other.mean_accumulator,
            -other.variance_accumulator,
            -other.log_likelihood,
        )

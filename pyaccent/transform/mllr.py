"""MLLR of the means, with a regression class tree (Leggetter and Woodland, 1995)."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.gmm.am_diag_gmm import AmDiagGmm
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.transform.affine_stats import AffineTransformStats

_NO_CLASS = -1
_MIN_CLASS_FRAMES = 300  # a class with fewer keeps its parent's transform


def build_regression_classes(am_gmm: AmDiagGmm, is_adapted_pdf: Mask, depth: int) -> list[Ints]:
    """Return the Gaussian indices of each node of a regression class tree, parents first.

    The root holds the pdfs of `is_adapted_pdf`. Down to `depth`, each node is split in two along
    the first principal component of its pdfs' means.
    """
    gaussians = am_gmm.gaussians
    pdf_means = am_gmm.sum_by_pdf(gaussians.weights[:, None] * gaussians.means)
    pdf_means /= np.sqrt(gaussians.variances.mean(axis=0))
    nodes = [(np.flatnonzero(is_adapted_pdf), 0)]
    for pdf_ids, node_depth in nodes:  # breadth first: the loop appends to `nodes`
        if node_depth < depth and len(pdf_ids) > 1:
            centred_means = pdf_means[pdf_ids] - pdf_means[pdf_ids].mean(axis=0)
            _, eigenvectors = np.linalg.eigh(centred_means.T @ centred_means)
            is_positive = centred_means @ eigenvectors[:, -1] > 0
            for child_pdf_ids in (pdf_ids[is_positive], pdf_ids[~is_positive]):
                if len(child_pdf_ids):
                    nodes.append((child_pdf_ids, node_depth + 1))
    return [np.flatnonzero(np.isin(am_gmm.gaussian_to_pdf, pdf_ids)) for pdf_ids, _ in nodes]


class MllrEstimator:
    """Adapts the means of `am_gmm` to any number of speakers. It is thread-safe.

    `classes` is from `build_regression_classes`. The prior of a class is its parent's transform,
    as if from frames drawn from the class's Gaussians. Its statistics are computed only once.
    """

    def __init__(self, am_gmm: AmDiagGmm, classes: list[Ints]) -> None:
        self._am_gmm = am_gmm
        gaussians = am_gmm.gaussians
        leaf_of_gaussian = np.full(gaussians.num_gaussians, _NO_CLASS)
        self._parents = []
        for class_index, indices in enumerate(classes):
            self._parents.append(int(leaf_of_gaussian[indices].max(initial=_NO_CLASS)))
            leaf_of_gaussian[indices] = class_index
        # By class: the Gaussians that are in none of its children.
        self._leaf_gaussians = [np.flatnonzero(leaf_of_gaussian == k) for k in range(len(classes))]
        self._prior_quadratics = [  # of one frame
            (stats * (1 / max(stats.occupancy, 1e-30))).unpack_quadratic()
            for stats in self._sum_by_class(GmmStats.from_gmm(gaussians, gaussians.weights))
        ]

    def adapt_means(self, stats: GmmStats, tau: float) -> AmDiagGmm:
        """Return the model adapted to a speaker's `stats`, with priors of `tau` frames."""
        gaussians = self._am_gmm.gaussians
        means = gaussians.means.copy()
        transforms: dict[int, Floats] = {_NO_CLASS: np.eye(gaussians.dim, gaussians.dim + 1)}
        for class_index, class_stats in enumerate(self._sum_by_class(stats)):
            transform = transforms[self._parents[class_index]]
            if class_stats.occupancy >= _MIN_CLASS_FRAMES:
                prior = tau * self._prior_quadratics[class_index]
                linear = class_stats.linear[:, :, None] + prior @ transform[:, :, None]
                transform = np.linalg.solve(class_stats.unpack_quadratic() + prior, linear)[:, :, 0]
            transforms[class_index] = transform
            indices = self._leaf_gaussians[class_index]
            means[indices] = means[indices] @ transform[:, :-1].T + transform[:, -1]
        adapted = DiagGmm(gaussians.weights, means, gaussians.variances)
        return AmDiagGmm(adapted, self._am_gmm.gaussians_per_pdf)

    def _sum_by_class(self, stats: GmmStats) -> list[AffineTransformStats]:
        """Return each class's statistics, which include those of its children."""
        gaussians = self._am_gmm.gaussians
        class_stats = []
        for indices in self._leaf_gaussians:
            observed = indices[stats.occupancy[indices] > 0]
            counts = stats.occupancy[observed]
            precisions = 1 / gaussians.variances[observed]
            class_stats.append(
                AffineTransformStats.from_points(
                    gaussians.means[observed],
                    stats.mean_accumulator[observed] * precisions,
                    counts[:, None] * precisions,
                    counts.sum(),
                )
            )
        for class_index, parent in reversed(list(enumerate(self._parents))):
            if parent != _NO_CLASS:
                class_stats[parent] += class_stats[class_index]
        return class_stats

"""The GMMs of an acoustic model, one for each pdf, as in Kaldi's AmDiagGmm."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets
from pyaccent.gmm.model import DiagGmm

_SPLIT_PERTURBATION = 0.2  # standard deviations by which each half of a split Gaussian moves
_SCALE_GRID_SIZE = 1 << 50  # candidates for the scale in `get_split_targets`


@dataclass(frozen=True)
class AmDiagGmm:
    """Stores the Gaussians of all pdfs in one `DiagGmm`, so that its update rules apply.

    Its length is the number of pdfs, and iteration yields each pdf's GMM.
    """

    gaussians: DiagGmm  # sorted by pdf; the weights of each pdf sum to 1
    gaussians_per_pdf: Ints  # (pdfs,)

    @classmethod
    def from_gmms(cls, gmms: Sequence[DiagGmm]) -> AmDiagGmm:
        """Concatenate `gmms`, which has one GMM for each pdf."""
        gaussians = DiagGmm(
            np.concatenate([gmm.weights for gmm in gmms]),
            np.concatenate([gmm.means for gmm in gmms]),
            np.concatenate([gmm.variances for gmm in gmms]),
        )
        return cls(gaussians, np.array([gmm.num_gaussians for gmm in gmms]))

    def __len__(self) -> int:
        return len(self.gaussians_per_pdf)

    def __iter__(self) -> Iterator[DiagGmm]:
        for start, end in itertools.pairwise(self.pdf_offsets.tolist()):
            yield self.gaussians.select_gaussians(slice(start, end))

    @cached_property
    def pdf_offsets(self) -> Ints:
        """(pdfs + 1,): the index of each pdf's first Gaussian, then the number of Gaussians."""
        return compute_offsets(self.gaussians_per_pdf)

    @cached_property
    def gaussian_to_pdf(self) -> Ints:
        """(Gaussians,): the pdf id of each Gaussian."""
        return np.repeat(np.arange(len(self)), self.gaussians_per_pdf)

    def sum_by_pdf(self, values: Floats) -> Floats:
        """Sum `values`, (Gaussians, ...), over each pdf's Gaussians, giving (pdfs, ...)."""
        return np.add.reduceat(values, self.pdf_offsets[:-1])

    def replace_gaussians(self, gaussians: DiagGmm) -> AmDiagGmm:
        """Return a model of `gaussians`, with their weights normalised within each pdf."""
        weights = gaussians.weights / self.sum_by_pdf(gaussians.weights)[self.gaussian_to_pdf]
        return AmDiagGmm(
            DiagGmm(weights, gaussians.means, gaussians.variances), self.gaussians_per_pdf
        )

    def replace_gaussians_with_floor(self, gaussians: DiagGmm) -> AmDiagGmm:
        """Like `replace_gaussians`, but floor the variances at this model's minimum variances.

        The minimum in each dimension is the floor that this model was trained with.
        """
        variances = np.maximum(gaussians.variances, self.gaussians.variances.min(axis=0))
        return self.replace_gaussians(DiagGmm(gaussians.weights, gaussians.means, variances))

    def remove_low_count_gaussians(self, occupancy: Floats, min_occupancy: float) -> AmDiagGmm:
        """Return a model without the Gaussians whose `occupancy` is under `min_occupancy` frames.

        Each pdf keeps at least its Gaussian of highest weight.
        """
        is_kept = (occupancy >= min_occupancy) | (self._rank_by_weight() == 0)
        pruned = AmDiagGmm(
            self.gaussians.select_gaussians(is_kept), np.bincount(self.gaussian_to_pdf[is_kept])
        )
        return pruned.replace_gaussians(pruned.gaussians)

    def split_gaussians(self, split_targets: Ints, rng: np.random.Generator) -> AmDiagGmm:
        """Return a model in which each pdf has at least `split_targets[pdf]` Gaussians.

        The Gaussians of highest weight are split in two, with opposite perturbations of the mean.
        """
        if (split_targets <= self.gaussians_per_pdf).all():
            return self
        is_split = (
            self._rank_by_weight() < (split_targets - self.gaussians_per_pdf)[self.gaussian_to_pdf]
        )
        copy_counts = 1 + is_split
        parent_indices = np.repeat(np.arange(len(copy_counts)), copy_counts)
        parents = self.gaussians.select_gaussians(parent_indices)
        second_copies = np.flatnonzero(np.diff(parent_indices) == 0) + 1
        signs = rng.choice([-1, 1], (len(second_copies), parents.dim))
        perturbations = np.zeros_like(parents.means)
        perturbations[second_copies] = _SPLIT_PERTURBATION * signs
        perturbations[second_copies - 1] = -perturbations[second_copies]
        means = parents.means + perturbations * np.sqrt(parents.variances)
        children = DiagGmm(parents.weights / copy_counts[parent_indices], means, parents.variances)
        split_model = AmDiagGmm(children, np.bincount(self.gaussian_to_pdf[parent_indices]))
        return split_model.split_gaussians(split_targets, rng)  # one round at most doubles a pdf

    def _rank_by_weight(self) -> Ints:
        """Return each Gaussian's rank within its pdf, where 0 is the highest weight."""
        ranks = np.empty(len(self.gaussian_to_pdf), np.int64)
        ranks[np.lexsort((-self.gaussians.weights, self.gaussian_to_pdf))] = np.arange(len(ranks))
        return ranks - self.pdf_offsets[self.gaussian_to_pdf]


def get_split_targets(total_gaussians: int, pdf_weights: Floats, max_gaussians: Floats) -> Ints:
    """Return each pdf's number of Gaussians: about `total_gaussians`, divided by `pdf_weights`.

    Each pdf gets at least 1, and otherwise at most `max_gaussians[pdf]`. The constant of
    proportionality is found by bisection.
    """

    def compute_targets(scale: float) -> Ints:
        return np.maximum(np.minimum(scale * pdf_weights + 0.5, max_gaussians), 1).astype(int)

    max_scale = total_gaussians / max(pdf_weights[pdf_weights > 0].min(initial=np.inf), 1e-10)
    scale_step = max_scale / _SCALE_GRID_SIZE
    feasible_step_count = bisect.bisect_right(
        range(1, _SCALE_GRID_SIZE),
        total_gaussians,
        key=lambda step_count: compute_targets(step_count * scale_step).sum(),
    )
    return compute_targets(feasible_step_count * scale_step)

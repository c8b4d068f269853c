"""Likelihoods and posteriors under an `AmDiagGmm`, where each frame needs only a few pdfs.

A matrix product would score every pdf. Here one pdf is scored on 16 frames at a time, one frame
in each SIMD lane, which is as fast for each Gaussian and skips the other pdfs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, allocate_aligned, allocate_arrays
from pyaccent.gmm.am_diag_gmm import AmDiagGmm
from pyaccent.gmm.kernels import approximate_exp2
from pyaccent.gmm.model import GmmStats
from pyaccent.gmm.moments import add_rows, compute_moments, convert_moments_to_stats
from pyaccent.gmm.quantisation import GmmQuantiser, QuantisedRows
from pyaccent.jit import inline, kernel
from pyaccent.jit.containers import prefetch_range
from pyaccent.jit.simd import (
    LANES,
    Vector,
    add_pair_products,
    broadcast,
    convert_sums,
    get_exponent,
    get_mantissa,
    load_vector,
    make_zero_pair_sums,
    maximum,
    store_vector,
)

_LN2 = np.float32(math.log(2))
_MIN_LIKELIHOOD_RATIO = np.float32(1e-4)  # to the best Gaussian; smaller posteriors are pruned
_PAIRS_PER_BATCH = 1 << 13


class PackedGmms(NamedTuple):
    """An `AmDiagGmm` in the form that kernels take."""

    parameters: QuantisedRows  # a row for each Gaussian
    constants: Floats  # (Gaussians,): with the product of its row and a frame's, log2 w N(x)
    pdf_offsets: Ints  # (pdfs + 1,): the index of each pdf's first Gaussian
    dim: int
    num_pdfs: int
    max_gaussians_per_pdf: int


class ScoringWorkspace(NamedTuple):
    """One thread's buffers for `score_pdf`. Each row has one lane for each frame."""

    frames: QuantisedRows  # transposed: (dim, LANES) words, and (LANES,) scales
    ratios: Floats  # (Gaussians, LANES): each Gaussian's likelihood divided by the best one's
    results: Floats  # (2, LANES): the log-likelihoods, and the sums of the ratios

    @classmethod
    def allocate_for(cls, packed_gmms: PackedGmms) -> ScoringWorkspace:
        """Return buffers that are large enough for every pdf of `packed_gmms`."""
        ratio_rows = packed_gmms.max_gaussians_per_pdf + 3  # `score_pdf` writes four at a time
        rows = allocate_aligned((ratio_rows + 3, LANES))
        frames = QuantisedRows(allocate_aligned((packed_gmms.dim, LANES), np.int32), rows[0])
        return cls(frames, rows[1:-2], rows[-2:])


@dataclass(frozen=True)
class GaussianPosteriors:
    """Sparse Gaussian-level posteriors, as three parallel arrays."""

    frame_indices: Ints
    gaussian_indices: Ints
    weights: Floats  # the posterior times the weight of its (frame, pdf) pair
    log_likelihood: float  # the weighted sum over the pairs


class AmGmmScorer:
    """Scores (frame, pdf) pairs. It is thread-safe.

    In every method, `features` is (frames, dim), and `frame_indices`, `pdf_ids` and `weights` are
    parallel arrays with an element for each pair. A frame may be in any number of pairs.
    """

    def __init__(self, am_gmm: AmDiagGmm) -> None:
        self.am_gmm = am_gmm
        self.quantiser = GmmQuantiser(am_gmm.gaussians)
        self.packed_gmms = PackedGmms(
            *self.quantiser.quantise_gaussians(am_gmm.gaussians),
            am_gmm.pdf_offsets,
            am_gmm.gaussians.dim,
            len(am_gmm),
            int(am_gmm.gaussians_per_pdf.max()),
        )

    @cached_property
    def natural_parameters(self) -> Floats:
        """(Gaussians, 2 dim + 1), in float32: `DiagGmm.compute_natural_parameters`."""
        return self.am_gmm.gaussians.compute_natural_parameters().astype(np.float32)

    def compute_log_likelihoods(
        self, features: Floats, frame_indices: Ints, pdf_ids: Ints
    ) -> Floats:
        """Return the log-likelihood of each pair."""
        result = np.empty(len(frame_indices), np.float32)
        batches = self._score_batches(features, frame_indices, pdf_ids, None)
        for pair_indices, log_likelihoods, _ in batches:
            result[pair_indices] = log_likelihoods
        return result

    def iterate_posteriors(
        self, features: Floats, frame_indices: Ints, pdf_ids: Ints, weights: Floats | None = None
    ) -> Iterator[GaussianPosteriors]:
        """Yield the posteriors of the Gaussians within each pair's pdf, in batches."""
        if weights is None:
            weights = np.ones(len(frame_indices), np.float32)
        batches = self._score_batches(features, frame_indices, pdf_ids, weights)
        for pair_indices, log_likelihoods, posterior_arrays in batches:
            log_likelihood = float(log_likelihoods @ weights[pair_indices].astype(float))
            yield GaussianPosteriors(*posterior_arrays, log_likelihood)

    def accumulate_stats(
        self,
        features: Floats,
        frame_indices: Ints,
        pdf_ids: Ints,
        weights: Floats | None = None,
        stats_features: Floats | None = None,
    ) -> GmmStats:
        """Return the statistics of every Gaussian over the pairs.

        With `stats_features`, sum those frames under the posteriors of `features`, as Kaldi's
        gmm-acc-stats-twofeats does.
        """
        moments = compute_moments(features if stats_features is None else stats_features)
        sums = np.zeros((self.am_gmm.gaussians.num_gaussians, moments.shape[1]))
        log_likelihood = 0.0
        for batch in self.iterate_posteriors(features, frame_indices, pdf_ids, weights):
            add_rows(sums, batch.gaussian_indices, moments, batch.frame_indices, batch.weights)
            log_likelihood += batch.log_likelihood
        return convert_moments_to_stats(sums, log_likelihood)

    def _score_batches(
        self, features: Floats, frame_indices: Ints, pdf_ids: Ints, weights: Floats | None
    ) -> Iterator[tuple[Ints, Floats, tuple[Ints, Ints, Floats]]]:
        """Yield each batch's pair indices, log-likelihoods and arrays of `GaussianPosteriors`.

        If `weights` is None, no posteriors are computed and those arrays are empty.
        """
        frames = self.quantiser.quantise_frames(features)
        workspace = ScoringWorkspace.allocate_for(self.packed_gmms)
        needs_posteriors = weights is not None
        # NumPy sorts 16-bit integers by radix sort, which is several times faster.
        narrow_pdf_ids = pdf_ids.astype(np.min_scalar_type(len(self.am_gmm)))
        pairs_by_pdf = np.argsort(narrow_pdf_ids, kind="stable")
        for start in range(0, len(pairs_by_pdf), _PAIRS_PER_BATCH):
            pair_indices = pairs_by_pdf[start : start + _PAIRS_PER_BATCH]
            batch_frames = frame_indices[pair_indices].astype(np.int32)
            batch_pdfs = pdf_ids[pair_indices].astype(np.int32)
            log_likelihoods = np.empty(len(pair_indices), np.float32)
            capacity = 1 + needs_posteriors * int(self.am_gmm.gaussians_per_pdf[batch_pdfs].sum())
            buffers = allocate_arrays(capacity, "iif")
            posterior_count = _score_pairs(
                self.packed_gmms,
                workspace,
                frames,
                batch_frames,
                batch_pdfs,
                len(pair_indices),
                log_likelihoods,
                needs_posteriors,
                *buffers,
            )
            pairs, gaussians, posteriors = (buffer[:posterior_count] for buffer in buffers)
            if weights is not None:
                posteriors *= weights[pair_indices][pairs]
            yield pair_indices, log_likelihoods, (batch_frames[pairs], gaussians, posteriors)


@inline
def copy_frame_to_lane(
    workspace: ScoringWorkspace, lane: int, frames: QuantisedRows, frame_index: int, dim: int
) -> None:
    """Copy a row of `frames` to `lane` of `workspace.frames`."""
    for d in range(dim):
        workspace.frames.words[d * LANES + lane] = frames.words[frame_index * dim + d]
    workspace.frames.scales[lane] = frames.scales[frame_index]


@inline
def _convert_to_scores(
    packed_gmms: PackedGmms, gaussian: int, sums: Vector, frame_scales: Vector
) -> Vector:
    """Return log2 w N(x) from `sums`, the products of one Gaussian's row with the frames."""
    scales = frame_scales * broadcast(packed_gmms.parameters.scales[gaussian])
    return convert_sums(sums) * scales + broadcast(packed_gmms.constants[gaussian])


@inline
def score_pdf(
    packed_gmms: PackedGmms, pdf_id: int, next_pdf_id: int, workspace: ScoringWorkspace
) -> None:
    """Score `workspace.frames` under one pdf, filling `workspace.ratios` and `workspace.results`.

    The log-likelihood is a log-sum-exp over the pdf's Gaussians, computed in base 2. A model is
    larger than the L2 cache, so parameters are prefetched, ending with those of `next_pdf_id`.
    """
    first_gaussian = packed_gmms.pdf_offsets[pdf_id]
    last_gaussian = packed_gmms.pdf_offsets[pdf_id + 1] - 1
    parameters = packed_gmms.parameters.words
    frames = workspace.frames.words
    frame_scales = load_vector(workspace.frames.scales, 0)
    dim = packed_gmms.dim
    num_gaussians = last_gaussian + 1 - first_gaussian
    ratios = workspace.ratios
    max_score = broadcast(np.float32(-1e30))
    for g in range(0, num_gaussians, 4):  # four independent sums hide the multiply-add latency
        next_gaussian = first_gaussian + g + 4
        if next_gaussian > last_gaussian:
            next_gaussian = packed_gmms.pdf_offsets[next_pdf_id]
        prefetch_range(parameters, next_gaussian * dim, 4 * dim)
        row_0 = first_gaussian + g
        row_1 = min(row_0 + 1, last_gaussian)
        row_2 = min(row_0 + 2, last_gaussian)
        row_3 = min(row_0 + 3, last_gaussian)
        sums_0 = sums_1 = sums_2 = sums_3 = make_zero_pair_sums()
        for d in range(dim):
            sums_0 = add_pair_products(sums_0, parameters[row_0 * dim + d], frames, d * LANES)
            sums_1 = add_pair_products(sums_1, parameters[row_1 * dim + d], frames, d * LANES)
            sums_2 = add_pair_products(sums_2, parameters[row_2 * dim + d], frames, d * LANES)
            sums_3 = add_pair_products(sums_3, parameters[row_3 * dim + d], frames, d * LANES)
        score_0 = _convert_to_scores(packed_gmms, row_0, sums_0, frame_scales)
        score_1 = _convert_to_scores(packed_gmms, row_1, sums_1, frame_scales)
        score_2 = _convert_to_scores(packed_gmms, row_2, sums_2, frame_scales)
        score_3 = _convert_to_scores(packed_gmms, row_3, sums_3, frame_scales)
        store_vector(ratios, g * LANES, score_0)
        store_vector(ratios, (g + 1) * LANES, score_1)
        store_vector(ratios, (g + 2) * LANES, score_2)
        store_vector(ratios, (g + 3) * LANES, score_3)
        group_max = maximum(maximum(score_0, score_1), maximum(score_2, score_3))
        max_score = maximum(max_score, group_max)
    for g in range(num_gaussians):
        store_vector(ratios, g * LANES, load_vector(ratios, g * LANES) - max_score)
    for index in range(num_gaussians * LANES):
        ratios[index] = approximate_exp2(ratios[index])
    ratio_sum = load_vector(ratios, 0)
    for g in range(1, num_gaussians):
        ratio_sum = ratio_sum + load_vector(ratios, g * LANES)
    # For the mantissa m, ln m = 2 artanh z with z = (m - 1) / (m + 1) < 1/3. Five terms of the
    # series are accurate to 2e-6.
    one = broadcast(np.float32(1))
    z = (get_mantissa(ratio_sum) - one) / (get_mantissa(ratio_sum) + one)
    series = broadcast(np.float32(2 / 9))
    for power in (7, 5, 3, 1):
        series = series * z * z + broadcast(np.float32(2 / power))
    log_likelihoods = (max_score + get_exponent(ratio_sum)) * broadcast(_LN2) + z * series
    store_vector(workspace.results, 0, log_likelihoods)
    store_vector(workspace.results, LANES, ratio_sum)


@kernel
def _score_pairs(
    packed_gmms: PackedGmms,
    workspace: ScoringWorkspace,
    frames: QuantisedRows,
    frame_indices: Ints,
    pdf_ids: Ints,
    pair_count: int,
    log_likelihoods: Floats,
    needs_posteriors: int,
    posterior_pairs: Ints,
    posterior_gaussians: Ints,
    posteriors: Floats,
) -> int:
    """Fill `log_likelihoods` for (frame, pdf) pairs that are sorted by pdf.

    If `needs_posteriors` is 1, also write each unpruned posterior, with the indices of its pair
    and its Gaussian, to the last three arrays. Return the number of posteriors written.
    """
    start = 0
    posterior_count = 0
    while start < pair_count:
        pdf_id = pdf_ids[start]
        used_lanes = 0
        while (
            used_lanes < LANES
            and start + used_lanes < pair_count
            and pdf_ids[start + used_lanes] == pdf_id
        ):
            frame_index = frame_indices[start + used_lanes]
            copy_frame_to_lane(workspace, used_lanes, frames, frame_index, packed_gmms.dim)
            later_frame = frame_indices[min(start + used_lanes + LANES, pair_count - 1)]
            prefetch_range(frames.words, later_frame * packed_gmms.dim, packed_gmms.dim)
            used_lanes += 1
        score_pdf(packed_gmms, pdf_id, pdf_id, workspace)
        first_gaussian = packed_gmms.pdf_offsets[pdf_id]
        for lane in range(used_lanes):
            log_likelihoods[start + lane] = workspace.results[lane]
            normaliser = np.float32(1) / workspace.results[LANES + lane]
            num_gaussians = packed_gmms.pdf_offsets[pdf_id + 1] - first_gaussian
            for g in range(needs_posteriors * num_gaussians):
                ratio = workspace.ratios[g * LANES + lane]
                posterior_pairs[posterior_count] = start + lane
                posterior_gaussians[posterior_count] = first_gaussian + g
                posteriors[posterior_count] = ratio * normaliser
                # A pruned entry is overwritten by the next one, which avoids a branch.
                posterior_count += ratio > _MIN_LIKELIHOOD_RATIO
        start += used_lanes
    return posterior_count

"""Likelihoods, posteriors and statistics for any number of GMMs at once.

A tile of frames, expanded to [x, x², 1], is scored against every Gaussian of every model in one
float32 matrix product. Accumulation skips Gaussians with negligible posteriors, which on speech is
about 90% of them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Ints, allocate_aligned
from pyaccent.gmm.kernels import (
    UNROLLED_ROWS,
    accumulate_sparse,
    exponentiate_scores,
    multiply_panels,
    write_moments,
)
from pyaccent.gmm.model import DiagGmm, GmmStats, merge_to_one_gaussian, require_features_in_range
from pyaccent.jit.simd import LANES, MAX_WIDE_LANES

_SCORES_PER_TILE = 1 << 19  # 2 MB fits in the cache; with smaller tiles, threads wait for the GIL
_MIN_TILE_FRAMES = 192  # smaller tiles are no faster
_MAX_SPARSE_DENSITY = 0.17  # above this fraction of unpruned posteriors, a dense product is faster
_MAX_FLOAT32_FRAMES = 1 << 13  # float32 sums are flushed to float64 after this many frames
_EXCLUDED_SCORE = -1e30


@dataclass(frozen=True)
class ScoredTile:
    """Consecutive frames and their scores. The scorer reuses the buffers for the next tile."""

    moments: Floats  # (frames, 2 dim + 1 + padding): [x, x², 1], relative to the scorer's centre
    ratios: Floats  # (frames, models, Gaussians): likelihood divided by that of the model's best
    ratio_sums: Floats  # (frames, models): the sums of `ratios`
    log_likelihoods: Floats  # (frames, models)

    def accumulate_into(
        self, sums: Floats, model_index: int, weights: Floats | float, beam: int = 20
    ) -> None:
        """Add posterior * weight * `moments`, summed over the frames, to one model's `sums`.

        `sums` is one model's part of `GmmScorer.allocate_sums`, and `weights` is (frames,) or a
        scalar. A Gaussian with under 2^-beam of the frame's best likelihood may be skipped.
        """
        num_frames, num_models, num_gaussians = self.ratios.shape
        scales = np.divide(weights, self.ratio_sums[:, model_index], dtype=np.float32)
        sampled_ratios = self.ratios[:: 1 + num_frames // 8, model_index]
        unpruned_count = np.count_nonzero(sampled_ratios > 2.0**-beam)
        if unpruned_count > _MAX_SPARSE_DENSITY * sampled_ratios.size:
            sums += self.ratios[:, model_index].T @ (self.moments * scales[:, None])
            return
        assert sums.shape == (num_gaussians, self.moments.shape[1])
        accumulate_sparse(
            self.ratios.ravel()[model_index * num_gaussians :],
            scales,
            self.moments,
            sums,
            np.empty(num_gaussians, np.int32),
            num_frames,
            num_models * num_gaussians,
            num_gaussians,
            sums.shape[1],
            beam,
        )


class GmmScorer:
    """Scores frames against GMMs of equal size and dimension. It is thread-safe.

    In every method `frames` is (frames, dim). `gselect`, (frames, n), restricts each frame to the
    Gaussians that it lists, like Kaldi's --gselect.
    """

    def __init__(self, gmms: Sequence[DiagGmm]) -> None:
        # Centring keeps x² small, and so precise in float32.
        self.centre = merge_to_one_gaussian(*gmms).means[0].astype(np.float32)
        self.shape = len(gmms), gmms[0].num_gaussians  # (models, Gaussians)
        parameters = np.vstack(
            [gmm.shift_means(-self.centre).compute_natural_parameters() for gmm in gmms]
        )
        padding_rows = -len(parameters) % MAX_WIDE_LANES
        padded = np.pad(parameters / math.log(2), [(0, padding_rows), (0, 0)])
        num_terms = parameters.shape[1]
        self._panels = allocate_aligned((len(padded) // MAX_WIDE_LANES, num_terms, MAX_WIDE_LANES))
        self._panels[:] = padded.reshape(-1, MAX_WIDE_LANES, num_terms).transpose(0, 2, 1)
        self.sums_shape = *self.shape, math.ceil(num_terms / LANES) * LANES
        self._tile_frames = max(_SCORES_PER_TILE // len(parameters), _MIN_TILE_FRAMES)

    def score_tiles(
        self, frames: Floats, gselect: Ints | None = None, tile_frames: int = 0
    ) -> Iterator[ScoredTile]:
        """Yield the scores in tiles of about `tile_frames` frames; 0 selects the fastest size."""
        for span, moments, scores in self._compute_log2_scores(
            frames, tile_frames or self._tile_frames
        ):
            if gselect is not None:
                selected_scores = np.take_along_axis(scores, gselect[span, None], axis=2)
                scores[:] = _EXCLUDED_SCORE
                np.put_along_axis(scores, gselect[span, None], selected_scores, axis=2)
            max_scores, ratio_sums = np.empty((2, *scores.shape[:2]), np.float32)
            exponentiate_scores(scores, max_scores, ratio_sums, max_scores.size, self.shape[1])
            log_likelihoods = np.log(ratio_sums) + max_scores * math.log(2)
            yield ScoredTile(moments, scores, ratio_sums, log_likelihoods)

    def compute_log_likelihoods(self, frames: Floats, gselect: Ints | None = None) -> Floats:
        """Return the (models, frames) log-likelihoods."""
        by_tile = [tile.log_likelihoods for tile in self.score_tiles(frames, gselect)]
        no_frames = np.empty((0, self.shape[0]), np.float32)
        return np.concatenate([no_frames, *by_tile]).T

    def find_best_gaussians(self, frames: Floats) -> Ints:
        """Return the (models, frames) indices of each model's most likely Gaussian."""
        best_indices = np.empty((self.shape[0], len(frames)), np.int32)
        for span, _, scores in self._compute_log2_scores(frames, self._tile_frames):
            best_indices[:, span] = scores.argmax(axis=2).T
        return best_indices

    def accumulate_stats(
        self, utterances: Iterable[tuple[Floats, Floats | None, Ints | None]]
    ) -> GmmStats:
        """Return the first model's statistics over tuples of (frames, frame weights, gselect)."""
        sums = np.zeros(self.sums_shape[1:])
        float32_sums = self.allocate_sums(1)[0]
        float32_frame_count = 0
        log_likelihood = 0.0
        for frames, weights, gselect in utterances:
            start = 0
            for tile in self.score_tiles(frames, gselect):
                log_likelihoods = tile.log_likelihoods[:, 0]
                end = start + len(log_likelihoods)
                tile_weights = 1.0 if weights is None else weights[start:end]
                tile.accumulate_into(float32_sums, 0, tile_weights)
                log_likelihood += float((log_likelihoods * tile_weights).sum(dtype=float))
                start = end
                float32_frame_count += len(log_likelihoods)
                if float32_frame_count >= _MAX_FLOAT32_FRAMES:
                    sums += float32_sums
                    float32_sums[:] = 0
                    float32_frame_count = 0
        return self.convert_to_stats(sums + float32_sums, log_likelihood)

    def allocate_sums(self, num_models: int) -> Floats:
        """Return float32 zeros, (num_models, Gaussians, row), for `ScoredTile.accumulate_into`."""
        return allocate_aligned((num_models, *self.sums_shape[1:]))

    def convert_to_stats(self, sums: Floats, log_likelihood: float = 0.0) -> GmmStats:
        """Convert one model's `sums`, which are relative to `centre`, to uncentred statistics."""
        centre = self.centre.astype(float)
        dim = len(centre)
        centred_sums, centred_squares, counts, _ = np.split(sums, [dim, 2 * dim, 2 * dim + 1], 1)
        mean_accumulator = centred_sums + counts * centre
        variance_accumulator = centred_squares + 2 * centre * centred_sums + counts * centre**2
        return GmmStats(counts[:, 0], mean_accumulator, variance_accumulator, log_likelihood)

    def _compute_log2_scores(
        self, frames: Floats, target_tile_frames: int
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """Split `frames` into equal tiles, and yield each one's slice, moments and scores.

        The scores are log2 w N(x), as (frames, models, Gaussians).
        """
        frames = np.ascontiguousarray(frames, np.float32)
        dim = len(self.centre)
        assert frames.size == len(frames) * dim
        require_features_in_range(frames)
        tile_count = max(1, round(len(frames) / target_tile_frames))
        tile_frames = max(1, math.ceil(len(frames) / tile_count))
        row_stride = self.sums_shape[2]
        num_terms = self._panels.shape[1]
        num_columns = math.prod(self.shape)
        # The kernels round up the numbers of rows and columns, so both buffers are padded.
        padded_rows = tile_frames + UNROLLED_ROWS
        moments = allocate_aligned((padded_rows, row_stride))
        score_rows = padded_rows + MAX_WIDE_LANES // num_columns + 1
        scores = allocate_aligned((score_rows, num_columns), allocate=np.empty)
        for start in range(0, len(frames), tile_frames):
            span = slice(start, start + tile_frames)
            count = len(frames[span])
            write_moments(frames[span], self.centre, moments, count, dim, row_stride)
            multiply_panels(
                moments, self._panels, scores, count, row_stride, num_terms, num_columns
            )
            yield span, moments[:count], scores[:count].reshape(count, *self.shape)

"""Kaldi's tools for one diagonal GMM: gmm-global-acc-stats and gmm-global-get-frame-likes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.cli.streaming import (
    BinaryOutput,
    FeatsRspecifier,
    ThreadCount,
    WeightsRspecifier,
    make_empty_table_error,
    map_records,
    open_frame_weights,
    validate_thread_count,
    write_records,
)
from pyaccent.errors import PyaccentError, UsageError, add_error_context
from pyaccent.gmm.files import encode_gmm_stats, read_gmm
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.io.input_protection import protect_inputs
from pyaccent.io.records import Record, read_integer_lists
from pyaccent.io.streams import open_output
from pyaccent.io.tables import RandomAccessTable, read_features, read_location, read_table
from pyaccent.log import logger
from pyaccent.runtime.threads import group_into_batches, map_threads

GmmFile = Annotated[str, "diagonal GMM in Kaldi's format, such as final.dubm"]
GselectRspecifier = Annotated[str, "rspecifier of each frame's Gaussian indices, from gmm-gselect"]
# The frames, (frames, dim); their weights, (frames,); and their Gaussian indices, (frames, width).
_ScorerInput = tuple[Floats, Floats | None, Ints | None]

_BATCH_FRAMES = 1 << 14


@protect_inputs()
def gmm_global_acc_stats(
    model_in: GmmFile,
    feats_rspecifier: FeatsRspecifier,
    stats_out: Annotated[str, "output file for the accumulators"],
    *,
    binary: BinaryOutput = True,
    update_flags: Annotated[
        str, "parameters to accumulate for: any of m (means), v (variances) and w (weights)"
    ] = "mvw",
    gselect: GselectRspecifier = "",
    weights: WeightsRspecifier = "",
    num_threads: ThreadCount = 0,
) -> None:
    """Accumulate the statistics for training a diagonal GMM."""
    if set(update_flags) - set("mvwta"):
        raise UsageError(f"--update-flags is '{update_flags}'; give some of m, v and w.")
    gmm = read_location(model_in, read_gmm)
    table = _read_scorer_inputs(gmm, feats_rspecifier, weights, gselect)
    utterances = (utterance for _, utterance in table)
    shards = group_into_batches(utterances, lambda utterance: 1 + len(utterance[0]), _BATCH_FRAMES)
    shard_stats = map_threads(
        GmmScorer([gmm]).accumulate_stats, shards, validate_thread_count(num_threads)
    )
    stats = sum(shard_stats, GmmStats.zeros(gmm.num_gaussians, gmm.dim))
    total_occupancy = stats.occupancy.sum()
    if not total_occupancy:
        raise make_empty_table_error(feats_rspecifier)
    with open_output(stats_out) as stream:
        stream.write(encode_gmm_stats(stats, update_flags, binary))
    logger.info(
        "The average log-likelihood is %.4f per frame, over %.0f frames.",
        stats.log_likelihood / total_occupancy,
        total_occupancy,
    )


@protect_inputs()
def gmm_global_get_frame_likes(
    model_in: GmmFile,
    feats_rspecifier: FeatsRspecifier,
    likes_wspecifier: Annotated[str, "output log-likelihoods, a vector per utterance"],
    *,
    average: Annotated[bool, "write each utterance's mean instead of a vector"] = False,
    gselect: GselectRspecifier = "",
    num_threads: ThreadCount = 0,
) -> None:
    """Write the log-likelihood of each frame under a diagonal GMM."""
    gmm = read_location(model_in, read_gmm)
    scorer = GmmScorer([gmm])

    def score_utterance(utterance: _ScorerInput) -> Record:
        frames, _, gaussian_indices = utterance
        frame_scores: Floats = scorer.compute_log_likelihoods(frames, gaussian_indices)[0]
        if average and not len(frame_scores):
            raise PyaccentError("the utterance has no frames to average. Drop this key.")
        return float(frame_scores.mean(dtype=float)) if average else frame_scores

    table = _read_scorer_inputs(gmm, feats_rspecifier, "", gselect)
    records = map_records(
        score_utterance, table, lambda utterance: len(utterance[0]), _BATCH_FRAMES, num_threads
    )
    write_records(records, likes_wspecifier, feats_rspecifier)


def _read_scorer_inputs(
    gmm: DiagGmm, feats_rspecifier: str, weights_rspecifier: str, gselect_rspecifier: str
) -> Iterator[tuple[str, _ScorerInput]]:
    """Yield each utterance's key and input, checked against `gmm`. An empty rspecifier is None."""
    get_weights = open_frame_weights(weights_rspecifier)
    gselect_table = None
    if gselect_rspecifier:
        gselect_table = RandomAccessTable(gselect_rspecifier, read_integer_lists)
    for key, frames in read_table(feats_rspecifier, read_features):
        gaussian_indices = None
        with add_error_context(f"{feats_rspecifier}: {key}"):
            if len(frames):
                gmm.require_features(frames)
            weights = get_weights(key, len(frames))
            if weights is not None:
                weights = weights.astype(np.float32)
            if gselect_table and len(frames):
                gaussian_indices = _pad_gselect(gselect_table[key], len(frames), gmm.num_gaussians)
        yield key, (frames, weights, gaussian_indices)


def _pad_gselect(index_lists: list[Ints], frame_count: int, gaussian_count: int) -> Ints:
    """Stack `index_lists` as (frames, longest list), padding short ones with their own indices."""
    if len(index_lists) == frame_count and all(map(len, index_lists)):
        width = max(map(len, index_lists))
        indices = np.array(
            [row if len(row) == width else np.resize(row, width) for row in index_lists]
        )
        if 0 <= indices.min() <= indices.max() < gaussian_count:
            return indices
    raise PyaccentError(
        f"--gselect does not fit these frames and this model: expected {frame_count} non-empty "
        f"lists of indices below {gaussian_count}. Run gmm-gselect again."
    )

"""Maximum mutual information training of the accent GMMs (Choueiter et al., section 4).

Whole training utterances are classified almost perfectly, so their numerator and denominator
statistics would cancel. The objective is therefore the log posterior of the true accent over
chunks of a few seconds, each scored by its mean log-likelihood. Accents have equal weight,
and each speaker's weight is capped.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.labels import get_accent_indices
from pyaccent.accent.shards import GmmShard, make_gmm_shards
from pyaccent.accent.systems import score_utterances
from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError
from pyaccent.frontend.features import Features
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import update_ebw, update_ebw_weights
from pyaccent.log import logger
from pyaccent.metrics.classification import compute_accuracies
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import IterationCheckpoint

MMI_PROGRESS_COLUMNS = (
    "iteration objective train_accuracy train_balanced dev_accuracy dev_balanced".split()
)
_MIN_ACCENT_POSTERIOR = 0.01  # competing accents below this add no statistics
_GAUSSIAN_BEAM_BITS = 10  # nor do Gaussians this far below a frame's best


@dataclass(frozen=True)
class AccentMmiOptions:
    iters: Annotated[int, "extended Baum-Welch (EBW) iterations"] = 8
    e: Annotated[float, "EBW constant E: D is at least E times the denominator occupancy"] = 2.0
    tau: Annotated[float, "frames added to EBW's D, to stabilise low-occupancy Gaussians"] = 0.0
    chunk_frames: Annotated[int, "length in frames of the chunks that are classified"] = 250
    scale: Annotated[float, "acoustic scale on a chunk's mean log-likelihood"] = 3.0
    update_weights: Annotated[bool, "update mixture weights too"] = False

    def __post_init__(self) -> None:
        require_between(self, 0, 1000, "iters")
        require_between(self, 0, 1000, "e", "scale", exclusive_minimum=True)
        require_between(self, 0, 1e6, "tau")
        require_between(self, 1, 10_000, "chunk_frames")


@dataclass(frozen=True)
class AccentMmiResult:
    models: AccentGmms  # of the last iteration
    progress_rows: list[list[object]]  # one per iteration, with MMI_PROGRESS_COLUMNS
    dev_scores: dict[str, Floats]  # of `models`, (accents,) by utterance id


@dataclass(frozen=True)
class _AccentMmiStats:
    """One shard's zeroth-, first- and second-order sums, before the accent's weight is applied."""

    numerator: Floats  # (order, 2 dim + 1), of the shard's accent
    denominator: Floats  # (accents, order, 2 dim + 1)
    objective: float  # summed over frames
    predictions: list[int]  # the best accent index of each whole utterance


def run_accent_mmi(
    models: AccentGmms,
    groups: Sequence[Features],
    dev: Features,
    options: AccentMmiOptions,
    jobs: Jobs,
) -> AccentMmiResult:
    """Run `options.iters` checkpointed EBW updates, and evaluate before each and after the last.

    `groups` has each accent's training features, projected by HLDA and in model order. `dev` is
    labelled and unprojected.
    """
    dev_accents = [utterance.accent for utterance in dev.utterances]
    dev_labels = np.array(get_accent_indices(models.accents, dev_accents))
    is_modelled = dev_labels >= 0
    if not is_modelled.any():
        raise PyaccentError(f"{dev.path} has none of the models' accents. Check its utt2lang.")
    dev_speakers = np.array([utterance.speaker for utterance in dev.utterances])
    frame_counts = np.array([group.weighted_frame_count for group in groups])
    accent_weights = frame_counts.mean() / frame_counts
    shards = make_gmm_shards(groups)
    train_labels = np.array([index for index, shard in shards for _ in shard.utterances])
    train_speakers = [utterance.speaker for _, shard in shards for utterance in shard.utterances]

    checkpoint = IterationCheckpoint("MMI", (models, list[list[object]]()))
    models, progress_rows = checkpoint.state
    for iteration in range(checkpoint.completed_count, options.iters + 1):
        will_update = iteration < options.iters
        accumulate = functools.partial(_accumulate_mmi_stats, models.scorer, options, will_update)
        numerators, denominators = np.zeros((2, *models.scorer.sums_shape))
        objective = 0.0
        train_predictions = []
        shard_stats = jobs.map(accumulate, shards, f"MMI {iteration}")
        for (accent_index, _), stats in zip(shards, shard_stats, strict=True):
            weight = accent_weights[accent_index]
            numerators[accent_index] += weight * stats.numerator
            denominators += weight * stats.denominator
            objective += weight * stats.objective / frame_counts.sum()
            train_predictions += stats.predictions

        dev_scores = dict(score_utterances(models, dev, jobs))
        is_dev_correct = dev_labels == np.array([row.argmax() for row in dev_scores.values()])
        percentages = [
            *compute_accuracies(train_labels, train_labels == train_predictions, train_speakers),
            *compute_accuracies(
                dev_labels[is_modelled], is_dev_correct[is_modelled], dev_speakers[is_modelled]
            ),
        ]
        logger.info(
            "MMI %d: objective %.4f; accuracy %.1f%% on train (%.1f%% balanced), "
            "%.1f%% on dev (%.1f%% balanced)",
            iteration,
            objective,
            *percentages,
        )
        formatted_percentages = [f"{percentage:.2f}" for percentage in percentages]
        progress_rows.append([iteration, f"{objective:.5f}", *formatted_percentages])
        if will_update:
            models = _update_gmms(models, numerators, denominators, options)
            checkpoint.finish_iteration((models, progress_rows))
    return AccentMmiResult(models, progress_rows, dev_scores)


def _accumulate_mmi_stats(
    scorer: GmmScorer, options: AccentMmiOptions, needs_sums: bool, shard: GmmShard
) -> _AccentMmiStats:
    """Score `shard` in chunks under all accents. The sums stay zero unless `needs_sums`."""
    true_accent, features = shard
    accent_count = scorer.shape[0]
    numerator = scorer.allocate_sums(1)[0]
    denominator = scorer.allocate_sums(accent_count)
    objective = 0.0
    predictions = []
    for utterance, frames in features:
        utterance_log_likelihoods = np.zeros(accent_count)
        for chunk in scorer.score_tiles(frames, tile_frames=options.chunk_frames):
            frame_count = len(chunk.moments)
            log_likelihoods = chunk.log_likelihoods.sum(axis=0, dtype=float)
            utterance_log_likelihoods += log_likelihoods
            scores = options.scale * log_likelihoods / frame_count
            log_posteriors = scores - np.logaddexp.reduce(scores)
            objective += utterance.weight * log_posteriors[true_accent] * frame_count
            if needs_sums:
                weights = utterance.weight * _prune_posteriors(np.exp(log_posteriors), true_accent)
                chunk.accumulate_into(numerator, true_accent, utterance.weight, _GAUSSIAN_BEAM_BITS)
                for accent in np.flatnonzero(weights).tolist():
                    chunk.accumulate_into(
                        denominator[accent], accent, weights[accent], _GAUSSIAN_BEAM_BITS
                    )
        predictions.append(int(utterance_log_likelihoods.argmax()))
    return _AccentMmiStats(numerator, denominator, objective, predictions)


def _prune_posteriors(posteriors: Floats, true_accent: int) -> Floats:
    """Zero the negligible `posteriors`, (accents,), except that of `true_accent`, and renormalise.

    The threshold is at most a tenth of the best posterior, so that some survive among many accents.
    """
    is_kept = posteriors >= min(_MIN_ACCENT_POSTERIOR, posteriors.max() / 10)
    is_kept[true_accent] = True
    return (posteriors * is_kept / (posteriors @ is_kept)).astype(np.float32)


def _update_gmms(
    models: AccentGmms, numerators: Floats, denominators: Floats, options: AccentMmiOptions
) -> AccentGmms:
    """Apply one EBW update, from sums of shape (accents, order, 2 dim + 1)."""
    gmms = []
    for index, gmm in enumerate(models.gmms):
        numerator = models.scorer.convert_to_stats(numerators[index])
        denominator = models.scorer.convert_to_stats(denominators[index])
        gmm = update_ebw(gmm, numerator, denominator, options.e, options.tau)
        if options.update_weights:
            gmm = update_ebw_weights(gmm, numerator, denominator)
        gmms.append(gmm)
    return replace(models, gmms=gmms)

"""Viterbi training of GMM-HMMs by maximum likelihood, with realignment and mixture splitting."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.speaker_adaptation import get_silence_pdf_mask
from pyaccent.asr.training_passes import (
    accumulate_model_stats,
    align_training_set,
    update_speaker_transforms,
)
from pyaccent.gmm.am_diag_gmm import AmDiagGmm, get_split_targets
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.update import update_ml
from pyaccent.hmm.model import AcousticModel
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.resume import IterationCheckpoint
from pyaccent.tree.model import ContextDependency

_MIN_VARIANCE_FRACTION = 0.01  # of the global variance
_MIN_GAUSSIAN_OCCUPANCY = 10  # frames; a Gaussian with fewer is removed
_MIN_FRAMES_PER_SPLIT_GAUSSIAN = 20
_OCCUPANCY_POWER = 0.25  # as Kaldi's --power
_SPLITTING_FRACTION = 0.75  # of the iterations, during which the number of Gaussians increases


@dataclass(frozen=True)
class MixtureOptions:
    max_per_state: Annotated[int, "maximum number of Gaussians in a non-silence state"] = 32
    silence_gaussians: Annotated[
        int, "Gaussians of the total to reserve for silence; 0 allocates them by occupancy"
    ] = 0
    variance_floor: Annotated[float, "as a fraction of the mean variance of all Gaussians"] = 0.9

    def __post_init__(self) -> None:
        require_between(self, 1, 10_000, "max_per_state")
        require_between(self, 0, 100_000, "silence_gaussians")
        require_between(self, 0, 2, "variance_floor")


@dataclass(frozen=True)
class TrainingSchedule:
    """Iterations count from 0. Realignment and CMLLR estimation precede those that are listed."""

    num_iters: int
    target_gaussians: int
    realign_iters: Container[int]
    cmllr_iters: Container[int] = ()


def run_viterbi_training(
    training_set: TrainingSet,
    model: AcousticModel,
    tree: ContextDependency,
    schedule: TrainingSchedule,
    options: MixtureOptions,
) -> AcousticModel:
    """Train `model`, starting from the cached alignments, and return the final model.

    `training_set` is left with the alignments of the final model.
    """
    rng = np.random.default_rng(0)
    initial_gaussians = model.am_gmm.gaussians.num_gaussians
    added_gaussians = schedule.target_gaussians - initial_gaussians
    is_silence = get_silence_pdf_mask(model.transition_model, training_set.lang.silence_phone_ids)
    splitting_iters = max(1, round(_SPLITTING_FRACTION * schedule.num_iters))

    # A checkpoint stores no alignments, but the model and transforms that reproduce them.
    alignment_inputs: tuple[AcousticModel, dict[str, Floats]] | None = None
    checkpoint = IterationCheckpoint(
        "Training", (model, training_set.transforms, alignment_inputs, rng, 0.0)
    )
    model, transforms, alignment_inputs, rng, log_likelihood = checkpoint.state
    if alignment_inputs:
        previous_model, training_set.transforms = alignment_inputs
        align_training_set(training_set, previous_model, tree)
    training_set.transforms = transforms

    for iteration in range(checkpoint.completed_count, schedule.num_iters):
        if iteration in schedule.realign_iters:
            align_training_set(training_set, model, tree)
            alignment_inputs = model, training_set.transforms
        if iteration in schedule.cmllr_iters:
            update_speaker_transforms(training_set, model)
        stats = accumulate_model_stats(training_set, model)
        occupancy = stats.gmm_stats.occupancy
        am_gmm = estimate_am_gmm(model.am_gmm, stats.gmm_stats, options)
        am_gmm = am_gmm.remove_low_count_gaussians(occupancy, _MIN_GAUSSIAN_OCCUPANCY)
        if iteration < min(splitting_iters, schedule.num_iters - 1):
            num_gaussians = initial_gaussians + added_gaussians * (iteration + 1) / splitting_iters
            target_fraction = num_gaussians / schedule.target_gaussians
            split_targets = _allocate_gaussians(
                model.am_gmm.sum_by_pdf(occupancy),
                is_silence,
                num_gaussians,
                target_fraction,
                options,
            )
            am_gmm = am_gmm.split_gaussians(split_targets, rng)
        model = AcousticModel(
            model.transition_model.estimate_probabilities(stats.transition_counts), am_gmm
        )
        log_likelihood = stats.gmm_stats.log_likelihood / occupancy.sum()
        logger.debug(
            "iteration %d: log-likelihood %.3f, %d Gaussians",
            iteration,
            log_likelihood,
            len(occupancy),
        )
        checkpoint.finish_iteration(
            (model, training_set.transforms, alignment_inputs, rng, log_likelihood)
        )
    align_training_set(training_set, model, tree)
    logger.info(
        "%d states, %d Gaussians; log-likelihood %.2f per frame.",
        len(model.am_gmm),
        model.am_gmm.gaussians.num_gaussians,
        log_likelihood,
    )
    return model


def _allocate_gaussians(
    pdf_occupancy: Floats,
    is_silence: Mask,
    num_gaussians: float,
    target_fraction: float,
    options: MixtureOptions,
) -> Ints:
    """Divide `num_gaussians` among the pdfs, in proportion to a power of their occupancy.

    Silence gets `target_fraction` of `options.silence_gaussians`, if that is not 0.
    """
    weights = pdf_occupancy**_OCCUPANCY_POWER
    limits = pdf_occupancy / _MIN_FRAMES_PER_SPLIT_GAUSSIAN
    limits = np.where(is_silence, limits, np.minimum(limits, options.max_per_state))
    if not options.silence_gaussians:
        return get_split_targets(int(num_gaussians), weights, limits)
    targets = np.empty(len(weights), int)
    silence_total = int(target_fraction * options.silence_gaussians)
    targets[is_silence] = get_split_targets(
        silence_total, pdf_occupancy[is_silence], limits[is_silence]
    )
    is_speech = ~is_silence
    speech_total = int(num_gaussians) - targets[is_silence].sum()
    targets[is_speech] = get_split_targets(speech_total, weights[is_speech], limits[is_speech])
    return targets


def _estimate_global_gaussian(stats: GmmStats) -> DiagGmm:
    """Return a single Gaussian with the mean and variance of all the frames in `stats`."""
    frame_count = stats.occupancy.sum()
    mean = stats.mean_accumulator.sum(axis=0, keepdims=True) / frame_count
    mean_square = stats.variance_accumulator.sum(axis=0, keepdims=True) / frame_count
    return DiagGmm(np.ones(1), mean, np.maximum(mean_square - mean**2, 1e-6))


def estimate_am_gmm(am_gmm: AmDiagGmm, stats: GmmStats, options: MixtureOptions) -> AmDiagGmm:
    """Return `am_gmm` after the maximum-likelihood update (M step) from `stats`.

    Variances are floored at `options.variance_floor` times their occupancy-weighted mean, because
    narrow Gaussians overfit the training speakers.
    """
    min_variances = _MIN_VARIANCE_FRACTION * _estimate_global_gaussian(stats).variances
    gaussians = update_ml(am_gmm.gaussians, stats, min_variances)
    floor = options.variance_floor * (stats.occupancy @ gaussians.variances) / stats.occupancy.sum()
    return am_gmm.replace_gaussians(
        replace(gaussians, variances=np.maximum(gaussians.variances, floor))
    )


def init_single_gaussians(pdf_stats: GmmStats, options: MixtureOptions) -> AmDiagGmm:
    """Return one Gaussian for each row of `pdf_stats`. An empty row gets the global Gaussian."""
    flat_start = AmDiagGmm.from_gmms(
        [_estimate_global_gaussian(pdf_stats)] * len(pdf_stats.occupancy)
    )
    return estimate_am_gmm(flat_start, pdf_stats, options)

"""Triphone training: HLDA, tree building, and speaker-adaptive training (SAT)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.asr.shards import TrainingSet, TrainingShard
from pyaccent.asr.speaker_adaptation import convert_alignment_to_posteriors
from pyaccent.asr.training_passes import (
    accumulate_model_stats,
    sum_moments_by_pdf,
    update_speaker_transforms,
)
from pyaccent.asr.viterbi_training import (
    MixtureOptions,
    TrainingSchedule,
    estimate_am_gmm,
    init_single_gaussians,
)
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from pyaccent.gmm.moments import compute_moments, convert_moments_to_stats
from pyaccent.hmm.alignment import convert_alignment, get_frame_contexts
from pyaccent.hmm.model import AcousticModel
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.options import require_between
from pyaccent.transform.hlda import ClassStats, estimate_hlda
from pyaccent.tree.build import TRIPHONE_CENTRAL_POSITION, TRIPHONE_CONTEXT_WIDTH, TreeStats
from pyaccent.tree.model import ContextDependency

# The default model size grows with the data, up to the size in the paper.
_FRAMES_PER_STATE = 1000
_FRAMES_PER_GAUSSIAN = 100
_MAX_DEFAULT_STATES = 11_600
_MAX_DEFAULT_GAUSSIANS = 360_000

_DELTA_WINDOW_FRAMES = 2
_HLDA_ITERS = 8
_HLDA_SMOOTHING_FRAMES = 200
_MAX_HLDA_CLASSES = 1500

# When to realign and to re-estimate CMLLR, as fractions of the number of iterations.
_REALIGN_FRACTIONS = (0.3, 0.6)
_CMLLR_FRACTIONS = (0.1, 0.3, 0.6)


@dataclass(frozen=True)
class TriphoneOptions:
    states: Annotated[int, "number of tied states; 0 gives one per 10 s of audio"] = 0
    gaussians: Annotated[int, "total number of Gaussians; 0 gives one per second of audio"] = 0
    same_size: Annotated[bool, "take --states and --gaussians from the model in <ali-dir>"] = False
    iters: Annotated[int, "number of training iterations"] = 16
    min_count: Annotated[int, "minimum number of frames on each side of a tree split"] = 50
    sat: Annotated[bool, "train speaker-adaptively, with a CMLLR transform per speaker"] = False
    deltas: Annotated[int, "order of the delta features to append"] = 2
    norm_vars: Annotated[bool, "normalise each speaker's variances as well as their means"] = True
    splice: Annotated[int, "frames to splice on each side for HLDA; 0 uses deltas instead"] = 0
    dim: Annotated[int, "feature dimension after HLDA, with --splice"] = 40
    mixtures: MixtureOptions = MixtureOptions()

    def __post_init__(self) -> None:
        require_between(self, 0, 1e7, "states", "gaussians", "min_count")
        require_between(self, 1, 1000, "iters", "dim")
        require_between(self, 0, 10, "splice", "deltas")


def estimate_feature_pipeline(
    training_set: TrainingSet, transition_model: TransitionModel, options: TriphoneOptions
) -> FeaturePipeline:
    """Return a pipeline with deltas or, if `options.splice` is set, with splicing and HLDA.

    HLDA replaces the cached features. Its classes are the aligned pdfs of `transition_model`.
    """
    delta_pipeline = FeaturePipeline(
        norm_vars=options.norm_vars, deltas=(options.deltas, _DELTA_WINDOW_FRAMES)
    )
    if not options.splice:
        return delta_pipeline.match_feature_type(training_set.speech_data.features)
    splice_pipeline = replace(delta_pipeline, context=(options.splice, options.splice))
    training_set.cache_features(splice_pipeline)
    stats = _accumulate_hlda_stats(training_set, transition_model)
    dim = min(options.dim, stats.mean_accumulator.shape[1])
    projection, _ = estimate_hlda(stats, dim, _HLDA_ITERS, _HLDA_SMOOTHING_FRAMES)
    return replace(splice_pipeline, projection=projection)


def _accumulate_hlda_stats(
    training_set: TrainingSet, transition_model: TransitionModel
) -> ClassStats:
    """Accumulate in this process, because a shard's statistics are larger than its frames."""
    # Each class has a full covariance, so in a large tree consecutive pdfs share a class.
    max_pdf_id = transition_model.pdf.max()
    pdfs_per_class = 1 + max_pdf_id // _MAX_HLDA_CLASSES
    shard_results = training_set.map_shards(
        "Estimating HLDA",
        _load_labelled_frames,
        transition_model,
        training_set.lang.silence_phone_ids,
        pdfs_per_class,
    )
    features, class_ids = next(shard_results)
    stats = ClassStats.from_frames(features, class_ids, max_pdf_id // pdfs_per_class + 1)
    for features, class_ids in shard_results:
        stats.accumulate_frames(features, class_ids)
    return stats


def _load_labelled_frames(
    transition_model: TransitionModel,
    silence_phones: Sequence[int],
    pdfs_per_class: int,
    shard: TrainingShard,
) -> tuple[Floats, Ints]:
    """Return the aligned frames of `shard`, with silence subsampled, and their HLDA classes."""
    posteriors = convert_alignment_to_posteriors(
        transition_model, silence_phones, shard.load_alignment()
    )
    return shard.load_features()[posteriors.frame_indices], posteriors.pdf_ids // pdfs_per_class


def choose_model_size(
    training_set: TrainingSet, previous_model: AcousticModel, options: TriphoneOptions
) -> tuple[int, int]:
    """Return the target numbers of tied states and of Gaussians."""
    if options.same_size:
        return len(previous_model.am_gmm), previous_model.am_gmm.gaussians.num_gaussians
    # Augmented copies of a recording, such as speed-perturbed ones, count less than new speech.
    original_ids = list(training_set.speech_data.data.get_table("utt2uniq").values()) or [""]
    unique_fraction = len(set(original_ids)) / len(original_ids)
    frame_count = int(training_set.num_frames * unique_fraction**0.5)
    default_states = min(frame_count // _FRAMES_PER_STATE, _MAX_DEFAULT_STATES)
    default_gaussians = min(frame_count // _FRAMES_PER_GAUSSIAN, _MAX_DEFAULT_GAUSSIANS)
    return options.states or default_states, options.gaussians or default_gaussians


def make_triphone_schedule(options: TriphoneOptions, num_gaussians: int) -> TrainingSchedule:
    """Return a schedule with two realignments and, for SAT, three CMLLR estimations."""
    realign_iters = {round(options.iters * fraction) for fraction in _REALIGN_FRACTIONS}
    cmllr_iters = {round(options.iters * fraction) for fraction in _CMLLR_FRACTIONS}
    return TrainingSchedule(
        options.iters, num_gaussians, realign_iters, cmllr_iters if options.sat else ()
    )


def init_speaker_transforms(
    training_set: TrainingSet, transition_model: TransitionModel, options: MixtureOptions
) -> None:
    """Estimate CMLLR transforms against one Gaussian for each pdf of the cached alignments.

    The model that made those alignments cannot be used, since it may have had other features.
    """
    moments = training_set.sum_over_shards(
        "Initialising CMLLR", sum_moments_by_pdf, transition_model
    )
    am_gmm = init_single_gaussians(convert_moments_to_stats(moments), options)
    update_speaker_transforms(training_set, AcousticModel(transition_model, am_gmm))


def accumulate_tree_stats(
    training_set: TrainingSet, transition_model: TransitionModel
) -> TreeStats:
    """Sum the moments of each (triphone, pdf class), as Kaldi's acc-tree-stats does."""
    return training_set.sum_over_shards(
        "Accumulating tree statistics",
        _accumulate_shard_tree_stats,
        transition_model,
        training_set.lang.silence_phone_ids,
    )


def _accumulate_shard_tree_stats(
    transition_model: TransitionModel, silence_phones: Sequence[int], shard: TrainingShard
) -> TreeStats:
    frame_indices, transition_ids = shard.load_aligned_frames()
    utterance_offsets = np.searchsorted(frame_indices, shard.frame_offsets)
    contexts = get_frame_contexts(
        transition_model,
        transition_ids,
        utterance_offsets,
        TRIPHONE_CONTEXT_WIDTH,
        TRIPHONE_CENTRAL_POSITION,
    )
    # Silence is context-independent: its neighbours are set to 0.
    is_silence = np.isin(contexts[:, TRIPHONE_CENTRAL_POSITION], silence_phones)
    contexts[is_silence] *= np.arange(TRIPHONE_CONTEXT_WIDTH) == TRIPHONE_CENTRAL_POSITION
    events = np.column_stack([contexts, transition_model.pdf_class[transition_ids]])
    return TreeStats.from_events(events, compute_moments(shard.load_features()[frame_indices]))


def init_triphone_model(
    training_set: TrainingSet,
    previous_transitions: TransitionModel,
    tree: ContextDependency,
    tree_stats: TreeStats,
    options: MixtureOptions,
) -> AcousticModel:
    """Return a single-Gaussian model for `tree`, and convert the cached alignments to it."""
    transition_model = TransitionModel.from_tree(training_set.lang.topology, tree)
    am_gmm = init_single_gaussians(convert_moments_to_stats(tree_stats.sum_by_pdf(tree)), options)
    training_set.sum_over_shards(
        "Converting alignments",
        _convert_shard_alignment,
        previous_transitions,
        transition_model,
        tree,
    )
    return AcousticModel(transition_model, am_gmm)


def _convert_shard_alignment(
    old_transitions: TransitionModel,
    new_transitions: TransitionModel,
    new_tree: ContextDependency,
    shard: TrainingShard,
) -> int:
    """Convert the cached alignment, as Kaldi's convert-ali does. Return the aligned frame count."""
    alignment = shard.load_alignment()
    frame_indices = np.flatnonzero(alignment)
    utterance_offsets = np.searchsorted(frame_indices, shard.frame_offsets)
    alignment[frame_indices] = convert_alignment(
        alignment[frame_indices], utterance_offsets, old_transitions, new_transitions, new_tree
    )
    shard.save_alignment(alignment)
    return len(frame_indices)


def estimate_alignment_model(
    training_set: TrainingSet, sat_model: AcousticModel, options: MixtureOptions
) -> AcousticModel:
    """Return final.alimdl: `sat_model` re-estimated in one pass on the features without CMLLR."""
    stats = accumulate_model_stats(training_set, sat_model, use_unadapted_features=True)
    return replace(sat_model, am_gmm=estimate_am_gmm(sat_model.am_gmm, stats.gmm_stats, options))

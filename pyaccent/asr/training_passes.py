"""Parallel passes over a training set: accumulation, forced alignment and CMLLR estimation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.asr.shards import TrainingSet, TrainingShard
from pyaccent.asr.speaker_adaptation import (
    MIN_ADAPTATION_FRAMES,
    convert_alignment_to_posteriors,
    estimate_speaker_transform,
)
from pyaccent.decoder.align import ForcedAligner
from pyaccent.errors import PyaccentError
from pyaccent.gmm.model import GmmStats
from pyaccent.gmm.moments import compute_moments, sum_rows_by_group
from pyaccent.hmm.model import AcousticModel
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.lang.directory import PronunciationTable
from pyaccent.log import logger
from pyaccent.transform.affine_stats import AffineTransformStats
from pyaccent.transform.cmllr import accumulate_cmllr_stats, compute_cmllr_prior_stats
from pyaccent.tree.model import ContextDependency


@dataclass(frozen=True)
class AcousticModelStats:
    """The sufficient statistics for one maximum-likelihood update of an acoustic model."""

    gmm_stats: GmmStats
    transition_counts: Floats  # by transition id

    def __add__(self, other: AcousticModelStats) -> AcousticModelStats:
        return AcousticModelStats(
            self.gmm_stats + other.gmm_stats, self.transition_counts + other.transition_counts
        )


def accumulate_model_stats(
    training_set: TrainingSet,
    model: AcousticModel,
    speakers: set[str] | None = None,
    use_unadapted_features: bool = False,
) -> AcousticModelStats:
    """Accumulate statistics from the current alignments of `speakers` (default: all).

    With `use_unadapted_features`, the Gaussian posteriors come from the features after CMLLR and
    the statistics from those before it, as in Kaldi's gmm-acc-stats-twofeats.
    """
    return training_set.sum_over_shards(
        "Accumulating statistics",
        _accumulate_shard_stats,
        model,
        speakers,
        use_unadapted_features,
        speakers=speakers,
    )


def _accumulate_shard_stats(
    model: AcousticModel,
    speakers: set[str] | None,
    use_unadapted_features: bool,
    shard: TrainingShard,
) -> AcousticModelStats:
    frame_indices, transition_ids = shard.load_aligned_frames()
    if speakers is not None:
        utterance_mask = [speaker in speakers for speaker in shard.speaker_ids]
        is_selected = np.repeat(utterance_mask, np.diff(shard.frame_offsets))[frame_indices]
        frame_indices = frame_indices[is_selected]
        transition_ids = transition_ids[is_selected]
    features = shard.load_features()
    model.require_features(features)
    unadapted_features = shard.load_unadapted_features() if use_unadapted_features else None
    pdf_ids = model.transition_model.pdf[transition_ids]
    gmm_stats = model.scorer.accumulate_stats(
        features, frame_indices, pdf_ids, stats_features=unadapted_features
    )
    transition_counts = np.bincount(transition_ids, minlength=len(model.transition_model))
    return AcousticModelStats(gmm_stats, transition_counts.astype(float))


def count_pdf_frames(training_set: TrainingSet, transition_model: TransitionModel) -> Floats:
    """Return each pdf's number of frames in the current alignments, as in Kaldi's final.occs."""
    counts = np.zeros(transition_model.pdf.max() + 1)
    for shard in training_set.shards:
        _, transition_ids = shard.load_aligned_frames()
        counts += np.bincount(transition_model.pdf[transition_ids], minlength=len(counts))
    return counts


def sum_moments_by_pdf(transition_model: TransitionModel, shard: TrainingShard) -> Floats:
    """Return the (num_pdfs, 2 * dim + 1) sums of [x, x², 1] over each pdf's aligned frames."""
    frame_indices, transition_ids = shard.load_aligned_frames()
    moments = compute_moments(shard.load_features())
    num_pdfs = transition_model.pdf.max() + 1
    return sum_rows_by_group(moments, frame_indices, transition_model.pdf[transition_ids], num_pdfs)


def align_training_set(
    training_set: TrainingSet,
    model: AcousticModel,
    tree: ContextDependency,
    pronunciations: PronunciationTable | None = None,
) -> None:
    """Replace the cached alignments by Viterbi alignments under `model`.

    `pronunciations` defaults to the lexicon of the set's lang directory.
    """
    pronunciations = pronunciations or training_set.lang.pronunciations
    frame_count = training_set.sum_over_shards(
        "Aligning", _align_shard, model, tree, pronunciations
    )
    if not frame_count:
        raise PyaccentError(
            f"no utterance of {training_set.speech_data.data.path} could be aligned. Check that "
            "its transcripts match its audio."
        )


def _align_shard(
    model: AcousticModel,
    tree: ContextDependency,
    pronunciations: PronunciationTable,
    shard: TrainingShard,
) -> int:
    """Align `shard`, save the alignment, and return the number of aligned frames."""
    aligner = ForcedAligner(model, tree, pronunciations, shard.word_ids)
    features = shard.load_features()
    utterance_alignments = [
        aligner.align_transcript(index, features[frames])
        for index, frames in enumerate(shard.get_utterance_slices())
    ]
    alignment = np.concatenate(utterance_alignments)
    shard.save_alignment(alignment)
    return int(np.count_nonzero(alignment))


def update_speaker_transforms(training_set: TrainingSet, model: AcousticModel) -> None:
    """Re-estimate `training_set.transforms`, by CMLLR from the current alignments.

    A speaker with fewer than `MIN_ADAPTATION_FRAMES` frames gets the identity.
    """
    prior_stats = compute_cmllr_prior_stats(model.am_gmm.gaussians)
    last_shard_index = {
        speaker: index
        for index, shard in enumerate(training_set.shards)
        for speaker in shard.speaker_ids
    }
    pending_stats: dict[str, AffineTransformStats] = {}
    transforms = {}
    identity_count = 0
    shard_results = training_set.map_shards(
        "Estimating CMLLR", _accumulate_speaker_stats, model, training_set.lang.silence_phone_ids
    )
    for shard_index, speaker_stats in enumerate(shard_results):
        for speaker, stats in speaker_stats:
            previous = pending_stats.get(speaker)
            pending_stats[speaker] = stats if previous is None else stats + previous
        # A speaker's statistics are released after their last shard, to bound memory.
        finished = [name for name in pending_stats if last_shard_index[name] == shard_index]
        for speaker in finished:
            stats = pending_stats.pop(speaker)
            initial_transform = training_set.transforms.get(speaker)
            transforms[speaker] = estimate_speaker_transform(stats, prior_stats, initial_transform)
            identity_count += stats.occupancy < MIN_ADAPTATION_FRAMES
    training_set.transforms = transforms
    logger.debug(
        "%d of %d speakers have under %d frames, and get the identity transform.",
        identity_count,
        len(transforms),
        MIN_ADAPTATION_FRAMES,
    )


def _accumulate_speaker_stats(
    model: AcousticModel, silence_phones: Sequence[int], shard: TrainingShard
) -> list[tuple[str, AffineTransformStats]]:
    """Return (speaker, CMLLR statistics) for each run of utterances by one speaker."""
    features = shard.load_unadapted_features()
    alignment = shard.load_alignment()
    speaker_stats = []
    for speaker, frames in shard.iter_speaker_slices():
        posteriors = convert_alignment_to_posteriors(
            model.transition_model, silence_phones, alignment[frames]
        )
        transform = shard.transforms.get(speaker)
        stats = accumulate_cmllr_stats(model.scorer, features[frames], posteriors, transform)
        speaker_stats.append((speaker, stats))
    return speaker_stats

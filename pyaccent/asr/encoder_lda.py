"""LDA of a neural encoder's hidden layers, with the HMM states of base phones as classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.asr.speaker_adaptation import convert_alignment_to_posteriors, map_pdfs_to_base_phones
from pyaccent.feat.frames import FrameOptions
from pyaccent.frontend.encoding import get_encoder_positions
from pyaccent.frontend.features import Features
from pyaccent.frontend.layer_archive import read_features_with_layers
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.transform.hlda import compute_lda_transform

_MAX_STATES_PER_PHONE = 100


@dataclass(frozen=True)
class EncoderLdaStats:
    class_sums: Floats  # (num_classes, dim + 1): the sums of [x, 1]
    scatter: Floats  # (dim, dim): the sum of x xᵀ over all classes

    def __add__(self, other: EncoderLdaStats) -> EncoderLdaStats:
        return EncoderLdaStats(self.class_sums + other.class_sums, self.scatter + other.scatter)


def accumulate_encoder_lda_stats(
    layer_locations: dict[str, str],
    frame_options: FrameOptions,
    transition_model: TransitionModel,
    silence_phones: list[int],
    task: tuple[Features, dict[str, Ints]],
) -> EncoderLdaStats:
    """Accumulate the encoder frames of `task`, which is some utterances and their alignments.

    `layer_locations` is layers.scp. `frame_options` gives the timing of the aligned frames.
    """
    features, alignments = task
    base_phone_ids = map_pdfs_to_base_phones(transition_model)[transition_model.pdf]
    state_keys = base_phone_ids * _MAX_STATES_PER_PHONE + transition_model.hmm_state
    _, transition_to_class = np.unique(state_keys, return_inverse=True)
    frame_blocks = []
    class_blocks = []
    for utterance, _, hidden in read_features_with_layers(features, layer_locations):
        # Resample the alignment to the encoder's frame rate.
        alignment = alignments[utterance.key]
        positions = get_encoder_positions(frame_options, len(alignment))
        nearest_frames = np.searchsorted(positions, np.arange(len(hidden)) - 0.25)
        alignment = alignment.take(nearest_frames, mode="clip")
        frame_indices = convert_alignment_to_posteriors(
            transition_model, silence_phones, alignment
        ).frame_indices
        frame_blocks.append(hidden[frame_indices])
        class_blocks.append(transition_to_class[alignment[frame_indices]])
    frames = np.concatenate(frame_blocks)
    one_hot = np.eye(transition_to_class.max() + 1, dtype="f4")[np.concatenate(class_blocks)]
    class_sums = np.column_stack([one_hot.T @ frames, one_hot.sum(axis=0)])
    return EncoderLdaStats(class_sums.astype(float), (frames.T @ frames).astype(float))


def estimate_encoder_lda(stats: EncoderLdaStats, max_dim: int, shrinkage: float) -> Floats:
    """Return an (output_dim, input_dim + 1) affine transform, which also removes the mean.

    output_dim is at most `max_dim`, and less than the number of observed classes. `shrinkage`
    times the mean variance is added to the diagonal of both covariance matrices.
    """
    counts = stats.class_sums[:, -1]
    sums = stats.class_sums[:, :-1]
    frame_count = counts.sum()
    mean = sums.sum(axis=0) / frame_count
    total_covariance = stats.scatter / frame_count - np.outer(mean, mean)
    within_covariance = (stats.scatter - (sums.T / np.maximum(counts, 1)) @ sums) / frame_count
    ridge = shrinkage * np.trace(total_covariance) / len(mean) * np.eye(len(mean))
    output_dim = min(max_dim, np.count_nonzero(counts) - 1)
    projection = compute_lda_transform(within_covariance + ridge, total_covariance + ridge)[
        :output_dim
    ]
    return np.column_stack([projection, -projection @ mean])

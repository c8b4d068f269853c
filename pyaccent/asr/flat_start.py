"""Flat-start monophone training, from equally spaced initial alignments."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints, expand_ranges
from pyaccent.asr.shards import TrainingSet, TrainingShard
from pyaccent.asr.training_passes import sum_moments_by_pdf
from pyaccent.asr.viterbi_training import MixtureOptions, init_single_gaussians
from pyaccent.errors import PyaccentError
from pyaccent.gmm.moments import convert_moments_to_stats
from pyaccent.hmm.model import AcousticModel
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.lang.directory import PronunciationTable
from pyaccent.tree.model import ContextDependency


def init_monophone_model(
    training_set: TrainingSet, tree: ContextDependency, options: MixtureOptions
) -> AcousticModel:
    """Cache equally spaced alignments, and return the single-Gaussian model that they give."""
    lang = training_set.lang
    transition_model = TransitionModel.from_tree(lang.topology, tree)
    moments = training_set.sum_over_shards(
        "Aligning equally", _align_shard_equally, transition_model, tree, lang.pronunciations
    )
    if not moments.any():
        raise PyaccentError(
            f"every utterance of {training_set.speech_data.data.path} is too short for its "
            "transcript. Check that the transcripts match the audio."
        )
    return AcousticModel(
        transition_model, init_single_gaussians(convert_moments_to_stats(moments), options)
    )


def _align_shard_equally(
    transition_model: TransitionModel,
    tree: ContextDependency,
    pronunciations: PronunciationTable,
    shard: TrainingShard,
) -> Floats:
    """Save equally spaced alignments of `shard`, and return the moments of each pdf."""
    energy = shard.load_features()[:, 0]
    alignments = [
        _align_equally(transition_model, tree, pronunciations, word_ids, energy[frames])
        for word_ids, frames in zip(shard.word_ids, shard.get_utterance_slices(), strict=True)
    ]
    shard.save_alignment(np.concatenate(alignments))
    return sum_moments_by_pdf(transition_model, shard)


def _align_equally(
    transition_model: TransitionModel,
    tree: ContextDependency,
    pronunciations: PronunciationTable,
    word_ids: Ints,
    energy: Floats,
) -> Ints:
    """Return a transition id for each frame of `energy`, or zeros if there are too few frames.

    Silence gets the low-energy frames at both ends. The HMM states of each word's first
    pronunciation divide the rest equally, as in Kaldi's align-equal-compiled.
    """
    entries = np.searchsorted(pronunciations.word_ids, [0, *word_ids, 0])  # word 0 is silence
    phone_counts = np.diff(pronunciations.phone_offsets)[entries]
    _, phone_offsets = expand_ranges(pronunciations.phone_offsets[entries], phone_counts)
    phone_ids = pronunciations.phones[phone_offsets]
    state_counts = transition_model.topology_arrays.state_counts[phone_ids]
    phone_indices, hmm_states = expand_ranges(np.zeros_like(state_counts), state_counts)
    states = transition_model.find_transition_states(
        tree, phone_ids[phone_indices, None], hmm_states
    )
    frame_count = len(energy)
    if frame_count < len(states):
        return np.zeros(frame_count, np.int32)

    silence_states = int(state_counts[0])
    smoothed_energy = np.convolve(energy, np.ones(silence_states) / silence_states, "same")
    threshold = np.quantile(smoothed_energy, [0.05, 0.95]).mean()
    speech_indices = np.flatnonzero(smoothed_energy >= threshold)
    state_knots = [0, silence_states, len(states) - silence_states, len(states)]
    frame_knots = [0, speech_indices[0], speech_indices[-1] + 1, frame_count]
    start_frames = np.interp(np.arange(len(states)), state_knots, frame_knots).astype(int)
    frame_states = states[np.searchsorted(start_frames, np.arange(frame_count), "right") - 1]

    # Only the pdfs and the transition counts are used, so the path need not be a valid one.
    is_entry = np.diff(frame_states, prepend=-1) != 0
    self_loop_ids = transition_model.self_loop_id[frame_states]
    forward_ids = transition_model.first_transition_id[frame_states + 1] - 1
    return np.where(is_entry | (self_loop_ids == 0), forward_ids, self_loop_ids)

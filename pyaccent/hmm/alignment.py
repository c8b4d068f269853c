"""Extract phones and words from alignments, which hold one transition id for each frame.

As with Kaldi's --reorder=true, a state's forward transition comes before its self-loops.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pyaccent.arrays import Ints
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.tree.model import ContextDependency


def find_phone_starts(transition_model: TransitionModel, alignment: Ints) -> Ints:
    """Return the index of the first frame of each phone in `alignment`."""
    state_starts = np.flatnonzero(~transition_model.is_self_loop[alignment])
    follows_final_state = transition_model.is_final[alignment[state_starts[:-1]]]
    start_frames = np.append(0, state_starts[1:][follows_final_state])
    return start_frames[: len(alignment)]  # an empty alignment has no phones


def get_phone_sequence(transition_model: TransitionModel, alignment: Ints) -> Ints:
    """Return the phone ids of `alignment`, as Kaldi's ali-to-phones does."""
    return transition_model.phone[alignment[find_phone_starts(transition_model, alignment)]]


def get_frame_contexts(
    transition_model: TransitionModel,
    alignment: Ints,
    utterance_starts: Ints,
    context_width: int,
    central_position: int,
) -> Ints:
    """Return the (frames, context_width) phone context of each frame, with 0 outside an utterance.

    `alignment` is a concatenation of utterances, which begin at the frames `utterance_starts`.
    """
    start_frames = find_phone_starts(transition_model, alignment)
    utterance_numbers = np.searchsorted(utterance_starts, start_frames, "right")
    # These positions leave `context_width` zeros between utterances.
    positions = np.arange(len(start_frames)) + context_width * utterance_numbers
    padded_phones = np.zeros(positions.max(initial=0) + context_width + 1, np.int64)
    padded_phones[positions] = transition_model.phone[alignment[start_frames]]
    contexts = padded_phones[positions[:, None] + np.arange(context_width) - central_position]
    durations = np.diff(start_frames, append=len(alignment))
    return np.repeat(contexts, durations, axis=0)


def convert_alignment(
    alignment: Ints,
    utterance_starts: Ints,
    old_model: TransitionModel,
    new_model: TransitionModel,
    new_tree: ContextDependency,
) -> Ints:
    """Return `alignment` in the transition ids of `new_model`, as Kaldi's convert-ali does.

    Both models must have the same topology. `alignment` is a concatenation of utterances, which
    begin at the frames `utterance_starts`.
    """
    contexts = get_frame_contexts(
        old_model, alignment, utterance_starts, new_tree.context_width, new_tree.central_position
    )
    is_state_start = ~old_model.is_self_loop[alignment]
    hmm_states = old_model.hmm_state[alignment[is_state_start]]
    new_states = new_model.find_transition_states(new_tree, contexts[is_state_start], hmm_states)
    frame_states = new_states[np.cumsum(is_state_start) - 1]
    transition_indices = (
        alignment - old_model.first_transition_id[old_model.transition_state[alignment]]
    )
    return (new_model.first_transition_id[frame_states] + transition_indices).astype(np.int32)


def find_word_phone_ranges(
    phones: Sequence[int], word_boundaries: Mapping[int, str]
) -> list[tuple[int, int]]:
    """Return each word's half-open range of indices in `phones`.

    `word_boundaries` maps a phone id to its position in a word, as phones/word_boundary.int does.
    """
    starts = []
    ends = []
    for index, phone in enumerate(phones):
        if word_boundaries[phone] in ("begin", "singleton"):
            starts.append(index)
        if word_boundaries[phone] in ("end", "singleton"):
            ends.append(index + 1)
    return list(zip(starts, ends, strict=False))


def find_word_frame_ranges(
    transition_model: TransitionModel, alignment: Ints, word_boundaries: Mapping[int, str]
) -> Ints:
    """Return each word's half-open range of frames, as (words, 2).

    `word_boundaries` maps a phone id to its position in a word, as phones/word_boundary.int does.
    """
    start_frames = find_phone_starts(transition_model, alignment)
    phones = transition_model.phone[alignment[start_frames]].tolist()
    phone_ranges = np.array(find_word_phone_ranges(phones, word_boundaries), int).reshape(-1, 2)
    return np.append(start_frames, len(alignment))[phone_ranges]

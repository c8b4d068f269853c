"""Graphs of transcripts for forced alignment, like those of Kaldi's compile-train-graphs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets, expand_ranges
from pyaccent.fst.model import Arcs, Fst
from pyaccent.graph.context import add_context
from pyaccent.graph.hmms import add_self_loops, bypass_epsilons, expand_hmms
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.lang.directory import PronunciationTable
from pyaccent.lang.transducers import build_pronunciation_arcs
from pyaccent.tree.model import ContextDependency


def compile_training_graphs(
    transcripts: Sequence[Ints],
    pronunciations: PronunciationTable,
    tree: ContextDependency,
    transitions: TransitionModel,
    transition_costs: Floats,
) -> Fst:
    """Return one FST with a start state and a disjoint graph for each sequence of word ids.

    The graphs allow every pronunciation, and optional silence before, between and after words.
    `transition_costs` is indexed by transition id.
    """
    # A transcript is a chain of slots. Odd slots hold its words, even slots word 0: silence.
    slot_counts = np.array([2 * len(transcript) + 1 for transcript in transcripts])
    state_offsets = compute_offsets(slot_counts + 1)
    num_states = state_offsets[-1]
    transcript_indices, positions = expand_ranges(0 * slot_counts, slot_counts)
    source = state_offsets[transcript_indices] + positions
    words = np.zeros(len(positions), np.int64)
    words[positions % 2 == 1] = np.concatenate(transcripts)

    first_entries = np.searchsorted(pronunciations.word_ids, words, "left")
    end_entries = np.searchsorted(pronunciations.word_ids, words, "right")
    slots, entries = expand_ranges(first_entries, end_entries - first_entries)
    phone_arcs, num_new_states = build_pronunciation_arcs(
        pronunciations, entries, source[slots], source[slots] + 1, num_states
    )
    skip_arcs = Arcs.from_columns(source, source + 1, 0, 0, pronunciations.no_silence_cost).take(
        words == 0
    )
    final_costs = np.full(num_states, np.inf, np.float32)
    final_costs[state_offsets[1:] - 1] = 0
    fst = Fst(state_offsets[:-1], final_costs, phone_arcs)
    fst = fst.replace_arcs(num_new_states, Arcs.concatenate([phone_arcs, skip_arcs]))

    fst = expand_hmms(
        *add_context(fst, tree.context_width, tree.central_position), tree, transitions
    )
    # Replace the disambiguation symbols, which are negative, by epsilon.
    fst = replace(fst, arcs=fst.arcs._replace(ilabel=np.maximum(fst.arcs.ilabel, 0)))
    return add_self_loops(bypass_epsilons(fst), transitions, transition_costs)

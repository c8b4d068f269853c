"""Graphs of a transcript in which a filler model may absorb audio, and words may be skipped."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyaccent.arrays import Floats, Ints, expand_ranges
from pyaccent.fst.model import Arcs, Fst
from pyaccent.graph.context import add_context
from pyaccent.graph.hmms import add_self_loops, bypass_epsilons, expand_hmms
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.lang.directory import PronunciationTable
from pyaccent.lang.transducers import build_pronunciation_arcs
from pyaccent.tree.model import ContextDependency

# The filler's label during compilation. Negative labels pass through composition unchanged.
_FILLER_MARKER = -1
# In a bigram grammar, only this many words may follow the filler. That bounds the cost of a frame.
_MAX_ENTRY_WORDS = 300


@dataclass(frozen=True)
class FillerGrammar:
    """A grammar of word nodes and filler states. Node 0 is the start, and has no word.

    Of each table of arcs, only the source, the target and the cost are used.
    """

    word_ids: Ints  # (nodes,)
    node_final_costs: Floats  # (nodes,)
    filler_count: int  # every filler state is final
    word_arcs: Arcs  # from a node to a node
    exit_arcs: Arcs  # from a node to a filler state
    filler_arcs: Arcs  # between filler states; each consumes one frame
    entry_arcs: Arcs  # from a filler state to a node


def build_linear_grammar(word_ids: Ints, exit_cost: float) -> FillerGrammar:
    """Return a grammar of `word_ids` in order, in which node n is word n - 1.

    For `exit_cost`, a path may leave after any word, and return before any later word.
    """
    word_count = len(word_ids)
    nodes = np.arange(word_count + 1)
    # Node n has two filler states: one to skip words, and then one to loop. Were they the same,
    # a skip could occur on any frame, and the decoder would store all those paths of equal cost.
    skip_states = nodes
    loop_states = len(nodes) + nodes
    # With strides that are powers of two, k words are skipped in at most log2(k) + 1 frames, and
    # the graph has no long chain of epsilon arcs.
    strides = 1 << np.arange(word_count.bit_length())
    stride_indices, sources = expand_ranges(0 * strides, len(nodes) - strides)
    filler_arcs = [
        _make_arcs(sources, sources + strides[stride_indices], 0),
        _make_arcs(skip_states, loop_states, 0),
        _make_arcs(loop_states, loop_states, 0),
    ]
    return FillerGrammar(
        word_ids=np.append(0, word_ids),
        node_final_costs=np.where(nodes == word_count, 0, np.inf),
        filler_count=2 * len(nodes),
        word_arcs=_make_arcs(nodes[:-1], nodes[1:], 0),
        exit_arcs=_make_arcs(nodes, skip_states, exit_cost),
        filler_arcs=Arcs.concatenate(filler_arcs),
        entry_arcs=_make_arcs(loop_states[:-1], nodes[1:], 0),
    )


def build_bigram_grammar(word_ids: Ints, exit_cost: float) -> FillerGrammar:
    """Return the bigram model of the transcript `word_ids`, which backs off to the filler.

    It has a node for each distinct word. A path may start and end anywhere in the transcript.
    """
    vocabulary, nodes, counts = np.unique(
        np.append(0, word_ids), return_inverse=True, return_counts=True
    )
    bigrams, bigram_counts = np.unique([nodes[:-1], nodes[1:]], axis=1, return_counts=True)
    entry_nodes = 1 + np.argsort(-counts[1:], kind="stable")[:_MAX_ENTRY_WORDS]
    return FillerGrammar(
        word_ids=vocabulary,
        node_final_costs=np.zeros(len(vocabulary)),
        filler_count=1,
        word_arcs=_make_arcs(bigrams[0], bigrams[1], np.log(counts[bigrams[0]] / bigram_counts)),
        exit_arcs=_make_arcs(np.arange(len(vocabulary)), 0, exit_cost),
        filler_arcs=_make_arcs(0, 0, 0),
        entry_arcs=_make_arcs(0, entry_nodes, np.log(len(word_ids) / counts[entry_nodes])),
    )


def _make_arcs(source: Ints | int, target: Ints | int, cost: Floats | float) -> Arcs:
    return Arcs.from_columns(source, target, 0, 0, cost)


def compile_filler_graph(
    grammar: FillerGrammar,
    pronunciations: PronunciationTable,
    tree: ContextDependency,
    transitions: TransitionModel,
    transition_costs: Floats,
) -> Fst:
    """Return the HCLG of `grammar`, whose output labels are its nodes.

    An input label is a transition id, or `len(transitions)` for a frame of the filler. Next to
    the filler, a phone has silence as its context. `transition_costs` is indexed by transition id.
    """
    boundary_phone = max(transitions.topology) + 1
    phone_fst = _build_phone_fst(grammar, pronunciations, boundary_phone)
    fst, windows = add_context(phone_fst, tree.context_width, tree.central_position)
    labels = fst.arcs.ilabel
    is_boundary = windows[np.maximum(labels, 0), tree.central_position] == boundary_phone
    labels = np.where(is_boundary | (labels < _FILLER_MARKER), 0, labels)
    silence_phone = pronunciations.phones[0]
    windows = np.where(windows == boundary_phone, silence_phone, windows)
    fst = expand_hmms(_replace_input_labels(fst, labels), windows, tree, transitions)
    # As an index, _FILLER_MARKER selects the appended cost.
    fst = add_self_loops(bypass_epsilons(fst), transitions, np.append(transition_costs, 0))
    labels = np.where(fst.arcs.ilabel == _FILLER_MARKER, len(transitions), fst.arcs.ilabel)
    return _replace_input_labels(fst, labels)


def _replace_input_labels(fst: Fst, labels: Ints) -> Fst:
    return replace(fst, arcs=fst.arcs._replace(ilabel=labels.astype(np.int32)))


def _build_phone_fst(
    grammar: FillerGrammar, pronunciations: PronunciationTable, boundary_phone: int
) -> Fst:
    """Expand the words of `grammar` to phones, with optional silence after each node.

    Two arcs of `boundary_phone`, which has no HMM, lead to each filler state. They flush the
    triphone context, so that composition does not copy the state for each preceding phone.
    """
    node_count = len(grammar.word_ids)
    filler_count = grammar.filler_count
    nodes = np.arange(node_count)
    fillers = np.arange(filler_count)
    # The first state of each group. A node's states are before its word, after its word, and
    # after the optional silence.
    before_word, after_word, after_silence = 0, node_count, 2 * node_count
    before_filler = 3 * node_count
    in_filler = before_filler + filler_count
    state_count = in_filler + filler_count

    slot_words = np.append(grammar.word_ids[1:], 0 * nodes)  # word 0 is the optional silence
    slot_sources = np.append(before_word + nodes[1:], after_word + nodes)
    first_entries = np.searchsorted(pronunciations.word_ids, slot_words, "left")
    end_entries = np.searchsorted(pronunciations.word_ids, slot_words, "right")
    slots, entries = expand_ranges(first_entries, end_entries - first_entries)
    phone_arcs, inner_state_count = build_pronunciation_arcs(
        pronunciations, entries, slot_sources[slots], slot_sources[slots] + node_count, state_count
    )
    node_labels = np.where(phone_arcs.olabel > 0, phone_arcs.source - before_word, 0)

    def connect_groups(arcs: Arcs, source_group: int, target_group: int, label: int) -> Arcs:
        return Arcs.from_columns(
            source_group + arcs.source, target_group + arcs.target, label, 0, arcs.cost
        )

    no_silence_arcs = _make_arcs(nodes, nodes, pronunciations.no_silence_cost)
    arcs = Arcs.concatenate(
        [
            phone_arcs._replace(olabel=node_labels.astype(np.int32)),
            connect_groups(no_silence_arcs, after_word, after_silence, 0),
            connect_groups(grammar.word_arcs, after_silence, before_word, 0),
            connect_groups(grammar.exit_arcs, after_word, before_filler, boundary_phone),
            connect_groups(
                _make_arcs(fillers, fillers, 0), before_filler, in_filler, boundary_phone
            ),
            connect_groups(grammar.filler_arcs, in_filler, in_filler, _FILLER_MARKER),
            connect_groups(grammar.entry_arcs, in_filler, before_word, 0),
        ]
    )
    final_costs = np.full(state_count + inner_state_count, np.inf, np.float32)
    final_costs[after_silence + nodes] = grammar.node_final_costs
    final_costs[in_filler + fillers] = 0
    return Fst(np.array([after_word]), final_costs, arcs)

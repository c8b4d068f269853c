"""Pruned lattice determinisation (after Povey et al., 2012): the best path per word sequence.

An output state is a subset of raw states, each with the best raw path that has the words so far.
All those paths are stored in one prefix tree. An output arc takes the part up to their common
ancestor, so two subsets are equal when their residual paths are, which is tested by a hash of the
raw arcs. States are expanded best first: reaching a size limit only narrows the effective beam.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, allocate_arrays, compute_offsets
from pyaccent.jit import inline, kernel
from pyaccent.jit.containers import get_or_insert, hash_key, make_hash_table, pop_heap, push_heap
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_viterbi_costs

_TREE_NODES_PER_ARC = 200  # capacity for each output arc allowed; most need far fewer
_FINAL_LABEL = 2**31 - 1  # stands for the word of a raw arc into the final state
_LOW_32_BITS = 0xFFFFFFFF  # a heap item is (priority << 32) + index
# Output states, before they are sorted.
_FINAL_STATE = 0
_START_STATE = 1


class _RawInput(NamedTuple):
    lattice: Lattice
    arc_offsets: Ints  # by state
    arc_costs: Floats
    backward_costs: Floats  # by state: the best cost to the final state


class _PathTree(NamedTuple):
    """The prefix tree of raw paths. Node 0 is the root, and a parent precedes its children."""

    parent: Ints
    arc: Ints  # the path's last raw arc
    cost: Floats  # from the root
    path_hash: Ints  # the sum of the hashes of the arcs from the root
    capacity: int


class _Determinised(NamedTuple):
    """The output. Each state's subset is a slice of `subset_nodes`, which are tree nodes."""

    subset_offsets: Ints
    subset_nodes: Ints
    common_ancestor: Ints  # by state: the deepest node on all the paths of its subset
    # By arc:
    source: Ints
    target: Ints
    word: Ints
    last_node: Ints  # the arc covers the tree path from its source's common ancestor to this node
    max_arcs: int


class _SearchBuffers(NamedTuple):
    state_table: Ints  # hash table from subsets to output states
    state_heap: Ints  # unexpanded output states, by the cost of their best complete path
    closure_heap: Ints  # raw states, in topological order
    word_arc_heap: Ints  # indices into the next two arrays, by word
    word_arc_parent: Ints  # the tree node that the raw arc extends
    word_arc: Ints
    node_of_state: Ints  # by raw state, or -1
    extra_cost: Floats  # by output state: its best prefix's cost minus that of its stored paths


def determinise_pruned(
    raw_lattice: Lattice, acoustic_scale: float, beam: float, max_arcs: int
) -> Lattice:
    """Return a lattice with the best path of each word sequence within `beam` of the best.

    The least likely are dropped to fit `max_arcs`, which is exceeded only if the best path needs
    it. Arcs into the final state of `raw_lattice` must have no words.
    """
    arc_costs = raw_lattice.compute_arc_costs(acoustic_scale)
    backward_costs = compute_viterbi_costs(raw_lattice, arc_costs, backward=True)
    raw = _RawInput(raw_lattice, raw_lattice.compute_arc_offsets(), arc_costs, backward_costs)
    # One expansion adds at most a node per raw arc. Untouched pages use no physical memory.
    tree_capacity = _TREE_NODES_PER_ARC * max_arcs + 4 * raw_lattice.num_arcs
    array_size = tree_capacity + raw_lattice.num_arcs + 3
    max_states = max_arcs + 3
    tree = _PathTree._make([*allocate_arrays(array_size, "iidl"), tree_capacity])
    output = _Determinised._make([*allocate_arrays(array_size, "iiiiiii"), max_arcs])
    buffers = _SearchBuffers._make(
        [
            make_hash_table(max_states),
            *allocate_arrays(max_states + raw_lattice.num_arcs, "lllll"),
            np.full(raw_lattice.num_states, -1, np.int32),
            np.empty(max_states),
        ]
    )
    status = _expand_states(raw, tree, output, buffers, float(beam))
    is_truncated = status < 0
    lattice = _build_lattice(raw_lattice, tree, output, ~status if is_truncated else status)
    if not is_truncated:
        return lattice

    # A limit can be reached before even the best path is complete.
    best_cost = compute_viterbi_costs(lattice, lattice.compute_arc_costs(acoustic_scale))[-1]
    if lattice.num_arcs and best_cost < backward_costs[0] + 1e-3 + 1e-6 * abs(best_cost):
        return lattice
    return determinise_pruned(raw_lattice, acoustic_scale, beam / 2, 2 * max_arcs + 1)


def _build_lattice(
    raw_lattice: Lattice, tree: _PathTree, output: _Determinised, num_arcs: int
) -> Lattice:
    """Give each output arc the costs and transition ids of the raw arcs that it covers."""
    graph_costs, acoustic_costs, lengths = allocate_arrays(num_arcs, "ffl")
    _sum_arc_weights(raw_lattice, tree, output, num_arcs, graph_costs, acoustic_costs, lengths)
    starts = compute_offsets(lengths)
    transition_ids = np.empty(starts[-1], np.int32)
    _copy_strings(raw_lattice, tree, output, num_arcs, starts, transition_ids)
    return Lattice.from_arcs(
        (output.source[:num_arcs], output.target[:num_arcs]),
        output.word[:num_arcs],
        (graph_costs, acoustic_costs),
        (transition_ids, starts, lengths),
        _START_STATE,
        _FINAL_STATE,
    )


@kernel
def _expand_states(
    raw: _RawInput, tree: _PathTree, output: _Determinised, buffers: _SearchBuffers, beam: float
) -> int:
    """Run the subset construction, best state first.

    Return the number of output arcs, or its bitwise complement if a size limit was reached.
    """
    best_cost = raw.backward_costs[0]
    tree.parent[0] = 0
    tree.arc[0] = -1
    tree.cost[0] = 0.0
    tree.path_hash[0] = 0
    output.subset_offsets[_START_STATE] = 0
    output.subset_offsets[_START_STATE + 1] = 1
    output.subset_nodes[0] = 0
    output.common_ancestor[_START_STATE] = 0
    buffers.state_heap[0] = _START_STATE
    buffers.extra_cost[_START_STATE] = 0.0
    num_nodes = 1
    num_states = 2
    num_arcs = 0
    num_queued = 1
    while num_queued and num_nodes < tree.capacity and num_arcs < output.max_arcs:
        state = pop_heap(buffers.state_heap, num_queued) & _LOW_32_BITS
        num_queued -= 1
        cutoff = best_cost + beam + 1e-6 - buffers.extra_cost[state]
        num_nodes, num_word_arcs = _compute_epsilon_closure(
            raw, tree, output, buffers, state, cutoff, num_nodes
        )
        while num_word_arcs and num_arcs < output.max_arcs:
            # The next word's subset: one new node for each raw state that the word leads to.
            word = buffers.word_arc_heap[0] >> 32
            first_node = num_nodes
            while num_word_arcs and buffers.word_arc_heap[0] >> 32 == word:
                index = pop_heap(buffers.word_arc_heap, num_word_arcs) & _LOW_32_BITS
                num_word_arcs -= 1
                parent = buffers.word_arc_parent[index]
                arc = buffers.word_arc[index]
                num_nodes += _relax_word_arc(raw, tree, buffers, parent, arc, num_nodes)

            # Hash it relative to its common ancestor, and store it as a tentative new state.
            ancestor = first_node
            for node in range(first_node + 1, num_nodes):
                ancestor = _find_common_ancestor(tree, ancestor, node)
            subset_start = output.subset_offsets[num_states]
            subset_hash = 0
            subset_cost = 1e30
            for node in range(first_node, num_nodes):
                raw_state = raw.lattice.target[tree.arc[node]]
                buffers.node_of_state[raw_state] = -1
                output.subset_nodes[subset_start + node - first_node] = node
                subset_hash += hash_key(
                    hash_key(raw_state + 1) + tree.path_hash[node] - tree.path_hash[ancestor]
                )
                subset_cost = min(subset_cost, tree.cost[node] + raw.backward_costs[raw_state])

            target = _FINAL_STATE
            if word != _FINAL_LABEL:
                target = get_or_insert(buffers.state_table, subset_hash, num_states)
            if target == num_states:
                output.subset_offsets[target + 1] = subset_start + num_nodes - first_node
                output.common_ancestor[target] = ancestor
                buffers.extra_cost[target] = buffers.extra_cost[state]
                priority = max(subset_cost + buffers.extra_cost[state] - best_cost, 0.0)
                push_heap(buffers.state_heap, num_queued, (int(priority * 1e5) << 32) + target)
                num_states += 1
                num_queued += 1
            elif target != _FINAL_STATE:
                stored_cost = tree.cost[output.common_ancestor[target]]
                extra_cost = buffers.extra_cost[state] + tree.cost[ancestor] - stored_cost
                buffers.extra_cost[target] = min(buffers.extra_cost[target], extra_cost)
            output.source[num_arcs] = state
            output.target[num_arcs] = target
            output.last_node[num_arcs] = ancestor
            output.word[num_arcs] = 0 if word == _FINAL_LABEL else word
            num_arcs += 1
    return ~num_arcs if num_queued or num_arcs == output.max_arcs else num_arcs


@inline
def _compute_epsilon_closure(
    raw: _RawInput,
    tree: _PathTree,
    output: _Determinised,
    buffers: _SearchBuffers,
    state: int,
    cutoff: float,
    num_nodes: int,
) -> tuple[int, int]:
    """Extend the subset of `state` along epsilon arcs within `cutoff`.

    Push the word arcs and final arcs that leave it onto `word_arc_heap`. Return the new number of
    tree nodes and the size of that heap.
    """
    lattice = raw.lattice
    num_queued = 0
    num_word_arcs = 0
    for index in range(output.subset_offsets[state], output.subset_offsets[state + 1]):
        node = output.subset_nodes[index]
        raw_state = lattice.target[tree.arc[node]] if node else 0
        buffers.node_of_state[raw_state] = node
        push_heap(buffers.closure_heap, num_queued, raw_state)
        num_queued += 1
    while num_queued:
        source = pop_heap(buffers.closure_heap, num_queued)
        num_queued -= 1
        node = buffers.node_of_state[source]
        buffers.node_of_state[source] = -1
        for arc in range(raw.arc_offsets[source], raw.arc_offsets[source + 1]):
            cost = tree.cost[node] + raw.arc_costs[arc]
            target = lattice.target[arc]
            if cost + raw.backward_costs[target] > cutoff:
                continue
            existing_node = buffers.node_of_state[target]
            if lattice.word[arc] or target == lattice.num_states - 1:
                buffers.word_arc_parent[num_word_arcs] = node
                buffers.word_arc[num_word_arcs] = arc
                label = lattice.word[arc] or _FINAL_LABEL
                push_heap(buffers.word_arc_heap, num_word_arcs, (label << 32) + num_word_arcs)
                num_word_arcs += 1
            elif existing_node < 0 or cost < tree.cost[existing_node]:
                if existing_node < 0:
                    push_heap(buffers.closure_heap, num_queued, target)
                    num_queued += 1
                _set_node(raw, tree, num_nodes, node, arc)
                buffers.node_of_state[target] = num_nodes
                num_nodes += 1
    return num_nodes, num_word_arcs


@inline
def _set_node(raw: _RawInput, tree: _PathTree, node: int, parent: int, arc: int) -> None:
    tree.parent[node] = parent
    tree.arc[node] = arc
    tree.cost[node] = tree.cost[parent] + raw.arc_costs[arc]
    tree.path_hash[node] = tree.path_hash[parent] + hash_key(arc + 1)


@inline
def _relax_word_arc(
    raw: _RawInput, tree: _PathTree, buffers: _SearchBuffers, parent: int, arc: int, free_node: int
) -> bool:
    """Record `arc` if it gives the best path to its target. Return whether `free_node` was used."""
    target = raw.lattice.target[arc]
    existing_node = buffers.node_of_state[target]
    is_new = existing_node < 0
    if is_new or tree.cost[parent] + raw.arc_costs[arc] < tree.cost[existing_node]:
        node = free_node if is_new else existing_node
        buffers.node_of_state[target] = node
        _set_node(raw, tree, node, parent, arc)
    return is_new


@inline
def _find_common_ancestor(tree: _PathTree, node: int, other_node: int) -> int:
    while node != other_node:
        later_node = max(node, other_node)
        node = min(node, other_node)
        other_node = np.int64(tree.parent[later_node])  # type: ignore[assignment]
    return node


@kernel
def _sum_arc_weights(
    raw_lattice: Lattice,
    tree: _PathTree,
    output: _Determinised,
    num_arcs: int,
    graph_costs: Floats,
    acoustic_costs: Floats,
    lengths: Ints,
) -> None:
    """Write each output arc's costs and string length, summed over the raw arcs that it covers."""
    for arc in range(num_arcs):
        node = output.last_node[arc]
        graph_cost = 0.0
        acoustic_cost = 0.0
        length = 0
        while node > output.common_ancestor[output.source[arc]]:
            raw_arc = tree.arc[node]
            node = tree.parent[node]
            graph_cost += raw_lattice.graph_cost[raw_arc]
            acoustic_cost += raw_lattice.acoustic_cost[raw_arc]
            length += raw_lattice.string_offsets[raw_arc + 1] - raw_lattice.string_offsets[raw_arc]
        graph_costs[arc] = graph_cost
        acoustic_costs[arc] = acoustic_cost
        lengths[arc] = length


@kernel
def _copy_strings(
    raw_lattice: Lattice,
    tree: _PathTree,
    output: _Determinised,
    num_arcs: int,
    starts: Ints,
    transition_ids: Ints,
) -> None:
    """Fill each output arc's slice of `transition_ids` backwards, following the tree's parents."""
    for arc in range(num_arcs):
        node = output.last_node[arc]
        position = starts[arc + 1]
        while node > output.common_ancestor[output.source[arc]]:
            raw_arc = tree.arc[node]
            node = tree.parent[node]
            raw_start = raw_lattice.string_offsets[raw_arc]
            for index in range(raw_lattice.string_offsets[raw_arc + 1] - 1, raw_start - 1, -1):
                position -= 1
                transition_ids[position] = raw_lattice.transition_ids[index]

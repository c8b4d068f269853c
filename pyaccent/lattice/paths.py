"""Viterbi and forward-backward on a lattice. A path is an array of arc indices."""

from __future__ import annotations

import math

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.jit import kernel
from pyaccent.lattice.model import Lattice

_INFINITE_COST = 1e30  # kernels do not support infinity
_MAX_LOG_ADD_DIFFERENCE = 30  # beyond it, the smaller probability is negligible


def compute_viterbi_costs(lattice: Lattice, arc_costs: Floats, backward: bool = False) -> Floats:
    """Return each state's best path cost from the start or, if `backward`, to the final state."""
    return _compute_state_costs(lattice, arc_costs, backward, use_log_semiring=False)


def compute_total_costs(lattice: Lattice, arc_costs: Floats, backward: bool = False) -> Floats:
    """Return each state's negative log forward (or backward) probability, over all paths."""
    return _compute_state_costs(lattice, arc_costs, backward, use_log_semiring=True)


def find_best_path(lattice: Lattice, arc_costs: Floats) -> Ints:
    """Return the arc indices of the path with the lowest sum of `arc_costs`."""
    backward_costs = compute_viterbi_costs(lattice, arc_costs, backward=True)
    path = np.empty(lattice.num_states, np.int64)
    path_length = _trace_best_path(lattice, arc_costs, backward_costs, path)
    return path[:path_length]


def compute_arc_posteriors(lattice: Lattice, arc_costs: Floats) -> tuple[Floats, float]:
    """Return each arc's posterior, and the negative log of the total probability of all paths."""
    forward_costs = compute_total_costs(lattice, arc_costs)
    backward_costs = compute_total_costs(lattice, arc_costs, backward=True)
    total_cost = backward_costs[0]
    log_posteriors = (
        total_cost - forward_costs[lattice.source] - arc_costs - backward_costs[lattice.target]
    )
    return np.exp(log_posteriors), total_cost


def find_path_with_words(lattice: Lattice, words: Ints) -> Ints | None:
    """Return the arc indices of a path with the word ids `words`, or None. It is depth-first."""
    arc_offsets = lattice.compute_arc_offsets()
    expected_words = [*words, -1]  # -1 matches no arc
    stack: list[tuple[int, int, list[int]]] = [(0, 0, [])]
    visited = set()
    while stack:
        state, num_matched, path = stack.pop()
        if state == lattice.num_states - 1 and num_matched == len(words):
            return np.array(path, int)
        if (state, num_matched) in visited:
            continue
        visited.add((state, num_matched))
        for arc in range(arc_offsets[state], arc_offsets[state + 1]):
            word = lattice.word[arc]
            if word in (0, expected_words[num_matched]):
                stack.append((lattice.target[arc], num_matched + bool(word), [*path, arc]))
    return None


def _compute_state_costs(
    lattice: Lattice, arc_costs: Floats, backward: bool, use_log_semiring: bool
) -> Floats:
    state_costs = np.full(lattice.num_states, _INFINITE_COST)
    state_costs[-1 if backward else 0] = 0
    endpoints = (lattice.target, lattice.source) if backward else (lattice.source, lattice.target)
    _relax_arcs(*endpoints, arc_costs, lattice.num_arcs, backward, use_log_semiring, state_costs)
    return state_costs


@kernel
def _relax_arcs(
    from_states: Ints,
    to_states: Ints,
    arc_costs: Floats,
    num_arcs: int,
    backward: int,
    use_log_semiring: int,
    state_costs: Floats,
) -> None:
    """Update `state_costs` along each arc: shortest distance in a topologically sorted graph."""
    for index in range(num_arcs):
        arc = num_arcs - 1 - index if backward else index
        new_cost = state_costs[from_states[arc]] + arc_costs[arc]
        old_cost = state_costs[to_states[arc]]
        state_costs[to_states[arc]] = min(new_cost, old_cost)
        if use_log_semiring and abs(new_cost - old_cost) < _MAX_LOG_ADD_DIFFERENCE:
            state_costs[to_states[arc]] -= math.log(1 + math.exp(-abs(new_cost - old_cost)))


@kernel
def _trace_best_path(
    lattice: Lattice, arc_costs: Floats, backward_costs: Floats, path: Ints
) -> int:
    """From the start, append each state's best arc to `path`. Return the path's length."""
    state = 0
    path_length = 0
    best_cost = _INFINITE_COST
    is_first_arc = True
    for arc in range(lattice.num_arcs):
        if lattice.source[arc] == state:
            cost = arc_costs[arc] + backward_costs[lattice.target[arc]]
            if is_first_arc or cost < best_cost:
                best_cost = cost
                path[path_length] = arc
            is_last_arc = arc + 1 == lattice.num_arcs or lattice.source[arc + 1] != state
            if is_last_arc:
                state = lattice.target[path[path_length]]
                path_length += 1
            is_first_arc = is_last_arc
    return path_length

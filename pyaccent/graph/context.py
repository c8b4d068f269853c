"""Composition with Kaldi's context transducer C: from phone labels to phones in context."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Ints
from pyaccent.fst.model import Arcs, Fst
from pyaccent.jit import kernel
from pyaccent.jit.containers import get_or_insert, make_hash_table

# Kaldi's #-1: labels the initial arcs, whose window has no central phone yet. It keeps them
# distinct from epsilon arcs in determinisation.
_START_DISAMBIGUATION_LABEL = -(2**31)


def add_context(fst: Fst, context_width: int, central_position: int) -> tuple[Fst, Ints]:
    """Return C composed with `fst`, and its context windows, of shape (count, context_width).

    In the result, input label n > 0 denotes window n. Negative labels, which are disambiguation
    symbols, pass through like epsilons. A phone is emitted only after its right context, so every
    path is padded with Kaldi's subsequential symbol, which is phone 0 in a window.
    """
    subsequential_symbol = int(fst.arcs.ilabel.max()) + 1
    for _ in range(context_width - 1 - central_position):
        final_states = np.flatnonzero(np.isfinite(fst.final_costs))
        padding = Arcs.from_columns(
            final_states, fst.num_states, subsequential_symbol, 0, fst.final_costs[final_states]
        )
        final_costs = np.append(np.full(fst.num_states, np.inf), 0).astype(np.float32)
        fst = Fst(fst.start_states, final_costs, Arcs.concatenate([fst.arcs, padding]))

    arcs, arc_offsets = fst.sort_arcs()
    num_starts = len(fst.start_states)
    num_histories = subsequential_symbol ** (context_width - 1)
    capacity = len(arcs.source) + num_starts
    num_arcs = -1
    while num_arcs < 0:
        capacity *= 4
        state_keys, window_keys = np.empty((2, capacity), np.int64)
        new_arcs = np.empty((3, capacity), np.int32)
        state_keys[:num_starts] = fst.start_states * num_histories
        num_arcs = _compose_context(
            arcs,
            arc_offsets,
            num_starts,
            subsequential_symbol,
            num_histories,
            capacity,
            make_hash_table(capacity),
            state_keys,
            window_keys,
            *new_arcs,
        )

    source, target, original_arc = new_arcs[:, :num_arcs]
    labels = arcs.ilabel[original_arc]
    unique_keys, window_ids = np.unique(window_keys[:num_arcs][labels > 0], return_inverse=True)
    window_ids += 1  # row 0 is reserved for epsilon
    digits = np.unravel_index(np.append(0, unique_keys), (subsequential_symbol,) * context_width)
    windows = np.column_stack(digits)
    has_central_phone = windows[window_ids, central_position] > 0
    labels[labels > 0] = np.where(has_central_phone, window_ids, _START_DISAMBIGUATION_LABEL)
    num_states = max(num_starts, target.max() + 1)
    final_costs = fst.final_costs[state_keys[:num_states] // num_histories]
    composed = Arcs(source, target, labels, arcs.olabel[original_arc], arcs.cost[original_arc])
    return Fst(np.arange(num_starts), final_costs, composed), windows


@kernel
def _compose_context(
    arcs: Arcs,
    arc_offsets: Ints,
    num_states: int,
    radix: int,
    num_histories: int,
    capacity: int,
    state_table: Ints,
    state_keys: Ints,
    window_keys: Ints,
    source: Ints,
    target: Ints,
    original_arc: Ints,
) -> int:
    """Expand the composition breadth-first from the first `num_states` of `state_keys`.

    A state's key is `original_state * num_histories + history`. Histories and windows are phone
    sequences, encoded as digits in base `radix`, which is the subsequential symbol. The last four
    arrays receive one entry per new arc. Return the number of arcs, or -1 if `capacity` is reached.
    """
    for state in range(num_states):
        get_or_insert(state_table, state_keys[state], state)
    state = 0
    num_arcs = 0
    while state < num_states:
        original_state = state_keys[state] // num_histories
        history = state_keys[state] % num_histories
        for arc in range(arc_offsets[original_state], arc_offsets[original_state + 1]):
            if max(num_arcs, num_states) == capacity:
                return -1
            phone = arcs.ilabel[arc]
            window_keys[num_arcs] = history * radix + (phone if phone < radix else 0)
            next_history = window_keys[num_arcs] % num_histories if phone > 0 else history
            state_keys[num_states] = arcs.target[arc] * num_histories + next_history
            source[num_arcs] = state
            original_arc[num_arcs] = arc
            target[num_arcs] = get_or_insert(state_table, state_keys[num_states], num_states)
            num_states += target[num_arcs] == num_states
            num_arcs += 1
        state += 1
    return num_arcs

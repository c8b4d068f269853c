"""Composition with Kaldi's H, from phones in context to transition ids, and self-loops."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets, expand_ranges
from pyaccent.fst.model import Arcs, Fst
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.tree.model import ContextDependency

# Up to this many copied arcs cost the decoder less than a token and an epsilon arc do.
_MAX_COPIED_ARCS = 3


def expand_hmms(
    fst: Fst, windows: Ints, tree: ContextDependency, transitions: TransitionModel
) -> Fst:
    """Replace each arc with a positive input label by its HMM, without the self-loops.

    The label is a row of `windows`, the (count, context_width) table of phones from add_context.
    """
    # List the forward transition ids of each window's HMM.
    hmm_sizes = transitions.topology_arrays.state_counts[windows[:, tree.central_position]]
    window_ids, hmm_states = expand_ranges(0 * hmm_sizes, hmm_sizes)
    tied_states = transitions.find_transition_states(tree, windows[window_ids], hmm_states)
    state_indices, ids = expand_ranges(
        transitions.first_transition_id[tied_states],
        np.diff(transitions.first_transition_id)[tied_states],
    )
    is_forward = ~transitions.is_self_loop[ids]
    forward_ids = ids[is_forward]
    id_counts = np.bincount(window_ids[state_indices[is_forward]], minlength=len(windows))

    # Make one arc for each phone arc and forward transition id.
    phone_arcs = fst.arcs.take(fst.arcs.ilabel > 0)
    other_arcs = fst.arcs.take(fst.arcs.ilabel <= 0)
    arc_indices, id_indices = expand_ranges(
        compute_offsets(id_counts)[phone_arcs.ilabel], id_counts[phone_arcs.ilabel]
    )
    ids = forward_ids[id_indices]
    # HMM state 0 is the phone arc's source. HMM state s > 0 is the new state `base_states + s`.
    new_state_offsets = compute_offsets(hmm_sizes[phone_arcs.ilabel] - 1)
    base_states = fst.num_states - 1 + new_state_offsets[arc_indices]
    is_initial = transitions.hmm_state[ids] == 0
    source = np.where(
        is_initial, phone_arcs.source[arc_indices], base_states + transitions.hmm_state[ids]
    )
    target = np.where(
        transitions.is_final[ids],
        phone_arcs.target[arc_indices],
        base_states + transitions.destination_state[ids],
    )
    olabel = phone_arcs.olabel[arc_indices] * is_initial
    hmm_arcs = Arcs.from_columns(
        source, target, ids, olabel, phone_arcs.cost[arc_indices] * is_initial
    )
    return fst.replace_arcs(new_state_offsets[-1], Arcs.concatenate([other_arcs, hmm_arcs]))


def add_self_loops(fst: Fst, transitions: TransitionModel, transition_costs: Floats) -> Fst:
    """Add each HMM state's self-loop after its forward arcs, as Kaldi's --reorder=true does.

    `transition_costs`, indexed by transition id, is added to all arcs. Where the arcs that enter a
    state need different self-loops, each loop gets a new state with an epsilon arc to the old one.
    """
    arcs = fst.arcs
    num_arcs = len(arcs.source)
    arc_loop_ids = np.where(
        arcs.ilabel > 0, transitions.self_loop_id[transitions.transition_state[arcs.ilabel]], 0
    )

    # Find the distinct pairs of an entered state and a self-loop id (0 for none).
    pair_keys = np.append(arcs.target, fst.start_states).astype(np.int64) * len(transitions)
    pair_keys[:num_arcs] += arc_loop_ids
    unique_keys, pair_indices = np.unique(pair_keys, return_inverse=True)
    entered_states, loop_ids = np.divmod(unique_keys, len(transitions))
    needs_new_state = (np.bincount(entered_states)[entered_states] > 1) & (loop_ids > 0)
    new_states = fst.num_states - 1 + np.cumsum(needs_new_state)
    loop_states = np.where(needs_new_state, new_states, entered_states)

    forward_arcs = Arcs.from_columns(
        arcs.source,
        loop_states[pair_indices[:num_arcs]],
        arcs.ilabel,
        arcs.olabel,
        arcs.cost + transition_costs[arcs.ilabel],
    )
    loop_arcs = Arcs.from_columns(loop_states, loop_states, loop_ids, 0, transition_costs[loop_ids])
    epsilon_arcs = Arcs.from_columns(loop_states, entered_states, 0, 0, 0)
    all_arcs = Arcs.concatenate(
        [forward_arcs, loop_arcs.take(loop_ids > 0), epsilon_arcs.take(needs_new_state)]
    )
    return bypass_epsilons(fst.replace_arcs(int(needs_new_state.sum()), all_arcs))


def bypass_epsilons(fst: Fst) -> Fst:
    """Replace input-epsilon arcs by copies of their successors, like Kaldi's fstrmepslocal.

    An arc is replaced if its target is not final and has few outgoing arcs or one incoming arc,
    and if no copy would need two output labels.
    """
    arcs, arc_offsets = fst.sort_arcs()
    out_degrees = np.diff(arc_offsets)
    in_degrees = np.bincount(arcs.target, minlength=fst.num_states)
    has_word_arcs = np.bincount(arcs.source[arcs.olabel > 0], minlength=fst.num_states) > 0
    can_bypass = ((out_degrees <= _MAX_COPIED_ARCS) | (in_degrees == 1)) & ~np.isfinite(
        fst.final_costs
    )
    is_removed = (arcs.ilabel == 0) & can_bypass[arcs.target]
    is_removed &= (arcs.olabel == 0) | ~has_word_arcs[arcs.target]
    removed = arcs.take(is_removed)
    removed_indices, successors = expand_ranges(
        arc_offsets[removed.target], out_degrees[removed.target]
    )
    copies = arcs.take(successors)
    copies = copies._replace(
        source=removed.source[removed_indices],
        olabel=copies.olabel + removed.olabel[removed_indices],
        cost=copies.cost + removed.cost[removed_indices],
    )
    return fst.replace_arcs(
        0, Arcs.concatenate([arcs.take(~is_removed), copies])
    ).remove_unentered_states()

"""The token-passing kernels of LatticeDecoder.

Each frame is processed in short loops: list the emitting arcs, score them, find each state's best
cost, and keep the forward links within the lattice beam. No loop branches on a cost, and few
store to an address that depends on a load, so the CPU can pipeline their iterations. Links are
only appended, in topological order, so one backward pass prunes them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.gmm.am_scorer import PackedGmms, ScoringWorkspace, copy_frame_to_lane, score_pdf
from pyaccent.gmm.quantisation import QuantisedRows
from pyaccent.jit import FINITE_INFINITY, inline, kernel
from pyaccent.jit.containers import select_indices
from pyaccent.jit.simd import (
    LANES,
    NARROW_LANES,
    broadcast,
    broadcast_narrow,
    compare_less_equal,
    copy_selected,
    count_set_bits,
    load_narrow,
    load_vector,
    make_narrow_range,
    maximum,
    prefetch,
    reduce_maximum,
    store_vector,
)

NUM_HISTOGRAM_BINS = 256  # for the cutoff that max_active or min_active implies
# Indices into `counters`, which holds the decoder's state between kernel calls.
NEXT_FRAME, NUM_ACTIVE, NUM_TOKENS, NUM_LINKS = range(4)
_PREFETCH_DISTANCE_TOKENS = 16
UNSCORED_COST = -FINITE_INFINITY  # in an `AcousticCostCache`


class DecoderGraph(NamedTuple):
    """A graph with arcs sorted by source, and each state's emitting arcs before its epsilons."""

    # (num_states + 1, 3), flat in kernels: first arc, first epsilon arc, and epsilon depth, which
    # is the length of the longest epsilon path into the state.
    state_table: Ints
    # By arc, with `NARROW_LANES` elements of padding:
    target: Ints
    pdf: Ints
    cost: Floats
    num_epsilon_depths: int  # among states with outgoing epsilon arcs


class BeamConfig(NamedTuple):
    """The fields of DecoderOptions that the kernels use."""

    beam: float
    lattice_beam: float
    beam_delta: float
    acoustic_scale: float
    max_active: int
    min_active: int


class ForwardLinks(NamedTuple):
    """Links between tokens, which are numbered consecutively through the utterance."""

    source: Ints
    target: Ints
    arc: Ints
    acoustic_cost: Floats  # unscaled
    extra_cost: Floats  # the cost of reaching the target by this link, minus its best cost


class FrameBuffers(NamedTuple):
    """The active tokens, and the candidate links that lead to the next frame's tokens."""

    # By active token:
    state: Ints
    cost: Floats
    # By graph state:
    token_of_state: Ints  # -1 if the state is not active
    # By selected token or candidate:
    selected: Ints  # the indices that passed the latest cutoff
    first_arc: Ints
    out_degree: Ints
    # By candidate link:
    pdf: Ints
    # Until tokens are created, `target` is a graph state. Until the end of the frame, `extra_cost`
    # is the total cost.
    candidates: ForwardLinks
    # By bin of token cost:
    histogram: Ints


class AcousticCostCache(NamedTuple):
    """Negative log-likelihoods for a block of consecutive frames, computed per pdf on demand.

    The filler pdf, whose id is num_pdfs, has no GMM: its costs are copied from `filler_cost`.
    """

    cost: Floats  # (num_pdfs + 1, frames per block)
    scored_pdfs: Ints  # their number, then the pdfs whose costs are not `UNSCORED_COST`
    filler_cost: Floats  # (num_frames,)


@kernel
def advance_decoding(
    graph: DecoderGraph,
    mixtures: PackedGmms,
    block: ScoringWorkspace,
    cache: AcousticCostCache,
    config: BeamConfig,
    frame: FrameBuffers,
    links: ForwardLinks,
    counters: Ints,
    features: QuantisedRows,
    num_frames: int,
    max_links: int,
) -> None:
    """Decode until `num_frames` or `max_links` is reached, or no token is active.

    Frame -1 only follows the epsilon arcs from the start token.
    """
    candidates = frame.candidates
    while (
        counters[NEXT_FRAME] < num_frames
        and counters[NUM_LINKS] < max_links
        and counters[NUM_ACTIVE] > 0
    ):
        frame_index = counters[NEXT_FRAME]
        num_active = counters[NUM_ACTIVE]
        num_candidates = 0
        next_cutoff = FINITE_INFINITY
        if frame_index < 0:
            first_token = 0
            frame.token_of_state[frame.state[0]] = 0
        else:
            first_token = counters[NUM_TOKENS]
            if frame_index % LANES == 0:
                _start_block(mixtures, block, cache, features, frame_index, num_frames)
            best_cost, cutoff, adaptive_beam = _get_cutoff(frame, num_active, config)
            num_selected = select_indices(frame.cost, num_active, cutoff, frame.selected)
            num_arcs = _list_emitting_arcs(
                graph, frame, num_selected, first_token - num_active, best_cost
            )
            _get_acoustic_costs(mixtures, block, cache, frame, num_arcs, frame_index % LANES)
            next_cutoff = adaptive_beam + _add_acoustic_costs(
                candidates, num_arcs, config.acoustic_scale
            )
            num_candidates = _copy_links_within(candidates, num_arcs, next_cutoff, candidates, 0)
            num_active = 0
            for candidate in range(num_candidates):
                state = candidates.target[candidate]
                num_active = _find_or_add_token(frame, candidate, state, num_active, first_token)

        num_candidates, num_active = _process_nonemitting(
            graph, frame, num_candidates, num_active, next_cutoff, first_token
        )
        for candidate in range(num_candidates):
            token = candidates.target[candidate] - first_token
            candidates.extra_cost[candidate] -= frame.cost[token]
        counters[NUM_LINKS] = _copy_links_within(
            candidates, num_candidates, config.lattice_beam, links, counters[NUM_LINKS]
        )

        for token in range(num_active):
            frame.token_of_state[frame.state[token]] = -1
        counters[NEXT_FRAME] = frame_index + 1
        counters[NUM_ACTIVE] = num_active
        counters[NUM_TOKENS] = first_token + num_active


@inline
def _start_block(
    mixtures: PackedGmms,
    block: ScoringWorkspace,
    cache: AcousticCostCache,
    features: QuantisedRows,
    first_frame: int,
    num_frames: int,
) -> None:
    """Load the next `LANES` frames into `block`, and clear `cache`."""
    for lane in range(LANES):
        frame_index = min(first_frame + lane, num_frames - 1)
        copy_frame_to_lane(block, lane, features, frame_index, mixtures.dim)
        cache.cost[mixtures.num_pdfs * LANES + lane] = cache.filler_cost[frame_index]
    for index in range(1, 1 + cache.scored_pdfs[0]):
        store_vector(cache.cost, cache.scored_pdfs[index] * LANES, broadcast(UNSCORED_COST))
    cache.scored_pdfs[0] = 0


@inline
def _get_cutoff(
    frame: FrameBuffers, num_active: int, config: BeamConfig
) -> tuple[np.float32, np.float32, np.float32]:
    """Return the best token cost, the pruning cutoff and the adaptive beam (Kaldi's GetCutoff)."""
    store_vector(frame.cost, num_active, broadcast(frame.cost[0]))  # pads the last vector
    best_cost = -_find_maximum(frame.cost, num_active, -1)
    cutoff = best_cost + np.float32(config.beam)
    num_in_beam = 0
    for token in range(num_active):
        num_in_beam += frame.cost[token] <= cutoff
    if num_active <= config.min_active:
        return best_cost, FINITE_INFINITY, FINITE_INFINITY
    if config.min_active <= num_in_beam <= config.max_active:
        return best_cost, cutoff, np.float32(config.beam)

    # Histogram pruning: find the narrowest beam that holds `num_to_keep` tokens.
    num_to_keep = config.max_active if num_in_beam > config.max_active else config.min_active
    if num_in_beam <= num_to_keep:
        cutoff = _find_maximum(frame.cost, num_active, 1)
    cost_range = cutoff - best_cost
    last_bin = np.float32(NUM_HISTOGRAM_BINS - 1)
    bin_width = cost_range / last_bin + np.float32(1e-6)
    for index in range(NUM_HISTOGRAM_BINS):
        frame.histogram[index] = 0
    for token in range(num_active):
        frame.histogram[np.int32(min((frame.cost[token] - best_cost) / bin_width, last_bin))] += 1
    num_bins = 0
    while num_to_keep > 0:
        num_to_keep -= frame.histogram[num_bins]
        num_bins += 1
    beam = np.float32(num_bins) * bin_width
    return best_cost, best_cost + beam, beam + np.float32(config.beam_delta)


@inline
def _find_maximum(values: Floats, count: int, sign: int) -> np.float32:
    """Return the maximum of `sign` times the first `count` values, rounded up to whole vectors."""
    signs = broadcast(np.float32(sign))
    maxima = broadcast(-FINITE_INFINITY)
    for start in range(0, count, LANES):
        maxima = maximum(maxima, signs * load_vector(values, start))
    return reduce_maximum(maxima)


@inline
def _list_emitting_arcs(
    graph: DecoderGraph,
    frame: FrameBuffers,
    num_selected: int,
    first_token: int,
    cost_offset: np.float32,
) -> int:
    """Make a candidate of each emitting arc of the selected tokens. Return their number.

    `first_token` is the utterance-wide number of the first active token. `cost_offset` is
    subtracted from the costs, which keeps them precise in float32.
    """
    for index in range(num_selected):
        row = 3 * frame.state[frame.selected[index]]
        first_arc = graph.state_table[row]
        out_degree = graph.state_table[row + 1] - first_arc
        frame.first_arc[index] = first_arc
        frame.out_degree[index] = out_degree
    candidates = frame.candidates
    num_arcs = 0
    for index in range(num_selected):
        later_arc = frame.first_arc[min(index + _PREFETCH_DISTANCE_TOKENS, num_selected - 1)]
        prefetch(graph.pdf, later_arc)
        prefetch(graph.target, later_arc)
        prefetch(graph.cost, later_arc)
        token = frame.selected[index]
        sources = make_narrow_range(first_token + token, 0)
        token_costs = broadcast_narrow(frame.cost[token] - cost_offset)
        arc: Any = np.int64(frame.first_arc[index])
        start = num_arcs
        num_arcs += frame.out_degree[index]
        while True:  # most states need one iteration; any excess is overwritten
            store_vector(frame.pdf, start, load_narrow(graph.pdf, arc))
            store_vector(candidates.source, start, sources)
            store_vector(candidates.target, start, load_narrow(graph.target, arc))
            store_vector(candidates.arc, start, make_narrow_range(arc, 1))
            store_vector(candidates.extra_cost, start, token_costs + load_narrow(graph.cost, arc))
            arc += NARROW_LANES
            start += NARROW_LANES
            if start >= num_arcs:
                break
    return num_arcs


@inline
def _get_acoustic_costs(
    mixtures: PackedGmms,
    block: ScoringWorkspace,
    cache: AcousticCostCache,
    frame: FrameBuffers,
    num_arcs: int,
    lane: int,
) -> None:
    """Set each candidate's acoustic cost on frame `lane` of the block, scoring pdfs as needed."""
    costs = frame.candidates.acoustic_cost
    for candidate in range(num_arcs):
        costs[candidate] = cache.cost[frame.pdf[candidate] * LANES + lane]
    num_missing = select_indices(costs, num_arcs, UNSCORED_COST, frame.selected)

    first_index = end_index = 1 + cache.scored_pdfs[0]
    for index in range(num_missing):
        pdf = frame.pdf[frame.selected[index]]
        cache.scored_pdfs[end_index] = pdf
        end_index += cache.cost[pdf * LANES + lane] <= UNSCORED_COST
        cache.cost[pdf * LANES + lane] = 0
    cache.scored_pdfs[0] = end_index - 1
    for index in range(first_index, end_index):
        pdf = cache.scored_pdfs[index]
        score_pdf(mixtures, pdf, cache.scored_pdfs[min(index + 1, end_index - 1)], block)
        store_vector(
            cache.cost, pdf * LANES, broadcast(np.float32(0)) - load_vector(block.results, 0)
        )
    for index in range(num_missing):
        candidate = frame.selected[index]
        costs[candidate] = cache.cost[frame.pdf[candidate] * LANES + lane]


@inline
def _add_acoustic_costs(candidates: ForwardLinks, count: int, acoustic_scale: float) -> np.float32:
    """Add the scaled acoustic costs to the candidates' total costs, and return the lowest."""
    for candidate in range(count):
        candidates.extra_cost[candidate] += acoustic_scale * candidates.acoustic_cost[candidate]
    store_vector(candidates.extra_cost, count, broadcast(FINITE_INFINITY))
    return -_find_maximum(candidates.extra_cost, count, -1)


@inline
def _copy_links_within(
    links: ForwardLinks, count: int, max_cost: Any, kept_links: ForwardLinks, kept_count: int
) -> int:
    """Append the links whose `extra_cost` is at most `max_cost` to `kept_links`.

    `kept_links` may be `links`. Return the new value of `kept_count`.
    """
    max_costs = broadcast(np.float32(max_cost))
    for start in range(0, count, LANES):
        bit_mask = compare_less_equal(load_vector(links.extra_cost, start), max_costs)
        bit_mask &= ~(-1 << min(count - start, LANES))
        copy_selected(links.source, start, bit_mask, kept_links.source, kept_count)
        copy_selected(links.target, start, bit_mask, kept_links.target, kept_count)
        copy_selected(links.arc, start, bit_mask, kept_links.arc, kept_count)
        copy_selected(links.acoustic_cost, start, bit_mask, kept_links.acoustic_cost, kept_count)
        copy_selected(links.extra_cost, start, bit_mask, kept_links.extra_cost, kept_count)
        kept_count += count_set_bits(bit_mask)
    return kept_count


@inline
def _find_or_add_token(
    frame: FrameBuffers, candidate: int, state: int, num_active: int, first_token: int
) -> int:
    """Point `candidate` at the token of `state`, and update its cost. Return the token count."""
    existing_token = frame.token_of_state[state]
    total_cost = frame.candidates.extra_cost[candidate]
    # Branch-free: the mask is -1 if the state has no token, and `token` is then `num_active`.
    new_token_mask = existing_token >> 31
    token = existing_token + ((num_active + 1) & new_token_mask)
    frame.cost[num_active] = FINITE_INFINITY
    frame.cost[token] = total_cost if total_cost < frame.cost[token] else frame.cost[token]
    frame.token_of_state[state] = token
    frame.state[token] = state
    frame.candidates.target[candidate] = first_token + token
    return num_active - new_token_mask


@inline
def _process_nonemitting(
    graph: DecoderGraph,
    frame: FrameBuffers,
    num_candidates: int,
    num_active: int,
    cutoff: np.float32,
    first_token: int,
) -> tuple[int, int]:
    """Follow epsilon arcs within `cutoff`. Return the new numbers of candidates and tokens.

    Tokens are expanded in order of epsilon depth, so each cost is final before it is propagated.
    `frame.selected` is the queue.
    """
    num_checked = 0
    queue_size = 0
    for depth in range(graph.num_epsilon_depths):
        for token in range(num_checked, num_active):
            row = 3 * frame.state[token]
            frame.out_degree[token] = graph.state_table[row + 3] - graph.state_table[row + 1]
        for token in range(num_checked, num_active):
            frame.selected[queue_size] = token
            queue_size += frame.out_degree[token] > 0
        num_checked = num_active
        num_deferred = 0
        for index in range(queue_size):
            token = frame.selected[index]
            row = 3 * frame.state[token]
            if graph.state_table[row + 2] > depth:
                frame.selected[num_deferred] = token
                num_deferred += 1
                continue
            for arc in range(graph.state_table[row + 1], graph.state_table[row + 3]):
                total_cost = frame.cost[token] + graph.cost[arc]
                if total_cost <= cutoff:
                    frame.candidates.arc[num_candidates] = arc
                    frame.candidates.source[num_candidates] = first_token + token
                    frame.candidates.extra_cost[num_candidates] = total_cost
                    frame.candidates.acoustic_cost[num_candidates] = 0
                    num_active = _find_or_add_token(
                        frame, num_candidates, graph.target[arc], num_active, first_token
                    )
                    num_candidates += 1
        queue_size = num_deferred
    return num_candidates, num_active


@kernel
def prune_forward_links(
    links: ForwardLinks,
    counters: Ints,
    lattice_beam: float,
    token_extra_costs: Floats,
    token_map: Ints,
) -> None:
    """Keep the links within `lattice_beam` of the best path to an active token, and renumber.

    The last two arguments are scratch arrays, by token. A token's extra cost is the least amount
    by which a path through it exceeds the best path to the same active token.
    """
    num_tokens = counters[NUM_TOKENS]
    num_links = counters[NUM_LINKS]
    for token in range(num_tokens):
        token_extra_costs[token] = FINITE_INFINITY
    for token in range(num_tokens - counters[NUM_ACTIVE], num_tokens):
        token_extra_costs[token] = 0

    # The backward pass collects the surviving links at the end of the arrays.
    first_kept = num_links
    for link in range(num_links - 1, -1, -1):
        if token_extra_costs[links.target[link]] <= lattice_beam:
            extra_cost = token_extra_costs[links.target[link]] + links.extra_cost[link]
            if extra_cost <= lattice_beam:
                source = links.source[link]
                token_extra_costs[source] = min(token_extra_costs[source], extra_cost)
                first_kept -= 1
                _copy_link(links, link, first_kept)

    num_kept_tokens = 0
    for token in range(num_tokens):
        token_map[token] = num_kept_tokens
        num_kept_tokens += token_extra_costs[token] <= lattice_beam
    for link in range(num_links - first_kept):
        _copy_link(links, first_kept + link, link)
        links.source[link] = token_map[links.source[link]]
        links.target[link] = token_map[links.target[link]]
    counters[NUM_TOKENS] = num_kept_tokens
    counters[NUM_LINKS] = num_links - first_kept


@kernel
def trace_best_links(links: ForwardLinks, counters: Ints, path: Ints) -> int:
    """Write the links of the best path into the last token to `path`, backwards. Count them."""
    token = counters[NUM_TOKENS] - 1
    length = 0
    for link in range(counters[NUM_LINKS] - 1, -1, -1):
        if links.target[link] == token and links.extra_cost[link] <= 0:
            token = links.source[link]
            path[length] = link
            length += 1
    return length


@inline
def _copy_link(links: ForwardLinks, old_index: int, new_index: int) -> None:
    links.source[new_index] = links.source[old_index]
    links.target[new_index] = links.target[old_index]
    links.arc[new_index] = links.arc[old_index]
    links.acoustic_cost[new_index] = links.acoustic_cost[old_index]
    links.extra_cost[new_index] = links.extra_cost[old_index]

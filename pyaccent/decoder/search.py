"""The lattice-generating decoder, after Kaldi's LatticeFasterDecoder. Alignment uses it too."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, allocate_aligned, allocate_arrays
from pyaccent.decoder import kernels
from pyaccent.decoder.kernels import NEXT_FRAME, NUM_ACTIVE, NUM_LINKS, NUM_TOKENS
from pyaccent.errors import PyaccentError
from pyaccent.fst.model import Fst
from pyaccent.gmm.am_scorer import ScoringWorkspace
from pyaccent.hmm.model import AcousticModel
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.jit.containers import SELECT_BLOCK_SIZE
from pyaccent.jit.simd import LANES, NARROW_LANES
from pyaccent.lattice.determinise import determinise_pruned
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import find_best_path
from pyaccent.options import require_between

_LINKS_BETWEEN_PRUNINGS = 1 << 22
_MAX_EPSILON_DEPTH = 100  # a longer chain of epsilon arcs is taken for a cycle
_MAX_GRAPH_COST = 1e20  # replaces infinity, which kernels do not support
_FINAL_ARC = -1  # the arc index of a link that carries a final cost


@dataclass(frozen=True)
class DecoderOptions:
    beam: Annotated[float, "decoding beam; larger is slower and more accurate"] = 13.0
    max_active: Annotated[int, "maximum number of active states per frame"] = 7000
    min_active: Annotated[int, "minimum number of active states per frame"] = 200
    beam_delta: Annotated[float, "added to the beam when max-active or min-active sets it"] = 0.5
    lattice_beam: Annotated[float, "lattice generation beam; larger gives deeper lattices"] = 6.0
    lattice_density: Annotated[float, "maximum number of word lattice arcs per frame"] = 20.0
    acoustic_scale: Annotated[float, "scaling factor for acoustic log-likelihoods"] = 1 / 12

    def __post_init__(self) -> None:
        require_between(
            self, 0, 1e6, "beam", "acoustic_scale", "lattice_density", exclusive_minimum=True
        )
        require_between(self, 0, 1e3, "lattice_beam", "beam_delta")
        require_between(self, 1, 2**31 - 1, "max_active")
        require_between(self, 0, 2**31 - 1, "min_active")


@dataclass(frozen=True)
class DecoderResult:
    """The result of decoding one utterance."""

    raw_lattice: Lattice  # state-level: each arc has at most one transition id
    reached_final: bool  # if False, no final state was active, and all were treated as final
    options: DecoderOptions

    def get_best_path(self) -> tuple[Ints, Ints]:
        """Return the word ids and the transition ids of the best path."""
        path = find_best_path(
            self.raw_lattice, self.raw_lattice.compute_arc_costs(self.options.acoustic_scale)
        )
        return self.raw_lattice.get_path_words(path), self.raw_lattice.get_path_alignment(path)

    def determinise_lattice(self) -> Lattice:
        """Return the word lattice, pruned to `lattice_beam` and `lattice_density`."""
        options = self.options
        num_frames = self.raw_lattice.compute_state_times()[-1]
        max_arcs = int(options.lattice_density * max(num_frames, 100))
        return determinise_pruned(
            self.raw_lattice, options.acoustic_scale, options.lattice_beam, max_arcs
        )


class Alignment(NamedTuple):
    """A path through a graph."""

    transition_ids: Ints  # (num_frames,)
    graph_cost: float
    acoustic_cost: float  # unscaled
    reached_final: bool


class _FinishedSearch(NamedTuple):
    """The forward links of one utterance. They are valid until this thread's next search."""

    workspace: _DecoderWorkspace
    counters: Ints
    reached_final: bool


class LatticeDecoder:
    """A decoder for `graph` and any acoustic model that has `transitions`. It is thread-safe."""

    def __init__(
        self, graph: Fst, transitions: TransitionModel, label_pdfs: Ints | None = None
    ) -> None:
        """`label_pdfs` replaces `transitions.pdf` as the pdf id of each input label.

        It may use the filler pdf, whose id is the model's number of pdfs.
        """
        self.start_states = graph.start_states
        self._final_costs = graph.final_costs
        arcs, arc_offsets = graph.sort_arcs(graph.arcs.ilabel == 0)
        if label_pdfs is None:
            transitions.require_transition_ids(arcs.ilabel[arcs.ilabel > 0])
            label_pdfs = transitions.pdf
        epsilon_arcs = arcs.take(np.flatnonzero(arcs.ilabel == 0))
        epsilon_counts = np.bincount(epsilon_arcs.source, minlength=graph.num_states)
        depths = _compute_epsilon_depths(epsilon_arcs.source, epsilon_arcs.target, graph.num_states)
        state_table = np.zeros((graph.num_states + 1, 3), np.int32)
        state_table[:, 0] = arc_offsets
        state_table[:-1, 1] = arc_offsets[1:] - epsilon_counts
        state_table[:-1, 2] = depths
        padding = 0, NARROW_LANES
        self._graph = kernels.DecoderGraph(
            state_table=state_table,
            target=np.pad(arcs.target, padding),
            pdf=np.pad(label_pdfs[arcs.ilabel], padding),
            cost=np.pad(np.minimum(arcs.cost, _MAX_GRAPH_COST), padding),
            num_epsilon_depths=1 + int(depths[epsilon_arcs.source].max(initial=-1)),
        )
        self._ilabel = arcs.ilabel
        self._olabel = arcs.olabel
        self._thread_local = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_thread_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _thread_local=threading.local())

    def decode_features(
        self,
        model: AcousticModel,
        features: Floats,
        options: DecoderOptions,
        graph_index: int = 0,
        filler_costs: Floats | None = None,
    ) -> DecoderResult | None:
        """Decode (num_frames, dim) `features` from start state number `graph_index`.

        `filler_costs` is the filler pdf's negative log-likelihood on each frame.
        Return None if there are no frames, or if no token survives to the last frame.
        """
        search = self._run_search(model, features, options, graph_index, filler_costs)
        if not search:
            return None
        search.workspace.prune_links(search.counters, options.lattice_beam)
        raw_lattice = self._build_raw_lattice(search.workspace.links, search.counters)
        return DecoderResult(raw_lattice, search.reached_final, options)

    def find_best_alignment(
        self, model: AcousticModel, features: Floats, options: DecoderOptions, graph_index: int = 0
    ) -> Alignment | None:
        """Return the best path, or None where `decode_features` does. No lattice is built."""
        search = self._run_search(model, features, options, graph_index, None)
        if not search:
            return None
        links = search.workspace.links
        reversed_path = np.empty(search.counters[NUM_TOKENS], np.int32)
        length = kernels.trace_best_links(links, search.counters, reversed_path)
        final_cost = links.acoustic_cost[reversed_path[0]]  # of the link with _FINAL_ARC
        path = reversed_path[length - 1 : 0 : -1]
        arcs = links.arc[path]
        transition_ids = self._ilabel[arcs]
        return Alignment(
            transition_ids[transition_ids > 0],
            float(self._graph.cost[arcs].sum() + final_cost),
            float(links.acoustic_cost[path].sum()),
            search.reached_final,
        )

    def _run_search(
        self,
        model: AcousticModel,
        features: Floats,
        options: DecoderOptions,
        graph_index: int,
        filler_costs: Floats | None,
    ) -> _FinishedSearch | None:
        if not len(features):
            return None
        model.require_features(features)
        frames = model.scorer.quantiser.quantise_frames(features)
        mixtures = model.scorer.packed_gmms
        block = ScoringWorkspace.allocate_for(mixtures)
        if filler_costs is None:
            filler_costs = np.zeros(len(features), np.float32)
        cache = kernels.AcousticCostCache(
            allocate_aligned((mixtures.num_pdfs + 1, LANES), allocate=np.empty),
            np.zeros(mixtures.num_pdfs + 2, np.int32),
            np.ascontiguousarray(filler_costs, np.float32),
        )
        cache.cost.fill(kernels.UNSCORED_COST)
        config = kernels.BeamConfig(
            beam=float(options.beam),
            lattice_beam=float(options.lattice_beam),
            beam_delta=float(options.beam_delta),
            acoustic_scale=float(options.acoustic_scale),
            max_active=options.max_active,
            min_active=min(options.min_active, options.max_active),
        )
        if not hasattr(self._thread_local, "workspace"):
            self._thread_local.workspace = _DecoderWorkspace(
                len(self._final_costs), len(self._ilabel)
            )
        workspace: _DecoderWorkspace = self._thread_local.workspace
        workspace.frame.state[0] = self.start_states[graph_index]
        workspace.frame.cost[0] = 0
        counters = np.array([-1, 1, 1, 0])  # NEXT_FRAME, NUM_ACTIVE, NUM_TOKENS, NUM_LINKS
        while True:
            max_links = workspace.reserve_links(counters[NUM_LINKS])
            kernels.advance_decoding(
                self._graph,
                mixtures,
                block,
                cache,
                config,
                workspace.frame,
                workspace.links,
                counters,
                frames,
                len(features),
                max_links,
            )
            if not counters[NUM_ACTIVE]:
                return None
            if counters[NEXT_FRAME] == len(features):
                reached_final = self._add_final_links(workspace, counters)
                return _FinishedSearch(workspace, counters, reached_final)
            workspace.prune_links(counters, options.lattice_beam)

    def _add_final_links(self, workspace: _DecoderWorkspace, counters: Ints) -> bool:
        """Link the active tokens to a superfinal token. Return whether any state was final."""
        num_active = counters[NUM_ACTIVE]
        num_tokens = counters[NUM_TOKENS]
        num_links = counters[NUM_LINKS]
        final_costs = self._final_costs[workspace.frame.state[:num_active]]
        reached_final = bool(np.isfinite(final_costs).any())
        if reached_final:
            final_costs = np.minimum(final_costs, _MAX_GRAPH_COST)
        else:
            final_costs = np.zeros_like(final_costs)
        total_costs = workspace.frame.cost[:num_active] + final_costs

        links = workspace.links
        new_links = slice(num_links, num_links + num_active)
        links.source[new_links] = np.arange(num_tokens - num_active, num_tokens)
        links.target[new_links] = num_tokens
        links.arc[new_links] = _FINAL_ARC
        links.acoustic_cost[new_links] = final_costs  # _build_raw_lattice makes it a graph cost
        links.extra_cost[new_links] = total_costs - total_costs.min()
        counters[NUM_ACTIVE] = 1
        counters[NUM_TOKENS] += 1
        counters[NUM_LINKS] += num_active
        return reached_final

    def _build_raw_lattice(self, links: kernels.ForwardLinks, counters: Ints) -> Lattice:
        """Return a lattice with a state for each token and an arc for each link."""
        links = kernels.ForwardLinks._make(column[: counters[NUM_LINKS]] for column in links)
        is_graph_arc = links.arc != _FINAL_ARC
        graph_costs = np.where(is_graph_arc, self._graph.cost[links.arc], links.acoustic_cost)
        transition_ids = self._ilabel[links.arc] * is_graph_arc
        return Lattice.from_arcs(
            (links.source, links.target),
            self._olabel[links.arc] * is_graph_arc,
            (graph_costs, links.acoustic_cost * is_graph_arc),
            (transition_ids, np.arange(len(transition_ids)), np.sign(transition_ids)),
            start_state=0,
            final_state=int(counters[NUM_TOKENS]) - 1,
        )


class _DecoderWorkspace:
    """One thread's buffers, sized for the worst frame. Untouched pages use no physical memory."""

    def __init__(self, num_states: int, num_arcs: int) -> None:
        self._max_links_per_frame = num_arcs + num_states + SELECT_BLOCK_SIZE
        token_arrays = allocate_arrays(num_states + SELECT_BLOCK_SIZE, "if")
        token_of_state = np.full(num_states, -1, np.int32)
        index_arrays = allocate_arrays(self._max_links_per_frame, "iiii")
        candidates = kernels.ForwardLinks(*allocate_arrays(self._max_links_per_frame, "iiiff"))
        histogram = np.empty(kernels.NUM_HISTOGRAM_BINS, np.int32)
        self.frame = kernels.FrameBuffers._make(
            [*token_arrays, token_of_state, *index_arrays, candidates, histogram]
        )
        self.links = kernels.ForwardLinks(*allocate_arrays(0, "iiiff"))
        self._link_capacity = 0

    def reserve_links(self, num_links: int) -> int:
        """Grow `links`, keeping the first `num_links`. Return the count at which to prune next."""
        max_links = max(_LINKS_BETWEEN_PRUNINGS, 2 * int(num_links))
        if max_links > self._link_capacity:
            old_links = self.links
            self._link_capacity = 2 * max_links
            size = self._link_capacity + self._max_links_per_frame
            self.links = kernels.ForwardLinks(*allocate_arrays(size, "iiiff"))
            self._pruning_buffers = allocate_arrays(size, "fi")
            for column, old_column in zip(self.links, old_links, strict=True):
                column[:num_links] = old_column[:num_links]
        return max_links

    def prune_links(self, counters: Ints, lattice_beam: float) -> None:
        kernels.prune_forward_links(
            self.links, counters, float(lattice_beam), *self._pruning_buffers
        )


def _compute_epsilon_depths(source: Ints, target: Ints, num_states: int) -> Ints:
    """Return, for each state, the length of the longest path of the given arcs that ends in it."""
    depths = np.zeros(num_states, np.int32)
    for depth in range(1, _MAX_EPSILON_DEPTH + 2):
        if not len(source):
            return depths
        depths[target] = depth
        extends_path = depths[source] == depth
        source = source[extends_path]
        target = target[extends_path]
    raise PyaccentError(
        f"the graph has a cycle of epsilon arcs, or a chain of more than {_MAX_EPSILON_DEPTH}. "
        "Remove it with fstrmepsilon."
    )

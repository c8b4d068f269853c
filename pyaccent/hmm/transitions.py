"""Kaldi's transition model.

A *transition state* is a triple of a phone, a state of its HMM and a pdf. (Kaldi numbers them from
1; here they are numbered from 0.) *Transition ids* number the transitions of all transition states
consecutively, from 1. Graphs, lattices and alignments hold transition ids.
"""

from __future__ import annotations

import copy

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets, expand_ranges, find_sorted
from pyaccent.errors import PyaccentError
from pyaccent.hmm.topology import Topology, count_pdf_classes, encode_topology, read_topology_object
from pyaccent.io.fields import FieldReader, encode_fields
from pyaccent.io.records import encode_object, read_object
from pyaccent.tree.model import ContextDependency

_TRIPLE_KEY_SHAPE = (1 << 20,) * 3  # packs a triple into one sortable integer
_PROBABILITY_FLOOR = 0.01
_MIN_STATE_COUNT = 5  # frames that a transition state needs for its probabilities to be updated
_LOG_PROB_RANGE = -1e3, 1e-3  # of stored values, which rounding may have made positive


class TopologyArrays:
    """A topology as flat arrays, with states sorted by phone and transitions sorted by state."""

    def __init__(self, topology: Topology) -> None:
        hmms = [topology.get(phone, ()) for phone in range(max(topology) + 1)]
        states = [state for hmm in hmms for state in hmm]
        transitions = [transition for state in states for transition in state.transitions]
        # Indexed by phone:
        self.state_counts = np.array([len(hmm) for hmm in hmms])
        self.state_offsets = compute_offsets(self.state_counts)
        # Indexed by state_offsets[phone] + HMM state:
        self.pdf_classes = np.array([state.pdf_class for state in states])
        self.transition_counts = np.array([len(state.transitions) for state in states])
        self.transition_offsets = compute_offsets(self.transition_counts)
        # Indexed by transition_offsets[state] + transition index:
        self.destinations = np.array([destination for destination, _ in transitions])
        self.probabilities = np.array([probability for _, probability in transitions])


class TransitionModel:
    """Maps transition ids to phones, states and pdfs, and holds their log-probabilities.

    Its length is the number of transition ids plus 1, because id 0 is unused.
    """

    def __init__(self, topology: Topology, triples: Ints, log_probs: Floats | None = None) -> None:
        """`triples` has a sorted row of (phone, HMM state, pdf) for each transition state.

        `log_probs`, by transition id, defaults to the topology's initial probabilities.
        """
        arrays = TopologyArrays(topology)
        self.topology = topology
        self.topology_arrays = arrays
        self.triples = triples
        topology_states = arrays.state_offsets[triples[:, 0]] + triples[:, 1]
        transition_counts = arrays.transition_counts[topology_states]
        states, transitions = expand_ranges(
            arrays.transition_offsets[topology_states], transition_counts
        )
        states = np.append(0, states)  # a placeholder for transition id 0
        transitions = np.append(0, transitions)

        # Indexed by transition id:
        self.transition_state = states
        self.pdf_class = arrays.pdf_classes[topology_states[states]]
        self.phone, self.hmm_state, self.pdf = triples[states].T.astype(np.int32).copy()
        self.destination_state = arrays.destinations[transitions]
        self.is_self_loop = self.destination_state == self.hmm_state
        self.is_self_loop[0] = False
        self.is_final = (
            self.destination_state == arrays.state_counts[self.phone]
        )  # it leaves the phone
        if log_probs is None:
            log_probs = np.log(arrays.probabilities[transitions])
        self.log_probs = log_probs

        # Indexed by transition state:
        self.first_transition_id = 1 + compute_offsets(transition_counts)
        self.self_loop_id = np.zeros(len(triples), np.int32)  # 0 if the state has no self-loop
        self.self_loop_id[self.transition_state[self.is_self_loop]] = np.flatnonzero(
            self.is_self_loop
        )

    def __len__(self) -> int:
        return len(self.transition_state)

    @classmethod
    def from_tree(cls, topology: Topology, tree: ContextDependency) -> TransitionModel:
        """Return an untrained model with a transition state for each triple that `tree` allows."""
        arrays = TopologyArrays(topology)
        num_pdf_classes = max(count_pdf_classes(hmm) for hmm in topology.values())
        phones, classes, pdf_ids = tree.list_possible_pdfs(
            len(arrays.state_counts), num_pdf_classes
        ).T
        # Pair each of those rows with every HMM state of its phone that has its pdf class.
        rows, hmm_states = expand_ranges(np.zeros_like(phones), arrays.state_counts[phones])
        state_classes = arrays.pdf_classes[arrays.state_offsets[phones[rows]] + hmm_states]
        candidates = np.column_stack([phones[rows], hmm_states, pdf_ids[rows]])
        return cls(topology, np.unique(candidates[state_classes == classes[rows]], axis=0))

    def find_transition_states(
        self, tree: ContextDependency, contexts: Ints, hmm_states: Ints
    ) -> Ints:
        """Return the transition state of each context's central phone, at its `hmm_states` entry.

        `contexts` is (n, context width) phone ids, and `hmm_states` is (n,).
        """
        phones = contexts[:, tree.central_position]
        classes = self.topology_arrays.pdf_classes[
            self.topology_arrays.state_offsets[phones] + hmm_states
        ]
        pdf_ids = tree.find_pdfs(contexts, classes)
        keys = np.ravel_multi_index(tuple(self.triples.T), _TRIPLE_KEY_SHAPE, mode="wrap")
        queries = np.ravel_multi_index(
            (phones, hmm_states, pdf_ids), _TRIPLE_KEY_SHAPE, mode="wrap"
        )
        states = find_sorted(keys, queries)
        if (states < 0).any():
            raise PyaccentError(
                "the tree does not belong to the model. Use the tree and final.mdl of one "
                "training run."
            )
        return states

    def compute_costs(self, transition_scale: float, self_loop_scale: float) -> Floats:
        """Return the graph cost, a scaled negative log-probability, of each transition id.

        As in Kaldi, `self_loop_scale` applies to the choice between looping and leaving a state,
        and `transition_scale` to the choice among its forward transitions.
        """
        loop_probs = np.where(self.self_loop_id > 0, np.exp(self.log_probs[self.self_loop_id]), 0)
        exit_log_probs = np.log1p(-np.minimum(loop_probs[self.transition_state], 1 - 1e-10))
        choice_log_probs = self.log_probs - exit_log_probs
        forward_scores = self_loop_scale * exit_log_probs + transition_scale * choice_log_probs
        costs = -np.where(self.is_self_loop, self_loop_scale * self.log_probs, forward_scores)
        return np.append(0, costs[1:]).astype(np.float32)

    def estimate_probabilities(self, counts: Floats) -> TransitionModel:
        """Return a copy with ML probabilities, given the `counts` of each transition id.

        A transition state with a count under `_MIN_STATE_COUNT` keeps its probabilities.
        """
        state_counts = np.bincount(self.transition_state, counts)[self.transition_state]
        probs = np.maximum(counts / np.maximum(state_counts, 1), _PROBABILITY_FLOOR)
        probs[1:] /= np.bincount(self.transition_state[1:], probs[1:])[self.transition_state[1:]]
        result = copy.copy(self)
        result.log_probs = np.where(state_counts >= _MIN_STATE_COUNT, np.log(probs), self.log_probs)
        return result

    def require_transition_ids(self, transition_ids: Ints) -> None:
        """Raise PyaccentError unless all `transition_ids` exist in this model."""
        if len(transition_ids) and not 0 < transition_ids.min() <= transition_ids.max() < len(self):
            raise PyaccentError(
                "it holds transition ids that the model lacks: the valid range is 1 to "
                f"{len(self) - 1}. Regenerate it with this model."
            )


def read_transition_model(reader: FieldReader) -> TransitionModel:
    """Read and validate the <TransitionModel> object of a model file."""
    reader.expect_token("<TransitionModel>")
    topology = read_topology_object(reader)
    reader.expect_token("<Triples>")
    triple_count = reader.read_integer()
    triples = np.array([reader.read_integer() for _ in range(3 * triple_count)], int).reshape(-1, 3)
    reader.expect_token("</Triples>")
    reader.expect_token("<LogProbs>")
    while not reader.binary and reader.stream.peek(1)[:1].isspace():
        reader.stream.read(1)
    log_probs = read_object(reader.stream, reader.binary).astype(float)
    reader.expect_token("</LogProbs>")
    reader.expect_token("</TransitionModel>")

    transition_count = 0
    for phone, hmm_state in triples[:, :2].tolist():
        if not 0 <= hmm_state < len(topology.get(phone, ())):
            raise reader.make_format_error()
        transition_count += len(topology[phone][hmm_state].transitions)
    if not len(triples) or log_probs.shape != (1 + transition_count,):
        raise reader.make_format_error()
    if (log_probs != log_probs.clip(*_LOG_PROB_RANGE)).any():  # also true for NaN
        raise reader.make_format_error()
    return TransitionModel(topology, triples, log_probs)


def encode_transition_model(transition_model: TransitionModel) -> bytes:
    """Return the binary <TransitionModel> object of a model file."""
    triples = transition_model.triples
    log_probs = np.append(0, transition_model.log_probs[1:]).astype(np.float32)
    return b"".join(
        [
            encode_fields("<TransitionModel>"),
            encode_topology(transition_model.topology),
            encode_fields("<Triples>", len(triples), *triples.ravel().tolist()),
            encode_fields("</Triples>", "<LogProbs>"),
            encode_object(log_probs, True),
            encode_fields("</LogProbs>", "</TransitionModel>"),
        ]
    )

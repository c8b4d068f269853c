"""Lattice rescoring: replacing one n-gram model's scores by another's, through KenLM."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyaccent.errors import PyaccentError
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_viterbi_costs
from pyaccent.lm.arpa import NgramScorer
from pyaccent.lm.backoff import EOS_SYMBOL

_MAX_HISTORIES_PER_STATE = 8
_END_OF_SENTENCE = -1  # as a word id
# States of the rescored lattice.
_FINAL_STATE = 0
_START_STATE = 1


class _LmDifference:
    """The new model's costs minus the old one's. A history id denotes a pair of KenLM states."""

    def __init__(self, words: Sequence[str], old_lm: NgramScorer, new_lm: NgramScorer) -> None:
        self._words = words
        self._old_lm = old_lm
        self._new_lm = new_lm
        self._histories = [(old_lm.get_start_state(), new_lm.get_start_state())]
        self._history_ids = {self._histories[0]: 0}
        self._cache: dict[tuple[int, int], tuple[float, int]] = {}

    def score_word(self, history_id: int, word_id: int) -> tuple[float, int]:
        """Return the change in the word's cost, in nats, and the next history id."""
        if (history_id, word_id) not in self._cache:
            word = self._words[word_id] if word_id > 0 else EOS_SYMBOL
            old_state, new_state = self._histories[history_id]
            old_score, old_state = self._old_lm.score_word(old_state, word)
            new_score, new_state = self._new_lm.score_word(new_state, word)
            next_id = self._history_ids.setdefault((old_state, new_state), len(self._histories))
            if next_id == len(self._histories):
                self._histories.append((old_state, new_state))
            self._cache[history_id, word_id] = (old_score - new_score) * math.log(10), next_id
        return self._cache[history_id, word_id]


@dataclass(slots=True)
class _ComposedState:
    """A state of the rescored lattice: an input state with one history."""

    state_id: int
    forward_cost: float


def rescore_with_ngram(
    lattice: Lattice,
    words: Sequence[str],
    old_lm: NgramScorer,
    new_lm: NgramScorer,
    acoustic_scale: float,
    beam: float,
) -> Lattice:
    """Return `lattice` with the costs of `old_lm` replaced by those of `new_lm`.

    `words` maps word ids to words. This is pruned composition: each state is split by LM history.
    A history is expanded if its cost above the state's best history, plus the state's own extra
    cost above the best path, is within `beam`.
    """
    if lattice.word.max(initial=0) >= len(words):
        raise PyaccentError(
            f"the lattice has word id {lattice.word.max(initial=0)}, but words.txt has "
            f"{len(words)} entries. Use the words.txt of the graph that it was decoded with."
        )
    arc_costs = lattice.compute_arc_costs(acoustic_scale)
    path_costs = compute_viterbi_costs(lattice, arc_costs) + compute_viterbi_costs(
        lattice, arc_costs, backward=True
    )
    state_beams = np.maximum(beam - (path_costs - path_costs[0]), 0).tolist()
    arc_offsets = lattice.compute_arc_offsets().tolist()
    arcs = [*zip(lattice.word.tolist(), lattice.target.tolist(), arc_costs.tolist(), strict=True)]
    score_word = _LmDifference(words, old_lm, new_lm).score_word

    input_final_state = lattice.num_states - 1
    # By input state, and then by history id.
    composed_states: list[dict[int, _ComposedState]] = [{} for _ in range(lattice.num_states)]
    composed_states[0][0] = _ComposedState(_START_STATE, 0.0)
    num_states = 2
    new_arcs = []
    for state in range(input_final_state):
        ranked = sorted(composed_states[state].items(), key=lambda item: item[1].forward_cost)
        for history_id, source in ranked[:_MAX_HISTORIES_PER_STATE]:
            if source.forward_cost > ranked[0][1].forward_cost + state_beams[state]:
                break
            for arc in range(arc_offsets[state], arc_offsets[state + 1]):
                word, next_state, cost = arcs[arc]
                cost_change, next_id = score_word(history_id, word) if word else (0.0, history_id)
                if next_state == input_final_state:
                    final_change, _ = score_word(next_id, _END_OF_SENTENCE)
                    new_arcs.append(
                        (source.state_id, _FINAL_STATE, arc, cost_change + final_change)
                    )
                    continue
                target = composed_states[next_state].get(next_id)
                if target is None:
                    target = _ComposedState(num_states, math.inf)
                    composed_states[next_state][next_id] = target
                    num_states += 1
                forward_cost = source.forward_cost + cost + cost_change
                target.forward_cost = min(target.forward_cost, forward_cost)
                new_arcs.append((source.state_id, target.state_id, arc, cost_change))
    return lattice.copy_arcs(new_arcs, _START_STATE, _FINAL_STATE)

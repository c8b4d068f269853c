"""Lattice rescoring with a neural decoder, by a beam search over the tokens of its words.

The decoder conditions on the whole prefix, so the paths form a tree. A pruned path is recombined
with a better one at its lattice state, which keeps alternatives for MBR decoding and confidences.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_viterbi_costs
from pyaccent.neural.whisper_scorer import PrefixScorer, TokenIds
from pyaccent.options import require_between

# States of the rescored lattice.
_START_STATE = 0
_FINAL_STATE = 1


@dataclass(frozen=True)
class TokenSearchOptions:
    weight: Annotated[float, "weight of the decoder's costs relative to graph costs"] = 2.0
    acoustic_scale: Annotated[float, "scale of the lattice's acoustic costs in the search"] = 0.01
    beam: Annotated[float, "pruning beam for token prefixes"] = 10.0
    width: Annotated[int, "maximum number of active token prefixes"] = 6

    def __post_init__(self) -> None:
        require_between(self, 0, 1000, "weight", "acoustic_scale", "beam", exclusive_minimum=True)
        require_between(self, 1, 1000, "width")


class _PartialPath(NamedTuple):
    """A lattice path from the start state, as a linked list of arcs."""

    cost: float
    state: int  # the target of `arc`
    parent: _PartialPath | None  # None for the empty path
    arc: int
    decoder_cost: float  # the part of `cost` that the decoder added on `arc`
    pending_tokens: TokenIds = ()  # the tokens of the arc's word that are not scored yet
    punctuation_cost: float | None = None  # of a mark after the word; charged to the next arc


_PathsByPrefix = dict[TokenIds, list[_PartialPath]]


class _TokenBeamSearch:
    """A token-synchronous beam search. Paths with the same token prefix share a decoder state."""

    def __init__(
        self,
        lattice: Lattice,
        words: Sequence[str],
        scorer: PrefixScorer,
        options: TokenSearchOptions,
    ) -> None:
        self._scorer = scorer
        self._options = options
        self._final_state = lattice.num_states - 1
        arc_costs = lattice.compute_arc_costs(options.acoustic_scale)
        self._backward_costs = compute_viterbi_costs(lattice, arc_costs, backward=True).tolist()
        self._arc_offsets = lattice.compute_arc_offsets().tolist()
        self._arc_words = [words[word] if word else "" for word in lattice.word.tolist()]
        self._arc_targets = lattice.target.tolist()
        self._arc_costs = arc_costs.tolist()
        self.complete_paths: list[_PartialPath] = []
        self.word_end_paths: list[_PartialPath] = []  # candidates for recombination

    def run_search(self) -> None:
        """Fill `complete_paths` and `word_end_paths`."""
        active: _PathsByPrefix = {(): [_PartialPath(0, 0, None, -1, 0)]}
        prefix_length = 0
        while active and prefix_length < self._scorer.max_prefix_length:
            extended: _PathsByPrefix = defaultdict(list)
            cost_rows = self._options.weight * self._scorer.compute_next_token_costs([*active])
            for (prefix, paths), token_costs in zip(active.items(), cost_rows, strict=True):
                for path in paths:
                    for token, new_path in self._extend_path(path, token_costs):
                        extended[*prefix, token].append(new_path)
            active = self._prune_prefixes(extended)
            prefix_length += 1

    def _extend_path(
        self, path: _PartialPath, token_costs: Floats
    ) -> Iterator[tuple[int, _PartialPath]]:
        """Yield each token that can follow `path`, with the extended path."""
        if path.pending_tokens:
            yield _consume_token(path, token_costs)
            return
        is_punctuated = path.punctuation_cost is not None
        if path.state == self._final_state:
            if not is_punctuated:
                end_cost = self._compute_end_cost(token_costs)
                self.complete_paths.append(
                    path._replace(
                        cost=path.cost + end_cost, decoder_cost=path.decoder_cost + end_cost
                    )
                )
            return
        arcs = range(self._arc_offsets[path.state], self._arc_offsets[path.state + 1])
        for arc in arcs:
            cost = path.cost + self._arc_costs[arc]
            child = _PartialPath(
                cost, self._arc_targets[arc], path, arc, path.punctuation_cost or 0
            )
            if self._arc_words[arc]:
                for tokens in self._scorer.encode_case_variants(self._arc_words[arc]):
                    yield _consume_token(child._replace(pending_tokens=tokens), token_costs)
            elif not is_punctuated:
                yield from self._extend_path(child, token_costs)
        if path.parent and not is_punctuated and any(self._arc_words[arc] for arc in arcs):
            token = min(self._scorer.punctuation_ids, key=token_costs.item)
            cost = token_costs.item(token)
            yield token, path._replace(cost=path.cost + cost, punctuation_cost=cost)

    def _compute_end_cost(self, token_costs: Floats) -> float:
        """Return the weighted cost of the total probability of the tokens that end a text."""
        weight = self._options.weight
        return -weight * float(
            np.logaddexp.reduce(-token_costs[self._scorer.end_token_ids] / weight)
        )

    def _estimate_total_cost(self, path: _PartialPath) -> float:
        """Return the cost of `path` plus the lattice's best cost from there to the final state."""
        return path.cost + self._backward_costs[path.state]

    def _prune_prefixes(self, candidates: _PathsByPrefix) -> _PathsByPrefix:
        """Return the `width` best prefixes, with their paths that are within the beam."""
        prefix_costs = {
            prefix: min(map(self._estimate_total_cost, paths))
            for prefix, paths in candidates.items()
        }
        complete_costs = (path.cost for path in self.complete_paths)
        cutoff = self._options.beam + min([math.inf, *prefix_costs.values(), *complete_costs])
        prefixes = [prefix for prefix, cost in prefix_costs.items() if cost < cutoff]
        prefixes.sort(key=prefix_costs.__getitem__)
        active: _PathsByPrefix = {}
        for prefix in prefixes:
            paths = [
                path
                for path in _deduplicate_paths(candidates[prefix])
                if self._estimate_total_cost(path) < cutoff
            ]
            self.word_end_paths += [
                path for path in paths if not path.pending_tokens and path.punctuation_cost is None
            ]
            if len(active) < self._options.width:
                active[prefix] = paths
        return active


def _deduplicate_paths(paths: list[_PartialPath]) -> Iterable[_PartialPath]:
    """Return the best of each group of one prefix's `paths` that have the same continuations.

    Otherwise, words with the same tokens would multiply the number of paths.
    """
    best_paths: dict[tuple[int, TokenIds, bool], _PartialPath] = {}
    for path in sorted(paths, key=lambda path: path.cost):
        key = path.state, path.pending_tokens, path.punctuation_cost is None
        best_paths.setdefault(key, path)
    return best_paths.values()


def _consume_token(path: _PartialPath, token_costs: Floats) -> tuple[int, _PartialPath]:
    """Return the first pending token of `path`, and the path with that token scored."""
    token = path.pending_tokens[0]
    cost = token_costs.item(token)
    return token, path._replace(
        cost=path.cost + cost,
        decoder_cost=path.decoder_cost + cost,
        pending_tokens=path.pending_tokens[1:],
    )


def rescore_by_token_search(
    lattice: Lattice, words: Sequence[str], scorer: PrefixScorer, options: TokenSearchOptions
) -> Lattice:
    """Return the best paths of `lattice`, with the costs of `scorer` added to their graph costs.

    `words` maps word ids to words. If no path is completed, return `lattice` unchanged.
    """
    search = _TokenBeamSearch(lattice, words, scorer, options)
    search.run_search()
    if not search.complete_paths:
        return lattice
    state_ids: dict[tuple[int, int, float], int] = {}  # output states from 2 on, by path key
    best_by_state: dict[int, tuple[float, int]] = {}  # by input state: cost and output state
    new_arcs = []

    def add_path(path: _PartialPath, target: int) -> None:
        """Add the arcs of `path` backwards from `target`, until an existing output state."""
        while parent := path.parent:
            if not parent.parent:
                new_arcs.append((_START_STATE, target, path.arc, path.decoder_cost))
                return
            key = _get_path_key(parent)
            is_new = key not in state_ids
            source = state_ids.setdefault(key, len(state_ids) + 2)
            new_arcs.append((source, target, path.arc, path.decoder_cost))
            if not is_new:
                return
            entry = parent.cost - (parent.punctuation_cost or 0), source
            best_by_state[parent.state] = min(entry, best_by_state.get(parent.state, entry))
            path = parent
            target = source

    for path in search.complete_paths:
        add_path(path, _FINAL_STATE)
    # Copy, since add_path adds entries: only states on complete paths may be targets.
    recombination_targets = dict(best_by_state)
    for path in reversed(search.word_end_paths):
        best_cost, target = recombination_targets.get(path.state, (math.inf, 0))
        if path.cost > best_cost and _get_path_key(path) not in state_ids:
            add_path(path, target)
    return lattice.copy_arcs(new_arcs, _START_STATE, _FINAL_STATE)


def _get_path_key(path: _PartialPath) -> tuple[int, int, float]:
    """Return a key that identifies `path`, with or without punctuation after it."""
    return id(path.parent), path.arc, path.decoder_cost

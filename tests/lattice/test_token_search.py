"""The token beam search, checked against scoring every path with a fake decoder."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.lattice.combine import concatenate_lattices
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import find_best_path
from pyaccent.lattice.token_search import TokenSearchOptions, rescore_by_token_search
from tests.lattice.test_lattices import make_random_lattice, seeds
from tests.support import enumerate_lattice_paths

WORDS = ["", "a", "ab", "c"]
SPELLINGS = {"a": [(0,)], "ab": [(0, 1), (2, 2, 1)], "c": [(2,), (1,)]}
COMMA = 3
END = 4


class FakePrefixScorer:
    def __init__(self):
        self.punctuation_ids = [COMMA]
        self.end_token_ids = [END]
        self.max_prefix_length = 100
        self.encode_case_variants = SPELLINGS.get

    def compute_next_token_costs(self, prefixes):
        """Return pseudo-random costs that depend on the whole prefix and exclude commas."""
        rngs = (np.random.default_rng([len(tokens), *tokens]) for tokens in prefixes)
        return np.array([rng.uniform(0, 2, 5) + 1000 * (np.arange(5) == COMMA) for rng in rngs])


def compute_decoder_cost(words):
    def score_tokens(tokens):
        rows = FakePrefixScorer().compute_next_token_costs(
            [tokens[:length] for length in range(len(tokens))]
        )
        return sum(row[token] for row, token in zip(rows, tokens, strict=True))

    tokenisations = itertools.product(*(SPELLINGS[WORDS[word]] for word in words))
    return min(
        score_tokens((*itertools.chain(*tokenisation), END)) for tokenisation in tokenisations
    )


def list_path_labels(lattice):
    return {
        (*lattice.get_path_words(path), 0, *lattice.get_path_alignment(path))
        for path in enumerate_lattice_paths(lattice)
    }


@given(seeds)
def test_a_wide_search_finds_the_best_path(seed):
    lattice = make_random_lattice(seed, num_frames=4)
    rescored = rescore_by_token_search(
        lattice, WORDS, FakePrefixScorer(), TokenSearchOptions(1.5, 0.5, 200, 1000)
    )
    costs = (
        lattice.compute_arc_costs(0.5)[path].sum()
        + 1.5 * compute_decoder_cost(lattice.get_path_words(path))
        for path in enumerate_lattice_paths(lattice)
    )
    best_arcs = find_best_path(rescored, rescored.compute_arc_costs(0.5))
    assert rescored.compute_arc_costs(0.5)[best_arcs].sum() == pytest.approx(min(costs), abs=1e-4)


@given(seeds, st.integers(1, 3))
def test_a_narrow_search_adds_no_path_and_does_not_underestimate_the_best_cost(seed, width):
    lattice = make_random_lattice(seed, num_frames=5)
    rescored = rescore_by_token_search(
        lattice, WORDS, FakePrefixScorer(), TokenSearchOptions(1.5, 0.5, 8, width)
    )
    assert list_path_labels(rescored) <= list_path_labels(lattice)
    best_arcs = find_best_path(rescored, rescored.compute_arc_costs(0.5))
    words = tuple(rescored.get_path_words(best_arcs))
    min_lattice_cost = min(
        lattice.compute_arc_costs(0.5)[path].sum()
        for path in enumerate_lattice_paths(lattice)
        if tuple(lattice.get_path_words(path)) == words
    )
    assert (
        rescored.compute_arc_costs(0.5)[best_arcs].sum()
        >= min_lattice_cost + 1.5 * compute_decoder_cost(words) - 1e-4
    )


def test_expected_punctuation_is_inserted_between_words():
    class CommaExpectingScorer(FakePrefixScorer):
        def compute_next_token_costs(self, prefixes):
            expected = (0, COMMA, 2, END)
            rows = np.full((len(prefixes), 5), 9.0)
            for row, tokens in zip(rows, prefixes, strict=True):
                if tokens == expected[: len(tokens)]:
                    row[expected[min(len(tokens), 3)]] = 0.25
            return rows

    endpoints = np.array([0, 1]), np.array([1, 2])
    strings = np.ones(2, np.int32), np.arange(2), np.ones(2, int)
    lattice = Lattice.from_arcs(endpoints, np.array([1, 3]), np.zeros((2, 2)), strings, 0, 2)
    rescored = rescore_by_token_search(
        lattice, WORDS, CommaExpectingScorer(), TokenSearchOptions(weight=1)
    )
    assert rescored.graph_cost[
        find_best_path(rescored, rescored.compute_arc_costs(1))
    ].sum() == pytest.approx(4 * 0.25)


def test_words_with_equal_tokens_do_not_multiply_the_paths():
    sources = np.arange(12).repeat(2)
    strings = np.ones(24, np.int32), np.arange(24), np.ones(24, int)
    lattice = Lattice.from_arcs(
        (sources, sources + 1), np.tile([1, 2], 12), np.zeros((2, 24)), strings, 0, 12
    )
    assert (
        rescore_by_token_search(
            lattice, ["", "a", "a"], FakePrefixScorer(), TokenSearchOptions()
        ).num_arcs
        <= 24
    )


@given(seeds)
def test_splitting_at_a_state_and_concatenating_keeps_the_paths_through_it(seed):
    lattice = make_random_lattice(seed, num_frames=4)
    state = int(lattice.target[find_best_path(lattice, lattice.compute_arc_costs(1))[1]])
    joined = concatenate_lattices(
        [
            lattice.extract_sublattice(0, state),
            lattice.extract_sublattice(state, lattice.num_states - 1),
        ]
    )
    paths_through_state = [
        path for path in enumerate_lattice_paths(lattice) if state in lattice.target[path]
    ]
    assert sorted(
        joined.compute_arc_costs(1)[path].sum() for path in enumerate_lattice_paths(joined)
    ) == pytest.approx(
        sorted(lattice.compute_arc_costs(1)[path].sum() for path in paths_through_state)
    )
    assert list_path_labels(joined) <= list_path_labels(lattice)

"""Lattice algorithms, checked against exhaustive enumeration of paths."""

import io
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.errors import PyaccentError
from pyaccent.lattice.combine import union_lattices
from pyaccent.lattice.consensus import decode_mbr
from pyaccent.lattice.determinise import determinise_pruned
from pyaccent.lattice.files import encode_lattice, read_lattice
from pyaccent.lattice.frames import FrameLattice
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_arc_posteriors, find_best_path, find_path_with_words
from tests.support import compute_sentence_costs, enumerate_lattice_paths

seeds = st.integers(0, 10**6)


def make_random_lattice(seed, num_frames=6, width=3):
    """Return a random trellis with a transition id on every arc, words on some, and final arcs."""
    rng = np.random.default_rng(seed)
    arcs = []
    for frame in range(num_frames):
        for source_row in range(width if frame else 1):
            targets = rng.choice(width, 2)
            arcs += [
                (
                    frame * width + source_row,
                    (frame + 1) * width + target_row,
                    rng.choice([0, 0, 1, 2, 3]),
                    1,
                )
                for target_row in targets
            ]
    final_state = (num_frames + 1) * width
    arcs += [(num_frames * width + source_row, final_state, 0, 0) for source_row in range(width)]
    source, target, word, lengths = rng.permutation(arcs).T
    strings = rng.integers(1, 9, len(arcs)).astype(np.int32), np.arange(len(arcs)), lengths
    return Lattice.from_arcs(
        (source, target), word, rng.uniform(0, 3, (2, len(arcs))), strings, 0, final_state
    )


def parse_lattice(data):
    return read_lattice(io.BufferedReader(io.BytesIO(data)))


def find_best_path_per_sentence(lattice, acoustic_scale):
    """Map each word sequence to its best path's graph cost, acoustic cost and transition ids."""
    best_paths = {}
    for path in sorted(
        enumerate_lattice_paths(lattice),
        key=lambda path: -lattice.compute_arc_costs(acoustic_scale)[path].sum(),
    ):
        costs = lattice.graph_cost[path].sum(), lattice.acoustic_cost[path].sum()
        best_paths[tuple(lattice.get_path_words(path))] = (
            *costs,
            *lattice.get_path_alignment(path),
        )
    return best_paths


@given(seeds, st.sampled_from([0.5, 3.0, 100.0]))
def test_determinisation_keeps_the_best_path_of_each_sentence_within_the_beam(seed, beam):
    raw_lattice = make_random_lattice(seed)
    result = determinise_pruned(raw_lattice, 0.5, beam, 10_000)
    costs = compute_sentence_costs(raw_lattice, 0.5)
    actual = find_best_path_per_sentence(result, 0.5)
    assert len(enumerate_lattice_paths(result)) == len(actual)
    for words, expected in find_best_path_per_sentence(raw_lattice, 0.5).items():
        if costs[words] < min(costs.values()) + beam - 1e-3:
            assert actual[words] == pytest.approx(expected, abs=1e-4)
    assert actual.keys() <= costs.keys()


@given(seeds, st.integers(1, 12))
def test_determinisation_keeps_the_best_path_for_any_max_arcs(seed, max_arcs):
    raw_lattice = make_random_lattice(seed)
    expected_cost = min(compute_sentence_costs(raw_lattice, 1).values())
    pruned = determinise_pruned(raw_lattice, 1, 50, max_arcs)
    assert min(compute_sentence_costs(pruned, 1).values()) == pytest.approx(expected_cost, abs=1e-4)


@given(seeds)
def test_best_paths_and_posteriors(seed):
    lattice = make_random_lattice(seed)
    costs = lattice.compute_arc_costs(0.7, penalty=0.3)
    paths = enumerate_lattice_paths(lattice)
    weights = np.array([np.exp(-costs[path].sum()) for path in paths])
    assert find_best_path(lattice, costs).tolist() == paths[weights.argmax()].tolist()
    posteriors, total_cost = compute_arc_posteriors(lattice, costs)
    assert total_cost == pytest.approx(-np.log(weights.sum()))

    expected = defaultdict(float)
    for path, weight in zip(paths, weights / weights.sum(), strict=True):
        for pair in enumerate(lattice.get_path_alignment(path) // 2):
            expected[pair] += weight
    frame_lattice = FrameLattice.from_lattice(lattice, np.arange(9, dtype=np.int32) // 2)
    pairs = zip(frame_lattice.frames, frame_lattice.pdfs, strict=True)
    assert dict(zip(pairs, frame_lattice.sum_by_pair(posteriors), strict=True)) == pytest.approx(
        expected
    )


@given(seeds, st.lists(st.integers(1, 3), max_size=4))
def test_path_search_finds_a_word_sequence_only_if_present(seed, words):
    lattice = make_random_lattice(seed)
    paths = [
        path.tolist()
        for path in enumerate_lattice_paths(lattice)
        if lattice.get_path_words(path).tolist() == words
    ]
    found_path = find_path_with_words(lattice, np.array(words))
    assert found_path is None if not paths else found_path.tolist() in paths


@given(seeds, st.booleans())
def test_encoding_round_trip_preserves_paths(seed, binary):
    lattice = make_random_lattice(seed)
    copy = find_best_path_per_sentence(parse_lattice(encode_lattice(lattice, binary).data), 1)
    for words, expected in find_best_path_per_sentence(lattice, 1).items():
        assert copy.pop(words) == pytest.approx(expected, abs=1e-4)
    assert not copy


def test_mbr_hypothesis_need_not_be_a_lattice_path():
    """Each word of `1 2 3` is in two of the three sentences."""
    lines = []
    for index, words in enumerate([[9, 2, 3], [1, 9, 3], [1, 2, 9]]):
        states = [0, 10 * index + 1, 10 * index + 2, 99]
        for position, word in enumerate(words):
            lines.append(f"{states[position]} {states[position + 1]} {word} 0,0,1")
    lattice = parse_lattice("\n".join([*lines, "99\n"]).encode())
    sausage = decode_mbr(lattice, lattice.compute_arc_costs(1))
    assert sausage.words.tolist() == [1, 2, 3]
    assert sausage.confidences == pytest.approx([2 / 3] * 3)
    assert sausage.bayes_risk == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 5 1,2,\n1 0 5 1,2,\n1\n", "cycle"),
        ("0 1 five\n", "expected an arc"),
        ("0 1 5 nan,0,\n1\n", "finite"),
    ],
)
def test_invalid_text_lattices_are_rejected(text, message):
    with pytest.raises(PyaccentError, match=message):
        parse_lattice(text.encode())


@given(seeds, st.data())
def test_a_corrupt_lattice_is_rejected_or_read_without_crashing(seed, data):
    content = bytearray(encode_lattice(make_random_lattice(seed)).data)
    content[data.draw(st.integers(1, len(content) - 1))] = data.draw(st.integers(0, 255))
    try:
        lattice = parse_lattice(bytes(content))
    except PyaccentError:
        return
    assert (lattice.source < lattice.target).all()
    assert lattice.string_offsets[-1] == len(lattice.transition_ids)


@given(seeds)
def test_union_weights_lattices_equally_regardless_of_total_cost(seed):
    def compute_posteriors(lattice, costs):
        result = defaultdict(float)
        for path in enumerate_lattice_paths(lattice):
            result[tuple(lattice.get_path_words(path))] += np.exp(-costs[path].sum())
        return defaultdict(
            float,
            {words: probability / sum(result.values()) for words, probability in result.items()},
        )

    lattices = [make_random_lattice(seed), make_random_lattice(seed + 1)]
    costs = [lattices[0].compute_arc_costs(1), lattices[1].compute_arc_costs(1) + 20]
    first_posteriors, second_posteriors = map(compute_posteriors, lattices, costs)
    expected = {
        words: (first_posteriors[words] + second_posteriors[words]) / 2
        for words in {*first_posteriors, *second_posteriors}
    }
    assert dict(compute_posteriors(*union_lattices(lattices, costs))) == pytest.approx(
        expected, abs=1e-5
    )

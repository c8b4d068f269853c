from pathlib import Path

import kenlm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.errors import PyaccentError
from pyaccent.lm.arpa import NgramScorer, write_arpa
from pyaccent.lm.kneser_ney import estimate_kneser_ney
from pyaccent.lm.units import BpeTokeniser, train_bpe_model

sentences = st.lists(st.integers(0, 5), min_size=1, max_size=40)


def write_model(text, num_words, order):
    words = [str(word) for word in range(num_words)]
    write_arpa(estimate_kneser_ney(map(np.array, text), words, order), Path("lm.arpa"))
    return words


def sum_next_word_probabilities(model, history, words):
    state = kenlm.State()
    model.BeginSentenceWrite(state)
    for word in history:
        next_state = kenlm.State()
        model.BaseScore(state, str(word), next_state)
        state = next_state
    return sum(
        10 ** model.BaseScore(state, word, kenlm.State()) for word in [*words, "</s>", "<unk>"]
    )


@given(st.lists(sentences, min_size=1, max_size=8), st.integers(2, 5), sentences)
def test_every_history_sums_to_one_in_kenlm(text, order, unseen):
    words = write_model(text, 7, order)
    model = kenlm.Model("lm.arpa")
    assert model.order == order
    for history in [unseen, *(text[0][:length] for length in range(7))]:
        assert sum_next_word_probabilities(model, history, words) == pytest.approx(1, abs=1e-4)


def test_estimated_discounts_sum_to_one_and_predict_new_text():
    rng = np.random.default_rng(0)
    transition_matrix = rng.dirichlet(np.full(200, 0.03), 200)

    def sample_markov_chain(length):
        path = [0]
        for _ in range(length):
            path.append(rng.choice(200, p=transition_matrix[path[-1]]))
        return path

    words = write_model([sample_markov_chain(300) for _ in range(60)], 200, 3)
    held_out = sample_markov_chain(2000)
    assert sum_next_word_probabilities(
        kenlm.Model("lm.arpa"), held_out[:9], words
    ) == pytest.approx(1, abs=1e-4)
    true_score = np.log10(transition_matrix[held_out[:-1], held_out[1:]]).sum()
    model_score = NgramScorer(Path("lm.arpa")).score_sentence(" ".join(map(str, held_out)))
    assert 1.2 * true_score < model_score < true_score


def test_the_error_for_a_truncated_model_names_the_file():
    write_model([[0, 1, 2]], 3, 2)
    Path("lm.arpa").write_text(Path("lm.arpa").read_text()[:60])
    with pytest.raises(PyaccentError, match="lm.arpa: it is missing, truncated"):
        NgramScorer(Path("lm.arpa"))


def test_units_come_from_long_sequences_and_cover_unseen_symbols():
    long_sequence = np.tile(
        [1, 2, 3, 4], 5000
    )  # past the length at which SentencePiece drops a line
    units = BpeTokeniser(train_bpe_model([long_sequence], num_symbols=2048, max_merges=10))
    assert len(units.encode(long_sequence)) <= len(long_sequence) / 4
    symbol_unit_ids = [units.encode(np.array([symbol])).item() for symbol in range(2048)]
    assert len(set(symbol_unit_ids)) == 2048
    assert 0 <= min(symbol_unit_ids) <= max(symbol_unit_ids) < len(units)

"""Intervals of word error rates, word alignments, and the normalisation for scoring."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.metrics.normalisation import normalise_for_scoring
from pyaccent.metrics.wer import WordErrors
from pyaccent.metrics.wer_breakdown import ScoredUtterance, compute_group_wer
from pyaccent.metrics.word_alignment import WordPair, align_words
from pyaccent.report.wer_page import format_alignment

SENTENCES = st.lists(st.sampled_from(["a", "b", "cd", "ef"]), max_size=12)


def make_utterance(speaker, word_count, error_count):
    reference = ("word",) * word_count
    return ScoredUtterance("id", speaker, "", False, "", reference, reference[error_count:])


def test_the_interval_covers_the_population_wer():
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(300):
        word_counts = rng.integers(10, 60, 12)
        error_counts = rng.binomial(word_counts, rng.beta(2, 8, 12))  # the mean rate is 20%
        utterances = list(map(make_utterance, "abcdefghijkl", word_counts, error_counts))
        low, high = compute_group_wer(utterances, has_baseline=False).interval
        covered_count += low <= 20 <= high
    assert 0.92 <= covered_count / 300 <= 0.99


def test_more_utterances_of_the_same_speakers_barely_narrow_the_interval():
    utterances = list(map(make_utterance, "abcdef", [50] * 6, [2, 5, 8, 12, 20, 25]))
    widths = [np.ptp(compute_group_wer(utterances * count, False).interval) for count in (1, 20)]
    assert widths[1] > 0.95 * widths[0]


@given(SENTENCES, SENTENCES)
def test_an_alignment_has_both_sentences_and_the_minimum_errors(reference, hypothesis):
    alignment = align_words(reference, hypothesis)
    assert [pair.reference for pair in alignment if pair.reference] == reference
    assert [pair.hypothesis for pair in alignment if pair.hypothesis] == hypothesis
    expected = WordErrors.from_transcripts(reference, hypothesis).errors
    assert sum(pair.is_error for pair in alignment) == expected


def test_a_long_alignment_is_cut_to_the_lines_with_errors():
    alignment = [WordPair("word", "word")] * 1000 + [WordPair("", "extra"), WordPair("lost", "")]
    lines = format_alignment(alignment).splitlines()
    assert lines[-5:-2] == ["REF ***** lost", "HYP extra ****", "    I     D"]
    assert lines[-1] == "(the 5 of 51 lines with the most errors)"


@given(st.lists(st.sampled_from("one point oh double - $ % 1.5 000 [ ) ' \ud800 \u200b".split())))
def test_normalisation_gives_printable_words(tokens):
    assert all(map(str.isprintable, normalise_for_scoring(" ".join(tokens))))


def test_colour_codes_and_invisible_characters_are_not_words():
    assert normalise_for_scoring("\x1b[31mGood\x1b[0m eve\xadning \u200b") == ("good", "evening")

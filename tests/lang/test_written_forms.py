"""Scoring of written hypotheses, such as Whisper's, against spoken references."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.lang.text import normalise_text
from pyaccent.lang.written_forms import expand_written_forms
from pyaccent.metrics.sclite import count_sclite_errors


def count_errors(reference, hypothesis):
    tokens = reference.split()
    return count_sclite_errors(tokens, expand_written_forms(hypothesis, tokens))


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("MISTER GREY NEAR THE HARBOUR", "Mr. Gray, near the harbor.", 0),
        ("THE COLOR", "The colour!", 0),
        ("ROOM ONE OH FIVE", "Room 105.", 0),
        ("ONE HUNDRED AND FIVE BOOKS", "105 books", 0),
        ("TWO SIX FOUR EIGHT", "2648", 0),
        ("TWO SIX FOUR EIGHT", "2-6-4-7.", 1),
        ("FIVE DOLLARS", "$5", 0),
        ("FIFTY", "$50", 1),
        ("(UH) { THE HARBOUR / IT }", "the harbor", 0),
        ("UH FIFTEEN", "15", 1),  # a hesitation is not part of a numeral
        ("IT IS RED", "It's red.", 2),  # as for a lexicon's recogniser
        ("A PAIR", "a pear", 1),
        ("A B", "a / b }", 0),
        ("A PEAR", "", 2),
    ],
)
def test_only_the_written_form_is_forgiven(reference, hypothesis, expected):
    assert count_errors(reference, hypothesis).errors == expected


@given(*[st.lists(st.sampled_from("Mr. mister 21 twenty one grey gray 5% it's".split()))] * 2)
def test_the_word_count_is_that_of_the_reference(reference_tokens, hypothesis_tokens):
    reference = normalise_text(" ".join(reference_tokens))
    assert count_errors(" ".join(reference), " ".join(hypothesis_tokens)).words == len(reference)
    assert count_errors(" ".join(reference), " ".join(reference_tokens)).errors == 0

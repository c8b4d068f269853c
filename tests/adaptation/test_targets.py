"""Transcripts in the base model's style, and the cutting of long utterances."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.adaptation.targets import (
    MAX_TARGET_SECONDS,
    restyle_words,
    split_long_target,
    split_transcript,
)
from pyaccent.neural.whisper_timing import TimedWord

WORDS = ["cat", "dog", "Paris", "well", "we'll", "I", "river", "NASA"]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("I LIVE IN PARIS DO YOU", "I live in Paris. Do you?", "I live in Paris. Do you?"),
        ("I PAID TWENTY FIVE DOLLARS", "I paid $25.", "I paid $25."),
        ("WE'LL GO HOME", "Well, go.", "We'll, go home."),
        ("SO THE DOG RAN", "The dog rang!", "So the dog ran!"),
        ("ask ngozi if i'm late", "Ask Gozzi if time late.", "Ask Ngozi if I'm late."),
        ("GO ON WITH IT", "Go on with Ed.", "Go on with it."),
        ("call McDonald now", "Call make donald now.", "Call McDonald now."),
        ("HELLO <unk> THERE [noise]", "", "Hello there"),
        ("Keep my style; all of it", "keep my stile, all of it.", "Keep my style; all of it"),
    ],
)
def test_a_transcript_takes_the_style_of_the_hypothesis(reference, hypothesis, expected):
    assert " ".join(restyle_words(split_transcript(reference), hypothesis.split())) == expected


@given(
    st.lists(st.sampled_from(WORDS), min_size=1),
    st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(["", "", ",", ".", "?"]))),
)
def test_restyling_never_changes_the_words(reference, hypothesis):
    upper_case = [word.upper() for word in reference]
    restyled = restyle_words(upper_case, ["".join(parts) for parts in hypothesis])
    assert [word.rstrip(",.?").upper() for word in restyled] == upper_case


def make_timed_words(texts):
    """Return a word every 0.5 s, with a longer pause after every 30th."""
    return [
        TimedWord(text, 0.5 * index, 0.5 * index + (0.1 if index % 30 == 29 else 0.45), 1.0)
        for index, text in enumerate(texts)
    ]


@given(st.integers(60, 400), st.integers(3, 20))
def test_the_pieces_of_a_long_utterance_have_the_words_of_their_audio(word_count, error_period):
    reference = [f"w{index}" for index in range(word_count)]
    texts = ["x" if index % error_period == 0 else word for index, word in enumerate(reference)]
    pieces = list(split_long_target(reference, make_timed_words(texts), 0.5 * word_count))
    assert " ".join(piece.text for piece in pieces).lower().split() == reference
    assert all(left.end == right.start for left, right in itertools.pairwise(pieces))
    for piece in pieces:
        indices = [int(word[1:]) for word in piece.text.split()]
        assert piece.start <= 0.5 * indices[0] <= 0.5 * indices[-1] < piece.end
        assert piece.end - piece.start <= MAX_TARGET_SECONDS


def test_cuts_are_at_pauses_and_a_passage_of_other_text_is_left_out():
    reference = [f"w{index}" for index in range(240)]
    texts = [*reference[:90], *["other"] * 70, *reference[160:]]
    pieces = list(split_long_target(reference, make_timed_words(texts), 120))
    assert pieces[0].text.split()[-1] == "w29"
    kept_words = " ".join(piece.text for piece in pieces).lower().split()
    assert set(kept_words).isdisjoint(reference[90:160])
    assert len(kept_words) > 140

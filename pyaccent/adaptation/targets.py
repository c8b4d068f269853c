"""Training targets for Whisper: a corpus's words, in the base model's style, in pieces under 30 s.

A model that is trained on upper-case text without punctuation learns to write that.
"""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from pyaccent.metrics.normalisation import normalise_for_scoring
from pyaccent.neural.whisper_timing import TimedWord

MAX_TARGET_SECONDS = 29.0

_ANNOTATION = re.compile(r"<[^>]*>|\[[^\]]*\]")  # such as <unk> or [noise]
_PUNCTUATION = ".,?!;:"
_CLOSING_MARKS = "\"'\u201d\u2019)"
_PRONOUN_I = re.compile(r"i(['\u2019]\w+)?\W*", re.IGNORECASE)
_MIN_NAME_LETTERS = 4  # a shorter word that the model took for a name is seldom one
_MIN_PIECE_SECONDS = 8.0  # of a long utterance, if it can be cut that late
_MIN_MATCHED_FRACTION = 0.4  # of a piece's words; with fewer, its text may be of other audio


class TimedTarget(NamedTuple):
    start: float  # seconds in the utterance
    end: float
    text: str


class _Block(NamedTuple):
    """A maximal run of an alignment, in which all words are equal or all differ."""

    reference: slice
    hypothesis: slice
    is_equal: bool


class _Cut(NamedTuple):
    """A boundary between words, with the index of the next word in each sequence."""

    seconds: float
    pause_seconds: float
    reference_index: int
    hypothesis_index: int


def split_transcript(transcript: str) -> list[str]:
    """Return the words of `transcript`, without annotations."""
    return _ANNOTATION.sub(" ", transcript).split()


def has_written_style(words: Sequence[str]) -> bool:
    """Return whether `words` have both capitals and punctuation already."""
    return _has_mixed_case(words) and any(map(_get_punctuation, words))


def restyle_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[str]:
    """Return `reference` with the capitals, punctuation and numerals of `hypothesis`.

    A `reference` that `has_written_style` is returned as it is.
    """
    if has_written_style(reference):
        return list(reference)
    if not _has_mixed_case(reference):
        reference = [word.lower() for word in reference]
    hypothesis = [
        word.lower() if _ends_sentence(previous) and not word[1:2].isupper() else word
        for previous, word in itertools.pairwise([".", *hypothesis])
    ]
    words: list[str] = []
    for block in _align_blocks(reference, hypothesis):
        expected, actual = reference[block.reference], hypothesis[block.hypothesis]
        if block.is_equal or _are_equivalent(expected, actual):
            words += actual
            continue
        ending = _get_punctuation(actual[-1]) if actual else ""
        if words and not actual and block.hypothesis.stop == len(hypothesis):
            ending = _get_punctuation(words[-1])  # it moves to the new last word
            words[-1] = words[-1].rstrip(_PUNCTUATION)
        is_name = len(expected) <= len(actual) and all(map(_is_name, actual))
        words += [
            _capitalise(word) if is_name and len(word) >= _MIN_NAME_LETTERS else word
            for word in expected
        ]
        if words and ending:
            words[-1] = words[-1].rstrip(_PUNCTUATION) + ending
    return [
        _capitalise(word) if _ends_sentence(previous) or _PRONOUN_I.fullmatch(word) else word
        for previous, word in itertools.pairwise([".", *words])
    ]


def split_long_target(
    reference: Sequence[str], hypothesis: Sequence[TimedWord], seconds: float
) -> Iterator[TimedTarget]:
    """Cut an utterance of `seconds` at pauses between words that the base model has right.

    A piece is omitted if it is over MAX_TARGET_SECONDS, or if few of its words are in `hypothesis`.
    """
    texts = [word.text for word in hypothesis]
    cuts = [_Cut(0.0, 0.0, 0, 0)]
    is_matched = [False] * len(reference)
    for block in _align_blocks(reference, texts):
        if not block.is_equal:
            continue
        is_matched[block.reference] = [True] * (block.reference.stop - block.reference.start)
        offset = block.reference.start - block.hypothesis.start
        for index in range(block.hypothesis.start + 1, block.hypothesis.stop):
            end, start = hypothesis[index - 1].end, hypothesis[index].start
            cuts.append(_Cut((end + start) / 2, start - end, index + offset, index))
    cuts.append(_Cut(seconds, float("inf"), len(reference), len(hypothesis)))
    for first, last in itertools.pairwise(_select_cuts(cuts)):
        word_range = slice(first.reference_index, last.reference_index)
        words = reference[word_range]
        is_reliable = sum(is_matched[word_range]) >= _MIN_MATCHED_FRACTION * len(words)
        if words and is_reliable and 0 < last.seconds - first.seconds <= MAX_TARGET_SECONDS:
            words = restyle_words(words, texts[first.hypothesis_index : last.hypothesis_index])
            yield TimedTarget(first.seconds, last.seconds, " ".join(words))


def _select_cuts(cuts: Sequence[_Cut]) -> Iterator[_Cut]:
    """Yield the first of the sorted `cuts`, and then each time the longest pause within reach."""
    times = [cut.seconds for cut in cuts]
    index = 0
    yield cuts[index]
    while index < len(cuts) - 1:
        stop = max(index + 2, bisect.bisect(times, times[index] + MAX_TARGET_SECONDS))
        start = min(stop - 1, bisect.bisect(times, times[index] + _MIN_PIECE_SECONDS))
        index = max(range(start, stop), key=lambda candidate: cuts[candidate].pause_seconds)
        yield cuts[index]


def _align_blocks(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[_Block]:
    opcodes = Levenshtein.opcodes([*map(_get_key, reference)], [*map(_get_key, hypothesis)])
    for is_equal, group in itertools.groupby(opcodes, lambda opcode: opcode.tag == "equal"):
        run = list(group)
        yield _Block(
            slice(run[0].src_start, run[-1].src_end),
            slice(run[0].dest_start, run[-1].dest_end),
            is_equal,
        )


def _get_key(word: str) -> str:
    """Return `word` without case or the punctuation around it."""
    return re.sub(r"^\W+|\W+$", "", word.replace("\u2019", "'")).casefold()


def _are_equivalent(expected: Sequence[str], actual: Sequence[str]) -> bool:
    """Return whether both are the same words when scored, as `twenty five` and `25` are."""
    normalised = normalise_for_scoring(" ".join(expected))
    return bool(normalised) and normalised == normalise_for_scoring(" ".join(actual))


def _has_mixed_case(words: Sequence[str]) -> bool:
    text = "".join(words)
    return text not in (text.lower(), text.upper())


def _get_punctuation(word: str) -> str:
    word = word.rstrip(_CLOSING_MARKS)
    return word[len(word.rstrip(_PUNCTUATION)) :]


def _ends_sentence(word: str) -> bool:
    return _get_punctuation(word).endswith((".", "?", "!"))


def _is_name(word: str) -> bool:
    return word[:1].isupper() and not _PRONOUN_I.fullmatch(word)


def _capitalise(word: str) -> str:
    return word[:1].upper() + word[1:]

"""Word alignments by minimum edit distance, and the errors that recur in them."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from pyaccent.metrics.wer_breakdown import ScoredUtterance


class WordPair(NamedTuple):
    """One position of an alignment."""

    reference: str  # empty for an insertion
    hypothesis: str  # empty for a deletion

    @property
    def is_error(self) -> bool:
        return self.reference != self.hypothesis


class WordConfusion(NamedTuple):
    """A substitution, deletion or insertion, and its frequency in a set of utterances."""

    pair: WordPair
    speaker_count: int
    error_count: int
    reference_count: int  # occurrences of the reference word; 0 for an insertion


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[WordPair]:
    """Return an alignment of minimum edit distance, with unit costs.

    kaldialign's `align` stores the whole cost matrix: gigabytes for a recording of a few hours.
    """
    return [
        WordPair(*words)
        for opcode in Levenshtein.opcodes(reference, hypothesis)
        for words in itertools.zip_longest(
            reference[opcode.src_start : opcode.src_end],
            hypothesis[opcode.dest_start : opcode.dest_end],
            fillvalue="",
        )
    ]


def count_confusions(utterances: Iterable[ScoredUtterance]) -> list[WordConfusion]:
    """Return the errors in the `utterances` that have a hypothesis, the most widespread first.

    They are sorted by speaker count before error count, so that a decoder's repetition loop in one
    utterance does not rank first.
    """
    reference_counts = Counter[str]()
    error_counts = Counter[WordPair]()
    speakers_by_pair = defaultdict[WordPair, set[str]](set)
    for utterance in utterances:
        if utterance.hypothesis is None:
            continue
        reference_counts.update(utterance.reference)
        for pair in align_words(utterance.reference, utterance.hypothesis):
            if pair.is_error:
                error_counts[pair] += 1
                speakers_by_pair[pair].add(utterance.speaker)
    confusions = [
        WordConfusion(pair, len(speakers_by_pair[pair]), count, reference_counts[pair.reference])
        for pair, count in error_counts.items()
    ]
    return sorted(confusions, key=lambda item: (-item.speaker_count, -item.error_count))

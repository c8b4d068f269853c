"""Conversion of a hypothesis in written English to the spoken words that references have.

A lexicon's recogniser writes the corpus's own spellings. Whisper writes `Mr.`, `harbor` and `105`,
where a reference may have MISTER, HARBOUR and ONE OH FIVE. As a GLM file does for sclite, each such
token becomes an alternation, so that the references and their word counts stay unchanged.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Sequence

from pyaccent.corpora.broadcast_transcripts import ALTERNATION_TOKENS
from pyaccent.lang.text import normalise_text, normalise_token, tokenise_line
from pyaccent.metrics.normalisation import normalise_for_scoring

_MAX_NUMERAL_WORDS = 12
_DIGIT = re.compile(r"[0-9]")
_DIGIT_STRING = re.compile(r"[0-9]+(?:-[0-9]+)*[.,;:!?]*")

_Words = tuple[str, ...]

_normalise_cached = functools.lru_cache(1 << 16)(normalise_for_scoring)


def expand_written_forms(hypothesis: str, reference: Sequence[str]) -> list[str]:
    """Return the spoken words of `hypothesis`, with alternations, for `count_sclite_errors`.

    A token's alternatives are the words of `reference` that Whisper's normaliser equates with it.
    Only a numeral may match several words, so a contraction differs from its expansion, as it does
    for every other system. A numeral may also be read digit by digit.
    """
    reference_words = [token.strip("()") for token in reference if token not in ALTERNATION_TOKENS]
    spellings = _index_spans(reference_words, 1)
    has_numerals = _DIGIT.search(hypothesis)
    readings = _index_spans(reference_words, _MAX_NUMERAL_WORDS) if has_numerals else {}
    tokens: list[str] = []
    for token in tokenise_line(hypothesis):
        words = normalise_token(token)
        if not words:
            continue
        alternatives = [words]
        if digits := _DIGIT.findall(token):
            alternatives += readings.get(_normalise_cached(token), [])
            if _DIGIT_STRING.fullmatch(token):
                alternatives.append(tuple(normalise_text(" ".join(digits))))
        else:
            alternatives += spellings.get(_normalise_cached(token), [])
        phrases = [" ".join(alternative) for alternative in dict.fromkeys(alternatives)]
        tokens += f"{{ {' / '.join(phrases)} }}".split() if len(phrases) > 1 else words
    return tokens


def _index_spans(words: Sequence[str], max_length: int) -> dict[_Words, list[_Words]]:
    """Return the runs of up to `max_length` of `words`, keyed by their Whisper-normalised form."""
    spans = defaultdict(list)
    for start in range(len(words)):
        for end in range(start + 1, min(start + max_length, len(words)) + 1):
            span = tuple(words[start:end])
            edge_forms = _normalise_cached(span[0]), _normalise_cached(span[-1])
            if all(edge_forms):  # the normaliser deletes hesitations, which must not be absorbed
                spans[_normalise_cached(" ".join(span))].append(span)
    return spans

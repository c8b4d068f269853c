"""Reference transcripts for scoring, with sclite's optional words and alternations."""

from __future__ import annotations

import itertools

from pyaccent.corpora.broadcast_transcripts import (
    ALTERNATION_TOKENS,
    HESITATION,
    REFERENCE_TABLE,
    is_optional_word,
    parse_stm_text,
    select_training_words,
)
from pyaccent.data.directory import DataDir
from pyaccent.lang.text import get_transcripts, normalise_text


def read_references(data: DataDir) -> dict[str, list[str]]:
    """Return each transcribed utterance's normalised tokens, for `count_sclite_errors`.

    An utterance's line of utt2ref applies as long as its `text` is the one derived from that
    line. A transcript that was edited after the import takes precedence.
    """
    references = {}
    for utterance_id, text in get_transcripts(data).items():
        line = data.get_table(REFERENCE_TABLE).get(utterance_id)
        tokens = (
            parse_stm_text(line, data.format_location(REFERENCE_TABLE, utterance_id))
            if line
            else []
        )
        words = normalise_text(text)
        is_current = tokens and normalise_text(" ".join(select_training_words(tokens))) == words
        references[utterance_id] = normalise_scoring_tokens(tokens) if is_current else words
    return references


def normalise_scoring_tokens(tokens: list[str]) -> list[str]:
    """Normalise the words among `tokens`, and keep the alternations and optional words."""
    normalised: list[str] = []
    for is_markup, group in itertools.groupby(tokens, _is_markup):
        if not is_markup:
            normalised += normalise_text(" ".join(group))
            continue
        for token in group:
            if token in ALTERNATION_TOKENS:
                normalised.append(token)
            elif token.upper() == f"({HESITATION})":  # no word, but sclite counts it as correct
                normalised.append(token.upper())
            else:
                normalised += [f"({word})" for word in normalise_text(token[1:-1])]
    return _fill_empty_alternatives(normalised)


def _is_markup(token: str) -> bool:
    return token in ALTERNATION_TOKENS or is_optional_word(token)


def _fill_empty_alternatives(tokens: list[str]) -> list[str]:
    """Put sclite's null word in each alternative that normalisation left empty."""
    filled: list[str] = []
    for token in tokens:
        if token in ("/", "}") and filled[-1] in ("{", "/"):
            filled.append("@")
        filled.append(token)
    return filled

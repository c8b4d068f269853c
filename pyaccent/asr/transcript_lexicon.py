"""The pronunciations of one transcript's words, including those that a model's lexicon lacks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyaccent.asr.phone_recognition import get_base_phone_name
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.lang.dictionary import OOV_WORD
from pyaccent.lang.directory import Lang, PronunciationTable
from pyaccent.lang.lexicon import lookup_pronunciations
from pyaccent.lang.writer import add_position_suffixes

POSITION_SUFFIX_LENGTH = 2  # of _B, _I, _E and _S


class TranscriptLexicon(NamedTuple):
    pronunciations: PronunciationTable
    unknown_words: list[str]  # those without a pronunciation
    unknown_phone_ids: list[int]  # the phones that stand for them


def build_transcript_lexicon(lang: Lang, words: list[str]) -> TranscriptLexicon:
    """Return the pronunciations of `words`, with word ids from 1 in that order.

    Out-of-vocabulary words are looked up in CMUdict. If that fails, they are pronounced as the
    unknown word.
    """
    variants_by_word = {word: _get_pronunciations(lang, word) for word in words}
    oov_words = {word for word in words if not variants_by_word[word]}
    if oov_words:
        phone_ids = _map_phones_to_ids(lang)
        for word, dictionary_entries in lookup_pronunciations(oov_words).items():
            variants_by_word[word] = [
                (1, [phone_ids[phone] for phone in phones])
                for phones in map(add_position_suffixes, dictionary_entries)
                if all(phone in phone_ids for phone in phones)
            ]
    missing_words = [word for word in words if not variants_by_word[word]]
    unknown_variants = []
    if missing_words:
        unknown_variants = _get_pronunciations(lang, OOV_WORD)
        unknown_variants = unknown_variants or _get_pronunciations(lang, OOV_WORD.lower())
        if not unknown_variants:
            raise PyaccentError(
                f"the model has no {OOV_WORD} to align {format_truncated_list(missing_words)} "
                "with. "
                "Replace them with words that sound the same."
            )
        variants_by_word |= dict.fromkeys(missing_words, unknown_variants)
    silence_entry = (0, *_get_pronunciations(lang, lang.words[0])[0])
    word_entries = [
        (word_id, probability, phones)
        for word_id, word in enumerate(words, 1)
        for probability, phones in variants_by_word[word]
    ]
    return TranscriptLexicon(
        PronunciationTable.from_entries([silence_entry, *word_entries]),
        missing_words,
        [phone for _, phones in unknown_variants for phone in phones],
    )


def _get_pronunciations(lang: Lang, word: str) -> list[tuple[float, list[int]]]:
    """Return the probability and the phone ids of each pronunciation of `word` in `lang`."""
    lexicon = lang.pronunciations
    variants = []
    for index in np.flatnonzero(lexicon.word_ids == lang.word_ids.get(word, -1)):
        start, end = lexicon.phone_offsets[index : index + 2]
        variants.append((np.exp(-lexicon.costs[index]), list(lexicon.phones[start:end])))
    return variants


def _map_phones_to_ids(lang: Lang) -> dict[str, int]:
    """Map each phone to its id, and each name without stress to its variant with the lowest id."""
    phone_ids = {phone: index for index, phone in reversed(list(enumerate(lang.phones)))}
    unstressed_ids = {
        get_base_phone_name(phone) + phone[-POSITION_SUFFIX_LENGTH:]: index
        for phone, index in phone_ids.items()
    }
    return unstressed_ids | phone_ids

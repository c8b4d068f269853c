"""Accent-specific lexicons: phone confusion counts, and pronunciation variants from rules."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np
from kaldialign import align

from pyaccent.asr.phone_recognition import decode_phones, get_base_phone_name
from pyaccent.asr.shards import TrainingShard
from pyaccent.asr.substitutions import PhoneConfusionCounts, SubstitutionRule
from pyaccent.decoder.search import LatticeDecoder
from pyaccent.hmm.alignment import find_word_phone_ranges, get_phone_sequence
from pyaccent.hmm.model import AcousticModel
from pyaccent.lang.directory import Lang, PronunciationTable
from pyaccent.lang.lexicon import Lexicon, Pronunciation
from pyaccent.lang.writer import add_position_suffixes

_PRIOR_COUNT = 5.0  # weight of the rule-based probabilities, in occurrences of the word


def count_phone_confusions(
    phone_decoder: LatticeDecoder,
    model: AcousticModel,
    lang: Lang,
    speaker_to_accent: dict[str, str],
    shard: TrainingShard,
) -> PhoneConfusionCounts:
    """Count (accent, reference phone, word, recognised phone) in `shard`.

    The phones of the forced alignment are paired with those from `phone_decoder` by edit distance.
    Silence, insertions and speakers without an accent are ignored.
    """
    base_names = [get_base_phone_name(phone) for phone in lang.phones]
    counts = PhoneConfusionCounts()
    features = shard.load_features()
    alignment = shard.load_alignment()
    slices = shard.get_utterance_slices()
    for speaker, word_ids, frames in zip(shard.speaker_ids, shard.word_ids, slices, strict=True):
        if speaker not in speaker_to_accent or not alignment[frames].any():
            continue
        aligned_ids = get_phone_sequence(model.transition_model, alignment[frames]).tolist()
        phone_ranges = find_word_phone_ranges(aligned_ids, lang.word_positions)
        reference_phones = []
        reference_words = []
        for word_id, (start, end) in zip(word_ids, phone_ranges, strict=False):
            for phone_id in aligned_ids[start:end]:
                if phone_id not in lang.silence_phone_ids:
                    reference_phones.append(base_names[phone_id])
                    reference_words.append(lang.words[word_id])
        recognised_ids = decode_phones(phone_decoder, model, features[frames]).tolist()
        recognised_phones = [
            base_names[phone_id]
            for phone_id in recognised_ids
            if phone_id not in lang.silence_phone_ids
        ]
        pairs = [pair for pair in align(reference_phones, recognised_phones, "") if pair[0]]
        for (phone, recognised_phone), word in zip(pairs, reference_words, strict=True):
            counts[speaker_to_accent[speaker], phone, word, recognised_phone] += 1
    return counts


def _generate_variants(
    pronunciations: dict[Pronunciation, float], rules: list[SubstitutionRule]
) -> dict[Pronunciation, float]:
    """Return the new pronunciations, with their priors, that one application of a rule gives."""
    variants = defaultdict[Pronunciation, float](float)
    for phones, probability in pronunciations.items():
        for index, phone in enumerate(phones):
            for rule in rules:
                if rule.phone != get_base_phone_name(phone):
                    continue
                stress = phone[len(rule.phone) :]
                replacement = [rule.replacement + stress] if rule.replacement else []
                variant = (*phones[:index], *replacement, *phones[index + 1 :])
                if len(variant) > 1 and variant not in pronunciations:
                    variants[variant] = max(variants[variant], probability * rule.odds)
    return variants


def build_candidate_pronunciations(
    lexicon: Lexicon, rules: list[SubstitutionRule], lang: Lang
) -> PronunciationTable:
    """Return `lexicon` and all its variants under `rules`, equally weighted, for forced alignment.

    Variants with a phone that `lang` does not have are omitted.
    """
    phone_to_id = {name: phone_id for phone_id, name in enumerate(lang.phones)}
    # The first entry of the lang's pronunciations is optional silence.
    silence_probability = float(np.exp(-lang.pronunciations.costs[0]))
    entries = [(0, silence_probability, lang.pronunciations.phones[:1].tolist())]
    for word, pronunciations in lexicon.items():
        for phones in [*pronunciations, *_generate_variants(pronunciations, rules)]:
            positional_phones = add_position_suffixes(phones)
            if all(phone in phone_to_id for phone in positional_phones):
                phone_ids = [phone_to_id[phone] for phone in positional_phones]
                entries.append((lang.word_ids[word], 1.0, phone_ids))
    return PronunciationTable.from_entries(entries)


def estimate_accent_lexicon(
    lexicon: Lexicon,
    rules: list[SubstitutionRule],
    counts: Counter[tuple[str, Pronunciation]],
    min_probability: float,
) -> Lexicon:
    """Return `lexicon` with variants from `rules`, and probabilities from the aligned `counts`.

    Counts are smoothed towards the rule-based priors, and scaled so that a word's largest is 1.
    Variants below `min_probability` are dropped; the original pronunciations are always kept.
    """
    accent_lexicon = {}
    for word, pronunciations in lexicon.items():
        priors = pronunciations | _generate_variants(pronunciations, rules)
        prior_sum = sum(priors.values())
        smoothed = {
            phones: counts[word, phones] + _PRIOR_COUNT * prior / prior_sum
            for phones, prior in priors.items()
        }
        max_count = max(smoothed.values())
        accent_lexicon[word] = {
            phones: count / max_count
            for phones, count in smoothed.items()
            if phones in pronunciations or count / max_count >= min_probability
        }
    return accent_lexicon

"""Counts of pronunciations and inter-word silences in alignments, and their probabilities."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from pyaccent.asr.shards import TrainingSet, TrainingShard
from pyaccent.errors import PyaccentError
from pyaccent.hmm.alignment import find_word_phone_ranges, get_phone_sequence
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.lexicon import Pronunciation

_MIN_SILENCE_PROBABILITY = 0.02
_MAX_SILENCE_PROBABILITY = 0.98

# Counts are keyed by (word id, phone ids). Word 0 counts the boundaries between words.
_BOUNDARY_WITH_SILENCE = (0, (1,))
_BOUNDARY_WITHOUT_SILENCE = (0, ())


@dataclass(frozen=True)
class PronunciationCounts:
    by_pronunciation: Counter[tuple[str, Pronunciation]]  # phones have no word-position suffix
    boundaries_with_silence: int
    boundaries_without_silence: int


def count_pronunciations(
    training_set: TrainingSet, transition_model: TransitionModel, speakers: set[str] | None = None
) -> PronunciationCounts:
    """Count each (word, pronunciation) in the cached alignments of `speakers` (default: all)."""
    lang = training_set.lang
    id_counts = training_set.sum_over_shards(
        "Counting pronunciations",
        _count_shard_pronunciations,
        transition_model,
        lang.word_positions,
        speakers,
        speakers=speakers,
    )
    counts = Counter[tuple[str, Pronunciation]]()
    for (word_id, phone_ids), count in id_counts.items():
        phones = tuple(lang.phones[phone_id][:-2] for phone_id in phone_ids)  # without _B, _E, ...
        counts[lang.words[word_id], phones] = count
    return PronunciationCounts(
        counts, id_counts[_BOUNDARY_WITH_SILENCE], id_counts[_BOUNDARY_WITHOUT_SILENCE]
    )


def _count_shard_pronunciations(
    transition_model: TransitionModel,
    word_positions: dict[int, str],
    speakers: set[str] | None,
    shard: TrainingShard,
) -> Counter[tuple[int, tuple[int, ...]]]:
    """Count by (word id, phone ids). `word_positions` is the lang's word_boundary.int."""
    counts = Counter[tuple[int, tuple[int, ...]]]()
    alignment = shard.load_alignment()
    slices = shard.get_utterance_slices()
    for key, speaker, word_ids, frames in zip(
        shard.utterance_ids, shard.speaker_ids, shard.word_ids, slices, strict=True
    ):
        if not alignment[frames].any() or (speakers is not None and speaker not in speakers):
            continue
        phone_ids = get_phone_sequence(transition_model, alignment[frames]).tolist()
        phone_ranges = find_word_phone_ranges(phone_ids, word_positions)
        if len(phone_ranges) != len(word_ids):
            raise PyaccentError(
                f"{key}: the alignment has {len(phone_ranges)} words, but the transcript has "
                f"{len(word_ids)}. Rerun steps/align_data.sh."
            )
        for word_id, (start, end) in zip(word_ids.tolist(), phone_ranges, strict=True):
            counts[word_id, tuple(phone_ids[start:end])] += 1
        for (_, end), (next_start, _) in itertools.pairwise(phone_ranges):
            counts[_BOUNDARY_WITH_SILENCE if next_start > end else _BOUNDARY_WITHOUT_SILENCE] += 1
    return counts


def estimate_dictionary_probabilities(
    dictionary: Dictionary, counts: PronunciationCounts
) -> Dictionary:
    """Return `dictionary` with add-one estimates of its pronunciation and silence probabilities.

    Each word's probabilities are scaled so that the largest is 1, as in Kaldi's lexiconp.txt.
    """
    lexicon = {}
    for word, pronunciations in dictionary.lexicon.items():
        smoothed = {phones: 1 + counts.by_pronunciation[word, phones] for phones in pronunciations}
        max_count = max(smoothed.values())
        lexicon[word] = {phones: count / max_count for phones, count in smoothed.items()}
    boundary_count = counts.boundaries_with_silence + counts.boundaries_without_silence
    probability = (counts.boundaries_with_silence + 1) / (boundary_count + 2)
    probability = float(np.clip(probability, _MIN_SILENCE_PROBABILITY, _MAX_SILENCE_PROBABILITY))
    return replace(dictionary, lexicon=lexicon, silence_probability=probability)

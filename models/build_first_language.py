"""Build models/first-language from the Speech Accent Archive, and print cross-validated results.

Usage: python -m models.build_first_language ARCHIVE_DIR COMMON_VOICE_DIR CACHE_DIR [options]

The archive's licence, CC BY-NC-SA 2.0, applies to the result.
"""

from __future__ import annotations

import argparse
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models import build_regional
from models.embedding_cache import EmbeddingCache
from models.results import group_samples, print_cross_validation
from models.training import ModelSettings, Sample, Trainer, write_model
from pyaccent.arrays import Floats
from pyaccent.corpora.registry import read_corpus
from pyaccent.data.splits import get_speaker_folds
from pyaccent.log import log_to_terminal, report_progress

LICENCE = "CC-BY-NC-SA-2.0"
CACHED_LAYERS = range(11, 16)
SETTINGS = ModelSettings(
    layers=range(13, 16),
    ridge_penalty=0.5,
    false_rejection_percent=4.5,
    short_speech_factor=0.5,
    has_novelty_detector=False,  # any text but the archive's passage would be novel
    description={
        "licence": LICENCE,
        "non_commercial": True,
        "corpus": {
            "kind": "saa",
            "name": "the Speech Accent Archive",
            "licence": LICENCE,
            "one_passage": True,
        },
    },
)

# These limit the encoding, which is most of the work. A group is a first language, or a native
# speaker's country.
MAX_SPEAKERS_BY_GROUP = {"usa": 30, "canada": 0, "other": 0}
DEFAULT_MAX_SPEAKERS = 54
NATIVE_ACCENT = "english"
COMMON_VOICE_NATIVE_ACCENTS = "australian", "english", "north-american"
SPANS_PER_CLIP = 5  # of about a second each, as in one window of the encoder


def read_clips(corpus_dir: Path, cache: EmbeddingCache, use_all: bool) -> list[Sample]:
    """Return the readings of a random sample of speakers, or of all, divided into clips."""
    data = read_corpus(corpus_dir, "saa")
    accents = data.get_accents()
    groups = data.get_regions()
    folds = get_speaker_folds(data)
    keys = sorted(accents)
    random.Random(0).shuffle(keys)
    speaker_counts = Counter[str]()
    selected_keys = []
    for key in keys:
        group = groups[key]
        speaker_counts[group] += 1
        max_count = MAX_SPEAKERS_BY_GROUP.get(group, DEFAULT_MAX_SPEAKERS)
        if use_all or speaker_counts[group] <= max_count:
            selected_keys.append(key)

    clips = []
    for key in report_progress(selected_keys, "Encoding", len(selected_keys)):
        speaker = data.utt2spk[key]
        gender = data.get_table("spk2gender").get(speaker, "")
        embedding = cache.get_embedding(Path(data.tables["wav.scp"][key]))
        for spans in np.array_split(embedding, max(1, round(len(embedding) / SPANS_PER_CLIP))):
            clips.append(Sample(speaker, accents[key], gender, folds[speaker], "clean", spans))
    return clips


def compute_corpus_shift(
    clips: Sequence[Sample], common_voice_dir: Path, cache_dir: Path
) -> Floats:
    """Return the mean vector of Common Voice's native speakers, minus that of those in `clips`.

    It is the effect of other text and microphones, which would otherwise count as an accent.
    """
    cache = EmbeddingCache(cache_dir, build_regional.CACHED_LAYERS, SETTINGS.layers)
    other_vectors = [
        clip.mean_vector
        for clip in build_regional.read_clips(common_voice_dir, cache)
        if clip.accent in COMMON_VOICE_NATIVE_ACCENTS and clip.condition == "clean"
    ]
    archive_vectors = [clip.mean_vector for clip in clips if clip.accent == NATIVE_ACCENT]
    return np.mean(other_vectors, axis=0) - np.mean(archive_vectors, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser("python -m models.build_first_language", description=__doc__)
    parser.add_argument("archive_dir", type=Path, help="the archive, with folds.tsv")
    parser.add_argument("common_voice_dir", type=Path, help="as for models.build_regional")
    parser.add_argument("cache_dir", type=Path, help="directory for the encoded readings")
    parser.add_argument("--model-dir", type=Path, default=Path(__file__).parent / "first-language")
    parser.add_argument("--all-speakers", action="store_true", help="use all, not a sample")
    arguments = parser.parse_args()
    log_to_terminal()
    cache = EmbeddingCache(arguments.cache_dir, CACHED_LAYERS, SETTINGS.layers)
    clips = read_clips(arguments.archive_dir, cache, arguments.all_speakers)
    shift = compute_corpus_shift(clips, arguments.common_voice_dir, arguments.cache_dir)
    trainer = Trainer(clips, SETTINGS, nuisance_direction=shift)
    print_cross_validation(trainer, group_samples(clips))
    staging_dir = arguments.cache_dir / "model"
    write_model(trainer.train_classifier(), SETTINGS, arguments.model_dir, staging_dir)


if __name__ == "__main__":
    main()

"""Build builtin:regional from Common Voice, and print its cross-validated results.

Usage: python -m models.build_regional CORPUS_DIR CACHE_DIR [--model-dir DIR]

Speakers of accents with too few speakers for a label are not trained on. They test `unknown`.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from models.embedding_cache import Condition, EmbeddingCache
from models.results import group_samples, print_cross_validation
from models.training import ModelSettings, Sample, Trainer, pool_speakers, write_model
from pyaccent.corpora.registry import read_corpus
from pyaccent.data.splits import get_speaker_folds
from pyaccent.io.description import BUILTIN_MODELS_DIRECTORY
from pyaccent.log import log_to_terminal, report_progress

ACCENTS = ["australian", "english", "north-american", "south-asian"]
CACHED_LAYERS = range(11, 19)
SETTINGS = ModelSettings(
    layers=range(14, 19),
    ridge_penalty=1.0,
    false_rejection_percent=4.8,
    short_speech_factor=0.1,
    has_novelty_detector=True,
    description={
        "corpus": {"kind": "common-voice", "name": "Mozilla Common Voice", "licence": "CC0-1.0"}
    },
)

# These limit the encoding, which is most of the work. The smallest class gets the most clips.
MAX_CLIPS_PER_SPEAKER = {"australian": 12, "north-american": 3}
DEFAULT_MAX_CLIPS_PER_SPEAKER = 6
MAX_TELEPHONE_CLIPS_PER_SPEAKER = {"australian": 2}
MAX_TELEPHONE_SPEAKERS = 70  # of each accent


def read_clips(corpus_dir: Path, cache: EmbeddingCache) -> list[Sample]:
    """Return the first clips of each labelled speaker, as recorded and through a telephone."""
    data = read_corpus(corpus_dir, "common-voice")
    accents = data.get_accents()
    folds = get_speaker_folds(data)
    speaker_counts = Counter[str]()
    tasks: list[tuple[str, Condition]] = []
    for _, keys in sorted(data.get_spk2utt().items()):
        accent = accents.get(keys[0])
        if not accent:
            continue
        speaker_counts[accent] += 1
        clip_count = MAX_CLIPS_PER_SPEAKER.get(accent, DEFAULT_MAX_CLIPS_PER_SPEAKER)
        tasks += [(key, "clean") for key in keys[:clip_count]]
        if accent in ACCENTS and speaker_counts[accent] <= MAX_TELEPHONE_SPEAKERS:
            clip_count = MAX_TELEPHONE_CLIPS_PER_SPEAKER.get(accent, 1)
            tasks += [(key, "telephone") for key in keys[:clip_count]]

    clips = []
    for key, condition in report_progress(tasks, "Encoding", len(tasks)):
        speaker = data.utt2spk[key]
        gender = data.get_table("spk2gender").get(speaker, "")
        embedding = cache.get_embedding(Path(data.tables["wav.scp"][key]), condition)
        clips.append(Sample(speaker, accents[key], gender, folds[speaker], condition, embedding))
    return clips


def group_telephone_clips(clips: Sequence[Sample]) -> dict[str, list[Sample]]:
    """Return the telephone clips, and the clean clips that they were made from."""
    telephone_clips = [clip for clip in clips if clip.condition == "telephone"]
    remaining_counts = Counter(clip.speaker for clip in telephone_clips)
    paired_clips = []
    for clip in clips:
        if clip.condition == "clean" and remaining_counts[clip.speaker] > 0:
            remaining_counts[clip.speaker] -= 1
            paired_clips.append(clip)
    return {"telephone clips": telephone_clips, "those clips as recorded": paired_clips}


def main() -> None:
    parser = argparse.ArgumentParser("python -m models.build_regional", description=__doc__)
    parser.add_argument("corpus_dir", type=Path, help="Common Voice, with a fold for each speaker")
    parser.add_argument("cache_dir", type=Path, help="directory for the encoded clips")
    parser.add_argument("--model-dir", type=Path, default=BUILTIN_MODELS_DIRECTORY / "regional")
    arguments = parser.parse_args()
    log_to_terminal()
    cache = EmbeddingCache(arguments.cache_dir, CACHED_LAYERS, SETTINGS.layers)
    all_clips = read_clips(arguments.corpus_dir, cache)
    clips = [clip for clip in all_clips if clip.accent in ACCENTS]
    trainer = Trainer(clips, SETTINGS)
    groups = group_samples(clips) | group_telephone_clips(clips)
    groups["speakers of other accents"] = pool_speakers(
        [clip for clip in all_clips if clip.accent not in ACCENTS]
    )
    print_cross_validation(trainer, groups)
    staging_dir = arguments.cache_dir / "model"
    write_model(trainer.train_classifier(), SETTINGS, arguments.model_dir, staging_dir)


if __name__ == "__main__":
    main()

"""Embeddings: fixed-dimension vectors for speech of any length, and their extractors.

An utterance's embedding is a matrix, (rows, 1 + dim). Each row has the number of 10 ms frames that
it summarises, and then its vector.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from pathlib import Path
from typing import Protocol

import numpy as np

from pyaccent.accent.supervector import PCA_FILE, SupervectorExtractor
from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import Recording
from pyaccent.errors import PyaccentError
from pyaccent.frontend.augment import (
    CropPlan,
    augment_audio,
    create_utterance_rng,
    draw_random_crop,
)
from pyaccent.frontend.frontends import AccentFrontend
from pyaccent.io.audio_signal import Audio
from pyaccent.metrics.weights import compute_capped_speaker_weights
from pyaccent.neural.encoder import ENCODER_METADATA_FILE

_FRAMES_PER_SECOND = 100


class EmbeddingExtractor(Protocol):
    """Computes embeddings, and holds the training defaults that suit them."""

    method: str  # as in `pyaccent train --method` and model.json
    default_penalty: float  # of ridge regression
    has_multiple_rows: bool  # per utterance
    is_expensive: bool  # if so, results are checkpointed so that an interrupted run can resume
    crop_plan: CropPlan

    def __call__(self, audio: Audio, features: Floats, threads: int = 1) -> Floats:
        """Return the embedding of mono `audio`, whose PLP `features` are (frames, dim)."""


def read_extractor(directory: Path) -> EmbeddingExtractor:
    """Read a supervector, encoder or phonotactic extractor. The last two are imported lazily."""
    if (directory / PCA_FILE).exists():
        return SupervectorExtractor(directory)
    if (directory / ENCODER_METADATA_FILE).exists():
        from pyaccent.accent.encoder_embeddings import EncoderExtractor

        return EncoderExtractor(directory)
    from pyaccent.accent.phonotactics import PHONE_LOOP_FILE, PhonotacticExtractor

    if (directory / PHONE_LOOP_FILE).exists():
        return PhonotacticExtractor(directory)
    raise PyaccentError(
        f"{directory} is not an embedding extractor. Pass the output of "
        "steps/train_background.sh, prepare_encoder.sh or prepare_phone_loop.sh."
    )


def pool_embedding(embedding: Floats) -> tuple[float, Floats]:
    """Return the total frame count of `embedding`, and its frame-weighted mean vector."""
    frame_count = float(embedding[:, 0].sum())
    return frame_count, embedding[:, 0] @ embedding[:, 1:] / frame_count


def draw_crop_durations(data: DataDir, plan: CropPlan) -> dict[str, list[float]]:
    """Return the log-uniform random duration of each crop in seconds, by utterance id.

    An accent's speakers are visited round-robin, and so are each speaker's utterances.
    """
    rng = np.random.default_rng(0)
    frame_counts = data.get_table("utt2num_frames")
    accents = data.get_accents()
    keys_by_accent = defaultdict[str, dict[str, list[str]]](dict)
    for key in rng.permutation(list(accents)).tolist():
        keys_by_accent[accents[key]].setdefault(data.utt2spk[key], []).append(key)
    log_duration_range = np.log([plan.min_seconds, plan.max_seconds])
    durations = defaultdict[str, list[float]](list)
    for keys_by_speaker in keys_by_accent.values():
        keys = list(itertools.chain(*keys_by_speaker.values()))
        lengths = [int(frame_counts[key]) for key in keys]
        weights = compute_capped_speaker_weights([data.utt2spk[key] for key in keys], lengths)
        total_seconds = float(weights @ lengths) / _FRAMES_PER_SECOND
        remaining_seconds = min(60 * plan.max_minutes, plan.copies * total_seconds)
        speaker_queues = itertools.cycle(map(itertools.cycle, keys_by_speaker.values()))
        while remaining_seconds > 0:
            key = next(next(speaker_queues))
            duration = math.exp(rng.uniform(*log_duration_range))
            durations[key].append(duration)
            utterance_seconds = max(int(frame_counts[key]), 1) / _FRAMES_PER_SECOND
            remaining_seconds -= min(duration, utterance_seconds)
    if not durations:
        raise PyaccentError(f"{data.path} has no accent labels. Put them in utt2lang.")
    return durations


def embed_recording(
    frontend: AccentFrontend,
    extractor: EmbeddingExtractor,
    task: tuple[Recording, dict[str, list[float]]],
) -> list[tuple[str, str, Floats]]:
    """Return (id, source utterance id, embedding) for each utterance or crop of a recording.

    `task` has the recording and the crop durations of each utterance, in seconds. An utterance
    with no crops is embedded whole.
    """
    recording, crop_seconds = task
    results = []
    for key, audio in recording.read_utterances():
        audio = audio.resample(frontend.options.sample_rate)
        if len(audio.samples) > 1:
            first_speech_channel = min(frontend(audio), default=0)
            audio = audio.select_channel(first_speech_channel)
        # Speed perturbation moves the band edges, so they are equalised before it too.
        band_limited = frontend.limit_band(audio) if crop_seconds[key] else audio
        rng = create_utterance_rng(key)
        clips = {
            f"{key}-crop{number}": augment_audio(draw_random_crop(band_limited, seconds, rng), rng)
            for number, seconds in enumerate(crop_seconds[key], 1)
        }
        for clip_key, clip in (clips or {key: audio}).items():
            for features in frontend(clip).values():
                results.append((clip_key, key, extractor(frontend.limit_band(clip), features)))
    return results

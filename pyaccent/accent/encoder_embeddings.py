"""Encoder embeddings: a pretrained encoder's hidden layers, averaged over each second of speech."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.feat.vad import dilate_mask
from pyaccent.frontend.augment import CropPlan
from pyaccent.frontend.encoding import FramedAudio, normalise_layers
from pyaccent.io.audio_signal import Audio
from pyaccent.neural.encoder import Encoder
from pyaccent.runtime.threads import map_threads

# These count the encoder's frames, of which there are 50 per second.
_WINDOW_FRAMES = 250  # encoded at once, so that long recordings get the context of short clips
_POOLING_FRAMES = 50  # a classifier of spans so short learns to ignore their phonetic content
_SPEECH_PADDING_FRAMES = 10  # of non-speech, kept on each side of speech

_PLP_FRAMES_PER_ENCODER_FRAME = 2


class EncoderExtractor:
    """The `EmbeddingExtractor` for the output of steps/prepare_encoder.sh."""

    method = "encoder"
    default_penalty = 0.35
    has_multiple_rows = True
    is_expensive = True
    crop_plan = CropPlan(
        min_seconds=2.0, max_seconds=7.0, copies=1, max_minutes=8, weight_fraction=0.1
    )

    def __init__(self, directory: Path) -> None:
        self._encoder = Encoder(directory)

    def __str__(self) -> str:
        return f"layers {' '.join(map(str, self._encoder.layers))} of {self._encoder.name}"

    def __call__(self, audio: Audio, features: Floats, threads: int = 1) -> Floats:
        """Return about one row per second of speech: its 10 ms frame count, then its mean state."""
        return pool_encoder_layers(self._encoder, audio, threads).mean(axis=1)


def pool_encoder_layers(encoder: Encoder, audio: Audio, threads: int = 1) -> Floats:
    """Return (spans, layers, 1 + dim) for spans of about a second of speech in mono `audio`.

    Each vector has the span's number of 10 ms frames, and then the layer's mean hidden state.
    """
    frames = FramedAudio.from_audio(audio)
    kept_indices = np.flatnonzero(dilate_mask(frames.is_speech, _SPEECH_PADDING_FRAMES))

    def pool_window(frame_indices: Ints) -> list[Floats]:
        layers, is_inlier = normalise_layers(encoder(frames.samples[frame_indices].ravel()))
        is_pooled = frames.is_speech[frame_indices] & is_inlier
        if is_pooled.any():
            layers = layers[:, is_pooled]
        span_count = max(1, round(layers.shape[1] / _POOLING_FRAMES))
        return [
            np.insert(span.mean(axis=1), 0, _PLP_FRAMES_PER_ENCODER_FRAME * span.shape[1], axis=1)
            for span in np.array_split(layers, span_count, axis=1)
        ]

    window_count = max(1, round(len(kept_indices) / _WINDOW_FRAMES))
    windows = np.array_split(kept_indices, window_count)
    spans_by_window = map_threads(pool_window, windows, threads)
    return np.array([span for spans in spans_by_window for span in spans], np.float32)

"""The pinned encoder of the ready models, and its embeddings of audio files, cached on disk."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from pyaccent.accent.encoder_embeddings import pool_encoder_layers
from pyaccent.arrays import Floats
from pyaccent.feat.bandwidth import filter_band
from pyaccent.io.atomic import open_atomic_file
from pyaccent.io.audio import read_audio
from pyaccent.io.audio_signal import Audio
from pyaccent.io.text import write_json
from pyaccent.neural.encoder import ENCODER_METADATA_FILE, Encoder

Condition = Literal["clean", "telephone"]

SAMPLE_RATE_HZ = 8000
# The checksum is of the first `layer_count` layers. All the models share that download.
ENCODER_PIN = {
    "name": "openai/whisper-medium",
    "revision": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "sha256": "b3587bd1ee4059495e475c34415ef21c56e9754c714227fba95208df054ff975",
    "layer_count": 18,
}

_TELEPHONE_BAND_HZ = 300, 3400
_MU = 255  # of G.711's companding law
_MU_LAW_LEVELS = 127  # on each side of zero
_FULL_SCALE = 32768


def simulate_telephone(audio: Audio) -> Audio:
    """Return `audio` limited to the telephone band, and quantised to 8-bit mu-law."""
    samples = filter_band(audio.samples, audio.rate, *_TELEPHONE_BAND_HZ)
    magnitudes = np.minimum(np.abs(samples) / _FULL_SCALE, 1)
    levels = np.rint(np.log1p(_MU * magnitudes) / np.log1p(_MU) * _MU_LAW_LEVELS)
    magnitudes = np.expm1(levels / _MU_LAW_LEVELS * np.log1p(_MU)) / _MU
    return Audio((np.sign(samples) * magnitudes * _FULL_SCALE).astype(np.float32), audio.rate)


def write_encoder_pin(directory: Path, layers: Sequence[int]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    write_json(directory / ENCODER_METADATA_FILE, ENCODER_PIN | {"layers": list(layers)})


class EmbeddingCache:
    """Stores each of `cached_layers` apart, so that trying other `layers` needs no encoding."""

    def __init__(self, directory: Path, cached_layers: range, layers: range) -> None:
        self._directory = directory / f"layers{cached_layers[0]}-{cached_layers[-1]}"
        write_encoder_pin(self._directory, cached_layers)
        self._encoder = Encoder(self._directory)
        self._layer_indices = [cached_layers.index(layer) for layer in layers]

    def get_embedding(self, audio_path: Path, condition: Condition = "clean") -> Floats:
        """Return the embedding of the file at SAMPLE_RATE_HZ, (spans, 1 + dim)."""
        cache_path = self._directory / f"{audio_path.stem}.{condition}.npy"
        if not cache_path.exists():
            audio = read_audio(audio_path).select_channel(0).resample(SAMPLE_RATE_HZ)
            if condition == "telephone":
                audio = simulate_telephone(audio)
            layers = pool_encoder_layers(self._encoder, audio)
            with open_atomic_file(cache_path) as stream:
                np.save(stream, layers)
        return np.load(cache_path)[:, self._layer_indices].mean(axis=1)

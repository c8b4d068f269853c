"""Music tracks, for training the partitioner's speech detector and for assembling test shows."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError
from pyaccent.io.audio import MAX_RATE, find_audio, read_audio
from pyaccent.io.audio_signal import Audio

# From Debian's asterisk-moh-opsound-wav. conf/default.conf names it too.
_SYSTEM_MUSIC_DIRECTORY = Path("/usr/share/asterisk/moh")


def find_installed_music() -> Path | None:
    """Return the directory of the system's music package, or None if it is not installed."""
    return _SYSTEM_MUSIC_DIRECTORY if _SYSTEM_MUSIC_DIRECTORY.is_dir() else None


def read_music_tracks(
    directory: Path | None, for_training: bool, max_rate: int = MAX_RATE
) -> list[Audio]:
    """Read the first channel of the training or the test files in `directory`, which alternate.

    Tracks above `max_rate` Hz are downsampled to it.
    """
    if directory is None:
        return []
    paths = find_audio(directory)
    if len(paths) < 2:
        raise PyaccentError(
            f"{directory} has {len(paths)} music files. Give a directory with at least 2, so that "
            "training and test music differ."
        )
    selected_paths = paths[0::2] if for_training else paths[1::2]
    return [read_audio(path, max_rate).select_channel(0) for path in selected_paths]


def sample_music_excerpt(
    track: Audio, seconds: float, sample_rate: int, rng: np.random.Generator, speed: float = 1.0
) -> Floats:
    """Return `seconds` of `track` from a random offset, played at `speed`, with unit variance."""
    sample_count = round(seconds * speed * track.rate)
    start = rng.integers(max(1, track.samples.shape[1] - sample_count))
    excerpt = Audio(track.samples[:, start : start + sample_count], round(speed * track.rate))
    samples = excerpt.resample(sample_rate).samples[0]
    return samples / max(float(samples.std()), 1e-3)

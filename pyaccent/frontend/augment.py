"""Audio augmentation that keeps the accent: cropping, speed, channel response, reverb and noise."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.io.audio_signal import Audio

_SPEED_FACTOR_RANGE = 0.87, 1.15
_SNR_RANGE_DB = 12, 45
_MAX_NOISE_SECONDS = 1.5  # longer audio repeats the noise
_NOISE_CORNER_HZ = 50  # the noise spectrum is flat below this frequency

_EQUALISER_KNOT_COUNT = 7
_EQUALISER_STDDEV_DB = 5  # of the random gain at each knot
_TELEPHONE_PROBABILITY = 0.25
_REVERB_PROBABILITY = 0.25
_MAX_REVERB_SECONDS = 0.4


@dataclass(frozen=True)
class CropPlan:
    """How many random crops of each accent's speech to train on, and how long they are.

    An accent's crops total `copies` times its speech, or `max_minutes` if that is less.
    """

    min_seconds: float  # of one crop
    max_seconds: float
    copies: int
    max_minutes: int
    weight_fraction: (
        float  # of an accent's training weight that its crops get; whole recordings get the rest
    )


def create_utterance_rng(key: str) -> np.random.Generator:
    """Return a generator seeded by utterance id `key`, so that draws do not depend on --nj."""
    return np.random.default_rng(zlib.crc32(key.encode()))


def generate_coloured_noise(seconds: float, rate: int, rng: np.random.Generator) -> Floats:
    """Return unit-variance noise at `rate` Hz, with a random slope from white to brown."""
    sample_count = max(2, round(seconds * rate))
    white_spectrum = np.fft.rfft(rng.normal(size=sample_count))
    frequencies = np.maximum(np.fft.rfftfreq(sample_count, 1 / rate), _NOISE_CORNER_HZ)
    exponent = rng.uniform(0, 1)
    samples = np.fft.irfft(white_spectrum * frequencies**-exponent, sample_count)
    return (samples / samples.std()).astype(np.float32)


def draw_random_crop(audio: Audio, seconds: float, rng: np.random.Generator) -> Audio:
    """Return `seconds` of `audio` from a uniformly random offset, or all of a shorter `audio`."""
    sample_count = round(seconds * audio.rate)
    max_start = max(0, audio.samples.shape[1] - sample_count)
    start = rng.integers(1 + max_start)
    return Audio(audio.samples[:, start : start + sample_count], audio.rate)


def augment_audio(audio: Audio, rng: np.random.Generator) -> Audio:
    """Return the first channel of `audio` with a random speed, frequency response and noise."""
    rate = audio.rate
    speed_factor = np.exp(rng.uniform(*np.log(_SPEED_FACTOR_RANGE)))
    nominal_rate = 10 * round(rate * speed_factor / 10)
    samples = Audio(audio.samples[:1], nominal_rate).resample(rate).samples[0]
    sample_count = len(samples)

    # The padding keeps the reverberation from wrapping round in the circular convolution.
    fft_size = 1 << int(sample_count + _MAX_REVERB_SECONDS * rate).bit_length()
    # With the default `norm`, NumPy transforms float32 samples in float64, at a third of the speed.
    spectrum = np.fft.rfft(samples, fft_size, norm="ortho")
    spectrum *= _draw_frequency_response(fft_size, rate, rng)
    samples = np.fft.irfft(spectrum, norm="ortho")[:sample_count]

    unit_noise = generate_coloured_noise(min(_MAX_NOISE_SECONDS, sample_count / rate), rate, rng)
    snr_db = rng.uniform(*_SNR_RANGE_DB)
    relative_noise = unit_noise * 10 ** (-snr_db / 20)
    noisy_samples = samples + samples.std() * np.resize(relative_noise, sample_count)
    return Audio(noisy_samples.astype(np.float32)[None], rate)


def _draw_frequency_response(fft_size: int, rate: int, rng: np.random.Generator) -> Floats:
    """Return the response of a random microphone, line and room, (fft_size / 2 + 1,)."""
    frequencies = np.fft.rfftfreq(fft_size, 1 / rate)
    knot_frequencies = np.geomspace(100, rate / 2, _EQUALISER_KNOT_COUNT)
    knot_gains_db = rng.normal(0, _EQUALISER_STDDEV_DB, _EQUALISER_KNOT_COUNT)
    gains_db = np.interp(frequencies, knot_frequencies, knot_gains_db)
    response = np.exp(gains_db * (np.log(10) / 20), dtype=np.float32)
    if rng.random() < _TELEPHONE_PROBABILITY:
        response *= np.interp(frequencies, [150, 350, 3300, 3900], [0, 1, 1, 0])
    if rng.random() < _REVERB_PROBABILITY:
        rt60_seconds = rng.uniform(0.1, _MAX_REVERB_SECONDS)
        decay = np.geomspace(1, 1e-3, round(rt60_seconds * rate))
        reverb_tail = rng.normal(size=len(decay)) * decay
        reverb_tail *= rng.uniform(0.2, 0.8) / np.linalg.norm(reverb_tail)
        response = response * (1 + np.fft.rfft(reverb_tail, fft_size))
    return response

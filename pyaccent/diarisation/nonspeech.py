"""Generated noise, tones and melodies, which the speech detector learns to reject."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.diarisation.features import DIARISATION_SAMPLE_RATE
from pyaccent.frontend.augment import generate_coloured_noise

_RATE = DIARISATION_SAMPLE_RATE
_WAVETABLE_SIZE = 1024
_MAX_HARMONICS = 30


def generate_noise(seconds: float, rng: np.random.Generator) -> Floats:
    """Return 8 kHz noise that is stationary, or modulated, or in bursts, or clicks."""
    samples = generate_coloured_noise(seconds, _RATE, rng)
    times = np.arange(len(samples)) / _RATE
    match rng.integers(6):
        case 0:
            knot_times = np.arange(0, seconds, rng.uniform(0.05, 1))
            log_gains = rng.normal(0, rng.uniform(0.2, 1.2), len(knot_times))
            return samples * np.exp(np.interp(times, knot_times, log_gains))
        case 1:
            return samples * _generate_gate(times, rng)
        case 2:
            onsets = np.append(0, np.sort(rng.uniform(0, seconds, rng.integers(2, 40))))
            elapsed = times - onsets[np.searchsorted(onsets, times, "right") - 1]
            return samples * (1e-3 + np.exp(-elapsed / rng.uniform(0.003, 0.1)))
        case _:
            return samples


def generate_tones(seconds: float, rng: np.random.Generator) -> Floats:
    """Return 8 kHz beeps, dual tones, sirens or mains hum."""
    times = np.arange(round(seconds * _RATE)) / _RATE
    if rng.random() < 0.25:
        return _synthesise_harmonics(np.full(len(times), rng.choice([50, 60, 100, 120])), rng)
    frequencies = np.exp(rng.uniform(np.log(100), np.log(3000), (rng.integers(1, 3), 1)))
    sweep = 1 + rng.choice([0, 0, 0.25]) * np.sin(2 * np.pi * rng.uniform(0.1, 2) * times)
    samples = np.sin(2 * np.pi * frequencies * np.cumsum(sweep) / _RATE).sum(axis=0)
    return samples * _generate_gate(times, rng) if rng.random() < 0.7 else samples


def generate_melody(seconds: float, rng: np.random.Generator) -> Floats:
    """Return 8 kHz music: one to three synthetic instruments that play random notes."""
    times = np.arange(round(seconds * _RATE)) / _RATE
    beat_seconds = rng.uniform(0.12, 0.5)
    samples = np.zeros(len(times))
    for _ in range(rng.integers(1, 4)):
        durations = beat_seconds * rng.choice([1, 1, 2, 4], int(seconds / beat_seconds) + 1)
        onsets = np.append(0, np.cumsum(durations))
        note_indices = np.searchsorted(onsets, times, "right") - 1
        notes_hz = 70 * 2 ** (rng.uniform(0, 3) + rng.integers(12, size=len(onsets)) / 12)
        vibrato = 1 + rng.choice([0, 0.015]) * np.sin(2 * np.pi * rng.uniform(4, 7) * times)
        elapsed = times - onsets[note_indices]
        attack = np.minimum(elapsed / rng.uniform(0.005, 0.08), 1)
        envelope = attack * np.exp(-elapsed * rng.uniform(0, 3) ** 2)
        samples += envelope * _synthesise_harmonics(notes_hz[note_indices] * vibrato, rng)
    return samples


def _synthesise_harmonics(pitch_hz: Floats, rng: np.random.Generator) -> Floats:
    """Return a periodic signal of random timbre and unit variance. `pitch_hz` is by sample."""
    orders = np.arange(1, min(_MAX_HARMONICS, int(_RATE / 2 / pitch_hz.max())) + 1)
    amplitudes = rng.lognormal(0, 0.7, len(orders)) * orders ** -rng.uniform(0.3, 2)
    wavetable = np.fft.irfft(np.append(0, amplitudes), _WAVETABLE_SIZE)
    phases = np.cumsum(pitch_hz) / _RATE % 1
    table_phases = np.arange(_WAVETABLE_SIZE) / _WAVETABLE_SIZE
    return np.interp(phases, table_phases, wavetable / wavetable.std())


def _generate_gate(times: Floats, rng: np.random.Generator) -> Floats:
    """Return a periodic on-off envelope at `times`, which are in seconds."""
    period_seconds = rng.uniform(0.15, 2)
    return np.where(times / period_seconds % 1 < rng.uniform(0.2, 0.8), 1, 1e-3)

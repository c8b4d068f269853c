"""Audio fingerprints that are robust to resampling, re-encoding and changes of gain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Array, Floats

FINGERPRINT_SAMPLE_RATE = 8000  # Hz

_ENERGY_BLOCK_SAMPLES = 40
_ENVELOPE_BITS = 256
_ENVELOPE_HALF_WINDOW = 4  # grid steps on each side of a bit's position
_FFT_SIZE = 512
_SPECTRUM_BINS = slice(12, 78)  # 190 to 1200 Hz, where the pitch harmonics are resolved
_MAX_SPECTRUM_SECONDS = 60
# Hamming distances of a match. Two speakers who read the same text differ by twice as much.
_MAX_ENVELOPE_DISTANCE = 36
_MAX_SPECTRUM_DISTANCE = 8
_DURATION_TOLERANCE = 0.01  # relative


def compute_audio_fingerprint(samples: Floats) -> str:
    """Return "seconds:hex bits" for mono `samples` at `FINGERPRINT_SAMPLE_RATE`.

    The duration covers the central 98% of the energy. Over that interval, 256 bits mark where the
    energy rises. Another 64 bits mark the peaks of the mean spectrum.
    """
    block_count = len(samples) // _ENERGY_BLOCK_SAMPLES
    blocks = samples[: block_count * _ENERGY_BLOCK_SAMPLES].reshape(-1, _ENERGY_BLOCK_SAMPLES)
    cumulative_energy = np.append(0, np.cumsum(np.vecdot(blocks, blocks) + 1e-3, dtype=float))
    block_indices = np.arange(len(cumulative_energy))
    start, end = np.interp([0.01, 0.99], cumulative_energy / cumulative_energy[-1], block_indices)
    lag = _ENVELOPE_HALF_WINDOW
    grid = np.linspace(start, end, _ENVELOPE_BITS + 2 * lag)
    grid_energy = np.interp(grid, block_indices, cumulative_energy)
    is_rising = grid_energy[2 * lag :] + grid_energy[: -2 * lag] > 2 * grid_energy[lag:-lag]

    windows = sliding_window_view(
        samples[: _MAX_SPECTRUM_SECONDS * FINGERPRINT_SAMPLE_RATE], _FFT_SIZE
    )
    frames = windows[:: _FFT_SIZE // 4] * np.hanning(_FFT_SIZE).astype(np.float32)
    # With the default `norm`, NumPy transforms float32 samples in float64, at a third of the speed.
    spectra = _FFT_SIZE * np.fft.rfft(frames, norm="forward")[:, _SPECTRUM_BINS]
    log_power = np.log(np.square(np.abs(spectra)).sum(axis=0) + 1)
    is_peak = np.diff(log_power, 2) < 0

    seconds = (end - start) * _ENERGY_BLOCK_SAMPLES / FINGERPRINT_SAMPLE_RATE
    return f"{seconds:.3f}:{np.packbits([*is_rising, *is_peak]).tobytes().hex()}"


def find_matching_fingerprints(
    queries: Sequence[str], references: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Yield (query index, reference index) for each pair of fingerprints of the same recording."""
    durations, bits = _parse_fingerprints(references)
    by_duration = np.argsort(durations)
    durations = durations[by_duration]
    bits = bits[by_duration]
    duration_factors = 1 + _DURATION_TOLERANCE * np.array([-1, 1])
    query_durations, query_bits = _parse_fingerprints(queries)
    for query_index, duration in enumerate(query_durations):
        start, end = np.searchsorted(durations, duration * duration_factors)
        distances = np.bitwise_count(bits[start:end] ^ query_bits[query_index])
        is_match = distances[:, :-1].sum(axis=1) <= _MAX_ENVELOPE_DISTANCE
        is_match &= distances[:, -1] <= _MAX_SPECTRUM_DISTANCE
        for reference_index in by_duration[start:end][is_match].tolist():
            yield query_index, reference_index


def _parse_fingerprints(fingerprints: Sequence[str]) -> tuple[Floats, Array]:
    """Return the durations in seconds, and rows of uint64 words, the last for the spectrum."""
    fields = [text.split(":") for text in fingerprints]
    durations = np.array([float(seconds) for seconds, _ in fields])
    words = np.frombuffer(bytes.fromhex("".join(hex_bits for _, hex_bits in fields)), np.uint64)
    return durations, words.reshape(-1, _ENVELOPE_BITS // 64 + 1)

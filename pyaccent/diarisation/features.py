"""The partitioner's features: log mel energies, relative to the local signal level.

They cover the telephone band only, so one model serves every sample rate. There is no CMVN, since
the channel helps to distinguish speakers.
"""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.feat.frames import FrameExtractor, FrameOptions
from pyaccent.feat.mel import MelOptions, make_mel_filters

DIARISATION_SAMPLE_RATE = 8000  # Hz
FRAMES_PER_SECOND = 50
NUM_MEL_BINS = 64  # enough to resolve the low harmonics of a voice
LEVEL_CONTEXT_FRAMES = 25  # on each side of a frame
# The networks take frames in pairs, which halves their cost. A pair is a time step.
FRAMES_PER_STEP = 2
STEPS_PER_SECOND = FRAMES_PER_SECOND // FRAMES_PER_STEP
INPUT_DIM = FRAMES_PER_STEP * NUM_MEL_BINS

_FRAME_OPTIONS = FrameOptions(
    float(DIARISATION_SAMPLE_RATE),
    frame_length=40.0,
    frame_shift=1000 / FRAMES_PER_SECOND,
    dither=0.0,
    snip_edges=False,
)
_MEL_FILTERS, MEL_CENTRES_HZ = make_mel_filters(
    MelOptions(NUM_MEL_BINS, low_freq=60.0, high_freq=3800.0), _FRAME_OPTIONS, 1.0
)
# Each weight is repeated, for the squares of the real and the imaginary part.
_FFT_TO_MEL = np.pad(_MEL_FILTERS.T, [(0, 1), (0, 0)]).repeat(2, 0).astype(np.float32)
_MIN_LEVEL = 1.0  # the mean mel energy of white noise with an RMS of 1, in 16-bit sample units
_MIN_RELATIVE_ENERGY = 2e-5
_LOG_ENERGY_OFFSET = 3.5  # this and the scale bring the features near zero mean and unit variance
_LOG_ENERGY_SCALE = 0.35
_NUM_CEPSTRA = 16  # without C0
_DCT_MATRIX = np.cos(
    np.pi * np.outer(np.arange(NUM_MEL_BINS) + 0.5, np.arange(1, _NUM_CEPSTRA + 1)) / NUM_MEL_BINS
).astype(np.float32) / np.float32(np.sqrt(NUM_MEL_BINS / 2))


def compute_mel_energies(samples: Floats) -> Floats:
    """Return the (frames, NUM_MEL_BINS) energies of mono 8 kHz `samples`, on the 16-bit scale."""
    extractor = FrameExtractor(samples, _FRAME_OPTIONS)
    frames, _ = extractor.extract_frames(0, extractor.num_frames)
    spectrum = np.fft.rfft(frames, norm="ortho").view(np.float32)
    return np.square(spectrum, out=spectrum) @ _FFT_TO_MEL


def compute_network_input(energies: Floats) -> Floats:
    """Convert `energies`, (frames, ..., NUM_MEL_BINS), to features, (steps, ..., INPUT_DIM).

    Each frame is divided by the mean energy within LEVEL_CONTEXT_FRAMES of it.
    """
    frame_indices = np.arange(len(energies))
    starts = np.maximum(frame_indices - LEVEL_CONTEXT_FRAMES, 0)
    ends = np.minimum(frame_indices + LEVEL_CONTEXT_FRAMES + 1, len(energies))
    frame_levels = energies.mean(axis=-1, keepdims=True)
    cumulative_levels = np.cumsum(np.insert(frame_levels, 0, 0, axis=0), axis=0, dtype=float)
    window_sums = cumulative_levels[ends] - cumulative_levels[starts]
    levels = (window_sums.T / (ends - starts)).T.astype(np.float32)
    features = energies / (levels + _MIN_LEVEL)
    features += _MIN_RELATIVE_ENERGY
    np.log(features, out=features)
    features += _LOG_ENERGY_OFFSET
    features *= _LOG_ENERGY_SCALE
    return np.concatenate([features[:-1:FRAMES_PER_STEP], features[1::FRAMES_PER_STEP]], axis=-1)


def compute_cepstra(features: Floats) -> Floats:
    """Return the (frames, cepstra) MFCCs of `features`, (steps, INPUT_DIM)."""
    return features.reshape(-1, NUM_MEL_BINS) @ _DCT_MATRIX

"""Energy-based voice activity detection. It classifies music and noise bursts as speech."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Mask

MIN_SPEECH_FRAMES = 20

# Levels are natural logarithms of power, so 1 is 4.3 dB.
_MIN_ACTIVE_LEVEL = np.log(10.0)  # an RMS of about 3 in 16-bit samples
_NOISE_FLOOR_MARGIN = 1.0
_DYNAMIC_RANGE = 7.0
_HANGOVER_FRAMES = 2  # frames kept on either side, for weak consonants


def detect_speech_frames(log_power: Floats) -> Mask:
    """Return a mask of the speech frames, given the logarithm of each frame's mean square.

    A speech frame is within 30 dB of the peak level, and above the noise floor by a quarter of the
    range between them. Silence, stationary noise and an isolated click give no speech frames.
    """
    no_speech = np.zeros(len(log_power), bool)
    if len(log_power) < MIN_SPEECH_FRAMES:
        return no_speech
    noise_floor = np.quantile(log_power, 0.05)
    active_levels = log_power[log_power > max(noise_floor + _NOISE_FLOOR_MARGIN, _MIN_ACTIVE_LEVEL)]
    if len(active_levels) < MIN_SPEECH_FRAMES:
        return no_speech
    peak_level = np.quantile(active_levels, 0.95)
    threshold = max(peak_level - _DYNAMIC_RANGE, noise_floor + (peak_level - noise_floor) / 4)
    is_speech = log_power > threshold
    if is_speech.sum() < MIN_SPEECH_FRAMES:
        return no_speech
    return dilate_mask(is_speech, _HANGOVER_FRAMES)


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Return `mask` with every frame within `radius` frames of a true one also set."""
    return np.convolve(np.pad(mask, radius), np.ones(2 * radius + 1), "valid") > 0

"""Kaldi's resampler, for tools that must reproduce Kaldi's values.

Its short filter allows some aliasing, so the recipe resamples its audio with soxr instead.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Floats


def compute_windowed_sinc(offsets: Floats, cutoff: float, num_zeros: int) -> Floats:
    """Return the taps of a Hann-windowed low-pass filter at `offsets`, which are in samples.

    `cutoff` is in cycles per sample. The window spans `num_zeros` zero crossings on each side.
    """
    crossings = 2 * cutoff * offsets
    hann = np.cos(np.pi / 2 * (crossings / num_zeros).clip(-1, 1)) ** 2
    return (2 * cutoff * np.sinc(crossings) * hann).astype(np.float32)


def resample_like_kaldi(
    samples: Floats, rate: int, new_rate: int, cutoff: float = 0.0, num_zeros: int = 6
) -> Floats:
    """Resample mono `samples` from `rate` to `new_rate` Hz with a polyphase windowed-sinc filter.

    `cutoff` is in Hz; 0 selects 99% of the lower Nyquist frequency. `num_zeros` is the number of
    zero crossings on each side of the filter.
    """
    cutoff = cutoff or 0.99 * min(rate, new_rate) / 2
    half_width = math.ceil(num_zeros / (2 * cutoff) * rate)
    input_step = rate // math.gcd(rate, new_rate)
    num_phases = new_rate // math.gcd(rate, new_rate)
    padded = np.pad(samples, half_width + 1)
    # Window i starts `half_width` samples before sample i.
    windows = sliding_window_view(padded, 2 * half_width + 2)[1:]
    result = np.empty(math.ceil(len(samples) * new_rate / rate), np.float32)
    for phase in range(min(num_phases, len(result))):
        start, remainder = divmod(phase * input_step, num_phases)
        offsets = np.arange(-half_width, half_width + 2) - remainder / num_phases
        taps = compute_windowed_sinc(offsets, cutoff / rate, num_zeros)
        outputs = result[phase::num_phases]
        outputs[:] = np.einsum("tk,k->t", windows[start::input_step][: len(outputs)], taps)
    return result

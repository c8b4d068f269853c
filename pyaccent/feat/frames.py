"""Extract windowed frames from a waveform, as Kaldi does."""

from __future__ import annotations

import functools
import zlib
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import UsageError
from pyaccent.jit import kernel
from pyaccent.options import require_between

WindowType = Literal["povey", "hamming", "hanning", "sine", "rectangular", "blackman"]


@dataclass(frozen=True)
class FrameOptions:
    """Kaldi's FrameExtractionOptions. The size and shift properties are in samples."""

    sample_frequency: Annotated[float, "sample rate, in Hz"] = 16000.0
    frame_length: Annotated[float, "frame length, in milliseconds"] = 25.0
    frame_shift: Annotated[float, "frame shift, in milliseconds"] = 10.0
    dither: Annotated[float, "standard deviation of added noise, seeded by the audio"] = 1.0
    preemphasis_coefficient: Annotated[float, "coefficient of the pre-emphasis filter"] = 0.97
    remove_dc_offset: Annotated[bool, "subtract each frame's mean"] = True
    window_type: Annotated[WindowType, "window function"] = "povey"
    blackman_coeff: Annotated[float, "constant term of the Blackman window"] = 0.42
    round_to_power_of_two: Annotated[bool, "zero-pad frames to a power of two for the FFT"] = True
    snip_edges: Annotated[bool, "output complete frames only; false reflects the signal"] = True

    def __post_init__(self) -> None:
        require_between(self, 1000, 768_000, "sample_frequency")
        require_between(self, 0, 1000, "frame_length", "frame_shift", exclusive_minimum=True)
        require_between(self, 0, 1, "preemphasis_coefficient", "blackman_coeff")
        require_between(self, 0, 32768, "dither")
        if self.window_type not in get_args(WindowType):
            raise UsageError(f"--window-type is {self.window_type}; give one such as povey.")
        if self.window_shift < 1 or self.window_size < 2 or self.padded_window_size % 2:
            raise UsageError(
                f"frames of {self.padded_window_size} samples every {self.window_shift} are "
                "invalid: the "
                "length must be even and the shift at least 1. Change --frame-length or "
                "--frame-shift."
            )

    @property
    def window_size(self) -> int:
        return int(self.sample_frequency * 0.001 * self.frame_length)

    @property
    def window_shift(self) -> int:
        return int(self.sample_frequency * 0.001 * self.frame_shift)

    @property
    def padded_window_size(self) -> int:
        return (
            1 << (self.window_size - 1).bit_length()
            if self.round_to_power_of_two
            else self.window_size
        )


@functools.lru_cache(8)
def _make_window(options: FrameOptions) -> Floats:
    """Return the float32 window function that `options.window_type` names."""
    angle = np.linspace(0, 2 * np.pi, options.window_size)
    hann = 0.5 - 0.5 * np.cos(angle)
    coefficient = options.blackman_coeff
    windows: dict[WindowType, Floats] = {
        "povey": hann**0.85,
        "hamming": 0.54 - 0.46 * np.cos(angle),
        "hanning": hann,
        "sine": np.sin(angle / 2),
        "rectangular": np.ones_like(angle),
        "blackman": coefficient - 0.5 * np.cos(angle) + (0.5 - coefficient) * np.cos(2 * angle),
    }
    return windows[options.window_type].astype(np.float32)


class FrameExtractor:
    """Dithers a mono waveform, and extracts its `num_frames` windowed frames in blocks."""

    def __init__(self, samples: Floats, options: FrameOptions) -> None:
        size = options.window_size
        shift = options.window_shift
        if options.snip_edges:
            self.num_frames = max(0, (len(samples) - size) // shift + 1)
        else:
            self.num_frames = (len(samples) + shift // 2) // shift
        if options.dither:
            samples = _add_dither(samples, options.dither)
        if self.num_frames and not options.snip_edges:
            # Frame t is centred on sample (t + 1/2) * shift.
            samples = np.pad(samples, size, "symmetric")[size + shift // 2 - size // 2 :]
        self._samples = np.ascontiguousarray(samples, np.float32)
        self._options = options
        self._window = _make_window(options)
        dc_scale = options.remove_dc_offset / size
        self._coefficients = np.array([dc_scale, options.preemphasis_coefficient], np.float32)

    def extract_frames(self, first_frame: int, max_frames: int) -> tuple[Floats, Floats]:
        """Return up to `max_frames` frames, zero-padded for the FFT, and their raw energies."""
        options = self._options
        count = min(max_frames, self.num_frames - first_frame)
        frames = np.zeros((count, options.padded_window_size), np.float32)
        raw_energies = np.empty(count, np.float32)
        _process_windows(
            self._samples[first_frame * options.window_shift :],
            self._window,
            self._coefficients,
            frames,
            raw_energies,
            count,
            options.window_shift,
            options.window_size,
            options.padded_window_size,
        )
        return frames, raw_energies


@kernel
def _process_windows(
    samples: Floats,
    window: Floats,
    coefficients: Floats,
    frames: Floats,
    raw_energies: Floats,
    num_frames: int,
    shift: int,
    size: int,
    padded_size: int,
) -> None:
    """Kaldi's ProcessWindow: remove the DC offset, measure energy, pre-emphasise and window.

    `frames`, (frames, padded_size), and `raw_energies` are outputs. `coefficients` holds the DC
    scale (1 / size, or 0 to keep the offset) and the pre-emphasis coefficient.
    """
    preemphasis = coefficients[1]
    for t in range(num_frames):
        start = t * shift
        total = energy = np.float32(0)
        for i in range(size):
            total += samples[start + i]
        mean = total * coefficients[0]
        for i in range(size):
            energy += (samples[start + i] - mean) * (samples[start + i] - mean)
        raw_energies[t] = energy
        frames[t * padded_size] = (samples[start] - mean) * (1 - preemphasis) * window[0]
        for i in range(1, size):
            current = samples[start + i] - mean
            previous = samples[start + i - 1] - mean
            frames[t * padded_size + i] = (current - preemphasis * previous) * window[i]


def _add_dither(samples: Floats, stddev: float) -> Floats:
    """Return `samples` plus white noise, which is seeded by `samples` so that it is reproducible.

    The noise is uniform, which is much cheaper to draw than Gaussian and equivalent after the FFT.
    """
    rng = np.random.default_rng([len(samples), zlib.crc32(samples[::61].tobytes())])
    random_words = rng.bit_generator.random_raw(len(samples) // 4 + 1)
    scale = stddev * np.sqrt(3) / 32768
    dithered = np.multiply(random_words.view(np.int16)[: len(samples)], scale, dtype=np.float32)
    dithered += samples
    return dithered

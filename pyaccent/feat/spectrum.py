"""The power spectrum of windowed frames, summed by a bank of filters.

NumPy's FFT would take most of the time of feature extraction, because it does not use wide vectors.
For sizes that are a power of two, a kernel transforms `LANES` frames at once, one in each lane.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, allocate_aligned
from pyaccent.jit import inline, kernel
from pyaccent.jit.simd import LANES, Vector, broadcast, load_vector, store_vector

_MIN_KERNEL_FFT_SIZE = 8
_COMPLEX_STRIDE = 2 * LANES  # a vector of real parts, then one of imaginary parts


class _FftPlan(NamedTuple):
    """Tables for a real FFT of 2 * `size` samples, as a complex FFT of `size` points."""

    size: int
    first_span: int  # length of the transforms that the first pass leaves: 2, or 1 for no such pass
    offsets: Ints  # of each point in the buffer, in bit-reversed order
    cosines: Floats  # of -pi k / size, for k up to 2 * size
    sines: Floats


class _SparseFilters(NamedTuple):
    filter_count: int
    first_bins: Ints  # of each filter's non-zero weights
    end_bins: Ints
    weights: Floats  # (filters, bins)


class SpectrumFilters:
    """Applies filters with (filters, FFT bins below Nyquist) `weights` to the spectra of frames.

    They sum the power spectrum or, without `use_power`, the magnitudes. It is thread-safe.
    """

    def __init__(self, weights: Floats, use_power: bool = True) -> None:
        filter_count, bin_count = weights.shape
        is_nonzero = weights != 0
        self._filters = _SparseFilters(
            filter_count,
            is_nonzero.argmax(axis=1),
            bin_count - is_nonzero[:, ::-1].argmax(axis=1),
            np.ascontiguousarray(weights, np.float32),
        )
        self._use_power = use_power
        has_kernel = bin_count.bit_count() == 1 and 2 * bin_count >= _MIN_KERNEL_FFT_SIZE
        self._plan = _make_fft_plan(bin_count) if has_kernel else None

    def __call__(self, frames: Floats) -> Floats:
        """Return the (frames, filters) outputs for float32 `frames`, (frames, FFT size)."""
        if not self._plan:
            magnitudes = np.abs(np.fft.rfft(frames)[:, :-1])
            return (magnitudes**2 if self._use_power else magnitudes) @ self._filters.weights.T
        outputs = np.empty((len(frames), self._filters.filter_count), np.float32)
        buffer = allocate_aligned(((3 * self._plan.size + 1) * LANES,))
        _filter_spectra(
            frames, len(frames), self._plan, self._filters, self._use_power, buffer, outputs
        )
        return outputs


def _make_fft_plan(size: int) -> _FftPlan:
    bit_count = size.bit_length() - 1
    reversed_indices = np.arange(size).reshape([2] * bit_count).T.ravel()
    angles = -np.pi * np.arange(2 * size) / size
    return _FftPlan(
        size,
        1 + bit_count % 2,
        reversed_indices * _COMPLEX_STRIDE,
        np.cos(angles).astype(np.float32),
        np.sin(angles).astype(np.float32),
    )


@kernel
def _filter_spectra(
    frames: Floats,
    frame_count: int,
    plan: _FftPlan,
    filters: _SparseFilters,
    use_power: int,
    buffer: Floats,
    outputs: Floats,
) -> None:
    """Write the filters' outputs for `frames`, (frame_count, 2 * plan.size), to `outputs`.

    `buffer` holds vectors: 2 * plan.size for the FFT, plan.size for the spectrum, and one more.
    """
    size = plan.size
    spectrum_start = size * _COMPLEX_STRIDE
    sum_start = spectrum_start + size * LANES
    for first_frame in range(0, frame_count, LANES):
        lane_count = min(LANES, frame_count - first_frame)
        # Even samples are the real parts, and odd samples the imaginary parts.
        for point in range(size):
            offset = plan.offsets[point]
            for lane in range(LANES):
                source = (first_frame + min(lane, lane_count - 1)) * 2 * size + 2 * point
                buffer[offset + lane] = frames[source]
                buffer[offset + LANES + lane] = frames[source + 1]
        _transform_in_place(buffer, plan)
        _compute_power_spectrum(buffer, spectrum_start, plan)
        if not use_power:
            for index in range(spectrum_start, sum_start):
                buffer[index] = np.sqrt(buffer[index])
        for index in range(filters.filter_count):
            total = broadcast(np.float32(0))
            for fft_bin in range(filters.first_bins[index], filters.end_bins[index]):
                weight = broadcast(filters.weights[index * size + fft_bin])
                total = total + weight * load_vector(buffer, spectrum_start + fft_bin * LANES)
            store_vector(buffer, sum_start, total)
            for lane in range(lane_count):
                outputs[(first_frame + lane) * filters.filter_count + index] = buffer[
                    sum_start + lane
                ]


@inline
def _transform_in_place(buffer: Floats, plan: _FftPlan) -> None:
    """Run a radix-4 decimation-in-time FFT on `buffer`, whose points are in bit-reversed order."""
    span = plan.first_span
    if span == 2:
        for pair_start in range(0, plan.size * _COMPLEX_STRIDE, 2 * _COMPLEX_STRIDE):
            for offset in range(pair_start, pair_start + _COMPLEX_STRIDE, LANES):
                even = load_vector(buffer, offset)
                odd = load_vector(buffer, offset + _COMPLEX_STRIDE)
                store_vector(buffer, offset, even + odd)
                store_vector(buffer, offset + _COMPLEX_STRIDE, even - odd)
    while span < plan.size:
        angle_step = plan.size // (2 * span)
        for group in range(plan.size // (4 * span)):
            for index in range(span):
                offset = (4 * span * group + index) * _COMPLEX_STRIDE
                _apply_butterfly(buffer, offset, span * _COMPLEX_STRIDE, plan, index * angle_step)
        span *= 4


@inline
def _apply_butterfly(buffer: Floats, offset: int, stride: int, plan: _FftPlan, angle: int) -> None:
    """Combine the four points from `offset`, `stride` apart. `angle` indexes the plan's tables."""
    real0 = load_vector(buffer, offset)
    imag0 = load_vector(buffer, offset + LANES)
    # In bit-reversed order, the second and third points are exchanged.
    real1, imag1 = _load_rotated(buffer, offset + 2 * stride, plan, angle)
    real2, imag2 = _load_rotated(buffer, offset + stride, plan, 2 * angle)
    real3, imag3 = _load_rotated(buffer, offset + 3 * stride, plan, 3 * angle)
    store_vector(buffer, offset, (real0 + real2) + (real1 + real3))
    store_vector(buffer, offset + LANES, (imag0 + imag2) + (imag1 + imag3))
    store_vector(buffer, offset + stride, (real0 - real2) + (imag1 - imag3))
    store_vector(buffer, offset + stride + LANES, (imag0 - imag2) - (real1 - real3))
    store_vector(buffer, offset + 2 * stride, (real0 + real2) - (real1 + real3))
    store_vector(buffer, offset + 2 * stride + LANES, (imag0 + imag2) - (imag1 + imag3))
    store_vector(buffer, offset + 3 * stride, (real0 - real2) - (imag1 - imag3))
    store_vector(buffer, offset + 3 * stride + LANES, (imag0 - imag2) + (real1 - real3))


@inline
def _load_rotated(buffer: Floats, offset: int, plan: _FftPlan, angle: int) -> tuple[Vector, Vector]:
    """Return the point at `offset` times the twiddle factor with the index `angle`."""
    return _rotate(load_vector(buffer, offset), load_vector(buffer, offset + LANES), plan, angle)


@inline
def _rotate(real: Vector, imag: Vector, plan: _FftPlan, angle: int) -> tuple[Vector, Vector]:
    cosine = broadcast(plan.cosines[angle])
    sine = broadcast(plan.sines[angle])
    return real * cosine - imag * sine, real * sine + imag * cosine


@inline
def _compute_power_spectrum(buffer: Floats, spectrum_start: int, plan: _FftPlan) -> None:
    """Separate the even and odd samples' transforms, and write the power of their combination."""
    quarter = broadcast(np.float32(0.25))
    constant_term = load_vector(buffer, 0) + load_vector(buffer, LANES)
    store_vector(buffer, spectrum_start, constant_term * constant_term)
    for low_bin in range(1, plan.size // 2 + 1):
        high_bin = plan.size - low_bin
        low_real = load_vector(buffer, low_bin * _COMPLEX_STRIDE)
        low_imag = load_vector(buffer, low_bin * _COMPLEX_STRIDE + LANES)
        high_real = load_vector(buffer, high_bin * _COMPLEX_STRIDE)
        high_imag = load_vector(buffer, high_bin * _COMPLEX_STRIDE + LANES)
        even_real = low_real + high_real
        even_imag = low_imag - high_imag
        odd_real, odd_imag = _rotate(low_imag + high_imag, high_real - low_real, plan, low_bin)
        low_power = _compute_power(even_real + odd_real, even_imag + odd_imag)
        high_power = _compute_power(even_real - odd_real, even_imag - odd_imag)
        store_vector(buffer, spectrum_start + low_bin * LANES, quarter * low_power)
        store_vector(buffer, spectrum_start + high_bin * LANES, quarter * high_power)


@inline
def _compute_power(real: Vector, imag: Vector) -> Vector:
    return real * real + imag * imag

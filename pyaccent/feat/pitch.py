"""Kaldi's pitch tracker (Ghahremani et al., 2014), with its offline options and values.

The normalised cross-correlation (NCCF) of each frame is interpolated at geometrically spaced lags,
and a Viterbi search finds a smooth path through them. Unvoiced frames get a pitch too.
"""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Floats, Ints, compute_moving_average
from pyaccent.errors import UsageError
from pyaccent.feat.resample import compute_windowed_sinc, resample_like_kaldi
from pyaccent.jit import FINITE_INFINITY, inline, kernel
from pyaccent.jit.simd import LANES, Vector, broadcast, load_vector, select_if_less, store_vector
from pyaccent.options import require_between

_FRAMES_PER_BLOCK = 1024
_VOICED_NCCF_THRESHOLD = 0.6  # frames at or below it are treated as unvoiced
_DITHER_STDDEV = 0.03  # in log pitch: half a semitone
_SMOOTHING_FRAMES = 5  # width of the moving average


@dataclass(frozen=True)
class PitchOptions:
    """The offline options of Kaldi's compute-kaldi-pitch-feats."""

    sample_frequency: Annotated[float, "sample rate, in Hz"] = 16000.0
    frame_length: Annotated[float, "frame length, in milliseconds"] = 25.0
    frame_shift: Annotated[float, "frame shift, in milliseconds"] = 10.0
    snip_edges: Annotated[bool, "output complete frames only"] = True
    preemphasis_coefficient: Annotated[float, "coefficient of the pre-emphasis filter"] = 0.0
    min_f0: Annotated[float, "minimum F0, in Hz"] = 50.0
    max_f0: Annotated[float, "maximum F0, in Hz"] = 400.0
    soft_min_f0: Annotated[float, "soft minimum F0, in Hz; higher penalises low F0 more"] = 10.0
    delta_pitch: Annotated[float, "relative step between F0 candidates"] = 0.005
    penalty_factor: Annotated[float, "cost factor for a change in F0"] = 0.1
    nccf_ballast: Annotated[float, "higher values smooth the pitch more in quiet frames"] = 7000.0
    resample_frequency: Annotated[float, "sample rate for computing the NCCF, in Hz"] = 4000.0
    lowpass_cutoff: Annotated[float, "cutoff of the low-pass filter before resampling, in Hz"] = (
        1000.0
    )
    lowpass_filter_width: Annotated[int, "zero crossings of the low-pass filter"] = 1
    upsample_filter_width: Annotated[int, "zero crossings of the NCCF interpolation filter"] = 5

    def __post_init__(self) -> None:
        require_between(self, 1000, 768_000, "sample_frequency", "resample_frequency")
        require_between(self, 1, 1000, "frame_length", "frame_shift")
        require_between(self, 0, 1, "preemphasis_coefficient")
        require_between(self, 10, self.max_f0, "min_f0")
        require_between(self, 0, self.min_f0, "soft_min_f0")
        require_between(self, 0.0005, 1, "delta_pitch")
        require_between(self, 0, 1e9, "penalty_factor", "nccf_ballast", exclusive_minimum=True)
        require_between(
            self, 10, min(self.sample_frequency, self.resample_frequency) / 2, "lowpass_cutoff"
        )
        require_between(self, 1, 100, "lowpass_filter_width", "upsample_filter_width")
        if self.resample_frequency / self.max_f0 < self.upsample_filter_width / 2:
            raise UsageError("--max-f0 is too high for --resample-frequency. Change one of them.")


class PitchTracker:
    """Computes the NCCF and pitch of each frame. It is thread-safe.

    The states of the Viterbi search are candidate pitch periods.
    """

    def __init__(self, options: PitchOptions) -> None:
        self.options = options
        rate = options.resample_frequency
        self._window_size = int(rate * options.frame_length / 1000)
        self._window_shift = int(rate * options.frame_shift / 1000)
        step_count = math.log(options.max_f0 / options.min_f0) / math.log1p(options.delta_pitch)
        self._periods = (1 + options.delta_pitch) ** np.arange(int(step_count) + 1) / options.max_f0
        lag_margin = options.upsample_filter_width / 2
        min_lag = math.ceil(rate / options.max_f0 - lag_margin)
        max_lag = int(rate / options.min_f0 + lag_margin)
        self._lags = np.arange(min_lag, max_lag + 1)
        offsets = rate * self._periods[:, None] - self._lags
        self._interpolation = compute_windowed_sinc(offsets, 0.5, options.upsample_filter_width)
        # A period's cost is 1 - NCCF * (1 - soft_min_f0 * period). The 1 changes no path, and
        # dividing by the cost of one step makes a jump of n steps cost n².
        step_cost = options.penalty_factor * math.log1p(options.delta_pitch) ** 2
        scales = (options.soft_min_f0 * self._periods - 1) / step_cost
        self._nccf_to_costs = np.ascontiguousarray(self._interpolation.T * scales, np.float32)

    def __call__(self, samples: Floats) -> Floats:
        """Return (frames, 2) for mono `samples`: the NCCF at the best period, and the F0 in Hz."""
        options = self.options
        signal = resample_like_kaldi(
            samples,
            round(options.sample_frequency),
            round(options.resample_frequency),
            options.lowpass_cutoff,
            options.lowpass_filter_width,
        )
        if len(signal) < self._window_size:
            return np.zeros((0, 0), np.float32)
        ballast = options.nccf_ballast * (self._window_size * float(signal.var(dtype=float))) ** 2
        windows = self._extract_windows(signal)
        num_states = len(self._periods)
        nccf = np.empty((len(windows), len(self._lags)), np.float32)
        backpointers = np.empty((len(windows), num_states), np.int16)
        trellis = _PitchTrellis.allocate_for(num_states)
        for start in range(0, len(windows), _FRAMES_PER_BLOCK):
            span = slice(start, start + _FRAMES_PER_BLOCK)
            inner_products, energy_products = self._correlate_windows(windows[span])
            nccf[span] = inner_products / np.sqrt(energy_products + 1e-30)
            ballasted_nccf = inner_products / np.sqrt(energy_products + ballast + 1e-30)
            local_costs = ballasted_nccf @ self._nccf_to_costs
            _advance_viterbi(trellis, local_costs, backpointers[span], len(local_costs))
        path = np.empty(len(windows), np.int64)
        final_state = int(trellis.forward_costs[:num_states].argmin())
        _trace_back(backpointers, path, len(path), num_states, final_state)
        path_nccf = np.vecdot(nccf, self._interpolation[path])
        return np.column_stack([path_nccf, 1 / self._periods[path]]).astype(np.float32)

    def _extract_windows(self, signal: Floats) -> Floats:
        """Return each frame, extended by the maximum lag. `signal` is zero-padded at both ends."""
        width = self._window_size + int(self._lags[-1])
        shift = self._window_shift
        if self.options.snip_edges:
            num_frames = (len(signal) - self._window_size) // shift + 1
            first_sample = 0
        else:
            num_frames = int(len(signal) / shift + 0.5)
            first_sample = shift // 2 - width // 2
        windows = sliding_window_view(np.pad(signal, width), width)
        return windows[width + first_sample :: shift][:num_frames]

    def _correlate_windows(self, windows: Floats) -> tuple[Floats, Floats]:
        """Return the NCCF's numerator and its squared denominator, each (frames, lags)."""
        num_frames = len(windows)
        windows = np.pad(windows.astype(np.float32, copy=False), [(0, LANES), (0, 0)])
        if preemphasis := self.options.preemphasis_coefficient:
            windows -= preemphasis * np.column_stack([windows[:, 0], windows[:, :-1]])
        windows -= windows[:, : self._window_size].mean(axis=1, keepdims=True)
        inner_products, energy_products = np.empty((2, len(windows), len(self._lags)), np.float32)
        _compute_correlations(
            windows,
            inner_products,
            energy_products,
            num_frames,
            windows.shape[1],
            self._window_size,
            int(self._lags[0]),
            len(self._lags),
        )
        return inner_products[:num_frames], energy_products[:num_frames]


def smooth_log_pitch(track: Floats) -> Floats:
    """Return the log F0 of each frame, interpolated across unvoiced frames and then smoothed.

    `track` is the (frames, 2) NCCF and F0 that `PitchTracker` returns.
    """
    log_pitch = np.log(track[:, 1])
    voiced_frames = np.flatnonzero(track[:, 0] > _VOICED_NCCF_THRESHOLD)
    if len(voiced_frames):
        log_pitch = np.interp(np.arange(len(track)), voiced_frames, log_pitch[voiced_frames])
    smoothed = compute_moving_average(log_pitch, _SMOOTHING_FRAMES)
    # Interpolated segments would have deltas of zero variance, which Gaussians would overfit.
    rng = np.random.default_rng(zlib.crc32(track.tobytes()))
    return (smoothed + rng.normal(0, _DITHER_STDDEV, len(track))).astype(np.float32)


@kernel
def _compute_correlations(
    windows: Floats,
    inner_products: Floats,
    energy_products: Floats,
    num_frames: int,
    row_stride: int,
    window_size: int,
    first_lag: int,
    num_lags: int,
) -> None:
    """Write each frame's inner product with its lagged copy, and the product of their energies.

    `windows` is (frames, row_stride) and the outputs are (frames, lags). Each SIMD lane computes
    one lag. The last lanes overrun a row, so all three arrays need padding rows.
    """
    for t in range(num_frames):
        start = t * row_stride
        energy = np.float32(0)
        for i in range(window_size):
            energy += windows[start + i] * windows[start + i]
        for lag in range(0, num_lags, LANES):
            inner_product = lagged_energy = broadcast(np.float32(0))
            for i in range(window_size):
                lagged = load_vector(windows, start + first_lag + lag + i)
                inner_product = inner_product + broadcast(windows[start + i]) * lagged
                lagged_energy = lagged_energy + lagged * lagged
            store_vector(inner_products, t * num_lags + lag, inner_product)
            store_vector(energy_products, t * num_lags + lag, broadcast(energy) * lagged_energy)


class _PitchTrellis(NamedTuple):
    """The current frame of the Viterbi search. Arrays are padded by LANES; indices are floats."""

    num_states: int
    forward_costs: Floats  # of the best path to each state
    state_indices: Floats  # 0, 1, 2...
    anchors: Floats  # the first state of each group of LANES states, and then the last state
    anchor_predecessors: Floats  # the best previous state of each anchor
    entry_costs: Floats  # the cost of reaching each state, before its local cost
    predecessors: Floats  # the best previous state of each state

    @classmethod
    def allocate_for(cls, num_states: int) -> _PitchTrellis:
        state_indices = np.arange(num_states + LANES, dtype=np.float32)
        anchors = np.minimum(LANES * state_indices, num_states - 1)
        forward_costs, *scratch = np.zeros((4, len(state_indices)), np.float32)
        return cls(num_states, forward_costs, state_indices, anchors, *scratch)


@inline
def _find_best_predecessors(
    trellis: _PitchTrellis, states: Vector, first_state: int, last_state: int
) -> tuple[Vector, Vector]:
    """For each i in `states`, return the minimum of forward_costs[j] + (i - j)², and its j.

    j runs from `first_state` to `last_state` inclusive.
    """
    min_costs = predecessors = broadcast(FINITE_INFINITY)
    for j in range(first_state, last_state + 1):
        candidate = broadcast(trellis.state_indices[j])
        costs = (states - candidate) * (states - candidate) + broadcast(trellis.forward_costs[j])
        predecessors = select_if_less(costs, min_costs, candidate, predecessors)
        min_costs = select_if_less(costs, min_costs, costs, min_costs)
    return min_costs, predecessors


@kernel
def _advance_viterbi(
    trellis: _PitchTrellis, local_costs: Floats, backpointers: Ints, num_frames: int
) -> None:
    """Advance `trellis` through `local_costs`, and fill `backpointers`. Both are (frames, states).

    The best predecessor is monotonic in the state. So after a full search for the anchors, the
    states between two anchors need only search between those anchors' predecessors.
    """
    num_states = trellis.num_states
    num_groups = (num_states + LANES - 1) // LANES
    for t in range(num_frames):
        for group in range(0, num_groups + 1, LANES):
            anchors = load_vector(trellis.anchors, group)
            _, predecessors = _find_best_predecessors(trellis, anchors, 0, num_states - 1)
            store_vector(trellis.anchor_predecessors, group, predecessors)
        for group in range(num_groups):
            lower = int(trellis.anchor_predecessors[group])
            upper = int(trellis.anchor_predecessors[group + 1])
            states = load_vector(trellis.state_indices, group * LANES)
            # Rounding may swap the two bounds.
            costs, predecessors = _find_best_predecessors(
                trellis, states, min(lower, upper), max(lower, upper)
            )
            store_vector(trellis.entry_costs, group * LANES, costs)
            store_vector(trellis.predecessors, group * LANES, predecessors)
        offset = trellis.entry_costs[num_states // 2]  # subtracted to keep the costs small
        for i in range(num_states):
            trellis.forward_costs[i] = (
                trellis.entry_costs[i] - offset + local_costs[t * num_states + i]
            )
        for i in range(num_states):
            backpointers[t * num_states + i] = np.int32(trellis.predecessors[i])


@kernel
def _trace_back(
    backpointers: Ints, path: Ints, num_frames: int, num_states: int, final_state: int
) -> None:
    """Fill `path` by following `backpointers`, (frames, states), from `final_state`."""
    state = final_state
    for t in range(num_frames - 1, -1, -1):
        path[t] = state
        state = backpointers[t * num_states + state]

"""Measure the frequency band that a signal occupies, and limit a signal to a band."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Floats
from pyaccent.io.audio_signal import AudioSignal

_FRAME_SECONDS = 0.032  # which gives FFT bins of 31.25 Hz at any sample rate
_MIN_FRAMES = 6
_MAX_FRAMES = 400
_MAX_READ_FRAMES = 4000  # of a long signal; those of digital silence are then discarded
_LEVEL_QUANTILE = 0.85  # over frames: above pauses, and below clicks and clipped frames
_SMOOTHING_BINS = 3

_MIN_CUTOFF_HZ = 1500  # below it, the slope after the first formant resembles a filter's
_TRANSITION_BINS = 16  # 500 Hz
_SLOPE_BINS = 6  # 190 Hz
MIN_FILTER_ATTENUATION_DB = 40  # unfiltered speech can fall by about 35 dB after a formant
# Noise can fill the stopband of telephone speech, so a smaller fall counts at its usual cutoffs.
_MIN_TELEPHONE_ATTENUATION_DB = 20
_TELEPHONE_CUTOFF_HZ = 3200, 4100
_CUTOFF_ATTENUATION_DB = 10

_LOW_BAND_HZ = 60, 200
_REFERENCE_BAND_HZ = 300, 1000

_FILTER_SECONDS = 0.064
_KAISER_BETA = 10.0  # about 100 dB of stopband attenuation, after a transition of 100 Hz


@dataclass(frozen=True)
class FrequencyBand:
    """The measured band of one signal."""

    sample_rate: int
    high_freq: float  # the low-pass cutoff in Hz, or the Nyquist frequency if there is none
    stopband_attenuation_db: float  # above `high_freq`; infinite at the Nyquist frequency
    low_band_attenuation_db: float  # of the band below 200 Hz, which a telephone line removes


def measure_band(samples: Floats, sample_rate: int) -> FrequencyBand | None:
    """Return the band of the loudest channel of `samples`, (channels, samples).

    Return None if it has under 0.2 s that is not digital silence.
    """
    samples = samples[np.vecdot(samples, samples).argmax()]
    frame_length = _get_frame_length(sample_rate)
    frame_count = len(samples) // frame_length
    frames = samples[: frame_count * frame_length].reshape(frame_count, frame_length)
    frames = frames[np.ptp(frames, axis=1) > 0]
    if len(frames) < _MIN_FRAMES:
        return None
    frames = frames[:: 1 + (len(frames) - 1) // _MAX_FRAMES]
    spectra = np.fft.rfft(frames * np.blackman(frame_length).astype(np.float32))
    power = np.quantile(np.abs(spectra), _LEVEL_QUANTILE, axis=0).astype(float) ** 2 + 1e-10
    frequencies = np.fft.rfftfreq(frame_length, 1 / sample_rate)

    def get_peak_db(low_freq: float, high_freq: float) -> float:
        return 10 * np.log10(power[(low_freq <= frequencies) & (frequencies <= high_freq)].max())

    low_band_attenuation = get_peak_db(*_REFERENCE_BAND_HZ) - get_peak_db(*_LOW_BAND_HZ)
    cutoff, stopband_attenuation = _find_cutoff(10 * np.log10(power), frequencies)
    return FrequencyBand(sample_rate, cutoff, stopband_attenuation, float(low_band_attenuation))


def measure_signal_band(audio: AudioSignal) -> FrequencyBand | None:
    """Like `measure_band`, but of long `audio`, only evenly spaced frames are read."""
    frame_length = _get_frame_length(audio.rate)
    if audio.sample_count <= _MAX_READ_FRAMES * frame_length:
        return measure_band(audio.read_samples(0, audio.sample_count), audio.rate)
    starts = np.linspace(0, audio.sample_count - frame_length, _MAX_READ_FRAMES, dtype=int)
    samples = np.empty((audio.channel_count, _MAX_READ_FRAMES, frame_length), np.float32)
    for index, start in enumerate(starts.tolist()):
        samples[:, index] = audio.read_samples(start, start + frame_length)
    return measure_band(samples.reshape(audio.channel_count, -1), audio.rate)


def _get_frame_length(sample_rate: int) -> int:
    return 2 * round(_FRAME_SECONDS * sample_rate / 2)


def _find_cutoff(levels_db: Floats, frequencies: Floats) -> tuple[float, float]:
    """Return the lowest frequency at which `levels_db` drops and stays low, and the drop in dB.

    An absolute threshold would fail: the level of wide-band speech at 6 kHz varies by 50 dB
    between speakers and microphones.
    """
    padded = np.pad(levels_db, _SMOOTHING_BINS // 2, mode="edge")
    smoothed = sliding_window_view(padded, _SMOOTHING_BINS).mean(axis=1)
    max_above = np.maximum.accumulate(smoothed[::-1])[::-1]
    bins = np.flatnonzero(frequencies >= _MIN_CUTOFF_HZ)
    passbands = sliding_window_view(smoothed, _TRANSITION_BINS)[bins - _TRANSITION_BINS]
    attenuations = np.median(passbands, axis=1) - max_above.take(
        bins + _TRANSITION_BINS, mode="clip"
    )
    is_edge = attenuations >= _MIN_TELEPHONE_ATTENUATION_DB
    for start, end in np.flatnonzero(np.diff(is_edge, prepend=False, append=False)).reshape(-1, 2):
        # The slope of the last formant can run into the filter's, which is the steeper one.
        candidates = bins[start:end]
        slopes = max_above[candidates] - max_above.take(candidates + _SLOPE_BINS, mode="clip")
        steepest = candidates[slopes.argmax()]
        passband_db = np.median(smoothed[steepest - _SLOPE_BINS : steepest])
        cutoff = float(frequencies[max_above >= passband_db - _CUTOFF_ATTENUATION_DB][-1])
        attenuation = float(attenuations[start:end].max())
        is_telephone = _TELEPHONE_CUTOFF_HZ[0] <= cutoff <= _TELEPHONE_CUTOFF_HZ[1]
        if is_telephone or attenuation >= MIN_FILTER_ATTENUATION_DB:
            return cutoff, attenuation
    return float(frequencies[-1]), np.inf


def filter_band(samples: Floats, sample_rate: int, low_freq: float, high_freq: float) -> Floats:
    """Band-pass `samples`, (channels, samples), with a zero-phase FIR filter.

    `low_freq` and `high_freq` are the -6 dB points in Hz; 0 leaves that side unfiltered.
    """
    if high_freq >= sample_rate / 2:
        high_freq = 0
    cutoffs = [frequency for frequency in (low_freq, high_freq) if frequency]
    if not cutoffs or not samples.size:
        return samples
    from scipy.signal import firwin, oaconvolve  # importing it takes about a second

    tap_count = 2 * round(_FILTER_SECONDS * sample_rate / 2) + 1
    window = "kaiser", _KAISER_BETA
    taps = firwin(tap_count, cutoffs, window=window, pass_zero=not low_freq, fs=sample_rate)
    return oaconvolve(samples, taps[None].astype(np.float32), mode="same", axes=1)

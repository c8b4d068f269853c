"""Find the channels that carry distinct speech, and their speech frames, from frame energies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Floats, Mask
from pyaccent.feat.frames import FrameOptions
from pyaccent.feat.vad import detect_speech_frames, dilate_mask
from pyaccent.io.audio_signal import AudioSignal

# Channels whose amplitude envelopes correlate this well carry the same speech. The two sides of a
# call take turns, so theirs correlate near or below zero, even with an echo.
_MIN_DUPLICATE_CORRELATION = 0.6
_BLOCK_FRAMES = 3000
_SPEECH_PADDING_FRAMES = 25  # on each side, so that an interval includes its noise floor


def select_distinct_channels(
    log_powers: Iterable[Floats], tolerance_db: float = 0.0
) -> dict[int, Mask]:
    """Return the speech mask of each channel that has speech, by index, without duplicates.

    `log_powers` has each channel's logarithm of the mean square of each frame. Of duplicates, the
    first within `tolerance_db` of the loudest is kept.
    """
    masks = {}
    total_amplitudes = {}
    envelopes = {}  # with zero mean and unit norm, so that a dot product is a correlation
    for index, log_power in enumerate(log_powers):
        is_speech = detect_speech_frames(log_power)
        if is_speech.any():
            masks[index] = is_speech
            envelope = np.exp(log_power / 2)
            total_amplitudes[index] = envelope.sum()
            envelope -= envelope.mean()
            envelopes[index] = envelope / np.linalg.norm(envelope)
    remaining = list(masks)
    distinct = []
    while remaining:
        loudest = max(remaining, key=total_amplitudes.__getitem__)
        duplicates = [
            index
            for index in remaining
            if index == loudest
            or envelopes[index] @ envelopes[loudest] >= _MIN_DUPLICATE_CORRELATION
        ]
        min_amplitude = total_amplitudes[loudest] * 10 ** (-tolerance_db / 20)
        distinct.append(min(i for i in duplicates if total_amplitudes[i] >= min_amplitude))
        remaining = [index for index in remaining if index not in duplicates]
    return {index: masks[index] for index in sorted(distinct)}


def find_speech_channels(audio: AudioSignal, tolerance_db: float = 0.0) -> list[int]:
    """Return the indices of the channels of `audio` with distinct speech, or [0] if none has.

    Of duplicates, the first within `tolerance_db` of the loudest is kept.
    """
    if audio.channel_count == 1:
        return [0]
    log_powers = _compute_log_powers(audio, FrameOptions(audio.rate))
    return list(select_distinct_channels(log_powers, tolerance_db)) or [0]


def find_speech_intervals(audio: AudioSignal) -> dict[int, Floats]:
    """Return the intervals that the energy VAD accepts in each channel with distinct speech.

    Each value is (intervals, 2): padded, sorted and disjoint start and end times, in seconds.
    """
    options = FrameOptions(audio.rate)
    intervals_by_channel: dict[int, Floats] = {}
    for index, is_speech in select_distinct_channels(_compute_log_powers(audio, options)).items():
        is_kept = dilate_mask(is_speech, _SPEECH_PADDING_FRAMES)
        boundaries = np.flatnonzero(np.diff(is_kept, prepend=False, append=False))
        intervals_by_channel[index] = boundaries.reshape(-1, 2) * options.window_shift / audio.rate
    return intervals_by_channel


def _compute_log_powers(audio: AudioSignal, options: FrameOptions) -> Iterator[Floats]:
    for index in range(audio.channel_count):
        yield _compute_log_power(audio.select_channel(index), options)


def _compute_log_power(audio: AudioSignal, options: FrameOptions) -> Floats:
    """Return the log variance of each frame of mono `audio`, which is read in blocks.

    Up to the dither's random part, that is Kaldi's raw log energy less the log of the frame size.
    """
    size = options.window_size
    shift = options.window_shift
    power = np.empty(max(0, (audio.sample_count - size) // shift + 1), np.float32)
    averaging_weights = np.full(size, 1 / size, np.float32)
    for first_frame in range(0, len(power), _BLOCK_FRAMES):
        start = first_frame * shift
        (samples,) = audio.read_samples(start, start + (_BLOCK_FRAMES - 1) * shift + size)
        centred = samples - samples.mean()  # a DC offset would cost the variance its precision
        frames = sliding_window_view(centred, size)[::shift]
        variances = np.vecdot(frames, frames) / size - np.vecdot(frames, averaging_weights) ** 2
        power[first_frame : first_frame + len(frames)] = variances.clip(0) + options.dither**2
    return np.log(power, out=power)

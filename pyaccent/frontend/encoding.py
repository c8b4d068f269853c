"""A pretrained encoder's hidden states for audio of any length, computed in overlapping windows."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Mask
from pyaccent.feat.frames import FrameOptions
from pyaccent.feat.vad import detect_speech_frames
from pyaccent.io.audio_signal import Audio
from pyaccent.neural.encoder import ENCODER_SAMPLE_RATE, ENCODER_SHIFT_SAMPLES, Encoder
from pyaccent.transform.affine import apply_transform

ENCODER_PROJECTION_FILE = "lda.mat"

_MAX_WINDOW_FRAMES = 600
_CONTEXT_FRAMES = 50  # encoded on each side of a window, and then discarded
_TARGET_SPEECH_RMS = 0.08  # so that the hidden states do not depend on the microphone's gain
_ATTENTION_SINK_NORM_RATIO = 3.0  # relative to the layer's median norm


@dataclass(frozen=True)
class FramedAudio:
    """One channel at the encoder's sample rate, split into its non-overlapping 20 ms frames."""

    samples: Floats  # (frames, samples per frame), scaled to _TARGET_SPEECH_RMS
    is_speech: Mask  # (frames,); all true if no speech is detected

    @classmethod
    def from_audio(cls, audio: Audio) -> FramedAudio:
        """Resample the first channel of `audio`, pad it to whole frames and normalise its level."""
        samples = audio.resample(ENCODER_SAMPLE_RATE).samples[0]
        padding = ENCODER_SHIFT_SAMPLES - len(samples) % ENCODER_SHIFT_SAMPLES
        frames = np.pad(samples, (0, padding)).reshape(-1, ENCODER_SHIFT_SAMPLES)
        power = np.vecdot(frames, frames) / ENCODER_SHIFT_SAMPLES + 1e-3
        is_speech = detect_speech_frames(np.log(power).repeat(2))[::2]  # the VAD takes 10 ms frames
        is_speech |= not is_speech.any()
        frames *= _TARGET_SPEECH_RMS / np.sqrt(max(power[is_speech].mean(), 1))
        return cls(frames, is_speech)


def normalise_layers(layers: Floats) -> tuple[Floats, Mask]:
    """Scale each vector of `layers`, (layers, frames, dim), to a root mean square of 1.

    Also return a mask, (frames,), that is false for attention sinks. Those are a few per cent of
    the frames, have norms tens of times the median, and carry little acoustic information.
    """
    rms = np.sqrt(np.vecdot(layers, layers) / layers.shape[2]) + 1e-9
    max_rms = _ATTENTION_SINK_NORM_RATIO * np.median(rms, axis=1, keepdims=True)
    is_inlier = (rms <= max_rms).all(axis=0)
    return layers / rms[..., None], is_inlier


def get_window_boundaries(frame_count: int) -> list[int]:
    """Return the boundaries, from 0 to `frame_count`, of equal windows of at most 12 seconds."""
    window_count = math.ceil(frame_count / _MAX_WINDOW_FRAMES)
    return np.linspace(0, frame_count, 1 + window_count).astype(int).tolist()


def compute_hidden_states(
    encoder: Encoder, audio: Audio, projection: Floats | None = None
) -> Floats:
    """Return the normalised, concatenated layers of `encoder` for the first channel of `audio`.

    The shape is (frames, layers * dim), or (frames, rows of `projection`) if that is given.
    """
    samples = FramedAudio.from_audio(audio).samples
    windows = []
    for start, end in itertools.pairwise(get_window_boundaries(len(samples))):
        context_start = max(0, start - _CONTEXT_FRAMES)
        window_samples = samples[context_start : end + _CONTEXT_FRAMES].ravel()
        layers, _ = normalise_layers(encoder(window_samples))
        hidden_states = np.hstack([*layers])[start - context_start : end - context_start]
        windows.append(apply_transform(hidden_states, projection))
    return np.concatenate(windows)


def get_encoder_positions(frame_options: FrameOptions, frame_count: int) -> Floats:
    """Return the centres of `frame_count` cepstral frames, as fractional encoder frame indices."""
    span_ms = frame_options.frame_length if frame_options.snip_edges else frame_options.frame_shift
    centres_ms = np.arange(frame_count) * frame_options.frame_shift + span_ms / 2
    return centres_ms / 1000 * ENCODER_SAMPLE_RATE / ENCODER_SHIFT_SAMPLES


def append_hidden_states(
    features: Floats, hidden_states: Floats, frame_options: FrameOptions
) -> Floats:
    """Append to each row of `features` the `hidden_states`, linearly interpolated at its time.

    `frame_options` has the frame rate of `features`, which is usually twice the encoder's.
    """
    positions = get_encoder_positions(frame_options, len(features))
    indices = positions.astype(int)
    previous_states = hidden_states.take(indices, axis=0, mode="clip")
    next_states = hidden_states.take(indices + 1, axis=0, mode="clip")
    fractions = (positions % 1).astype(np.float32)[:, None]
    return np.hstack([features, previous_states + fractions * (next_states - previous_states)])

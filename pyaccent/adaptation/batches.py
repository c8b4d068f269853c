"""Training batches for Whisper: single utterances, long windows and non-speech, with augmentation.

A model that is adapted to short sentences alone fails on long recordings, silence and music.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.adaptation.options import LoraOptions
from pyaccent.adaptation.targets import MAX_TARGET_SECONDS
from pyaccent.arrays import Floats
from pyaccent.diarisation.features import DIARISATION_SAMPLE_RATE
from pyaccent.diarisation.nonspeech import generate_melody, generate_noise, generate_tones
from pyaccent.io.audio import FULL_SCALE
from pyaccent.io.audio_signal import Audio, AudioSignal
from pyaccent.neural.encoder import ENCODER_SAMPLE_RATE

MAX_TARGET_TOKENS = 440  # Whisper's decoder has 448 positions, and the prompt takes some

_JOINED_FRACTION = 0.15  # of the utterances, which each epoch joins into long windows
_MAX_LOG_SPEED = 0.1
_NONSPEECH_FRACTION = 0.03  # windows for each utterance
_NONSPEECH_LEVELS_DB = -70, -15  # relative to full scale
_MAX_PAUSE_SECONDS = 0.4  # between the utterances of a long window
_BACKGROUND_PROBABILITY = 0.1
_BACKGROUND_SNR_DB = 10, 30
_LENGTH_JITTER = 0.05  # of the lengths by which windows are sorted, so that batches vary

# SpecAugment (Park et al., 2019), in mel frames of 10 ms and as a fraction of the mel bins.
_TIME_MASKS_PER_FRAME = 0.005
_MAX_TIME_MASK_FRAMES = 20
_FREQUENCY_MASK_COUNT = 2
_MAX_FREQUENCY_MASK_FRACTION = 0.15


class TrainingUtterance(NamedTuple):
    audio: AudioSignal  # mono, at 16 kHz
    tokens: Sequence[int]


class WindowPlan(NamedTuple):
    """The utterances that are joined in one window. A window without any has generated sound."""

    utterances: Sequence[TrainingUtterance]
    seconds: float
    speed: float = 1.0

    @property
    def tokens(self) -> list[int]:
        return [token for utterance in self.utterances for token in utterance.tokens]


def plan_epoch(
    utterances: Sequence[TrainingUtterance], options: LoraOptions, rng: np.random.Generator
) -> list[list[WindowPlan]]:
    """Return batches, in random order, that have each of `utterances` once.

    A batch has windows of about equal length, and about `options.batch_seconds` of them.
    """
    shuffled = [utterances[index] for index in rng.permutation(len(utterances))]
    joined_count = round(_JOINED_FRACTION * len(shuffled))
    groups = [*_group_into_windows(shuffled[:joined_count], rng)]
    groups += [[utterance] for utterance in shuffled[joined_count:]]
    windows = []
    for group in groups:
        seconds = _get_joined_seconds(group)
        speed = max(
            np.exp(rng.uniform(-_MAX_LOG_SPEED, _MAX_LOG_SPEED)), seconds / MAX_TARGET_SECONDS
        )
        windows.append(WindowPlan(group, seconds / speed, speed))
    for index in rng.choice(len(windows), round(_NONSPEECH_FRACTION * len(utterances))):
        windows.append(WindowPlan([], windows[index].seconds))
    windows.sort(key=lambda window: window.seconds * rng.normal(1, _LENGTH_JITTER))
    batches: list[list[WindowPlan]] = [[]]
    for window in windows:
        if batches[-1] and (len(batches[-1]) + 0.5) * window.seconds > options.batch_seconds:
            batches.append([])
        batches[-1].append(window)
    return [batches[index] for index in rng.permutation(len(batches))]


def _get_joined_seconds(group: Sequence[TrainingUtterance]) -> float:
    return sum(item.audio.seconds for item in group) + _MAX_PAUSE_SECONDS * (len(group) - 1)


def _group_into_windows(
    utterances: Sequence[TrainingUtterance], rng: np.random.Generator
) -> Iterator[list[TrainingUtterance]]:
    """Yield runs of `utterances` that fill a window of 15 to 29 s."""
    group: list[TrainingUtterance] = []
    max_seconds = MAX_TARGET_SECONDS
    for utterance in utterances:
        extended = [*group, utterance]
        token_count = sum(len(item.tokens) for item in extended)
        if group and (
            _get_joined_seconds(extended) > max_seconds or token_count > MAX_TARGET_TOKENS
        ):
            yield group
            extended = [utterance]
            max_seconds = rng.uniform(MAX_TARGET_SECONDS / 2, MAX_TARGET_SECONDS)
        group = extended
    if group:
        yield group


def render_window(window: WindowPlan, rng: np.random.Generator) -> Floats:
    """Return the window's 16 kHz samples, in [-1, 1]."""
    if not window.utterances:
        level = 10 ** (rng.uniform(*_NONSPEECH_LEVELS_DB) / 20)
        return level * _generate_nonspeech(window.seconds, rng)
    parts = []
    for utterance in window.utterances:
        parts.append(utterance.audio.read_samples(0, utterance.audio.sample_count)[0] / FULL_SCALE)
        parts.append(
            np.zeros(int(rng.uniform(0, _MAX_PAUSE_SECONDS) * ENCODER_SAMPLE_RATE), np.float32)
        )
    nominal_rate = 100 * int(np.ceil(ENCODER_SAMPLE_RATE * window.speed / 100))
    audio = Audio(np.concatenate(parts[:-1])[None], nominal_rate).resample(ENCODER_SAMPLE_RATE)
    samples = audio.samples[0]
    if rng.random() < _BACKGROUND_PROBABILITY:
        level = samples.std() * 10 ** (-rng.uniform(*_BACKGROUND_SNR_DB) / 20)
        samples = samples + level * np.resize(_generate_nonspeech(audio.seconds, rng), len(samples))
    return samples.astype(np.float32)


def _generate_nonspeech(seconds: float, rng: np.random.Generator) -> Floats:
    """Return 16 kHz noise, tones or music with unit variance."""
    generate = (generate_noise, generate_tones, generate_melody)[rng.integers(3)]
    # Played twice as fast, the 8 kHz signal fills the whole band.
    rate = DIARISATION_SAMPLE_RATE * int(rng.integers(1, 3))
    samples = generate(seconds * rate / DIARISATION_SAMPLE_RATE, rng).astype(np.float32)
    samples = Audio(samples[None], rate).resample(ENCODER_SAMPLE_RATE).samples[0]
    return samples / max(float(samples.std()), 1e-6)


def mask_features(features: Floats, frame_count: int, rng: np.random.Generator) -> None:
    """Apply SpecAugment to the first `frame_count` frames of (mel bins, frames) `features`."""
    speech = features[:, :frame_count]
    mean = speech.mean()
    for _ in range(rng.poisson(_TIME_MASKS_PER_FRAME * frame_count)):
        start = rng.integers(frame_count)
        speech[:, start : start + rng.integers(_MAX_TIME_MASK_FRAMES + 1)] = mean
    for _ in range(_FREQUENCY_MASK_COUNT):
        start = rng.integers(len(speech))
        speech[start : start + int(rng.uniform(0, _MAX_FREQUENCY_MASK_FRACTION) * len(speech))] = (
            mean
        )

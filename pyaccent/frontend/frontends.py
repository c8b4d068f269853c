"""The two frontends, which compute the accent classifier's and the recogniser's features."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from pyaccent.arrays import Floats, Mask
from pyaccent.errors import PyaccentError
from pyaccent.feat.bandwidth import filter_band
from pyaccent.feat.cmvn import accumulate_cmvn_stats
from pyaccent.feat.deltas import add_deltas, add_shifted_deltas
from pyaccent.feat.filterbank import SpectralComputer
from pyaccent.feat.pitch import PitchOptions, PitchTracker, smooth_log_pitch
from pyaccent.feat.vad import detect_speech_frames
from pyaccent.frontend.channels import select_distinct_channels
from pyaccent.frontend.description import (
    FeatureDescription,
    format_feature_kind,
    is_from_corpus,
    is_made_by_kaldi,
    read_training_description,
)
from pyaccent.frontend.encoding import (
    ENCODER_PROJECTION_FILE,
    append_hidden_states,
    compute_hidden_states,
)
from pyaccent.frontend.feature_types import FeatureOptions
from pyaccent.frontend.features import ACCENT_DELTA_ORDER, apply_utterance_cmvn
from pyaccent.io.audio import MAX_RATE
from pyaccent.io.audio_signal import Audio
from pyaccent.io.tables import read_features, read_file
from pyaccent.io.text import read_json
from pyaccent.neural.encoder import Encoder
from pyaccent.options import require_between
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.transform.affine import apply_transform

_MAX_HIGH_PASS_HZ = 400
_FILTER_OPTIONS = "high_pass_freq", "low_pass_freq"


@dataclass(frozen=True)
class FrontendOptions:
    """The options that both frontends have, and their storage in frontend.json."""

    features: FeatureOptions = FeatureOptions()

    @property
    def sample_rate(self) -> int:
        """The sample rate in Hz to which audio is resampled."""
        return round(self.features.frames.sample_frequency)

    def replace_sample_rate(self, rate: int) -> Self:
        """Return a copy with a sample rate of `rate` Hz."""
        return replace(self, features=self.features.replace_sample_rate(rate))

    def to_description(self) -> dict[str, Any]:
        """Return the contents of frontend.json, which names a filter only if it is in use.

        Descriptions are compared for equality, and classifier formats 1 and 2 lack those keys.
        """
        description = self.features.to_description()
        for name, value in vars(self).items():
            if name != "features" and (value or name not in _FILTER_OPTIONS):
                description[name] = value
        return description

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the feature options of the model or data in `directory`."""
        path = directory / "frontend.json"
        description = read_training_description(directory) or read_json(path)
        with suppress(TypeError, AttributeError, ValueError):
            require_audio_frontend(directory, description)
            description.pop("encoder", None)
            if features := FeatureOptions.from_description(description):
                names = description.keys() - features.to_description().keys()
                options = cls(features, **{name: description[name] for name in names})
                if options.to_description() == description:
                    return options
        raise PyaccentError(
            f"{path} is damaged, or of another kind of model: its keys are not this frontend's "
            "options. Check the directory, or rerun the step that wrote it."
        )


def require_audio_frontend(directory: Path, description: FeatureDescription) -> None:
    """Raise if pyaccent cannot compute from audio the features that `directory` was made with."""
    if is_made_by_kaldi(description):
        raise PyaccentError(
            f"{directory} was trained on {format_feature_kind(description)}, which pyaccent cannot "
            "make from audio. Make them with Kaldi, and use the steps that take features."
        )
    if is_from_corpus(description):
        if "pitch" in description:
            steps = "steps/make_asr_feats.sh --like, and then steps/decode_data.sh"
        else:
            steps = "steps/identify_accents.sh"
        raise PyaccentError(
            f"{directory} cannot take audio: it was made with a corpus's own features "
            f"(feature_type=corpus), which pyaccent cannot compute. Give a feats.scp of the same "
            f"kind to {steps}. For audio, train with the feature type plp, mfcc, fbank or sdc."
        )


@dataclass(frozen=True)
class AccentFrontendOptions(FrontendOptions):
    """The options of the accent classifier's features."""

    delta_order: Annotated[int, "order of the deltas to append; sdc has its own"] = (
        ACCENT_DELTA_ORDER
    )
    vad: Annotated[bool, "drop non-speech frames; the paper keeps them"] = True
    high_pass_freq: Annotated[float, "high-pass cutoff in Hz; 0: chosen from the corpus"] = 0.0
    low_pass_freq: Annotated[float, "low-pass cutoff in Hz; 0: chosen from the corpus"] = 0.0

    def __post_init__(self) -> None:
        require_between(self, 0, 9, "delta_order")
        require_between(self, 0, _MAX_HIGH_PASS_HZ, "high_pass_freq")
        if self.low_pass_freq:
            require_between(self, 2 * _MAX_HIGH_PASS_HZ, MAX_RATE / 2, "low_pass_freq")


@dataclass(frozen=True)
class AsrFrontendOptions(FrontendOptions):
    """The options of the recogniser's features."""

    pitch: Annotated[bool, "append the smoothed log pitch"] = True


class _SpeechChannel(NamedTuple):
    cepstra: Floats  # (frames, cepstra)
    is_speech: Mask  # (frames,)


def _analyse_distinct_channels(
    computer: SpectralComputer, audio: Audio
) -> dict[int, _SpeechChannel]:
    """Return the channels of `audio` that have speech, by index. Of duplicates, the loudest."""
    cepstra, log_energies = zip(*map(computer, audio.samples), strict=True)
    log_window_size = math.log(computer.options.frames.window_size)
    masks = select_distinct_channels(log_energy - log_window_size for log_energy in log_energies)
    return {index: _SpeechChannel(cepstra[index], mask) for index, mask in masks.items()}


class AccentFrontend:
    """Computes features with (shifted) deltas and per-utterance CMVN. It is thread-safe."""

    def __init__(self, options: AccentFrontendOptions) -> None:
        self.options = options
        self.description = options.to_description()
        self._computer = options.features.make_computer()

    def limit_band(self, audio: Audio) -> Audio:
        """Return `audio` at the model's sample rate, filtered to the band of its training data.

        `__call__` applies this itself. Audio that goes to an embedding extractor needs it too.
        """
        audio = audio.resample(self.options.sample_rate)
        band = self.options.high_pass_freq, self.options.low_pass_freq
        return Audio(filter_band(audio.samples, audio.rate, *band), audio.rate)

    def __call__(self, audio: Audio) -> dict[int, Floats]:
        """Return the features, (frames, dim), of each channel with distinct speech, by index."""
        features_by_channel = {}
        channels = _analyse_distinct_channels(self._computer, self.limit_band(audio))
        for index, channel in channels.items():
            if shifted_deltas := self.options.features.shifted_deltas:
                frames = add_shifted_deltas(channel.cepstra, shifted_deltas)
            else:
                frames = add_deltas(channel.cepstra, self.options.delta_order)
            if self.options.vad:
                frames = frames[channel.is_speech]
            features_by_channel[index] = apply_utterance_cmvn(frames)
        return features_by_channel


class AsrFrontend:
    """Computes static features, pitch and optional encoder features. It is thread-safe.

    CMVN, and deltas, shifted deltas or splicing, are left to each model's FeaturePipeline.
    """

    def __init__(self, options: AsrFrontendOptions, encoder_dir: Path | None = None) -> None:
        """`encoder_dir` is an output of steps/train_encoder_lda.sh."""
        self.options = options
        self.description = options.to_description()
        self.projection: Floats | None = None
        self._encoder: Encoder | None = None
        if encoder_dir:
            if not (encoder_dir / ENCODER_PROJECTION_FILE).exists():
                raise PyaccentError(
                    f"{encoder_dir} has no {ENCODER_PROJECTION_FILE}. Run "
                    "steps/train_encoder_lda.sh."
                )
            self._encoder = Encoder(encoder_dir)
            self.projection = read_file(encoder_dir / ENCODER_PROJECTION_FILE, read_features)
            self.description["encoder"] = compute_digest(encoder_dir / ENCODER_PROJECTION_FILE)
        self._computer = options.features.make_computer()
        frame_options = options.features.frames
        pitch_options = PitchOptions(
            frame_options.sample_frequency,
            frame_options.frame_length,
            frame_options.frame_shift,
            frame_options.snip_edges,
        )
        self._pitch = PitchTracker(pitch_options)

    @classmethod
    def from_directory(cls, directory: Path, encoder_dir: Path | None = None) -> AsrFrontend:
        """Return the frontend that computed the features of the data or model in `directory`."""
        if not encoder_dir and (directory / "encoder").is_dir():
            encoder_dir = directory / "encoder"
        frontend = cls(AsrFrontendOptions.read(directory), encoder_dir)
        if frontend.description != read_training_description(directory):
            raise PyaccentError(
                f"{directory} has other encoder features than these would be. Give --encoder the "
                "output of steps/train_encoder_lda.sh that they were made with, if any."
            )
        return frontend

    def compute_layers(self, audio: Audio) -> Floats | None:
        """Return the hidden states of mono `audio`, (frames, layers * dim); None if no encoder."""
        audio = audio.resample(self.options.sample_rate)
        return compute_hidden_states(self._encoder, audio) if self._encoder else None

    def __call__(self, audio: Audio, layers: Floats | None = None) -> dict[int, Floats]:
        """Return the features, (frames, dim), of each channel with distinct speech, by index.

        Audio without speech gives those of channel 0, so that its words count as deletions.
        `layers`, from compute_layers, saves running the encoder again.
        """
        audio = audio.resample(self.options.sample_rate)
        padding = max(0, 2 * self.options.features.frames.window_size - audio.samples.shape[1])
        samples = np.pad(audio.samples, [(0, 0), (0, padding)]) if padding else audio.samples
        channels = _analyse_distinct_channels(self._computer, Audio(samples, audio.rate))
        cepstra_by_channel = {index: channel.cepstra for index, channel in channels.items()}
        if not cepstra_by_channel:
            cepstra_by_channel[0], _ = self._computer(samples[0])

        features_by_channel = {}
        for index, frames in cepstra_by_channel.items():
            if self.options.pitch:
                frames = self._append_pitch(frames, samples[index])
            if self._encoder:
                if layers is None:
                    mono_audio = audio.select_channel(index)
                    projected = compute_hidden_states(self._encoder, mono_audio, self.projection)
                else:
                    projected = apply_transform(layers, self.projection)
                frames = append_hidden_states(frames, projected, self.options.features.frames)
            features_by_channel[index] = frames
        return features_by_channel

    def _append_pitch(self, cepstra: Floats, samples: Floats) -> Floats:
        contour = smooth_log_pitch(self._pitch(samples))
        frame_indices = np.arange(len(cepstra))  # the tracker can give one frame more or fewer
        return np.column_stack([cepstra, contour.take(frame_indices, mode="clip")])

    def compute_speech_cmvn_stats(self, features: Floats) -> Floats:
        """Return CMVN statistics, (2, dim + 1), of the speech frames of `features`.

        Pauses would shift a speaker's mean, so they count only if there is no speech at all.
        """
        is_speech = detect_speech_frames(self.options.features.estimate_log_power(features))
        return accumulate_cmvn_stats(features[is_speech] if is_speech.any() else features)

"""An exported accent classifier: a self-contained model that maps audio to an accent."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pyaccent.accent.backend import Backend
from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.systems import AccentSystem, read_accent_system
from pyaccent.arrays import Floats
from pyaccent.diarisation.partitioner import Partitioner, SpeakerTurn, load_builtin_partitioner
from pyaccent.diarisation.speech_activity import find_speech_regions
from pyaccent.errors import PyaccentError
from pyaccent.feat.bandwidth import measure_signal_band
from pyaccent.frontend.channels import find_speech_channels, find_speech_intervals
from pyaccent.frontend.frontends import AccentFrontend, AccentFrontendOptions
from pyaccent.inference.batch import AudioProcessor, BatchInputs, BatchResult, iter_batch_results
from pyaccent.inference.classifier_files import require_classifier_files
from pyaccent.inference.speech_sampling import (
    DEFAULT_SAMPLING,
    ENCODER_SAMPLING,
    SamplingPlan,
    SpeechPiece,
    sample_until_converged,
    split_into_pieces,
)
from pyaccent.io.audio import AudioSource, open_audio
from pyaccent.io.audio_signal import Audio, AudioSignal
from pyaccent.io.description import read_description, resolve_model_path
from pyaccent.log import logger
from pyaccent.neural.encoder import ENCODER_METADATA_FILE, Encoder
from pyaccent.runtime.threads import map_threads

# Version 2 adds linear systems, a rejection threshold and a speech/music detector; 3 a band-pass
# filter in frontend.json; and 4 `min_scores` in backend.json, and encoders pinned on the hub.
# Version 5 adds a linear system's cosine scorer, and a pinned encoder's `layer_count`.
CLASSIFIER_FORMAT_VERSION = 5
NO_SPEECH = "no-speech"
FINGERPRINTS_FILE = "fingerprints"  # of the training and dev audio: sorted, with no ids or labels
ID_HASHES_FILE = "heard"  # of utterance and speaker ids, written up to pyaccent 0.4.1

_MIN_STOPBAND_ATTENUATION_DB = 40
_MIN_BANDWIDTH_RATIO = 0.8

SegmentPoolingRule = Annotated[
    Literal["mean", "sum"], "how segment scores are pooled: sum weights them by duration"
]


@dataclass(frozen=True)
class Prediction:
    """The result for one recording, channel or speaker."""

    accent: str  # or "unknown"; or "no-speech", with no probabilities
    probability: float  # of the most probable accent
    probabilities: dict[str, float]  # by accent
    frames: int  # that were scored, 100 per second
    channel: int | None = None  # set where channels carry different speech
    speaker: str | None = None  # this, `gender` and `turns` are set by `predict_speakers`
    gender: str | None = None
    turns: Sequence[tuple[float, float]] = ()  # (start, end) in seconds

    @property
    def top_accent(self) -> str | None:
        """The most probable accent, even if `accent` is "unknown"; None without speech."""
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def seconds(self) -> float:
        """The duration of the speech that was scored."""
        return self.frames / 100


class SegmentScores(NamedTuple):
    """The raw scores of one segment of speech."""

    scores: Floats  # (systems, accents), averaged over frames
    frame_count: int


class _ClipStatistics(NamedTuple):
    """What the systems compute from one clip of speech, in a form that can be pooled."""

    outputs: list[Floats]  # an embedding for each linear system, and scores for each other
    frame_count: int


class AccentModel:
    """An accent classifier, with its front end, systems and back end. It is thread-safe."""

    def __init__(self, directory: Path, description: dict[str, Any]) -> None:
        self.directory = directory
        self.description = description  # model.json
        self.backend = Backend.read(directory)
        self.frontend = AccentFrontend(AccentFrontendOptions.read(directory))
        self.systems: list[AccentSystem] = [
            read_accent_system(directory / f"system{index}")
            for index in range(len(self.backend.systems))
        ]
        self._warned_bandwidths_khz: set[int] = set()

    @classmethod
    def read(cls, model_dir: str | os.PathLike[str], *, download: bool = True) -> AccentModel:
        """Open a model directory, or a name such as `builtin:regional`.

        An encoder that is pinned on the hub and not yet cached is downloaded now, or with
        `download=False` when it is first run.
        """
        directory = resolve_model_path(model_dir)
        description = read_description(directory, "accent", CLASSIFIER_FORMAT_VERSION)
        if "files" not in description:
            require_classifier_files(directory)
        model = cls(directory, description)
        if download:
            for metadata_path in directory.glob(f"system*/extractor/{ENCODER_METADATA_FILE}"):
                Encoder(metadata_path.parent).fetch_weights()
        return model

    @property
    def accents(self) -> list[str]:
        return self.backend.accents

    @property
    def rate(self) -> int:
        """The model's sample rate, in Hz."""
        return self.frontend.options.sample_rate

    def classify(
        self,
        audio: AudioSource | ArrayLike,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
    ) -> Prediction:
        """Return the prediction for an audio file, or for `(samples, sample_rate)`.

        Samples are floats in [-1, 1] or integers at full scale, with one axis or two.
        """
        predictions = self.classify_channels(audio, sample_rate, channel=channel)
        if len(predictions) > 1:
            raise PyaccentError(
                "the channels carry different speech. Pass channel=N, or call classify_channels."
            )
        return predictions[0]

    def classify_channels(
        self,
        audio: AudioSource | ArrayLike,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
    ) -> list[Prediction]:
        """Like `classify`, with a prediction for each channel that has distinct speech."""
        source = audio if sample_rate is None else (audio, sample_rate)
        return self.predict(open_audio(source, self.rate), channel, threads=0)

    def classify_batch(
        self, inputs: BatchInputs, *, channel: int | None = None, threads: int = 0
    ) -> Iterator[BatchResult[Prediction]]:
        """Yield the predictions or the error of each recording of `inputs`, in order.

        An input is `(samples, sample_rate)` or any INPUT of `pyaccent classify`.
        """
        processor = AudioProcessor.from_function(
            lambda _, audio, thread_count: self.predict(audio, channel, thread_count), self.rate
        )
        return iter_batch_results(processor, inputs, threads)

    def predict(
        self, audio: AudioSignal, channel: int | None = None, threads: int = 1
    ) -> list[Prediction]:
        """Return a prediction for `channel`, or else for each channel with distinct speech.

        Without any speech, the one prediction is "no-speech".
        """
        audio = audio if channel is None else audio.select_channel(channel)
        self.warn_of_narrow_band(audio)
        margin_offset = self.description.get("speech_leniency")
        scores_by_channel = self.score_channels(audio, "", threads, margin_offset)
        predictions = [
            replace(
                self.classify_segments([scores]),
                channel=index if len(scores_by_channel) > 1 else None,
            )
            for index, scores in scores_by_channel.items()
        ]
        return predictions or [self.classify_segments([])]

    def warn_of_narrow_band(self, audio: AudioSignal) -> None:
        """Warn, once for each bandwidth, if `audio` lacks the top of the model's band."""
        options = self.frontend.options
        model_high_freq = options.low_pass_freq or options.sample_rate / 2
        high_freq = audio.rate / 2
        band = measure_signal_band(audio)
        if (
            band
            and band.stopband_attenuation_db >= _MIN_STOPBAND_ATTENUATION_DB
            and band.high_freq < _MIN_BANDWIDTH_RATIO * model_high_freq
        ):
            high_freq = band.high_freq
        bandwidth_khz = round(high_freq / 1000)
        if high_freq < model_high_freq and bandwidth_khz not in self._warned_bandwidths_khz:
            self._warned_bandwidths_khz.add(bandwidth_khz)
            logger.warning(
                "the audio lacks part of the band of this model: it ends at %d Hz, and the model "
                "uses up to %d Hz. For such audio, train with --low-pass-freq=%d.",
                high_freq,
                model_high_freq,
                high_freq,
            )

    def predict_speakers(
        self,
        audio: AudioSignal,
        channel: int | None = None,
        threads: int = 1,
        num_speakers: int | None = None,
    ) -> list[Prediction]:
        """Diarise `audio`, and return a prediction for each speaker of each channel.

        `num_speakers` is the number of speakers in a channel; None estimates it.
        """
        self.warn_of_narrow_band(audio)
        channel_indices = find_speech_channels(audio) if channel is None else [channel]
        predictions = []
        for channel_index in channel_indices:
            mono = audio.select_channel(channel_index)
            turns = self._partitioner(mono, threads, num_speakers)
            for speaker, prediction in self.classify_turns(mono, turns, threads).items():
                speaker_turns = [turn for turn in turns if turn.speaker == speaker]
                predictions.append(
                    replace(
                        prediction,
                        channel=channel_index if len(channel_indices) > 1 else None,
                        speaker=f"speaker{speaker + 1}",
                        gender=speaker_turns[0].gender,
                        turns=[(turn.start, turn.end) for turn in speaker_turns],
                    )
                )
        return predictions or [self.classify_segments([])]

    def classify_turns(
        self,
        audio: AudioSignal,
        turns: Sequence[SpeakerTurn],
        threads: int = 1,
        pool_speakers: bool = False,
    ) -> dict[int, Prediction]:
        """Return a prediction for each speaker index in `turns`, from that speaker's turns.

        With `pool_speakers`, every speaker gets the same prediction, from all the turns. Turns are
        concatenated for an encoder, or if they are so long in total that they are sampled.
        Otherwise they are scored one by one.
        """
        speakers = list(dict.fromkeys(turn.speaker for turn in turns))
        if pool_speakers:
            return dict.fromkeys(speakers, self._classify_pooled_turns(audio, turns, threads))
        return {
            speaker: self._classify_pooled_turns(
                audio, [turn for turn in turns if turn.speaker == speaker], threads
            )
            for speaker in speakers
        }

    def _classify_pooled_turns(
        self, audio: AudioSignal, turns: Sequence[SpeakerTurn], threads: int
    ) -> Prediction:
        plan = self._sampling_plan
        if sum(turn.end - turn.start for turn in turns) <= plan.max_separate_turn_seconds:
            turn_scores = map_threads(
                lambda turn: self.score_channels(turn.extract_audio(audio), turn.gender).values(),
                turns,
                threads,
            )
            return self.classify_segments(list(itertools.chain.from_iterable(turn_scores)))
        pieces = []  # each of one speaker, since CMVN is estimated on a piece
        for speaker, gender in dict.fromkeys((turn.speaker, turn.gender) for turn in turns):
            intervals = [(turn.start, turn.end) for turn in turns if turn.speaker == speaker]
            pieces += split_into_pieces(np.array(intervals), plan.piece_seconds, gender)
        scores = self._score_pieces(audio, pieces, threads, margin_offset=None)
        return self.classify_segments([scores] if scores else [])

    def score_channels(
        self,
        audio: AudioSignal,
        gender: str = "",
        threads: int = 1,
        margin_offset: float | None = None,
    ) -> dict[int, SegmentScores]:
        """Return the systems' scores for each channel with distinct speech, by channel index.

        Unless `margin_offset` is None, music and noise are removed first. It is added to the
        speech/music detector's margins, so a larger value keeps more audio. Long audio is sampled.
        """
        plan = self._sampling_plan
        if audio.seconds <= plan.max_whole_seconds:
            clip = audio.excerpt(0, audio.seconds)
            channels = self._compute_statistics(clip, gender, threads, margin_offset)
            return {index: self._pool_statistics([channels[index]]) for index in channels}
        scores_by_channel = {}
        for index, intervals in find_speech_intervals(audio).items():
            pieces = split_into_pieces(intervals, plan.piece_seconds, gender)
            mono = audio.select_channel(index)
            if scores := self._score_pieces(mono, pieces, threads, margin_offset):
                scores_by_channel[index] = scores
        return scores_by_channel

    @cached_property
    def _sampling_plan(self) -> SamplingPlan:
        is_expensive = any(
            isinstance(system, LinearSystem) and system.extractor.is_expensive
            for system in self.systems
        )
        return ENCODER_SAMPLING if is_expensive else DEFAULT_SAMPLING

    def _score_pieces(
        self,
        audio: AudioSignal,
        pieces: Sequence[SpeechPiece],
        threads: int,
        margin_offset: float | None,
    ) -> SegmentScores | None:
        """Return the pooled scores of a sample of `pieces` of mono `audio`; None without speech."""

        def compute_statistics(piece: SpeechPiece) -> _ClipStatistics | None:
            clip = piece.read_audio(audio)
            return self._compute_statistics(clip, piece.gender, 1, margin_offset).get(0)

        def compute_posteriors(sample: list[_ClipStatistics]) -> Floats:
            return self.backend.compute_posteriors(self._pool_statistics(sample).scores)

        max_piece_count = self._sampling_plan.max_piece_count
        sample = sample_until_converged(
            pieces, compute_statistics, compute_posteriors, max_piece_count, threads
        )
        return self._pool_statistics(sample) if sample else None

    def _compute_statistics(
        self, clip: Audio, gender: str, threads: int, margin_offset: float | None
    ) -> dict[int, _ClipStatistics]:
        """Run the front end and the systems on each channel of `clip` with distinct speech."""
        clip = clip.resample(self.rate)
        statistics_by_channel = {}
        for channel, features in self.frontend(clip).items():
            mono = clip.select_channel(channel)
            if margin_offset is not None:
                regions = find_speech_regions(mono, margin_offset)
                if not regions:
                    continue
                if regions != [(0.0, mono.seconds)]:
                    mono = SpeechPiece(np.array(regions)).read_audio(mono)
                    speech_features = self.frontend(mono)
                    if not speech_features:
                        continue
                    features = speech_features[0]
            outputs = [
                system.extractor(self.frontend.limit_band(mono), features, threads)
                if isinstance(system, LinearSystem)
                else system.compute_scores(features, gender)
                for system in self.systems
            ]
            statistics_by_channel[channel] = _ClipStatistics(outputs, len(features))
        return statistics_by_channel

    def _pool_statistics(self, clips: Sequence[_ClipStatistics]) -> SegmentScores:
        """Return the scores of `clips` as one segment, in which every frame has equal weight."""
        frame_counts = [clip.frame_count for clip in clips]
        scores = []
        for index, system in enumerate(self.systems):
            outputs = np.vstack([clip.outputs[index] for clip in clips])
            if isinstance(system, LinearSystem):
                scores.append(system.compute_scores(outputs))
            else:
                scores.append(np.average(outputs, axis=0, weights=frame_counts))
        return SegmentScores(np.array(scores), sum(frame_counts))

    def classify_segments(
        self, segments: Sequence[SegmentScores], rule: SegmentPoolingRule = "mean"
    ) -> Prediction:
        """Average the scores of `segments`, and apply the back end.

        The `rule` "mean" weights segments equally, and "sum" by their frame counts.
        """
        if not segments:
            return Prediction(NO_SPEECH, 0.0, {}, 0)
        frame_counts = [segment.frame_count for segment in segments]
        weights = frame_counts if rule == "sum" else None
        scores = np.average([segment.scores for segment in segments], axis=0, weights=weights)
        posteriors = self.backend.compute_posteriors(scores)
        probabilities = dict(zip(self.accents, posteriors.tolist(), strict=True))
        accent = self.backend.choose_accent(scores)
        return Prediction(accent, max(probabilities.values()), probabilities, sum(frame_counts))

    @cached_property
    def _partitioner(self) -> Partitioner:
        if not (self.directory / "partitioner").exists():
            return load_builtin_partitioner()
        return Partitioner.read(self.directory / "partitioner")

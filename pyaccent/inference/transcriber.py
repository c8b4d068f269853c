"""The base class of models that transcribe whole recordings."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from numpy.typing import ArrayLike

from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.frontend.channels import find_speech_channels
from pyaccent.inference.batch import AudioProcessor, BatchInputs, BatchResult, iter_batch_results
from pyaccent.inference.diariser import STEREO_TOLERANCE_DB, check_speaker_count
from pyaccent.inference.transcript import Transcript
from pyaccent.io.audio import AudioSource, open_audio
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.options import require_between

if TYPE_CHECKING:
    from pyaccent.inference.classifier import AccentModel

    AccentModelSource = AccentModel | str | os.PathLike[str]  # a classifier, or its name

AccentBy = Literal["speaker", "show"]

MAX_BEAM_SIZE = 100


@dataclass(frozen=True)
class TranscriptionOptions:
    """The settings of one transcription. A model rejects those that it cannot apply."""

    accent_by: AccentBy = "speaker"  # the unit that gets one accent decision
    num_speakers: int | None = None  # of each channel; None: estimated
    beam_size: int | None = None  # None: the model's default
    hotwords: tuple[str, ...] = ()  # words or phrases that the decoder should favour

    def __post_init__(self) -> None:
        check_speaker_count(self.num_speakers)
        if self.beam_size is not None:
            require_between(self, 1, MAX_BEAM_SIZE, "beam_size")


def is_whisper_model(name: str) -> bool:
    """Return whether `name` is a Hugging Face model directory, or else a Whisper model's hub id."""
    if os.path.exists(name):
        return Path(name, "config.json").exists()
    return bool(re.fullmatch(r"[\w.-]+/[\w.-]*whisper[\w.-]*", name, re.IGNORECASE))


class Transcriber(ABC):
    """Handles input formats and channels; subclasses transcribe mono audio. Thread-safe."""

    rate: int  # the model's sample rate, in Hz
    # If over 1, up to this many recordings go to one `_transcribe_mono_batch`, with all threads.
    batch_size = 1
    # If true, the utterances of a speaker that the input names go to one `_transcribe_mono_batch`.
    pools_speakers = False

    def transcribe(
        self,
        audio: AudioSource | ArrayLike,
        sample_rate: float | None = None,
        *,
        channel: int | None = None,
        accent_model: AccentModelSource | None = None,
        accent_by: AccentBy = "speaker",
        num_speakers: int | None = None,
        beam_size: int | None = None,
        hotwords: Sequence[str] = (),
        threads: int = 0,
    ) -> Transcript:
        """Transcribe a file or `(samples, sample_rate)`, with word times and speakers.

        `channel`, from 0, is required if the channels have different speech. `accent_model` labels
        the accents, and `accent_by` is the unit that gets one accent decision. `beam_size` and
        `hotwords` are for Whisper.
        """
        options = TranscriptionOptions(accent_by, num_speakers, beam_size, _as_phrases(hotwords))
        self.check_options(options)
        classifier = _load_accent_model(accent_model)
        source = audio if sample_rate is None else (audio, sample_rate)
        signal = open_audio(source, self._get_max_rate(classifier))
        (transcripts,) = self._transcribe_recordings(
            [signal], [None], channel, options, classifier, threads
        )
        if len(transcripts) > 1:
            raise PyaccentError(
                "the channels carry different speech. Pass channel=N, or call transcribe_batch."
            )
        return transcripts[0]

    def transcribe_batch(
        self,
        inputs: BatchInputs,
        *,
        speakers: Sequence[str | None] | None = None,
        channel: int | None = None,
        accent_model: AccentModelSource | None = None,
        accent_by: AccentBy = "speaker",
        num_speakers: int | None = None,
        beam_size: int | None = None,
        hotwords: Sequence[str] = (),
        threads: int = 0,
    ) -> Iterator[BatchResult[Transcript]]:
        """Yield the transcripts or the error of each recording of `inputs`, in order.

        An input is `(samples, sample_rate)` or any INPUT of `pyaccent transcribe`. `speakers` names
        the speaker of each input, for a model that adapts to all of a speaker's utterances. The
        other options are those of `transcribe`.
        """
        options = TranscriptionOptions(accent_by, num_speakers, beam_size, _as_phrases(hotwords))
        processor = self.make_processor(options, channel, accent_model)
        return iter_batch_results(processor, inputs, threads, speakers)

    def make_processor(
        self,
        options: TranscriptionOptions,
        channel: int | None = None,
        accent_model: AccentModelSource | None = None,
    ) -> AudioProcessor[list[Transcript]]:
        """Return a processor that gives each utterance a transcript for each distinct channel."""
        self.check_options(options)
        classifier = _load_accent_model(accent_model)
        return AudioProcessor(
            lambda batch, threads: self._transcribe_recordings(
                [item.audio for item in batch],
                [item.utterance.speaker for item in batch],
                channel,
                options,
                classifier,
                threads,
            ),
            self._get_max_rate(classifier),
            self.batch_size,
            self.pools_speakers,
        )

    def check_options(self, options: TranscriptionOptions) -> None:
        """Raise UsageError if this model cannot apply one of `options`."""
        if options.beam_size is not None:
            raise UsageError("--beam-size is only for Whisper's decoder. Omit it for this model.")
        if options.hotwords:
            raise UsageError(
                "--hotwords is only for Whisper's decoder: this model outputs only the words of "
                "its lexicon. Omit the option, or add the words to the lexicon and retrain."
            )

    def _get_max_rate(self, classifier: AccentModel | None) -> int:
        return max(self.rate, classifier.rate) if classifier else self.rate

    def _transcribe_recordings(
        self,
        recordings: Sequence[AudioSignal],
        speaker_ids: Sequence[str | None],
        channel: int | None,
        options: TranscriptionOptions,
        classifier: AccentModel | None,
        threads: int,
    ) -> list[list[Transcript]]:
        """Transcribe each recording's `channel`, or if it is None, each with distinct speech."""
        channel_lists = []
        signals = []
        signal_speaker_ids = []
        for audio, speaker_id in zip(recordings, speaker_ids, strict=True):
            self._check_audio(audio)
            indices = (
                find_speech_channels(audio, STEREO_TOLERANCE_DB) if channel is None else [channel]
            )
            channel_lists.append(indices)
            for index in indices:
                signals.append(audio.select_channel(index).resample(self.rate))
                is_split = speaker_id is not None and len(indices) > 1
                signal_speaker_ids.append(f"{speaker_id}#{index}" if is_split else speaker_id)
        transcripts = iter(
            self._transcribe_mono_batch(signals, options, threads, signal_speaker_ids)
        )

        results = []
        for audio, indices in zip(recordings, channel_lists, strict=True):
            channel_transcripts = []
            for index in indices:
                if len(indices) > 1:
                    transcript = replace(next(transcripts), channel=index)
                else:
                    transcript = replace(next(transcripts), sole_channel=index)
                if classifier:
                    mono = audio.select_channel(index)
                    transcript = _label_accents(transcript, mono, classifier, options, threads)
                channel_transcripts.append(transcript)
            results.append(channel_transcripts)
        return results

    def _check_audio(self, audio: AudioSignal) -> None:  # noqa: B027
        """Inspect `audio` before it is resampled, for example to warn of a low sample rate."""

    @abstractmethod
    def _transcribe_mono_batch(
        self,
        signals: Sequence[AudioSignal],
        options: TranscriptionOptions,
        threads: int,
        speaker_ids: Sequence[str | None],
    ) -> list[Transcript]:
        """Return a transcript for each of the mono `signals`, which are at the model's rate.

        `speaker_ids` has each signal's speaker, or None if the input does not name one.
        """


def _as_phrases(hotwords: Sequence[str]) -> tuple[str, ...]:
    """Return `hotwords` as a tuple. A string is one phrase, not a sequence of letters."""
    return tuple(filter(None, [hotwords] if isinstance(hotwords, str) else hotwords))


def _load_accent_model(source: AccentModelSource | None) -> AccentModel | None:
    if not isinstance(source, str | os.PathLike):
        return source
    from pyaccent.inference.classifier import AccentModel

    return AccentModel.read(source)


def _label_accents(
    transcript: Transcript,
    audio: AudioSignal,
    classifier: AccentModel,
    options: TranscriptionOptions,
    threads: int,
) -> Transcript:
    """Return `transcript` with each speaker's accent, from their segments that have words."""
    classifier.warn_of_narrow_band(audio)
    speaker_indices = {speaker: index for index, speaker in enumerate(transcript.speakers)}
    turns = [
        SpeakerTurn(
            segment.start, segment.end, speaker_indices[segment.speaker], segment.gender or ""
        )
        for segment in transcript.segments
        if segment.words
    ]
    predictions = classifier.classify_turns(
        audio, turns, threads, pool_speakers=options.accent_by == "show"
    )
    segments = []
    for segment in transcript.segments:
        prediction = predictions.get(speaker_indices.get(segment.speaker, -1))
        if prediction and prediction.frames:
            accent, probability = prediction.accent, round(prediction.probability, 4)
            segments.append(replace(segment, accent=accent, accent_probability=probability))
        else:
            segments.append(replace(segment, accent=None))
    return replace(transcript, segments=segments)

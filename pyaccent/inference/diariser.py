"""Speaker diarisation of whole recordings, with the built-in partitioner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pyaccent.diarisation.partitioner import Partitioner, load_builtin_partitioner
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.frontend.channels import find_speech_channels
from pyaccent.inference.output_formats import format_rttm
from pyaccent.inference.transcript import format_ctm_name, format_speaker
from pyaccent.io.audio import open_audio
from pyaccent.io.audio_signal import AudioSignal

MAX_DIARISATION_RATE = 16000  # Hz; audio is downsampled to this while it is read
MAX_SPEAKERS = 1000
# Of duplicate channels within this of the loudest, the first is used, so stereo is RTTM channel 1.
STEREO_TOLERANCE_DB = 6


@dataclass(frozen=True)
class DiarisedTurn:
    """An interval of one speaker's speech."""

    start: float  # seconds from the start of the recording
    end: float
    speaker: str  # such as speaker1, in order of appearance
    gender: str  # m or f, as estimated from the voice


@dataclass(frozen=True)
class Diarisation:
    """Who spoke when in one channel of a recording. Iterating over it gives the turns."""

    turns: Sequence[DiarisedTurn]  # sorted by start time; empty if there is no speech
    seconds: float  # the duration of the recording
    channel_index: int = 0  # the channel that was diarised, from 0

    @property
    def speakers(self) -> list[str]:
        """The speakers, in order of appearance."""
        return list(dict.fromkeys(turn.speaker for turn in self.turns))

    def __iter__(self) -> Iterator[DiarisedTurn]:
        return iter(self.turns)

    def as_rttm(self, recording: str) -> str:
        """Return an RTTM line for each turn, with `recording` as the file id."""
        return format_diarisation(self, format_ctm_name(recording))


def format_diarisation(diarisation: Diarisation, nist_id: str) -> str:
    """Return `diarisation` as RTTM. `nist_id` is already escaped."""
    turns = ((turn.start, turn.end, turn.speaker) for turn in diarisation.turns)
    return format_rttm(turns, nist_id, diarisation.channel_index)


def check_speaker_count(num_speakers: int | None) -> None:
    """Raise UsageError unless `num_speakers` is None or from 1 to MAX_SPEAKERS."""
    if num_speakers is not None and not 1 <= num_speakers <= MAX_SPEAKERS:
        raise UsageError(
            f"--num-speakers is {num_speakers}; give a value from 1 to {MAX_SPEAKERS}."
        )


def diarise_source(
    source: object, channel: int | None, num_speakers: int | None, threads: int
) -> Diarisation:
    """Diarise the path or `(samples, sample_rate)` `source`, as `pyaccent.diarise` describes."""
    check_speaker_count(num_speakers)
    audio = open_audio(source, MAX_DIARISATION_RATE)
    diarisation, *others = diarise_channels(
        load_builtin_partitioner(), audio, channel, num_speakers, threads
    )
    if others:
        raise PyaccentError("the channels carry different speech. Pass channel=N.")
    return diarisation


def diarise_channels(
    partitioner: Partitioner,
    audio: AudioSignal,
    channel: int | None,
    num_speakers: int | None,
    threads: int,
) -> list[Diarisation]:
    """Diarise `channel`, or if it is None, each channel that has distinct speech."""
    diarisations = []
    for channel_index in (
        find_speech_channels(audio, STEREO_TOLERANCE_DB) if channel is None else [channel]
    ):
        turns: list[DiarisedTurn] = []
        for turn in partitioner(audio.select_channel(channel_index), threads, num_speakers):
            start, end = round(turn.start, 3), round(turn.end, 3)
            speaker = format_speaker(turn.speaker)
            # The partitioner splits long turns, for recognisers.
            if turns and turns[-1].speaker == speaker and turns[-1].end == start:
                turns[-1] = replace(turns[-1], end=end)
            else:
                turns.append(DiarisedTurn(start, end, speaker, turn.gender))
        diarisations.append(Diarisation(turns, audio.seconds, channel_index))
    return diarisations

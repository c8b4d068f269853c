"""Read the audio of a data directory's utterances, decoding each recording only once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from pyaccent.data.directory import DataDir
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.io.audio import MAX_RATE, open_audio, open_audio_entry, read_audio, read_audio_entry
from pyaccent.io.audio_signal import Audio, AudioSignal

SignalT = TypeVar("SignalT", bound=AudioSignal)

# How far a segment may extend past its recording: --max-overshoot of Kaldi's extract-segments.
MAX_OVERSHOOT_SECONDS = 0.5


@dataclass(frozen=True)
class UtteranceSegment:
    """An utterance's time range in its recording, as in a line of Kaldi's `segments` file."""

    start: float = 0.0  # seconds
    end: float = -1.0  # seconds; -1 is the end of the recording
    channel: int | None = None  # from 0; None keeps all channels

    @classmethod
    def parse_line(cls, line: str) -> UtteranceSegment:
        """Parse `RECORDING START END [CHANNEL]`: a line of `segments`, after the utterance id."""
        fields = line.split()[1:]
        try:
            start, end = map(float, fields[:2])
            channel = int(" ".join(fields[2:])) if fields[2:] else None
            if 0 <= start < math.inf and (start < end < math.inf or end == -1):
                return cls(start, end, channel)
        except ValueError:
            pass
        raise PyaccentError(
            "expected a recording, a start and a later end in seconds, and an optional channel "
            "number. Correct the line."
        )

    def extract_audio(self, audio: AudioSignal) -> Audio:
        """Return this segment of the whole recording `audio`, in memory."""
        segment = self.crop_signal(audio)
        return segment.excerpt(0, segment.seconds)

    def crop_signal(self, audio: SignalT) -> SignalT:
        """Return this segment of the whole recording `audio`, without reading its samples."""
        if self.channel is not None:
            audio = audio.select_channel(self.channel)
        if max(self.start, self.end - MAX_OVERSHOOT_SECONDS) > audio.seconds:
            raise PyaccentError(
                f"the segment from {self.start:g} to {self.end:g} s runs past the end of its "
                f"recording, at {audio.seconds:.2f} s. Correct its times."
            )
        return audio.crop(self.start, audio.seconds if self.end == -1 else self.end)


@dataclass(frozen=True)
class Recording:
    """An audio file or a wav.scp entry, and the utterances in it.

    `error_context` is the "file:line: id" of the wav.scp entry. If it is empty, `rxfilename` is a
    plain path and is never run as a command. `segments` maps each utterance id to its location,
    for error messages, and its time range.
    """

    rxfilename: str
    error_context: str = ""
    segments: dict[str, tuple[str, UtteranceSegment]] = field(default_factory=dict)

    @classmethod
    def from_file(cls, path: str) -> Recording:
        """Return a recording whose only utterance is the whole file, with `path` as its id."""
        return cls(path, "", {path: (path, UtteranceSegment())})

    def read_utterances_or_errors(
        self, max_rate: int = MAX_RATE
    ) -> Iterator[tuple[str, str, Audio | PyaccentError]]:
        """Yield each utterance's id, its location for messages, and its audio or its error.

        Audio is downsampled to at most `max_rate` Hz.
        """
        read = read_audio_entry if self.error_context else read_audio
        return self._decode_utterances(read, max_rate)

    def open_utterances_or_errors(
        self, max_rate: int = MAX_RATE
    ) -> Iterator[tuple[str, str, AudioSignal | PyaccentError]]:
        """Like `read_utterances_or_errors`, but a long recording is kept on disk."""
        open_signal = open_audio_entry if self.error_context else open_audio
        return self._decode_utterances(open_signal, max_rate)

    def read_utterances(self, max_rate: int = MAX_RATE) -> Iterator[tuple[str, Audio]]:
        """Yield each utterance's id and audio, at up to `max_rate` Hz. Raise the first error."""
        return _raise_errors(self.read_utterances_or_errors(max_rate))

    def open_utterances(self, max_rate: int = MAX_RATE) -> Iterator[tuple[str, AudioSignal]]:
        """Like `read_utterances`, but a long recording is kept on disk."""
        return _raise_errors(self.open_utterances_or_errors(max_rate))

    def _decode_utterances(
        self, decode: Callable[[str, int], SignalT], max_rate: int
    ) -> Iterator[tuple[str, str, SignalT | PyaccentError]]:
        try:
            audio = decode(self.rxfilename, max_rate)
        except PyaccentError as error:
            read_error = (
                PyaccentError(f"{self.error_context}: {error}") if self.error_context else error
            )
            for utterance, (location, _) in self.segments.items():
                yield utterance, location, read_error
            return
        for utterance, (location, segment) in self.segments.items():
            try:
                yield utterance, location, segment.crop_signal(audio)
            except PyaccentError as error:
                yield utterance, location, PyaccentError(f"{location}: {error}")


def _raise_errors(
    results: Iterator[tuple[str, str, SignalT | PyaccentError]],
) -> Iterator[tuple[str, SignalT]]:
    for utterance, _, audio in results:
        if isinstance(audio, PyaccentError):
            raise audio
        yield utterance, audio


def list_recordings(data: DataDir) -> list[Recording]:
    """Return the recordings of `data`, in order of their first utterance id. No audio is read."""
    if "wav.scp" not in data.tables:
        raise PyaccentError(f"{data.path} has no wav.scp, so it has no audio. Add a wav.scp.")
    recordings_by_id: dict[str, Recording] = {}
    for utterance in sorted(data.utt2spk):
        recording_id = data.get_recording_id(utterance)
        if recording_id not in recordings_by_id:
            location = data.format_location("wav.scp", recording_id)
            if origin := data.get_table("reco2origin").get(recording_id):
                location += f" (from {origin})"
            rxfilename = data.tables["wav.scp"][recording_id]
            recordings_by_id[recording_id] = Recording(rxfilename, location)
        recording = recordings_by_id[recording_id]
        if "segments" in data.tables:
            location = data.format_location("segments", utterance)
            with add_error_context(location):
                segment = UtteranceSegment.parse_line(data.tables["segments"][utterance])
        else:
            location = recording.error_context
            segment = UtteranceSegment()
        recording.segments[utterance] = (location, segment)
    return list(recordings_by_id.values())

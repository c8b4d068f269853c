"""Prepares a partitioner's turns for decoding: extends them, and groups them for adaptation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.io.audio_signal import Audio, AudioSignal
from pyaccent.runtime.threads import group_into_batches

MAX_UTTERANCE_SECONDS = 30.0

# Shorter gaps are decoded, since the speech detector can miss a weak first or last word.
_MAX_DECODED_GAP_SECONDS = 1.5
_MAX_BATCH_SECONDS = 300

# A speaker that the input names, or else (recording index, the partitioner's speaker index).
SpeakerKey = str | tuple[int, int]


@dataclass(frozen=True)
class RecordingTurn:
    """A turn in one of several recordings that are transcribed together."""

    recording_index: int
    signal: AudioSignal  # the whole recording
    turn: SpeakerTurn
    speaker_key: SpeakerKey

    @property
    def seconds(self) -> float:
        return self.turn.end - self.turn.start

    def read_audio(self) -> Audio:
        return self.turn.extract_audio(self.signal)


def close_short_gaps(turns: Sequence[SpeakerTurn], duration_seconds: float) -> list[SpeakerTurn]:
    """Extend the sorted `turns` over each short gap, including those at the recording's ends.

    Turns of one speaker are joined, so that the language model and the encoder see the sentence
    whole. Other turns meet in the middle of the gap.
    """
    closed: list[SpeakerTurn] = []
    for turn in turns:
        if turn.start - (closed[-1].end if closed else 0) > _MAX_DECODED_GAP_SECONDS:
            closed.append(turn)
        elif not closed:
            closed.append(replace(turn, start=0.0))
        elif (
            closed[-1].speaker == turn.speaker
            and turn.end - closed[-1].start <= MAX_UTTERANCE_SECONDS
        ):
            closed[-1] = replace(closed[-1], end=turn.end)
        else:
            boundary = round((closed[-1].end + turn.start) / 2, 3)
            closed[-1] = replace(closed[-1], end=boundary)
            closed.append(replace(turn, start=boundary))
    if closed and duration_seconds - closed[-1].end <= _MAX_DECODED_GAP_SECONDS:
        closed[-1] = replace(closed[-1], end=duration_seconds)
    return closed


def assign_speaker_keys(
    recording_index: int, signal: AudioSignal, turns: Sequence[SpeakerTurn], speaker_id: str | None
) -> list[RecordingTurn]:
    """Return one recording's `turns` with their speaker keys.

    `speaker_id`, if the input names one, goes to the speaker with the most speech.
    """
    speaker_seconds = defaultdict[int, float](float)
    for turn in turns:
        speaker_seconds[turn.speaker] += turn.end - turn.start
    keys: dict[int, SpeakerKey] = {index: (recording_index, index) for index in speaker_seconds}
    if turns and speaker_id is not None:
        keys[max(speaker_seconds, key=speaker_seconds.__getitem__)] = speaker_id
    return [RecordingTurn(recording_index, signal, turn, keys[turn.speaker]) for turn in turns]


def find_majority_gender(turns: Sequence[RecordingTurn]) -> str:
    """Return the gender of most of the audio in `turns`."""
    seconds_by_gender = defaultdict[str, float](float)
    for item in turns:
        seconds_by_gender[item.turn.gender] += item.seconds
    return max(seconds_by_gender, key=seconds_by_gender.__getitem__)


def split_turns_evenly(turns: Sequence[RecordingTurn]) -> list[list[RecordingTurn]]:
    """Split `turns` into batches of similar duration, so that each has enough adaptation data."""
    total_seconds = sum(item.seconds for item in turns)
    batch_count = 1 + total_seconds // _MAX_BATCH_SECONDS
    rounding_allowance = len(turns)
    max_centiseconds = int(100 * total_seconds / batch_count) + rounding_allowance
    return list(group_into_batches(turns, lambda item: round(100 * item.seconds), max_centiseconds))

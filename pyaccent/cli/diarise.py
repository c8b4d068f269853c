"""The `pyaccent diarise` command: who spoke when, as RTTM."""

from __future__ import annotations

from dataclasses import dataclass

from pyaccent.cli.answers import AudioInputs, ChannelIndex, SpeakerCount
from pyaccent.cli.batch import BatchCommand, BatchOptions, run_batch
from pyaccent.diarisation.partitioner import load_builtin_partitioner
from pyaccent.inference.batch import AudioProcessor
from pyaccent.inference.diariser import (
    MAX_DIARISATION_RATE,
    Diarisation,
    check_speaker_count,
    diarise_channels,
    format_diarisation,
)
from pyaccent.inference.inputs import InputUtterance, expand_inputs
from pyaccent.version import VERSION


def diarise(
    inputs: AudioInputs,
    *,
    num_speakers: SpeakerCount = None,
    channel: ChannelIndex = None,
    batch_options: BatchOptions,
) -> int:
    """Find who spoke when in each recording, and print the speaker turns as RTTM.

    No model is needed. A line has the file name without directory or extension, the channel (from
    1), the start and duration in seconds, and the speaker. Speakers are numbered in each channel of
    each recording. A recording without speech has no lines.

    Channels with different speech are diarised separately. An unreadable file is reported on
    standard error, the others are still diarised, and the exit status is 1.

    Examples:
      pyaccent diarise --num-speakers 2 interview.wav > interview.rttm
      pyaccent diarise --output-dir rttm calls/
    """
    check_speaker_count(num_speakers)
    input_set = expand_inputs(inputs)
    nist_ids = input_set.get_nist_ids()

    def print_result(utterance: InputUtterance, diarisations: list[Diarisation]) -> None:
        if not batch_options.output_dir:
            print(_format_channels(diarisations, nist_ids[utterance]), end="", flush=True)

    return run_batch(_DiariseCommand(num_speakers, channel), input_set, batch_options, print_result)


def _format_channels(diarisations: list[Diarisation], nist_id: str) -> str:
    return "".join(format_diarisation(diarisation, nist_id) for diarisation in diarisations)


@dataclass(frozen=True)
class _DiariseCommand(BatchCommand[list[Diarisation]]):
    progress_label = "Diarising"

    num_speakers: int | None
    channel: int | None

    def load_processor(self) -> AudioProcessor[list[Diarisation]]:
        partitioner = load_builtin_partitioner()
        return AudioProcessor.from_function(
            lambda _, audio, threads: diarise_channels(
                partitioner, audio, self.channel, self.num_speakers, threads
            ),
            MAX_DIARISATION_RATE,
        )

    def get_suffix(self) -> str:
        return ".rttm"

    def format_file(self, utterance: InputUtterance, result: list[Diarisation]) -> str:
        return _format_channels(result, utterance.nist_id)

    def describe_settings(self) -> object:
        return VERSION, self.num_speakers, self.channel  # the partitioner ships with the package

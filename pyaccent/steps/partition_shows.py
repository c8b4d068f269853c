"""Partition whole recordings into speaker turns."""

from __future__ import annotations

import functools
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from pyaccent.corpora.nist import write_rttm
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.diarisation.features import DIARISATION_SAMPLE_RATE
from pyaccent.diarisation.partitioner import Partitioner, SpeakerTurn
from pyaccent.errors import PyaccentError
from pyaccent.frontend.channels import find_speech_channels
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def partition_shows(
    data_dir: Annotated[Path, "data directory of whole recordings"],
    partitioner_dir: Annotated[Path, "output of steps/train_partitioner.sh"],
    out_dir: Annotated[Path, "output data directory"],
    jobs: Jobs = Jobs(),
) -> None:
    """Write a data directory of the speaker turns in recordings, with genders and `rttm`.

    Only wav.scp is used. Channels with different speech are partitioned separately.
    """
    data = read_data_dir(data_dir)
    recording_ids = sorted(data.collect_keys(data.utt2spk)["recording"])
    wav_scp = {recording_id: data.tables["wav.scp"][recording_id] for recording_id in recording_ids}
    utt2spk = {recording_id: recording_id for recording_id in recording_ids}
    unsegmented = DataDir(
        {"wav.scp": wav_scp, "utt2spk": utt2spk}, path=data_dir, locations=data.locations
    )
    partition_recording = functools.partial(_partition_channels, Partitioner.read(partitioner_dir))
    results = jobs.map(partition_recording, list_recordings(unsegmented), "Partitioning")

    tables = defaultdict[str, Table](dict)
    for recording_id, turns_by_channel in zip(recording_ids, results, strict=True):
        needs_channel_field = list(turns_by_channel) != [0]
        for channel, turns in turns_by_channel.items():
            for turn in turns:
                speaker = f"{recording_id}-{channel + 1}-{turn.speaker + 1:03}"
                utterance_id = f"{speaker}-{round(100 * turn.start):07}"
                segment = f"{recording_id} {turn.start:.2f} {turn.end:.2f}"
                if needs_channel_field:
                    segment += f" {channel}"
                tables["segments"][utterance_id] = segment
                tables["utt2spk"][utterance_id] = speaker
                tables["spk2gender"][speaker] = turn.gender
                tables["wav.scp"][recording_id] = wav_scp[recording_id]
    if not tables:
        raise PyaccentError(f"there is no speech in the recordings of {data_dir}. Check them.")
    corpus_metadata = {name: value for name, value in data.metadata.items() if name == "corpus"}
    partitioned = DataDir(dict(tables), corpus_metadata)
    partitioned.write(out_dir)
    write_rttm(partitioned, out_dir / "rttm")
    logger.info("%d segments of %d speakers.", len(partitioned.utt2spk), len(tables["spk2gender"]))


def _partition_channels(
    partitioner: Partitioner, recording: Recording
) -> dict[int, list[SpeakerTurn]]:
    ((_, audio),) = recording.open_utterances(DIARISATION_SAMPLE_RATE)
    return {
        channel: partitioner(audio.select_channel(channel))
        for channel in find_speech_channels(audio)
    }

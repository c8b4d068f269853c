"""Running an accent classifier on all the audio of a data directory."""

from __future__ import annotations

import functools
from collections import defaultdict

from pyaccent.data.directory import DataDir, Table
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.inference.classifier import AccentModel, SegmentScores
from pyaccent.runtime.jobs import Jobs


def collect_group_evidence(
    model: AccentModel, data: DataDir, utterance_groups: Table, jobs: Jobs
) -> dict[str, list[SegmentScores]]:
    """Return the classifier's scores of each utterance and channel, by group.

    `utterance_groups` maps each utterance id to a group, such as its speaker or recording.
    """
    speaker_genders = data.get_table("spk2gender")
    tasks = []
    for recording in list_recordings(data):
        utterance_genders = {
            utterance_id: speaker_genders.get(data.utt2spk[utterance_id], "")
            for utterance_id in recording.segments
        }
        tasks.append((recording, utterance_genders))
    evidence_by_group = defaultdict[str, list[SegmentScores]](list)
    for results in jobs.map(functools.partial(_score_recording, model), tasks, "Classifying"):
        for utterance_id, channel_evidence in results:
            evidence_by_group[utterance_groups[utterance_id]] += channel_evidence
    return evidence_by_group


def _score_recording(
    model: AccentModel, task: tuple[Recording, Table]
) -> list[tuple[str, list[SegmentScores]]]:
    recording, utterance_genders = task
    return [
        (utterance_id, list(model.score_channels(audio, utterance_genders[utterance_id]).values()))
        for utterance_id, audio in recording.read_utterances()
    ]

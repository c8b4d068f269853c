"""The step that writes recognised words with their times, in CTM format."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pyaccent.arrays import Floats, Ints
from pyaccent.asr.archives import read_transforms
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.asr.word_times import UNALIGNED_WARNING, align_words, split_frames_equally
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.recordings import UtteranceSegment
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.frontend.description import get_frame_shift_seconds
from pyaccent.frontend.features import Features
from pyaccent.io.atomic import write_text
from pyaccent.io.text import escape_nist_id, read_text_table, write_text_table
from pyaccent.lang.directory import Lang
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step
from pyaccent.transform.affine import apply_transform


@dataclass(frozen=True)
class _WordAlignmentTask:
    features: Features  # of one speaker
    cmvn_locations: Table
    transform: Floats | None
    hypotheses: list[list[str]]


@step
def make_ctm(
    data_dir: Annotated[Path, "data directory that was decoded"],
    graph_dir: Annotated[Path, "graph directory that was used for decoding"],
    model_dir: Annotated[Path, "model directory"],
    decode_dir: Annotated[Path, "decode directory, for its CMLLR transforms"],
    score_dir: Annotated[Path, "scoring directory, from steps/score_lattices.sh"],
    out_dir: Annotated[Path, "output directory"],
    jobs: Jobs = Jobs(),
) -> None:
    """Write `ctm`: recording, channel, start, duration, word and, after consensus, confidence.

    `untimed` lists the utterances that could not be aligned, whose words get equal durations.
    """
    system = GmmHmmSystem.read(model_dir)
    speech_data = SpeechData.open(data_dir)
    lang = Lang(graph_dir)
    hypotheses = {key: text.split() for key, text in read_text_table(score_dir / "hyp").items()}
    confidence_path = score_dir / "confidences"
    confidence_lines = read_text_table(confidence_path) if confidence_path.exists() else {}
    vocabulary = {word for words in hypotheses.values() for word in words}
    oov_words = sorted(vocabulary - lang.word_ids.keys())
    if oov_words:
        raise PyaccentError(
            f"{graph_dir / 'words.txt'} does not have {format_truncated_list(oov_words)}. Give the "
            "graph directory "
            f"that {score_dir} was decoded with."
        )
    transforms = read_transforms(decode_dir) if system.alignment_model else {}
    tasks = [
        _WordAlignmentTask(
            shard,
            speech_data.get_cmvn_locations(shard),
            transforms.get(speaker),
            [hypotheses.get(utterance.key, []) for utterance in shard.utterances],
        )
        for speaker, features in speech_data.features.group_by_speaker().items()
        for shard in features.split_into_shards()
    ]
    frame_shift = get_frame_shift_seconds(system.frontend)
    results = jobs.map(functools.partial(_align_task_words, system, lang), tasks, "Aligning words")

    rows = []
    unaligned_keys = []
    for task, task_ranges in zip(tasks, results, strict=True):
        for utterance, frame_ranges in zip(task.features.utterances, task_ranges, strict=True):
            key = utterance.key
            words = hypotheses.get(key, [])
            if frame_ranges is None:
                unaligned_keys.append(key)
                frame_ranges = split_frames_equally(utterance.frame_count, len(words))
            scores = confidence_lines.get(key, "").split() or [""] * len(words)
            rows += _make_ctm_rows(speech_data.data, key, words, frame_ranges, scores, frame_shift)
    lines = ("{} {} {:.2f} {:.2f} {} {}".format(*row).rstrip() + "\n" for row in sorted(rows))
    write_text(out_dir / "ctm", "".join(lines))
    write_text_table(out_dir / "untimed", dict.fromkeys(unaligned_keys, ""))
    if unaligned_keys:
        logger.warning(
            "%d utterances %s: %s.",
            len(unaligned_keys),
            UNALIGNED_WARNING,
            format_truncated_list(unaligned_keys, 3),
        )


def _align_task_words(
    system: GmmHmmSystem, lang: Lang, task: _WordAlignmentTask
) -> list[Ints | None]:
    model = system.model
    if task.transform is None and system.alignment_model:
        model = system.alignment_model
    matrices = system.feature_pipeline.apply_to_utterances(task.features, task.cmvn_locations)
    features = [apply_transform(matrix, task.transform) for matrix in matrices]
    return align_words(model, system.tree, lang, task.hypotheses, features)


def _make_ctm_rows(
    data: DataDir,
    key: str,
    words: list[str],
    frame_ranges: Ints,
    scores: list[str],
    frame_shift: float,
) -> list[tuple[str, int, float, float, str, str]]:
    """Return the CTM fields of each word of utterance `key`. Times and the shift are in seconds."""
    segment_line = data.get_table("segments").get(key)
    segment = UtteranceSegment.parse_line(segment_line) if segment_line else UtteranceSegment()
    recording = escape_nist_id(data.get_recording_id(key))
    channel = 1 + (segment.channel or 0)
    rows = []
    for word, (start, end), score in zip(words, frame_ranges.tolist(), scores, strict=True):
        start_seconds = segment.start + start * frame_shift
        rows.append((recording, channel, start_seconds, (end - start) * frame_shift, word, score))
    return rows

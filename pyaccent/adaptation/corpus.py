"""The table of Whisper's training targets, and their audio."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from pyaccent.adaptation.batches import TrainingUtterance
from pyaccent.adaptation.targets import TimedTarget
from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import list_recordings
from pyaccent.io.audio_signal import DiskAudio
from pyaccent.io.scratch import ScratchFile
from pyaccent.io.text import read_tsv, write_tsv
from pyaccent.neural.encoder import ENCODER_SAMPLE_RATE
from pyaccent.neural.whisper_config import encode_text, read_tokenizer

_TARGETS_FILE = "targets.tsv"
_COLUMNS = "utterance", "channel", "start", "end", "text"

_FRAME_SAMPLES = 320
_SILENCE_DEPTH_DB = 32  # below the loudest frame
_MARGIN_FRAMES = 12  # of silence that is kept, for weak sounds at the edges of words

# The channel and the targets of each utterance, by its id.
TargetTable = Mapping[str, tuple[int, Sequence[TimedTarget]]]


def write_targets(directory: Path, table: TargetTable) -> None:
    rows = (
        (key, channel, f"{target.start:.3f}", f"{target.end:.3f}", target.text)
        for key, (channel, targets) in sorted(table.items())
        for target in targets
    )
    write_tsv(directory / _TARGETS_FILE, _COLUMNS, rows)


def read_targets(directory: Path) -> TargetTable:
    targets = defaultdict(list)
    channels = {}
    for row in read_tsv(directory / _TARGETS_FILE):
        channels[row["utterance"]] = int(row["channel"])
        target = TimedTarget(float(row["start"]), float(row["end"]), row["text"])
        targets[row["utterance"]].append(target)
    return {key: (channels[key], targets[key]) for key in targets}


def sum_target_seconds(table: TargetTable, data: DataDir) -> float:
    """Return the duration of the targets in `table` whose utterances are in `data`."""
    keys = sorted(table.keys() & data.utt2spk.keys())
    return sum(target.end - target.start for key in keys for target in table[key][1])


def trim_silence(samples: Floats) -> Floats:
    """Return 16 kHz `samples` without the silence at their ends, which would only cost time."""
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    powers = frames.var(axis=1)
    loud_indices = np.flatnonzero(powers >= powers.max() * 10 ** (-_SILENCE_DEPTH_DB / 10))
    start = max(0, loud_indices[0] - _MARGIN_FRAMES)
    return samples[
        start * _FRAME_SAMPLES : (loud_indices[-1] + 1 + _MARGIN_FRAMES) * _FRAME_SAMPLES
    ]


def load_utterances(
    table: TargetTable, data: DataDir, model_directory: Path
) -> Iterator[TrainingUtterance]:
    """Yield the targets whose utterances are in `data`. Their audio is in one temporary file."""
    tokenizer = read_tokenizer(model_directory)
    audio_file = ScratchFile("the training audio")
    sample_count = 0
    for recording in list_recordings(data.select_utterances(table.keys() & data.utt2spk.keys())):
        for key, audio in recording.open_utterances(ENCODER_SAMPLE_RATE):
            channel, targets = table[key]
            for target in targets:
                excerpt = audio.select_channel(channel).excerpt(target.start, target.end)
                samples = trim_silence(excerpt.resample(ENCODER_SAMPLE_RATE).samples[0])
                audio_file.append(np.ascontiguousarray(samples, np.float32).data)
                sample_range = range(sample_count, sample_count + len(samples))
                sample_count = sample_range.stop
                stored_audio = DiskAudio((audio_file,), sample_range, ENCODER_SAMPLE_RATE)
                yield TrainingUtterance(stored_audio, encode_text(tokenizer, target.text))

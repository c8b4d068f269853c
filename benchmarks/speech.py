"""Generates any amount of benchmark speech by repeating audio files or a data directory."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir
from pyaccent.errors import PyaccentError
from pyaccent.io.audio import read_audio
from pyaccent.runtime.threads import map_threads

FRAMES_PER_SECOND = 100
FRAMES_PER_HOUR = 3600 * FRAMES_PER_SECOND

# The values of these tables start with a speaker or recording id, which needs the prefix too.
_TABLES_WITH_ID_VALUES = ("utt2spk", "segments")


def generate_audio_chunks(
    audio_paths: Sequence[Path], chunk_seconds: float, sample_rate: int
) -> Iterator[Floats]:
    """Yield an endless sequence of mono chunks, cut from the concatenation of `audio_paths`.

    Each pass over the files changes their speed, by up to 9%, so that the chunks differ.
    """
    if not audio_paths:
        raise PyaccentError("the speech directory has no audio files. Give another SPEECH_DIR.")

    def read_perturbed_samples(job: tuple[int, Path]) -> Floats:
        pass_index, path = job
        speed_change_percent = (pass_index + 1) // 2 % 10 * (-1) ** pass_index  # 0, -1, 1, -2, ...
        speed = 1 + speed_change_percent / 100
        return read_audio(path).resample(round(sample_rate / speed)).samples[0]

    chunk_length = round(chunk_seconds * sample_rate)
    buffer = np.zeros(0, np.float32)
    read_jobs = ((pass_index, path) for pass_index in itertools.count() for path in audio_paths)
    for samples in map_threads(read_perturbed_samples, read_jobs):
        buffer = np.concatenate([buffer, samples])
        while len(buffer) >= chunk_length:
            yield buffer[:chunk_length]
            buffer = buffer[chunk_length:]


def write_pcm16_wav(path: Path, samples: Floats, sample_rate: int) -> None:
    """Write `samples`, which are on the 16-bit scale, creating the parent directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples.clip(-32768, 32767).round().astype(np.int16), sample_rate)


def sum_frame_counts(data: DataDir) -> int:
    """Return the total of utt2num_frames."""
    return sum(map(int, data.tables["utt2num_frames"].values()))


def write_repeated_data_dir(data: DataDir, copy_count: int, output_directory: Path) -> None:
    """Write `copy_count` copies of `data` as one data directory.

    Ids are prefixed with the copy's number, zero-padded as by `seq -w`. One copy has no prefix.
    """
    prefixes = [""]
    if copy_count > 1:
        width = len(str(copy_count))
        prefixes = [f"{number:0{width}}-" for number in range(1, copy_count + 1)]
    repeated_tables = {}
    for name, table in data.tables.items():
        has_id_values = name in _TABLES_WITH_ID_VALUES
        repeated_tables[name] = {
            prefix + key: prefix + value if has_id_values else value
            for prefix in prefixes
            for key, value in table.items()
        }
    output_directory.mkdir(exist_ok=True)
    replace(data, tables=repeated_tables).write(output_directory)

"""Split a data directory for parallel jobs, like Kaldi's utils/split_data.sh."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.data.validation import read_data_dir
from pyaccent.errors import UsageError
from pyaccent.io.atomic import open_atomic_directory


def split_data_dir(
    data_dir: Annotated[Path, "the data directory to split"],
    num_parts: Annotated[int, "the number of parts, N"],
    *,
    per_utt: Annotated[bool, "allow a speaker's utterances to be in different parts"] = False,
) -> None:
    """Split a data directory into even parts for parallel jobs, as DATA_DIR/splitN/1 to N."""
    data = read_data_dir(data_dir)
    if per_utt:
        groups = [[utterance] for utterance in sorted(data.utt2spk)]
    else:
        groups = list(data.get_spk2utt().values())
    if not 1 <= num_parts <= len(groups):
        unit = "utterances" if per_utt else "speakers"
        raise UsageError(
            f"cannot split {len(groups)} {unit} into {num_parts} parts. Set NUM_PARTS from 1 to "
            f"{len(groups)}{'' if per_utt else ', or give --per-utt'}."
        )
    boundaries = _find_part_boundaries([len(group) for group in groups], num_parts)
    out_dir = data_dir / f"split{num_parts}{'utt' if per_utt else ''}"
    with open_atomic_directory(out_dir, "split_data_dir") as staging:
        for part_number, (start, end) in enumerate(itertools.pairwise(boundaries), 1):
            part_directory = staging / str(part_number)
            part_directory.mkdir()
            data.select_utterances(itertools.chain(*groups[start:end])).write(part_directory)


def _find_part_boundaries(group_sizes: list[int], num_parts: int) -> list[int]:
    """Return `num_parts` + 1 group indices that delimit non-empty parts of nearly equal size."""
    cumulative_sizes = np.cumsum(group_sizes)
    boundaries = [0]
    for part_number in range(1, num_parts + 1):
        target_size = cumulative_sizes[-1] * part_number / num_parts
        nearest_end = int(np.abs(cumulative_sizes - target_size).argmin()) + 1
        min_end = boundaries[-1] + 1
        max_end = len(group_sizes) - (num_parts - part_number)
        boundaries.append(min(max(nearest_end, min_end), max_end))
    return boundaries

"""Combine data directories, like Kaldi's utils/combine_data.sh."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.data.directory import merge_data_dirs
from pyaccent.data.validation import read_data_dir
from pyaccent.log import logger
from pyaccent.runtime.step import uncached_step


@uncached_step
def combine_data_dirs(
    data_dirs: Annotated[list[Path], "the data directories to combine"],
    out_dir: Annotated[Path, "the data directory to write"],
) -> None:
    """Combine data directories. The last argument is the output."""
    parts = [read_data_dir(path) for path in data_dirs]
    combined = merge_data_dirs(parts)
    input_tables = {name for part in parts for name in part.tables}
    renamed_tables = {"utt2lang", "spk2lang", "text"}  # their contents survive under another name
    for name in sorted(input_tables - combined.tables.keys() - renamed_tables):
        logger.warning("%s is left out, because not every directory has it.", name)
    combined.write(out_dir)

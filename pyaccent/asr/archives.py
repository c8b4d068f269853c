"""File names, readers and writers for the archives and graphs in a recogniser's directories.

Kaldi writes one archive for each job. The readers accept any number; the writers write one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from pyaccent.arrays import Floats
from pyaccent.data.ids import get_label_key
from pyaccent.errors import PyaccentError
from pyaccent.io.tables import Reader, read_archive, read_matrix, write_table
from pyaccent.io.text import read_json, read_text

T = TypeVar("T")

# Patterns, to be formatted with a job number from 1.
ALIGNMENT_ARCHIVE = "ali.{}.gz"
LATTICE_ARCHIVE = "lat.{}.gz"
TRANSFORM_ARCHIVE = "trans.{}"

GRAPH_FILE = "HCLG.fst"
ACCENT_GRAPH_FILE = "HCLG.{}.fst"  # numbered from 1, in the order of the accents in graphs.json
GRAPH_ACCENTS_FILE = "graphs.json"


def list_accent_graphs(graph_dir: Path) -> dict[str, str]:
    """Return the file name of each accent-specific graph, by normalised accent label."""
    accents = (
        read_json(graph_dir / GRAPH_ACCENTS_FILE)
        if (graph_dir / GRAPH_ACCENTS_FILE).exists()
        else []
    )
    return {
        get_label_key(accent): ACCENT_GRAPH_FILE.format(number)
        for number, accent in enumerate(accents, 1)
    }


def read_job_archives(
    directory: Path, name_pattern: str, read_value: Reader[T]
) -> Iterator[tuple[str, T]]:
    """Yield (key, value) from the archives `name_pattern` of jobs 1 to `directory`/num_jobs."""
    if not (directory / name_pattern.format(1)).exists():
        raise PyaccentError(
            f"{directory} has no {name_pattern.format(1)}. Check the order of the arguments."
        )
    num_jobs = read_text(directory / "num_jobs").strip()
    if not num_jobs.isdecimal():
        raise PyaccentError(
            f"{directory / 'num_jobs'} is not an integer. Set it to the number of "
            f"{name_pattern.format('*')} files."
        )
    for job in range(1, int(num_jobs) + 1):
        yield from read_archive(directory / name_pattern.format(job), read_value)


def write_job_archive(directory: Path, name_pattern: str, chunks: Iterable[bytes]) -> None:
    """Write `chunks` of gzipped records as the archive of job 1, and set num_jobs to 1."""
    with open(directory / name_pattern.format(1), "wb") as stream:
        stream.writelines(chunks)
    (directory / "num_jobs").write_text("1\n")


def read_transforms(directory: Path) -> dict[str, Floats]:
    """Return each speaker's (dim, dim + 1) CMLLR transform, from trans.*."""
    return dict(read_job_archives(directory, TRANSFORM_ARCHIVE, read_matrix))


def write_transforms(directory: Path, transforms: Mapping[str, Floats]) -> None:
    """Write CMLLR `transforms` to trans.1, sorted by speaker."""
    with write_table(f"ark:{directory / TRANSFORM_ARCHIVE.format(1)}") as write_record:
        for speaker in sorted(transforms):
            write_record(speaker, transforms[speaker])

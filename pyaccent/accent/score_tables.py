"""scores.ark: for each utterance, a vector with a score for each accent."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyaccent.accent.labels import read_accents, write_accents
from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError
from pyaccent.io.records import read_record
from pyaccent.io.tables import read_archive, write_archive
from pyaccent.io.text import read_json, write_json


def write_scores(
    directory: Path,
    rows: Iterable[tuple[str, Floats]],
    accents: list[str],
    system_digest: str,
    is_normalised: bool,
) -> None:
    """Write (utterance id, scores) `rows` to scores.ark, with accents.txt and scores.json."""
    with write_archive(directory / "scores.ark") as write:
        for key, scores in rows:
            write(key, scores.astype(np.float32))
    write_accents(directory, accents)
    write_json(directory / "scores.json", {"system": system_digest, "normalised": is_normalised})


@dataclass(frozen=True)
class AccentScores:
    """The scores of the same utterances under one or more systems."""

    accents: list[str]
    systems: list[str]  # the digests of the models that computed them
    values: Floats  # (utterances, systems, accents)
    is_normalised: tuple[bool, ...] = (False,)  # per system: whether it normalises its scores

    @classmethod
    def read(cls, directories: list[Path], keys: list[str]) -> AccentScores:
        """Read the utterances `keys`, in that order, from one directory per system."""
        accents = read_accents(directories[0])
        values = np.empty((len(keys), len(directories), len(accents)))
        for system_index, directory in enumerate(directories):
            if read_accents(directory) != accents:
                raise PyaccentError(
                    f"{directory} and {directories[0]} score different accents. "
                    "Train both systems on the same data."
                )
            table = dict(read_archive(directory / "scores.ark", read_record))
            for row, key in enumerate(keys):
                if key not in table or table[key].shape != (len(accents),):
                    raise PyaccentError(
                        f"{directory / 'scores.ark'}: expected {len(accents)} scores for {key}. "
                        "Score this data directory with steps/score_accents.sh."
                    )
                values[row, system_index] = table[key]
        metadata = [read_json(directory / "scores.json") for directory in directories]
        system_digests = [entry["system"] for entry in metadata]
        is_normalised = tuple(entry.get("normalised", False) for entry in metadata)
        return cls(accents, system_digests, values, is_normalised)

"""Reading and scoring with any kind of accent system: GMMs, index LMs or a linear classifier."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.index_lms import IndexLms, has_index_lms
from pyaccent.accent.linear import LINEAR_MATRIX_FILE, LinearSystem
from pyaccent.arrays import Floats
from pyaccent.frontend.features import Features
from pyaccent.runtime.jobs import Jobs

AccentSystem = AccentGmms | IndexLms | LinearSystem

_SHARD_FRAMES = 1 << 13


def read_accent_system(directory: Path) -> AccentSystem:
    """Read the trained accent system in `directory`, whichever kind it is."""
    if (directory / LINEAR_MATRIX_FILE).exists():
        return LinearSystem.read(directory)
    if has_index_lms(directory):
        return IndexLms.read(directory)
    return AccentGmms.read_classifier(directory)


def score_utterances(
    system: AccentSystem, features: Features, jobs: Jobs
) -> Iterator[tuple[str, Floats]]:
    """Yield each utterance's id and scores, (accents,), in the order of `features`."""
    score_shard = functools.partial(_score_shard, system)
    for rows in jobs.map(score_shard, features.split_into_shards(_SHARD_FRAMES), "Scoring"):
        yield from rows


def _score_shard(system: AccentSystem, features: Features) -> list[tuple[str, Floats]]:
    return [(utterance.key, system.compute_scores(frames)) for utterance, frames in features]

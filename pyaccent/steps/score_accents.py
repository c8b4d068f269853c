"""Score each utterance of a data directory under each accent."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.score_tables import write_scores
from pyaccent.accent.systems import read_accent_system, score_utterances
from pyaccent.frontend.features import Features
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def score_accents(
    data_dir: Annotated[Path, "data directory with features; embeddings for a linear classifier"],
    model_dir: Annotated[Path, "accent GMMs, index language models or a linear classifier"],
    out_dir: Annotated[Path, "output directory for scores.ark"],
    jobs: Jobs = Jobs(),
) -> None:
    """Score each utterance under each accent, and write the scores to scores.ark.

    Each entry is a vector in the order of accents.txt. For GMMs and index language models it holds
    log probabilities per frame.
    """
    system = read_accent_system(model_dir)
    features = system.validate_features(Features.open_for_accents(data_dir))
    rows = score_utterances(system, features, jobs)
    is_normalised = isinstance(system, LinearSystem)
    write_scores(out_dir, rows, system.accents, compute_digest(model_dir), is_normalised)

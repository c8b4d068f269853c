"""Tune the back end that maps accent scores to posteriors."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.backend import Backend, BackendOptions, fit_backend
from pyaccent.accent.labels import get_utterance_accent_indices, read_accents
from pyaccent.accent.score_tables import AccentScores
from pyaccent.data.directory import is_data_dir
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.log import logger
from pyaccent.runtime.step import step


@step
def train_backend(
    dev_dir: Annotated[Path, "data directory with accent labels"],
    scores_dirs: Annotated[list[Path], "each system's scores of it, from steps/score_accents.sh"],
    out_dir: Annotated[Path, "output directory for backend.json"],
    options: BackendOptions,
) -> None:
    """Tune score normalisation, fusion weights and calibration on a dev set.

    If --select keeps one system, and its scores directory is itself a data directory (`held_out`
    of steps/train_linear.sh), the back end is retuned on all of that directory's speakers.
    """
    backend = _fit_backend_on_directory(dev_dir, scores_dirs, options)
    first_system, *other_systems = np.flatnonzero(backend.weights)
    held_out_dir = scores_dirs[first_system]
    if options.select and not other_systems and is_data_dir(held_out_dir):
        retuned = _fit_backend_on_directory(held_out_dir, [held_out_dir], options)
        backend = replace(
            backend,
            weights=np.sign(backend.weights) * retuned.weights,
            threshold=retuned.threshold,
            log_priors=retuned.log_priors,
        )
        backend.deviations[first_system] = retuned.deviations[0]
        if retuned.min_scores:
            backend = backend.replace_min_score(int(first_system), retuned.min_scores[0])
    backend.write(out_dir)
    if len(scores_dirs) > 1:
        weights = backend.weights / backend.weights.sum()
        logger.info("Interpolation weights: %s.", ", ".join(f"{weight:.2f}" for weight in weights))


def _fit_backend_on_directory(
    dev_dir: Path, scores_dirs: list[Path], options: BackendOptions
) -> Backend:
    dev = read_data_dir(dev_dir)
    accent_indices = get_utterance_accent_indices(read_accents(scores_dirs[0]), dev.get_accents())
    keys = [key for key, index in accent_indices.items() if index >= 0]
    if not keys:
        raise PyaccentError(f"{dev_dir} has none of the models' accents. Check its utt2lang.")
    labels = np.array([accent_indices[key] for key in keys])
    _, speaker_ids = np.unique([dev.utt2spk[key] for key in keys], return_inverse=True)
    return fit_backend(AccentScores.read(scores_dirs, keys), labels, speaker_ids, options)

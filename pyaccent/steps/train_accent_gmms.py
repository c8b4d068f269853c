"""Train a GMM for each accent by maximum likelihood."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.accent.gmms import AccentGmms, apply_hlda
from pyaccent.accent.ml_training import GmmOptions, fit_accent_gmms
from pyaccent.accent.score_norm import write_leave_one_out_score_norm
from pyaccent.errors import PyaccentError
from pyaccent.frontend.features import Features
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_accent_gmms(
    data_dir: Annotated[Path, "training data, with features and accent labels"],
    out_dir: Annotated[Path, "output directory for the GMMs"],
    options: GmmOptions,
    jobs: Jobs = Jobs(),
    *,
    hlda_dir: Annotated[Path | None, "project the features by this directory's hlda.mat"] = None,
    shared: Annotated[bool, "train one GMM for all accents, as a tokenizer"] = False,
) -> None:
    """Train a diagonal GMM for each accent, by k-means and then EM."""
    features = Features.open_for_accents(data_dir).select_labelled()
    if hlda_dir:
        features = apply_hlda(features, hlda_dir)
    groups = features.group_by_accent()
    if len(groups) < 2:
        raise PyaccentError(f"{data_dir} has only one accent, {min(groups)}. Add another.")
    gmms = fit_accent_gmms({"the training set": features} if shared else groups, options, jobs)
    AccentGmms(list(groups), gmms, features.transform, features.frontend).write(out_dir)
    if not shared:
        write_leave_one_out_score_norm(out_dir, groups, gmms, jobs)

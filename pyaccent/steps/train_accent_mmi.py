"""Retrain the accent GMMs by maximum mutual information."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.mmi_training import MMI_PROGRESS_COLUMNS, AccentMmiOptions, run_accent_mmi
from pyaccent.accent.result_files import MMI_PROGRESS_FILE
from pyaccent.accent.score_norm import write_dev_score_norm
from pyaccent.frontend.features import Features
from pyaccent.io.text import write_tsv
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_accent_mmi(
    train_dir: Annotated[Path, "training data, with features and accent labels"],
    dev_dir: Annotated[Path, "dev data, for the logged accuracy and for score normalisation"],
    gmm_dir: Annotated[Path, "initial GMMs, from steps/train_accent_gmms.sh"],
    out_dir: Annotated[Path, "output directory for the GMMs"],
    options: AccentMmiOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Retrain accent GMMs by MMI, and log each iteration's objective and train and dev accuracy.

    The last iteration's models are kept. score_norm.json is estimated from their scores on dev.
    """
    models = AccentGmms.read_classifier(gmm_dir)
    train = models.transform_features(Features.open_for_accents(train_dir))
    groups = [group.weight_by_speaker() for group in models.group_training_features(train).values()]
    dev = models.validate_features(Features.open_for_accents(dev_dir)).select_labelled()
    result = run_accent_mmi(models, groups, dev, options, jobs)
    result.models.write(out_dir)
    write_dev_score_norm(out_dir, models.accents, dev, result.dev_scores, groups)
    write_tsv(out_dir / MMI_PROGRESS_FILE, MMI_PROGRESS_COLUMNS, result.progress_rows)

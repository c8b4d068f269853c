"""Estimate the HLDA transform of the accent GMMs' features."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.gmms import AccentGmms, write_hlda_transform
from pyaccent.accent.hlda import HldaOptions, accumulate_hlda_stats
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.frontend.features import Features
from pyaccent.io.text import write_json
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step
from pyaccent.transform.hlda import estimate_hlda


@step
def train_hlda(
    data_dir: Annotated[Path, "training data, with features and accent labels"],
    gmm_dir: Annotated[Path, "accent GMMs trained on it, from steps/train_accent_gmms.sh"],
    out_dir: Annotated[Path, "output directory for hlda.mat"],
    options: HldaOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Estimate hlda.mat by maximum likelihood, with every accent's Gaussians as the classes.

    Each frame is assigned to the best Gaussian of its accent's GMM. If the GMMs have more than
    256 Gaussians, temporary GMMs of that order are trained and used instead.
    """
    models = AccentGmms.read_classifier(gmm_dir)
    features = models.validate_features(Features.open_for_accents(data_dir))
    if options.dim > features.dim:
        raise UsageError(f"cannot keep {options.dim} of {features.dim} dimensions. Lower --dim.")
    stats = accumulate_hlda_stats(models, features, jobs)
    try:
        transform, log_likelihoods = estimate_hlda(
            stats, options.dim, options.iters, options.smoothing
        )
    except np.linalg.LinAlgError:
        raise PyaccentError(
            f"the features in {data_dir} have a singular covariance: some dimensions are constant "
            "or repeat others. Remove those, or add speech."
        ) from None
    for iteration, log_likelihood in enumerate(log_likelihoods, 1):
        logger.debug("HLDA iteration %d: log-likelihood %.4f per frame", iteration, log_likelihood)
    write_hlda_transform(out_dir, transform)
    if features.frontend:
        write_json(out_dir / "frontend.json", features.frontend)
    logger.info("Estimated HLDA from %d to %d dimensions.", features.dim, options.dim)

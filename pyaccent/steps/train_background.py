"""Train the PCA projection and background model for supervectors."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.accent.supervector import PCA_FILE, BackgroundOptions, fit_background_model
from pyaccent.accent.ubm import UBM_FILE
from pyaccent.errors import PyaccentError
from pyaccent.frontend.feature_types import get_static_dim
from pyaccent.frontend.features import Features
from pyaccent.gmm.files import encode_gmm
from pyaccent.io.tables import write_matrix
from pyaccent.io.text import write_json
from pyaccent.log import logger
from pyaccent.runtime.step import step


@step
def train_background(
    data_dir: Annotated[Path, "data directory with the features of steps/make_accent_feats.sh"],
    out_dir: Annotated[Path, "output directory for the extractor"],
    options: BackgroundOptions,
) -> None:
    """Train the universal background model (UBM) for steps/make_embeddings.sh's supervectors.

    It uses no labels.
    """
    features = Features.open_for_accents(data_dir)
    if not features.frontend or features.delta_order:
        raise PyaccentError(f"{data_dir} needs the features of steps/make_accent_feats.sh.")
    ubm, projection = fit_background_model(features, get_static_dim(features.frontend), options)
    (out_dir / UBM_FILE).write_bytes(encode_gmm(ubm))
    write_matrix(out_dir / PCA_FILE, projection)
    write_json(out_dir / "frontend.json", features.frontend)
    logger.info("Trained a background model of %d Gaussians.", ubm.num_gaussians)

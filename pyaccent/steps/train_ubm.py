"""Train the gender-dependent GMM-UBM accent classifier."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.accent.ml_training import fit_accent_gmms
from pyaccent.accent.ubm import UBM_FILE, UbmOptions, adapt_ubm_to_accents
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.frontend.features import Features
from pyaccent.gmm.files import encode_gmm
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_ubm(
    data_dir: Annotated[Path, "training data, with features, accent labels and spk2gender"],
    out_dir: Annotated[Path, "output directory for the GMMs"],
    options: UbmOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Train a universal background model (UBM), and MAP-adapt it to each accent and gender.

    An accent whose speakers all have one gender uses that gender's GMM for both.
    """
    features = Features.open_for_accents(data_dir).select_labelled().weight_by_speaker()
    genders = read_data_dir(data_dir).get_table("spk2gender")
    accents = list(features.group_by_accent())
    if len(accents) < 2:
        raise PyaccentError(f"{data_dir} has only one accent, {accents[0]}. Add another.")
    if not genders.keys() >= features.group_by_speaker().keys():
        raise PyaccentError(
            f"{data_dir}/spk2gender does not cover every speaker. Complete it with "
            "steps/label_groups.sh."
        )
    (ubm,) = fit_accent_gmms({"the training set": features}, options.gmm, jobs)
    adapt_ubm_to_accents(ubm, features, genders, options.tau, jobs).write(out_dir)
    (out_dir / UBM_FILE).write_bytes(encode_gmm(ubm))

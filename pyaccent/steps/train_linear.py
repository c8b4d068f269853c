"""Train a linear accent classifier on embeddings."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.accent.embeddings import read_extractor
from pyaccent.accent.linear import (
    HELD_OUT_DIRECTORY,
    LinearOptions,
    LinearSystem,
    fit_linear_classifier,
    require_embeddings,
)
from pyaccent.accent.score_tables import write_scores
from pyaccent.data.directory import merge_data_dirs
from pyaccent.data.splits import get_speaker_folds
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.frontend.features import Features
from pyaccent.io.text import write_json
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import copy_output, step


@step
def train_linear(
    extractor_dir: Annotated[Path, "the extractor that made the embeddings"],
    data_dirs: Annotated[list[Path], "data directories of embeddings, such as train and dev"],
    out_dir: Annotated[Path, "output directory for the classifier"],
    options: LinearOptions,
    jobs: Jobs = Jobs(),
    *,
    crops: Annotated[Path | None, "embedded crops; those of other speakers are ignored"] = None,
    regions: Annotated[bool, "use spk2region, if it exists, as the labels"] = False,
) -> None:
    """Train a ridge classifier on embeddings, and calibrate it by cross-validation over speakers.

    `held_out` is a data directory of all the utterances, with scores.ark from classifiers that
    were trained without their speakers. Tune a back end or a fusion on that.
    """
    data = merge_data_dirs([read_data_dir(data_dir) for data_dir in data_dirs])
    extractor_digest = compute_digest(extractor_dir)
    datasets = [data, read_data_dir(crops)] if crops else [data]
    if regions:
        datasets = [dataset.replace_accents(dataset.get_regions()) for dataset in datasets]
        data = datasets[0]
    feature_sets = [
        Features.from_data_dir(dataset, "steps/make_embeddings.sh") for dataset in datasets
    ]
    features = feature_sets[0]
    folds = get_speaker_folds(data)
    accents = list(features.group_by_accent())
    if len(accents) < 2:
        raise PyaccentError(f"{data.path} has only one accent, {accents[0]}. Add another.")
    for feature_set in feature_sets:
        require_embeddings(feature_set, extractor_digest, extractor_dir)
    crop_features = feature_sets[1] if crops else None
    extractor = read_extractor(extractor_dir)
    penalty = options.penalty or extractor.default_penalty
    fit = fit_linear_classifier(
        features, crop_features, folds, extractor, penalty, jobs.nj, out_dir
    )

    LinearSystem(
        out_dir,
        accents,
        fit.matrix,
        fit.half_weight_frames,
        extractor_digest,
        fit.moments,
        cosine_scorer=fit.cosine_scorer,
    ).write(out_dir)
    frontend_description = dict(features.frontend or {})
    del frontend_description["extractor"]
    write_json(out_dir / "frontend.json", frontend_description)
    copy_output(extractor_dir, out_dir / "extractor")
    held_out_dir = out_dir / HELD_OUT_DIRECTORY
    held_out_dir.mkdir()
    data.write(held_out_dir)
    keys = [utterance.key for utterance in features.utterances]
    rows = zip(keys, fit.held_out_scores, strict=True)
    write_scores(held_out_dir, rows, accents, compute_digest(out_dir), is_normalised=True)

"""Apply a back end to accent scores, and write posteriors and predictions."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.backend import Backend
from pyaccent.accent.labels import get_utterance_accent_indices, write_accents
from pyaccent.accent.score_tables import AccentScores
from pyaccent.data.ids import escape_id
from pyaccent.data.validation import read_data_dir
from pyaccent.io.atomic import get_final_path
from pyaccent.io.tables import write_archive
from pyaccent.io.text import write_json, write_text_table
from pyaccent.log import logger
from pyaccent.metrics.classification import compute_accuracies
from pyaccent.runtime.step import step


@step
def decide_accents(
    data_dir: Annotated[Path, "data directory to classify"],
    backend_dir: Annotated[Path, "from steps/train_backend.sh"],
    scores_dirs: Annotated[list[Path], "each system's scores of the data, in the back end's order"],
    out_dir: Annotated[Path, "output directory for the predictions"],
) -> None:
    """Write each utterance's posteriors to posteriors.ark, and its accent or `unknown` to `hyp`.

    `ref` has the true accents, if known. For a single system, `hyp_raw` has the decisions of the
    paper's rule, the highest raw score.
    """
    data = read_data_dir(data_dir)
    backend = Backend.read(backend_dir)
    keys = sorted(data.utt2spk)
    scores = AccentScores.read(scores_dirs, keys)
    backend.require_systems(scores.systems, scores_dirs)
    posteriors = backend.compute_posteriors(scores.values)
    with write_archive(out_dir / "posteriors.ark") as write:
        for key, row in zip(keys, posteriors, strict=True):
            write(key, row.astype(np.float32))
    hypotheses = {
        key: backend.choose_accent(row) for key, row in zip(keys, scores.values, strict=True)
    }
    write_text_table(out_dir / "hyp", {key: escape_id(label) for key, label in hypotheses.items()})
    if len(scores_dirs) == 1:
        raw_labels = [
            escape_id(backend.accents[best]) for best in scores.values[:, 0].argmax(axis=1)
        ]
        write_text_table(out_dir / "hyp_raw", dict(zip(keys, raw_labels, strict=True)))

    labels = data.get_accents()
    references = {  # in the model's spelling, where it has the accent
        key: backend.accents[index] if index >= 0 else labels[key]
        for key, index in get_utterance_accent_indices(backend.accents, labels).items()
    }
    write_text_table(out_dir / "ref", {key: escape_id(label) for key, label in references.items()})
    write_text_table(out_dir / "utt2spk", data.utt2spk)
    write_text_table(out_dir / "spk2gender", data.get_table("spk2gender"))
    write_accents(out_dir, backend.accents)
    if "corpus" in data.metadata:
        write_json(out_dir / "corpus.json", data.metadata["corpus"])
    if labels:
        top_indices = dict(zip(keys, posteriors.argmax(axis=1), strict=True))
        is_correct = np.array(
            [backend.accents[top_indices[key]] == label for key, label in references.items()]
        )
        _, class_ids = np.unique(list(references.values()), return_inverse=True)
        speakers = [data.utt2spk[key] for key in references]
        accuracy, balanced_accuracy = compute_accuracies(class_ids, is_correct, speakers)
        short_path = os.path.join(*get_final_path(out_dir).parts[-2:])
        logger.info(
            "%s: accuracy %.1f%%, balanced %.1f%%.", short_path, accuracy, balanced_accuracy
        )

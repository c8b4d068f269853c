"""The `pyaccent train` command."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pyaccent.io.text import format_tsv_row
from pyaccent.log import logger
from pyaccent.report.classifier_results import (
    ACCENT_RESULT_COLUMNS,
    ClassifierResult,
)
from pyaccent.runtime.jobs import Jobs
from pyaccent.training import (
    ClassifierMethod,
    TrainOptions,
)
from pyaccent.training_run import run_training

LabelledCorpus = Annotated[
    Path, "directory tree, table or Kaldi data directory with accent labels; see docs/corpora.md"
]


def train(
    corpus_path: LabelledCorpus,
    model_dir: Annotated[Path, "output directory for the model"],
    options: TrainOptions,
    jobs: Jobs,
    *,
    method: Annotated[ClassifierMethod, "type of classifier"] = "auto",
    predictions: Annotated[
        Path | None, "output file for the held-out predictions; default: MODEL_DIR.predictions.tsv"
    ] = None,
    work_dir: Annotated[
        Path | None,
        "keep intermediate files here, and reuse them in a later run; default: a temporary "
        "directory",
    ] = None,
) -> None:
    """Train an accent classifier on labelled recordings, and print its held-out accuracy.

    The simplest corpus is a directory tree of the form CORPUS/ACCENT/SPEAKER/*.wav, or a CSV or TSV
    table with the columns path, accent and speaker. Use the model with `pyaccent classify`.

    Methods, and the options that apply only to them:
      encoder      linear classifier on a pretrained encoder's layers, such as Whisper's, which is
                   downloaded once; the default, also called auto (--encoder, --encoder-layers)
      supervector  linear classifier on GMM supervectors; needs no download (--supervector-*)
      gmm          MMI-trained GMMs with HLDA, fused with n-gram models of Gaussian indices
                   (--gmm-*, --hlda-*, --mmi-*, --gt-*)
      ubm          a GMM per accent, MAP-adapted from a universal background model (--ubm-*)

    Accuracy is always measured on speakers that are not in the training data. The encoder and
    supervector methods cross-validate over speakers, and then train the final model on all of them.
    With --fold, with a corpus that defines a test set, or with another method, one test set is held
    out instead.

    Examples:
      pyaccent train recordings/ my_model
      pyaccent train --method supervector --work-dir work corpus.csv my_model
    """
    training = run_training(corpus_path, model_dir, method, options, jobs, predictions, work_dir)
    _print_rows(training.rows)
    result = training.evaluation
    logger.info(
        "Balanced accuracy on held-out speakers: %.1f%% (95%% interval %.1f to %.1f); chance is "
        "%.1f%%.\nWith 'unknown' as an error, it is %.1f%%.\n"
        "Their predictions are in %s, and the model is in %s.",
        result.balanced_accuracy,
        *result.balanced_interval,
        result.chance_accuracy,
        training.rows[-1].evaluation_with_unknown.balanced_accuracy,
        training.predictions_path,
        model_dir,
    )


def _print_rows(rows: Sequence[ClassifierResult]) -> None:
    """Print `rows` as TSV, under a header."""
    print(format_tsv_row(ACCENT_RESULT_COLUMNS))
    for row in rows:
        print(format_tsv_row(row.compute_column_values().values()))

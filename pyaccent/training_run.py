"""One run of `pyaccent train`: the checks of its paths, its work directory and its results."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

from pyaccent.data.directory import DataDir
from pyaccent.data.ids import unescape_id
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.extras import import_extra
from pyaccent.inference.classifier import AccentModel
from pyaccent.io.atomic import is_pyaccent_output, require_replaceable, try_lock_file
from pyaccent.io.outputs import (
    is_inside,
    require_model_directory,
    require_writable_directory,
    require_writable_file,
)
from pyaccent.io.text import format_tsv_row, write_tsv
from pyaccent.log import logger
from pyaccent.metrics.classification import Evaluation, LabelledDecision
from pyaccent.report.classifier_results import (
    ClassifierResult,
    read_classifier_results,
)
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.staleness import STEP_RECORD_FILE
from pyaccent.steps.export_accent_model import export_accent_model
from pyaccent.training import (
    GROUP_DIRECTORIES,
    STEP_DIRECTORIES,
    ClassifierMethod,
    TrainOptions,
    train_classifier,
)

PREDICTION_COLUMNS = "recording", "speaker", "true_accent", "accent", "probability", "audio"


@dataclass(frozen=True)
class TrainingResult:
    """A trained classifier's directory, and its accuracy on held-out speakers."""

    model_dir: Path
    predictions_path: Path  # `decisions` as a TSV file
    rows: Sequence[ClassifierResult]  # of any dev set, and last of the test set or all folds

    @property
    def evaluation(self) -> Evaluation:
        """The accuracies, intervals and confusions on held-out speakers, before `unknown`."""
        return self.rows[-1].evaluation

    @property
    def decisions(self) -> Sequence[LabelledDecision]:
        """The true and predicted accent of each held-out utterance."""
        return self.rows[-1].decisions

    def load_classifier(self) -> AccentModel:
        """Load the trained model."""
        return AccentModel.read(self.model_dir)


def run_training(
    corpus_path: Path,
    model_dir: Path,
    method: ClassifierMethod,
    options: TrainOptions,
    jobs: Jobs,
    predictions: Path | None = None,
    work_dir: Path | None = None,
) -> TrainingResult:
    """Check the output paths, train a classifier, and write its held-out `predictions`.

    Without `work_dir`, the steps run in a temporary directory.
    """
    if method not in get_args(ClassifierMethod):
        choices = ", ".join(get_args(ClassifierMethod))
        raise UsageError(f"the method is '{method}'; give one of {choices}.")
    predictions_path = predictions or Path(f"{os.path.abspath(model_dir)}.predictions.tsv")
    if predictions and not predictions.parent.is_dir():
        raise PyaccentError(
            f"cannot write {predictions}: its directory does not exist. Create it first."
        )
    input_paths = [corpus_path]
    if os.path.isdir(options.encoder):
        input_paths.append(Path(options.encoder))
    require_model_directory(model_dir, export_accent_model.__name__, input_paths)
    _check_predictions_path(predictions_path, model_dir, corpus_path)
    if work_dir:
        _check_work_dir(work_dir, model_dir, predictions_path, input_paths)
    if method == "gmm":
        import_extra("kenlm")  # fail now, since only the last step imports it

    work_dir_context = _lock_work_dir(work_dir) if work_dir else _make_temporary_work_dir()
    with work_dir_context as locked_dir:
        decision_dirs = train_classifier(corpus_path, model_dir, locked_dir, method, options, jobs)
        rows = read_classifier_results(decision_dirs)
        _write_predictions(predictions_path, rows[-1], read_data_dir(locked_dir / "all"))
    return TrainingResult(model_dir, predictions_path, rows)


def _check_predictions_path(path: Path, model_dir: Path, corpus_path: Path) -> None:
    """Raise unless `path` is new, empty or earlier predictions, so that no input is replaced."""
    require_writable_file(path)
    remedy = "Name another file with --predictions."
    if is_inside(path, model_dir) or is_inside(model_dir, path):
        raise PyaccentError(
            f"{path} overlaps the model directory {model_dir}, which must not name speakers. "
            + remedy
        )
    if not path.is_file():
        return
    if corpus_path.exists() and path.samefile(corpus_path):
        raise PyaccentError(f"{path} is an input too: it is the corpus table. {remedy}")
    header = format_tsv_row(PREDICTION_COLUMNS).encode()
    with open(path, "rb") as stream:
        if stream.read(len(header)) not in (b"", header):
            raise PyaccentError(f"{path} exists and is not a table of predictions. {remedy}")


def _check_work_dir(
    work_dir: Path, model_dir: Path, predictions_path: Path, input_paths: list[Path]
) -> None:
    """Raise if the steps' directories would collide with an input, an output or a user's files."""
    require_writable_directory(work_dir)
    remedy = "Give another --work-dir."
    for path in (model_dir, predictions_path):
        if is_inside(work_dir, path):
            raise PyaccentError(f"--work-dir {work_dir} is inside the output {path}. {remedy}")
    resolved_work_dir = os.path.realpath(work_dir)
    for path in (*input_paths, model_dir, predictions_path):
        relative_parts = Path(os.path.relpath(os.path.realpath(path), resolved_work_dir)).parts
        if not relative_parts:
            raise PyaccentError(f"--work-dir {work_dir} is an input too. {remedy}")
        top_name = relative_parts[0]
        if any(fnmatchcase(top_name, name) for name in STEP_DIRECTORIES + GROUP_DIRECTORIES):
            raise PyaccentError(
                f"training writes to {work_dir / top_name}, which overlaps {path}. {remedy}"
            )
    for name in STEP_DIRECTORIES:
        if not is_pyaccent_output(work_dir / name):
            require_replaceable(work_dir / name, step_name="")


@contextmanager
def _lock_work_dir(work_dir: Path) -> Iterator[Path]:
    """Hold the lock that run.sh takes on the directories that it writes."""
    work_dir.mkdir(parents=True, exist_ok=True)
    with open(work_dir / ".lock", "ab") as lock_file:
        if not try_lock_file(lock_file.fileno()):
            raise PyaccentError(
                f"another run is working in {work_dir}. Wait for it, or give this one its own "
                "--work-dir."
            )
        yield work_dir


@contextmanager
def _make_temporary_work_dir() -> Iterator[Path]:
    """Yield a locked temporary directory. It is kept only on a failure after a finished step."""
    work_dir = Path(tempfile.mkdtemp(prefix="pyaccent-"))
    try:
        with _lock_work_dir(work_dir):
            yield work_dir
    except BaseException:
        if any(work_dir.glob(f"*/{STEP_RECORD_FILE}")):
            logger.info(
                "The finished steps and the logs are kept in %s. Delete it, or resume with: "
                "--work-dir %s",
                work_dir,
                shlex.quote(str(work_dir)),
            )
        else:
            shutil.rmtree(work_dir)
        raise
    shutil.rmtree(work_dir)


def _write_predictions(path: Path, test_row: ClassifierResult, data: DataDir) -> None:
    """Write a TSV row of PREDICTION_COLUMNS for each utterance that `test_row` scored."""
    rows = (
        (
            unescape_id(decision.utterance_id),
            unescape_id(decision.speaker),
            decision.true_label,
            decision.predicted_label,
            f"{decision.top_posterior:.4f}",
            data.get_table("wav.scp")[data.get_recording_id(decision.utterance_id)],
        )
        for decision in test_row.decisions
    )
    write_tsv(path, PREDICTION_COLUMNS, rows)

"""Export a back end and its systems as a self-contained accent classifier."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.audit import collect_fingerprints
from pyaccent.accent.backend import Backend
from pyaccent.accent.linear import HELD_OUT_DIRECTORY, LINEAR_MATRIX_FILE, LinearSystem
from pyaccent.accent.result_files import AUDIT_FILE
from pyaccent.accent.ubm import UBM_FILE
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.frontend.description import is_made_by_kaldi, read_training_description
from pyaccent.inference.classifier import CLASSIFIER_FORMAT_VERSION, FINGERPRINTS_FILE
from pyaccent.io.description import write_description
from pyaccent.io.text import read_json, write_text_table
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import copy_output, export_step
from pyaccent.version import VERSION


@export_step
def export_accent_model(
    train_dir: Annotated[Path, "the systems' training data, whose audio is fingerprinted"],
    dev_dir: Annotated[Path, "the back end's dev data, whose audio is fingerprinted"],
    backend_dir: Annotated[Path, "from steps/train_backend.sh"],
    system_dirs: Annotated[list[Path], "the trained systems, in the back end's order"],
    out_dir: Annotated[Path, "output model directory"],
    jobs: Jobs = Jobs(),
    *,
    partitioner: Annotated[Path | None, "partitioner to include, for classify --by-speaker"] = None,
    audit: Annotated[
        Path | None, "output of steps/audit_corpus.sh, for its fingerprints and speech threshold"
    ] = None,
) -> None:
    """Export a back end and its systems as a model for pyaccent classify.

    A system whose weight was tuned to zero is omitted.
    """
    backend = Backend.read(backend_dir)
    backend.require_systems([compute_digest(directory) for directory in system_dirs], system_dirs)
    used_indices = np.flatnonzero(backend.weights).tolist()
    used_dirs = [system_dirs[index] for index in used_indices]
    frontend = read_training_description(used_dirs[0])
    if not frontend or is_made_by_kaldi(frontend):
        raise PyaccentError(
            f"{used_dirs[0]} was trained on features that pyaccent did not make, so it cannot "
            "start from audio. Use steps/score_accents.sh, or steps/make_accent_feats.sh first."
        )
    backend.select_systems(used_indices).write(out_dir)
    shutil.copyfile(used_dirs[0] / "frontend.json", out_dir / "frontend.json")
    for index, system_dir in enumerate(used_dirs):
        copy_output(system_dir, out_dir / f"system{index}", exclude=HELD_OUT_DIRECTORY)
    if partitioner:
        copy_output(partitioner, out_dir / "partitioner")

    datasets = [read_data_dir(train_dir), read_data_dir(dev_dir)]
    audited = read_data_dir(audit).get_table("utt2print") if audit else {}
    fingerprints: set[str] = set()
    for data in datasets:
        fingerprints |= collect_fingerprints(data, audited, jobs)
    write_text_table(out_dir / FINGERPRINTS_FILE, dict.fromkeys(fingerprints, ""))
    description = {
        "format_version": CLASSIFIER_FORMAT_VERSION,
        "task": "accent",
        "method": "+".join(dict.fromkeys(map(_detect_method, used_dirs))),
        "made_by": f"pyaccent {VERSION}",
        "corpus": datasets[0].metadata.get("corpus", {}),
        "speech_leniency": read_json(audit / AUDIT_FILE)["leniency"] if audit else None,
    }
    write_description(out_dir, description)


def _detect_method(directory: Path) -> str:
    """Return the `method` of model.json for the system in `directory`."""
    if (directory / LINEAR_MATRIX_FILE).exists():
        return LinearSystem.read(directory).extractor.method
    return "ubm" if (directory / UBM_FILE).exists() else "gmm"

"""Add the accents' adapters to the pooled Whisper model, if that lowers the dev WER."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.adaptation.accents import read_gaining_adapters
from pyaccent.data.ids import get_label_key
from pyaccent.data.validation import read_data_dir
from pyaccent.inference.classifier import ID_HASHES_FILE, AccentModel
from pyaccent.inference.whisper import WhisperModel
from pyaccent.inference.whisper_candidates import (
    HYPOTHESES_FILE,
    MODEL_DIRECTORY,
    compare_with_candidate,
    transcribe_dev_set,
)
from pyaccent.inference.whisper_files import CLASSIFIER_DIRECTORY, WhisperDescription
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import copy_output, step


@step
def select_accent_adapters(
    pooled_dir: Annotated[Path, "output of steps/merge_whisper_adapter.sh"],
    adapters_dir: Annotated[Path, "output of steps/train_accent_adapters.sh"],
    dev_dir: Annotated[Path, "the dev data directory that the pooled model transcribed"],
    out_dir: Annotated[Path, "output directory; the model is in its model/"],
    jobs: Jobs = Jobs(),
    *,
    accent_model: Annotated[Path | None, "classifier that chooses each speaker's adapter"] = None,
) -> None:
    """Add the adapters that gained, if they also lower the dev WER with identified accents.

    Otherwise the output is the pooled model.
    """
    copy_output(pooled_dir, out_dir)
    paths_by_accent = read_gaining_adapters(adapters_dir)
    if not paths_by_accent:
        return
    known_accents = AccentModel.read(accent_model).accents if accent_model else []
    labels = {get_label_key(accent): accent for accent in known_accents}
    model_dir = out_dir / MODEL_DIRECTORY
    description = WhisperDescription.read(model_dir)
    accent_adapters = {}
    for accent, path in paths_by_accent.items():
        if label := labels.get(get_label_key(accent)):
            accent_adapters[label] = f"adapters/{path.name}"
            (model_dir / "adapters").mkdir(exist_ok=True)
            shutil.copyfile(path, model_dir / accent_adapters[label])
        else:
            logger.warning("--accent-model has no label %s, so its adapter is not used.", accent)
    if not (accent_model and accent_adapters):
        return
    copy_output(accent_model, model_dir / CLASSIFIER_DIRECTORY, exclude=ID_HASHES_FILE)
    (model_dir / "model.json").unlink()
    replace(description, accent_adapters=accent_adapters).write(model_dir)

    dev_data = read_data_dir(dev_dir)
    model = WhisperModel(str(model_dir))
    hypotheses = transcribe_dev_set(model, dev_data, out_dir / HYPOTHESES_FILE, jobs.nj)
    comparison = compare_with_candidate(hypotheses, pooled_dir, dev_data)
    if comparison.is_gain():
        logger.info("With identified accents, their adapters are kept: %s.", comparison)
        return
    logger.info("With identified accents, their adapters do not gain (%s).", comparison)
    shutil.rmtree(model_dir)
    copy_output(pooled_dir, out_dir)

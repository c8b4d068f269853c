"""Merge an adapter into Whisper's weights, if that lowers the dev WER."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.adaptation.options import ADAPTED_PADDING_RUN_FRAMES
from pyaccent.data.validation import read_data_dir
from pyaccent.inference.whisper import WhisperModel
from pyaccent.inference.whisper_candidates import (
    HYPOTHESES_FILE,
    MAX_POOLED_P_VALUE,
    MODEL_DIRECTORY,
    compare_with_candidate,
    extend_fingerprints,
    transcribe_dev_set,
)
from pyaccent.inference.whisper_files import WhisperDescription, write_checkpoint
from pyaccent.log import logger
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.lora import ADAPTER_FILE
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import copy_output, step


@step
def merge_whisper_adapter(
    base_dir: Annotated[Path, "output of steps/prepare_whisper_model.sh"],
    adapter_dir: Annotated[Path, "output of steps/train_whisper_adapter.sh"],
    train_dir: Annotated[Path, "training data, fingerprinted so that evaluate excludes it"],
    dev_dir: Annotated[Path, "the dev data directory that the base model transcribed"],
    out_dir: Annotated[Path, "output directory; the model is in its model/"],
    jobs: Jobs = Jobs(),
) -> None:
    """Merge an adapter into Whisper's weights if that lowers the dev WER, or else keep the base."""
    base_model_dir = base_dir / MODEL_DIRECTORY
    model_dir = out_dir / MODEL_DIRECTORY
    train_data = read_data_dir(train_dir)
    write_checkpoint(Checkpoint(base_model_dir, adapter_dir / ADAPTER_FILE), model_dir)
    extend_fingerprints(base_model_dir, train_data, model_dir, jobs)
    description = replace(
        WhisperDescription.read(base_model_dir),
        is_adapted=True,
        padding_run_frames=ADAPTED_PADDING_RUN_FRAMES,
        corpus=train_data.metadata.get("corpus", {}),
    )
    description.write(model_dir)

    dev_data = read_data_dir(dev_dir)
    model = WhisperModel(str(model_dir))
    hypotheses = transcribe_dev_set(model, dev_data, out_dir / HYPOTHESES_FILE, jobs.nj)
    comparison = compare_with_candidate(hypotheses, base_dir, dev_data)
    if comparison.is_gain(MAX_POOLED_P_VALUE):
        logger.info("The pooled adapter is kept: %s.", comparison)
        return
    logger.warning(
        "the adapter is not clearly better than %s (%s), so it is not used.",
        description.base_model,
        comparison,
    )
    shutil.rmtree(model_dir)
    copy_output(base_dir, out_dir)

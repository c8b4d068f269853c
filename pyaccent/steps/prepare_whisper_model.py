"""Store the Whisper model that adaptation starts from, with its dev hypotheses."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.inference.whisper import WhisperModel
from pyaccent.inference.whisper_candidates import (
    HYPOTHESES_FILE,
    MODEL_DIRECTORY,
    extend_fingerprints,
    transcribe_dev_set,
)
from pyaccent.inference.whisper_files import WhisperDescription, write_checkpoint
from pyaccent.log import logger
from pyaccent.neural.checkpoint import Checkpoint, fetch_checkpoint, get_public_model_name
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


def prepare_whisper_model(
    name: Annotated[str, "Hugging Face id or directory of a Whisper model"],
    dev_dir: Annotated[Path, "dev data directory, with audio and transcripts"],
    out_dir: Annotated[Path, "output directory; the model is in its model/"],
    jobs: Jobs = Jobs(),
) -> None:
    """Store the Whisper model that adaptation starts from, and transcribe the dev set with it."""
    source = fetch_checkpoint(name)
    store_whisper_model(source, dev_dir, out_dir, jobs, name=get_public_model_name(name))


@step
def store_whisper_model(
    source: Path, dev_dir: Path, out_dir: Path, jobs: Jobs, *, name: str
) -> None:
    """Copy the checkpoint in `source`. This is the cached part of prepare_whisper_model."""
    dev_data = read_data_dir(dev_dir)
    if "text" not in dev_data.tables:
        raise PyaccentError(f"{dev_dir} has no transcripts. Add the file `text`.")
    description = WhisperDescription.read(source)
    if description.accent_adapters:
        raise PyaccentError(
            f"{name} has an adapter for each of several accents, which cannot be adapted again. "
            f"Adapt {description.base_model} to both corpora together."
        )
    model_dir = out_dir / MODEL_DIRECTORY
    write_checkpoint(Checkpoint(source), model_dir)
    extend_fingerprints(source, dev_data, model_dir, jobs)
    replace(description, base_model=name, is_adapted=False).write(model_dir)
    logger.info("Transcribing the dev set with %s.", name)
    transcribe_dev_set(WhisperModel(str(model_dir)), dev_data, out_dir / HYPOTHESES_FILE, jobs.nj)

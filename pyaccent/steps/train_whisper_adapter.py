"""Train one LoRA adapter for Whisper on the speech of all accents."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.adaptation.corpus import load_utterances, read_targets
from pyaccent.adaptation.options import LoraOptions
from pyaccent.data.validation import read_data_dir
from pyaccent.extras import import_torch
from pyaccent.inference.whisper_candidates import MODEL_DIRECTORY
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.lora import ADAPTER_FILE, write_adapter
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_whisper_adapter(
    base_dir: Annotated[Path, "output of steps/prepare_whisper_model.sh"],
    data_dir: Annotated[Path, "training data directory"],
    targets_dir: Annotated[Path, "output of steps/make_whisper_targets.sh"],
    out_dir: Annotated[Path, "output directory, for adapter.safetensors"],
    options: LoraOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Train one LoRA adapter for Whisper on the speech of all accents. It needs PyTorch."""
    import_torch()
    from pyaccent.adaptation.training import train_adapter

    model_dir = base_dir / MODEL_DIRECTORY
    utterances = [*load_utterances(read_targets(targets_dir), read_data_dir(data_dir), model_dir)]
    adapter = train_adapter(Checkpoint(model_dir), utterances, options, jobs.nj)
    write_adapter(out_dir / ADAPTER_FILE, adapter)

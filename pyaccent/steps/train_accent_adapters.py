"""Train a LoRA adapter for each accent, on top of the pooled Whisper model."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.adaptation.accents import (
    AccentAdapter,
    AccentAdapterOptions,
    get_region_labels,
    write_accent_table,
)
from pyaccent.adaptation.corpus import load_utterances, read_targets, sum_target_seconds
from pyaccent.adaptation.options import LoraOptions
from pyaccent.data.directory import DataDir
from pyaccent.data.validation import read_data_dir
from pyaccent.extras import import_torch
from pyaccent.inference.whisper import WhisperModel
from pyaccent.inference.whisper_candidates import (
    MODEL_DIRECTORY,
    compare_with_candidate,
    transcribe_dev_set,
)
from pyaccent.inference.whisper_files import WhisperDescription
from pyaccent.log import logger
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.lora import write_adapter
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_accent_adapters(
    pooled_dir: Annotated[Path, "output of steps/merge_whisper_adapter.sh"],
    train_dir: Annotated[Path, "training data directory, with accents or regions"],
    targets_dir: Annotated[Path, "output of steps/make_whisper_targets.sh"],
    dev_dir: Annotated[Path, "the dev data directory that the pooled model transcribed"],
    out_dir: Annotated[Path, "output directory, for the adapters and accents.tsv"],
    options: AccentAdapterOptions,
    lora: LoraOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Train an adapter for each accent, and test it on that accent's dev speakers.

    As in MAP, an adapter from n minutes of speech is scaled by n / (n + tau), so it stays near the
    pooled model. None is trained if the corpus has one accent, or if pooled adaptation failed.
    """
    import_torch()
    from pyaccent.adaptation.training import train_adapter

    model_dir = pooled_dir / MODEL_DIRECTORY
    targets = read_targets(targets_dir)
    train_sets = _split_by_accent(read_data_dir(train_dir))
    dev_sets = _split_by_accent(read_data_dir(dev_dir))
    is_applicable = len(train_sets) > 1 and WhisperDescription.read(model_dir).is_adapted
    rows: list[AccentAdapter] = []
    for accent, train_data in train_sets.items() if is_applicable else ():
        minutes = sum_target_seconds(targets, train_data) / 60
        if minutes < options.min_minutes or accent not in dev_sets:
            logger.info("%s has too little training or dev speech for its own adapter.", accent)
            continue
        logger.info("Adapting to %s, on %.1f minutes of speech.", accent, minutes)
        utterances = [*load_utterances(targets, train_data, model_dir)]
        accent_options = options.get_lora_options(lora, minutes)
        adapter = train_adapter(Checkpoint(model_dir), utterances, accent_options, jobs.nj)
        path = out_dir / f"{len(rows)}.safetensors"
        write_adapter(path, adapter)
        model = WhisperModel(str(model_dir), adapter_path=path)
        hypotheses = transcribe_dev_set(model, dev_sets[accent], path.with_suffix(".txt"), jobs.nj)
        comparison = compare_with_candidate(hypotheses, pooled_dir, dev_sets[accent])
        outcome = "beats" if comparison.is_gain() else "does not beat"
        logger.info("The adapter of %s %s the pooled one: %s.", accent, outcome, comparison)
        rows.append(
            AccentAdapter(
                accent, path.name, comparison.baseline_wer, comparison.wer, comparison.is_gain()
            )
        )
    write_accent_table(out_dir, rows)


def _split_by_accent(data: DataDir) -> dict[str, DataDir]:
    labels = get_region_labels(data)
    return {
        accent: data.select_utterances(key for key, label in labels.items() if label == accent)
        for accent in sorted(set(labels.values()))
    }

"""The step that trains a system by lattice-based maximum mutual information."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.mmi_training import (
    LatticeMmiOptions,
    train_group_models_by_mmi,
    write_mmi_objectives,
)
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_mmi(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    model_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    denlats_dir: Annotated[Path, "denominator lattices, from steps/make_denlats.sh"],
    out_dir: Annotated[Path, "output model directory"],
    options: LatticeMmiOptions,
    jobs: Jobs = Jobs(),
    *,
    all_accents: Annotated[bool, "train an accent's models on other accents' speakers too"] = False,
) -> None:
    """Train by MMI: maximise the posterior of the transcripts in the denominator lattices.

    If the system has a model for each speaker group, each of those is trained. `objective.tsv` has
    the log posterior per frame before each iteration and after the last.
    """
    system = GmmHmmSystem.read(model_dir)
    with TrainingSet.open_aligned(
        data_dir, lang_dir, system, model_dir, out_dir, jobs
    ) as training_set:
        initial_models = system.variants or {SpeakerGroup(): system.model}
        speaker_labels = training_set.speech_data.get_speaker_groups()
        speakers_by_group = {}
        for group in initial_models:
            training_group = group._replace(accent="") if all_accents else group
            speakers_by_group[group] = {
                speaker
                for speaker, labels in speaker_labels.items()
                if training_group.is_superset_of(labels) or not options.own_speech
            }
        models, objectives = train_group_models_by_mmi(
            training_set, denlats_dir, initial_models, speakers_by_group, options
        )
        training_set.write_alignments(out_dir)
    write_mmi_objectives(objectives, out_dir)
    if system.variants:
        replace(system, variants=models).write(out_dir)
    else:
        replace(system, model=models[SpeakerGroup()]).write(out_dir)

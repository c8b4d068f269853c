"""The step that adapts a system to each speaker group by MMI-MAP."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.map_adaptation import MapOptions, group_speakers, select_prior_model
from pyaccent.asr.mmi_training import (
    LatticeMmiOptions,
    train_group_models_by_mmi,
    write_mmi_objectives,
)
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_mmi_map(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    model_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    denlats_dir: Annotated[Path, "denominator lattices, from steps/make_denlats.sh"],
    out_dir: Annotated[Path, "output model directory"],
    options: LatticeMmiOptions,
    adaptation: Annotated[MapOptions, "map_"],
    jobs: Jobs = Jobs(),
) -> None:
    """Add a model for each group of speakers by MMI-MAP (Povey, Gales, Kim and Woodland, 2003).

    This is MMI training of the unadapted model on the group's data. Each iteration smooths towards
    the MAP estimate from its own numerator statistics.
    """
    system = GmmHmmSystem.read(model_dir)
    with TrainingSet.open_aligned(
        data_dir, lang_dir, system, model_dir, out_dir, jobs
    ) as training_set:
        speakers_by_group = group_speakers(training_set.speech_data, adaptation.by)
        initial_models = {group: select_prior_model(system, group) for group in speakers_by_group}
        models, objectives = train_group_models_by_mmi(
            training_set, denlats_dir, initial_models, speakers_by_group, options, adaptation.tau
        )
    write_mmi_objectives(objectives, out_dir)
    replace(system, variants=models).write(out_dir)

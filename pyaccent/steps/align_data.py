"""The step that force-aligns transcripts with a trained system."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.asr.training_passes import align_training_set, update_speaker_transforms
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def align_data(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    model_dir: Annotated[Path, "model directory"],
    out_dir: Annotated[Path, "output directory, for the alignments and a copy of the model"],
    jobs: Jobs = Jobs(),
) -> None:
    """Force-align transcripts with their audio, and copy the model beside the alignments.

    A speaker-adaptive system aligns twice, and estimates each speaker's CMLLR transform in between.
    Utterances that fail even with the retry beam are listed in `unaligned`, and out-of-vocabulary
    words are counted in `missing_words`.
    """
    system = GmmHmmSystem.read(model_dir)
    with TrainingSet.open(data_dir, lang_dir, out_dir, jobs) as training_set:
        training_set.lang.require_same_phones(model_dir)
        system.require_features(training_set.speech_data.features)
        training_set.cache_features(system.feature_pipeline)
        if system.alignment_model:
            align_training_set(training_set, system.alignment_model, system.tree)
            update_speaker_transforms(training_set, system.alignment_model)
            update_speaker_transforms(training_set, system.model)
        align_training_set(training_set, system.model, system.tree)
        system.write(out_dir)
        training_set.write_alignments(out_dir)

"""Train the partitioner, which divides recordings into speaker turns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.data.validation import read_data_dir
from pyaccent.diarisation.features import DIARISATION_SAMPLE_RATE
from pyaccent.diarisation.models import load_builtin_models
from pyaccent.diarisation.music import read_music_tracks
from pyaccent.diarisation.training import fit_partitioner_models
from pyaccent.diarisation.training_data import extract_training_speech, sample_training_utterances
from pyaccent.diarisation.voicing import estimate_missing_genders
from pyaccent.errors import UsageError
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@dataclass(frozen=True)
class PartitionerOptions:
    threshold: Annotated[float, "similarity above which speaker clusters are merged"] = 0.5
    detector_iters: Annotated[int, "minibatches to train the speech detector on"] = 0
    embedder_iters: Annotated[int, "minibatches to train the speaker embedding on"] = 0
    from_scratch: Annotated[bool, "start from random weights, not from the built-in ones"] = False

    def __post_init__(self) -> None:
        require_between(self, -1, 1, "threshold")
        require_between(self, 0, 10_000_000, "detector_iters", "embedder_iters")
        if self.from_scratch and not (self.detector_iters and self.embedder_iters):
            raise UsageError(
                "--from-scratch needs --detector-iters and --embedder-iters. Give 2000 or more."
            )


@step
def train_partitioner(
    data_dir: Annotated[Path, "data directory of training speech"],
    out_dir: Annotated[Path, "output partitioner directory"],
    options: PartitionerOptions,
    jobs: Jobs = Jobs(),
    *,
    music: Annotated[Path | None, "directory of music; every second file is trained on"] = None,
) -> None:
    """Adapt the built-in partitioner's speech detector, speaker embedding and gender classifier.

    Without iterations, the output is the built-in partitioner with the given --threshold.
    """
    data = read_data_dir(data_dir)
    if not (options.detector_iters or options.embedder_iters):
        replace(load_builtin_models(), threshold=options.threshold).write(out_dir)
        logger.info("Copied the built-in partitioner, since no training iterations were requested.")
        return
    tracks = read_music_tracks(music, for_training=True, max_rate=DIARISATION_SAMPLE_RATE)
    if not tracks:
        logger.warning("without --music, the partitioner may classify music as speech.")
    sample = data.select_utterances(sample_training_utterances(data, np.random.default_rng(0)))
    speaker_genders = estimate_missing_genders(sample, jobs)
    speech = extract_training_speech(sample, jobs)
    initial = None if options.from_scratch else load_builtin_models()
    models = fit_partitioner_models(
        speech,
        speaker_genders,
        tracks,
        options.detector_iters,
        options.embedder_iters,
        initial,
        options.threshold,
    )
    models.write(out_dir)
    logger.info("Trained on %d speakers and %d music tracks.", len(speaker_genders), len(tracks))

"""The step that estimates an LDA projection of a neural encoder's hidden layers."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.archives import ALIGNMENT_ARCHIVE, read_job_archives
from pyaccent.asr.encoder_lda import accumulate_encoder_lda_stats, estimate_encoder_lda
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.errors import PyaccentError
from pyaccent.frontend.encoding import ENCODER_PROJECTION_FILE
from pyaccent.frontend.frontends import AsrFrontendOptions
from pyaccent.frontend.layer_archive import LayersDir
from pyaccent.io.tables import read_integers, write_matrix
from pyaccent.io.text import read_text_table
from pyaccent.lang.directory import Lang
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import copy_output, step


@dataclass(frozen=True)
class EncoderLdaOptions:
    dim: Annotated[int, "output dimension"] = 60
    shrinkage: Annotated[float, "fraction of the mean variance added to each variance"] = 0.1

    def __post_init__(self) -> None:
        require_between(self, 1, 1000, "dim")
        require_between(self, 0, 1e3, "shrinkage", exclusive_minimum=True)


@step
def train_encoder_lda(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    ali_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    layers_dir: LayersDir,
    out_dir: Annotated[Path, "output encoder directory"],
    options: EncoderLdaOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Copy an encoder, adding lda.mat to project its layers, for steps/add_encoder_feats.sh.

    The LDA classes are context-independent phone states. With tied triphone states, the projection
    overfits the training sentences.
    """
    features = SpeechData.open(data_dir).features
    transition_model = GmmHmmSystem.read(ali_dir).model.transition_model
    frame_counts = {utterance.key: utterance.frame_count for utterance in features.utterances}
    alignments = {
        key: alignment
        for key, alignment in read_job_archives(ali_dir, ALIGNMENT_ARCHIVE, read_integers)
        if frame_counts.get(key) == len(alignment)
    }
    if not alignments:
        raise PyaccentError(
            f"{ali_dir} has no alignment for any utterance of {data_dir}. Run steps/align_data.sh."
        )
    aligned = [utterance for utterance in features.utterances if utterance.key in alignments]
    tasks = [
        (shard, {utterance.key: alignments[utterance.key] for utterance in shard.utterances})
        for shard in replace(features, utterances=aligned).split_into_shards()
    ]
    frame_options = AsrFrontendOptions.read(data_dir).features.frames
    accumulate_shard = functools.partial(
        accumulate_encoder_lda_stats,
        read_text_table(layers_dir / "layers.scp"),
        frame_options,
        transition_model,
        Lang(lang_dir).silence_phone_ids,
    )
    stats = functools.reduce(operator.add, jobs.map(accumulate_shard, tasks, "Estimating LDA"))
    transform = estimate_encoder_lda(stats, options.dim, options.shrinkage)
    copy_output(layers_dir / "encoder", out_dir)
    write_matrix(out_dir / ENCODER_PROJECTION_FILE, transform)
    logger.info("LDA reduces %d dimensions to %d.", transform.shape[1] - 1, len(transform))

"""The step that trains monophones from a flat start."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pyaccent.asr.cmvn_prior import estimate_cmvn_prior
from pyaccent.asr.flat_start import init_monophone_model
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.asr.training_passes import count_pdf_frames
from pyaccent.asr.viterbi_training import MixtureOptions, TrainingSchedule, run_viterbi_training
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from pyaccent.io.text import read_text
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step
from pyaccent.tree.build import build_monophone_tree

_ALWAYS_REALIGN_ITERS = 6  # after these, only even iterations realign


@dataclass(frozen=True)
class MonoOptions:
    gaussians: Annotated[int, "total number of Gaussians"] = 1000
    iters: Annotated[int, "number of training iterations"] = 20
    mixtures: MixtureOptions = MixtureOptions()

    def __post_init__(self) -> None:
        require_between(self, 1, 1e6, "gaussians", "iters")


@step
def train_mono(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    out_dir: Annotated[Path, "output model directory"],
    options: MonoOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Train a three-state HMM for each phone, starting from equally spaced alignments.

    The final model's alignments are written with it, so the next step needs no separate alignment.
    """
    with TrainingSet.open(data_dir, lang_dir, out_dir, jobs) as training_set:
        features = training_set.speech_data.features
        feature_pipeline = FeaturePipeline().match_feature_type(features)
        training_set.cache_features(feature_pipeline)
        tree = build_monophone_tree(training_set.lang.tree_roots)
        model = init_monophone_model(training_set, tree, options.mixtures)
        realign_iters = [
            iteration
            for iteration in range(1, options.iters)
            if iteration <= _ALWAYS_REALIGN_ITERS or iteration % 2 == 0
        ]
        schedule = TrainingSchedule(options.iters, options.gaussians, realign_iters)
        model = run_viterbi_training(training_set, model, tree, schedule, options.mixtures)

        phone_table = read_text(lang_dir / "phones.txt")
        system = GmmHmmSystem(
            feature_pipeline,
            tree,
            model,
            phone_table,
            features.frontend,
            cmvn_prior=estimate_cmvn_prior(features),
            occupancy=count_pdf_frames(training_set, model.transition_model),
        )
        system.write(out_dir)
        training_set.write_alignments(out_dir)

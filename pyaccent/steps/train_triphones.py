"""The step that trains tied-state triphones, optionally with HLDA and SAT."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.asr.cmvn_prior import estimate_cmvn_prior
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.asr.training_passes import count_pdf_frames
from pyaccent.asr.triphone_training import (
    TriphoneOptions,
    accumulate_tree_stats,
    choose_model_size,
    estimate_alignment_model,
    estimate_feature_pipeline,
    init_speaker_transforms,
    init_triphone_model,
    make_triphone_schedule,
)
from pyaccent.asr.viterbi_training import run_viterbi_training
from pyaccent.errors import format_truncated_list
from pyaccent.io.text import read_text, write_text_table
from pyaccent.lang.directory import Lang
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step
from pyaccent.tree.build import (
    TRIPHONE_CENTRAL_POSITION,
    TreeStats,
    build_triphone_tree,
    cluster_phones,
)


@step
def train_triphones(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    ali_dir: Annotated[Path, "model directory with alignments of <data-dir>, on any features"],
    out_dir: Annotated[Path, "output model directory"],
    options: TriphoneOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Build a decision tree from alignments, and train tied-state cross-word triphones."""
    previous_model = GmmHmmSystem.read(ali_dir).model
    previous_transitions = previous_model.transition_model
    with TrainingSet.open(data_dir, lang_dir, out_dir, jobs, options.gaussians) as training_set:
        lang = training_set.lang
        lang.require_same_phones(ali_dir)
        training_set.read_alignments(ali_dir, previous_transitions)
        feature_pipeline = estimate_feature_pipeline(training_set, previous_transitions, options)
        training_set.cache_features(feature_pipeline)
        num_states, num_gaussians = choose_model_size(training_set, previous_model, options)
        if options.sat:  # first, so that the tree does not model variation that CMLLR removes
            init_speaker_transforms(training_set, previous_transitions, options.mixtures)

        tree_stats = accumulate_tree_stats(training_set, previous_transitions)
        phone_sets = lang.read_integers("phones/sets.int")
        extra_questions = lang.read_integers("phones/extra_questions.int")
        questions = cluster_phones(tree_stats, phone_sets) + extra_questions
        tree = build_triphone_tree(
            tree_stats, lang.tree_roots, questions, num_states, options.min_count
        )

        model = init_triphone_model(
            training_set, previous_transitions, tree, tree_stats, options.mixtures
        )
        schedule = make_triphone_schedule(options, max(num_gaussians, tree.num_pdfs))
        model = run_viterbi_training(training_set, model, tree, schedule, options.mixtures)
        alignment_model = None
        mean_transform = None
        if options.sat:
            alignment_model = estimate_alignment_model(training_set, model, options.mixtures)
            mean_transform = np.mean(list(training_set.transforms.values()), axis=0)

        phone_table = read_text(lang_dir / "phones.txt")
        features = training_set.speech_data.features
        system = GmmHmmSystem(
            feature_pipeline,
            tree,
            model,
            phone_table,
            features.frontend,
            alignment_model,
            cmvn_prior=estimate_cmvn_prior(features),
            mean_transform=mean_transform,
            occupancy=count_pdf_frames(training_set, model.transition_model),
        )
        system.write(out_dir)
        training_set.write_alignments(out_dir)
        _write_unseen_phones(lang, tree_stats, phone_sets, out_dir)


def _write_unseen_phones(
    lang: Lang, tree_stats: TreeStats, phone_sets: list[list[int]], out_dir: Path
) -> None:
    """List in `unseen_phones` the non-silence phones that have no training frames."""
    seen_phones = {
        *tree_stats.events[:, TRIPHONE_CENTRAL_POSITION].tolist(),
        *lang.silence_phone_ids,
    }
    unseen_phones = [
        lang.phones[phone_set[0]].removesuffix("_B")
        for phone_set in phone_sets
        if seen_phones.isdisjoint(phone_set)
    ]
    write_text_table(out_dir / "unseen_phones", dict.fromkeys(unseen_phones, ""))
    if unseen_phones:
        logger.warning(
            "%d phones are in no training word, and get the global Gaussian: %s.",
            len(unseen_phones),
            format_truncated_list(unseen_phones),
        )

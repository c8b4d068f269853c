"""The step that MAP-adapts a system to each group of speakers."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.map_adaptation import (
    MapOptions,
    adapt_model_by_map,
    adapt_model_by_map_offsets,
    group_speakers,
    select_prior_model,
)
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup, copy_kaldi_only_files
from pyaccent.asr.training_passes import accumulate_model_stats
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.hmm.model import AcousticModel
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_map(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    model_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    out_dir: Annotated[Path, "output model directory"],
    options: MapOptions,
    jobs: Jobs = Jobs(),
    *,
    offsets: Annotated[bool, "add only each group's difference from all speakers"] = False,
) -> None:
    """Add a model for each speaker group, by MAP adaptation of means, variances and weights.

    If the system already has group models, a group's prior is the one that includes it.
    final.mdl stays unadapted: steps/select_model.sh makes a directory for Kaldi's decoders.

    With --offsets, the system keeps its gender models and the effect of MMI training, so the
    result differs from it only by accent or cluster. `--by both` then estimates the offsets for
    each gender's model on that gender's speakers, and `--by accent` on all speakers.
    """
    system = GmmHmmSystem.read(model_dir)
    if offsets and options.by == "gender":
        raise UsageError("--offsets needs --by accent, both or cluster.")
    if offsets and any(group.accent or group.cluster for group in system.variants):
        raise PyaccentError(
            f"{model_dir} has accent or cluster models. --offsets needs an accent-independent "
            "system, such as exp/asr/mmie."
        )
    with TrainingSet.open_aligned(
        data_dir, lang_dir, system, model_dir, out_dir, jobs
    ) as training_set:
        train_variants = _train_offset_variants if offsets else _train_map_variants
        variants = train_variants(training_set, system, options)
        frontend = system.frontend or training_set.speech_data.features.frontend
        replace(system, frontend=frontend, variants=variants).write(out_dir)
        training_set.write_alignments(out_dir)
    copy_kaldi_only_files(model_dir, out_dir)


def _train_map_variants(
    training_set: TrainingSet, system: GmmHmmSystem, options: MapOptions
) -> dict[SpeakerGroup, AcousticModel]:
    variants = {}
    for group, speakers in group_speakers(training_set.speech_data, options.by).items():
        prior = select_prior_model(system, group)
        stats = accumulate_model_stats(training_set, prior, speakers).gmm_stats
        variants[group] = adapt_model_by_map(prior, stats, options.tau)
        logger.info("%s: %d speakers, %.0f frames.", group, len(speakers), stats.occupancy.sum())
    return variants


def _train_offset_variants(
    training_set: TrainingSet, system: GmmHmmSystem, options: MapOptions
) -> dict[SpeakerGroup, AcousticModel]:
    """Return the gender models of `system`, and each of them with each group's offsets."""
    speaker_labels = training_set.speech_data.get_speaker_groups()
    is_by_gender = options.by == "both"
    speakers_by_group = group_speakers(
        training_set.speech_data, "accent" if is_by_gender else options.by
    )
    variants = dict(system.variants)
    for gender_group, model in (system.variants or {SpeakerGroup(): system.model}).items():
        pooled_speakers = {
            speaker
            for speaker, labels in speaker_labels.items()
            if not is_by_gender or gender_group.is_superset_of(labels)
        }
        pooled_stats = accumulate_model_stats(training_set, model, pooled_speakers).gmm_stats
        for label_group, label_speakers in speakers_by_group.items():
            speakers = label_speakers & pooled_speakers
            if not speakers:
                continue
            group = label_group._replace(gender=gender_group.gender)
            stats = accumulate_model_stats(training_set, model, speakers).gmm_stats
            variants[group] = adapt_model_by_map_offsets(model, stats, pooled_stats, options.tau)
            logger.info(
                "%s: %d speakers, %.0f frames.", group, len(speakers), stats.occupancy.sum()
            )
    return dict(sorted(variants.items()))

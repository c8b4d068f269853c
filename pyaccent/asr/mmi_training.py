"""Lattice-based maximum mutual information (MMI) training (Woodland and Povey, 2002)."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from pyaccent.arrays import Ints, Mask
from pyaccent.asr.archives import LATTICE_ARCHIVE, read_job_archives
from pyaccent.asr.denominator_lattices import AcousticScale
from pyaccent.asr.map_adaptation import adapt_model_by_map
from pyaccent.asr.shards import TrainingSet, TrainingShard
from pyaccent.asr.speaker_adaptation import map_pdfs_to_base_phones
from pyaccent.asr.system import SpeakerGroup
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.gmm.model import GmmStats
from pyaccent.gmm.update import update_ebw
from pyaccent.hmm.model import AcousticModel
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.io.text import write_tsv
from pyaccent.lattice.files import read_lattice
from pyaccent.lattice.frames import FrameLattice
from pyaccent.lattice.paths import compute_arc_posteriors, find_path_with_words
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.resume import IterationCheckpoint

_MIN_DENOMINATOR_POSTERIOR = 1e-3


@dataclass(frozen=True)
class LatticeMmiOptions:
    iters: Annotated[int, "number of extended Baum-Welch iterations"] = 2
    e: Annotated[float, "D is at least this times a Gaussian's denominator occupancy"] = 2.0
    tau: Annotated[float, "I-smoothing weight, in frames per Gaussian"] = 100.0
    boost: Annotated[float, "boosted MMI: bonus per frame with an incorrect phone"] = 0.1
    acoustic_scale: AcousticScale = 0.1
    own_speech: Annotated[bool, "train each group's model only on that group's speakers"] = True

    def __post_init__(self) -> None:
        require_between(self, 1, 1000, "iters")
        require_between(self, 0, 1e9, "e", "tau", "boost", "acoustic_scale")


@dataclass(frozen=True)
class _LatticeMmiStats:
    numerator: GmmStats
    denominator: GmmStats
    objective: float  # the summed log posterior of the reference paths
    frame_count: int

    def __add__(self, other: _LatticeMmiStats) -> _LatticeMmiStats:
        return _LatticeMmiStats(
            self.numerator + other.numerator,
            self.denominator + other.denominator,
            self.objective + other.objective,
            self.frame_count + other.frame_count,
        )


class _MmiExample(NamedTuple):
    utterance_index: int  # in its shard
    frame_lattice: FrameLattice
    reference_arcs: Ints
    is_reference: Mask  # for each (frame, pdf) pair of `frame_lattice`


def train_group_models_by_mmi(
    training_set: TrainingSet,
    denlats_dir: Path,
    initial_models: Mapping[SpeakerGroup, AcousticModel],
    speakers_by_group: Mapping[SpeakerGroup, set[str]],
    options: LatticeMmiOptions,
    map_tau: float = 0,
) -> tuple[dict[SpeakerGroup, AcousticModel], dict[SpeakerGroup, list[float]]]:
    """Train each group's model on its speakers. Return the models and their objectives.

    An objective is the log posterior per frame, before each iteration and after the last.
    I-smoothing is towards the initial model or, if `map_tau` is positive, towards its MAP
    adaptation with that prior weight (MMI-MAP).
    """
    transition_model = next(iter(initial_models.values())).transition_model
    _cache_examples(training_set, denlats_dir, transition_model)
    models = {}
    objectives_by_group = {}
    for group, speakers in speakers_by_group.items():
        checkpoint = IterationCheckpoint("MMIE", (initial_models[group], list[float]()))
        model, objectives = checkpoint.state
        for iteration in range(checkpoint.completed_count, options.iters + 1):
            is_last = iteration == options.iters
            stats = training_set.sum_over_shards(
                "MMIE", _accumulate_mmi_stats, model, speakers, options, is_last, speakers=speakers
            )
            objectives.append(stats.objective / max(stats.frame_count, 1))
            if not is_last:
                model = _update_model(model, initial_models[group], stats, options, map_tau)
            checkpoint.finish_iteration((model, objectives))
        models[group] = model
        objectives_by_group[group] = objectives
        logger.info(
            "%s: the objective went from %.4f to %.4f.", group, objectives[0], objectives[-1]
        )
    return models, objectives_by_group


def write_mmi_objectives(
    objectives_by_group: Mapping[SpeakerGroup, list[float]], out_dir: Path
) -> None:
    """Write objective.tsv, with a row for each group and iteration."""
    rows = [
        (group, iteration, f"{objective:.6f}")
        for group, objectives in objectives_by_group.items()
        for iteration, objective in enumerate(objectives)
    ]
    write_tsv(out_dir / "objective.tsv", ("group", "iteration", "objective"), rows)


def _update_model(
    model: AcousticModel,
    initial_model: AcousticModel,
    stats: _LatticeMmiStats,
    options: LatticeMmiOptions,
    map_tau: float,
) -> AcousticModel:
    """Apply one extended Baum-Welch update. The mixture weights are the I-smoothing prior's."""
    prior_model = initial_model
    if map_tau:
        prior_model = adapt_model_by_map(initial_model, stats.numerator, map_tau)
    prior = prior_model.am_gmm.gaussians
    numerator = stats.numerator + GmmStats.from_gmm(
        prior, np.full(prior.num_gaussians, options.tau)
    )
    gaussians = update_ebw(model.am_gmm.gaussians, numerator, stats.denominator, options.e)
    return replace(
        model,
        am_gmm=model.am_gmm.replace_gaussians_with_floor(replace(gaussians, weights=prior.weights)),
    )


def _cache_examples(
    training_set: TrainingSet, denlats_dir: Path, transition_model: TransitionModel
) -> None:
    """Convert each lattice to an `_MmiExample` once, and append it to its shard's cache file."""
    locations = {
        key: (shard, index)
        for shard in training_set.shards
        for index, key in enumerate(shard.utterance_ids)
    }
    example_count = 0
    for key, lattice in read_job_archives(denlats_dir, LATTICE_ARCHIVE, read_lattice):
        if key not in locations or not lattice.num_arcs:
            continue
        shard, index = locations[key]
        with add_error_context(f"{denlats_dir}: {key}"):
            transition_model.require_transition_ids(lattice.transition_ids)
            frame_lattice = FrameLattice.from_lattice(lattice, transition_model.pdf)
            lattice_frames = frame_lattice.frames.max(initial=-1) + 1
            feature_frames = shard.frame_offsets[index + 1] - shard.frame_offsets[index]
            if lattice_frames != feature_frames:
                raise PyaccentError(
                    f"the lattice has {lattice_frames} frames, but the features have "
                    f"{feature_frames}. Rerun steps/make_denlats.sh."
                )
        reference_arcs = find_path_with_words(lattice, shard.word_ids[index])
        if reference_arcs is None:
            continue
        reference_pairs = frame_lattice.lattice.get_path_alignment(reference_arcs)
        is_reference = np.bincount(reference_pairs, minlength=len(frame_lattice.pdfs)) > 0
        example = _MmiExample(index, frame_lattice, reference_arcs, is_reference)
        with open(f"{shard.path_prefix}.lattices", "ab") as stream:
            pickle.dump(example, stream, pickle.HIGHEST_PROTOCOL)
        example_count += 1
    if not example_count:
        raise PyaccentError(
            f"{denlats_dir} has no lattice for any utterance of "
            f"{training_set.speech_data.data.path}. Run steps/make_denlats.sh."
        )
    if example_count < len(locations):
        logger.warning(
            "%d utterances have no lattice that contains their transcript, and are skipped.",
            len(locations) - example_count,
        )


def _load_examples(shard: TrainingShard) -> Iterator[_MmiExample]:
    # Append mode creates the file of a shard that has no examples.
    with open(f"{shard.path_prefix}.lattices", "ab+") as stream:
        stream.seek(0)
        while stream.peek(1):
            yield pickle.load(stream)


def _accumulate_mmi_stats(
    model: AcousticModel,
    speakers: set[str],
    options: LatticeMmiOptions,
    objective_only: bool,
    shard: TrainingShard,
) -> _LatticeMmiStats:
    """Rescore the lattices of `speakers` with `model`, and accumulate by forward-backward."""
    examples = [
        example
        for example in _load_examples(shard)
        if shard.speaker_ids[example.utterance_index] in speakers
    ]
    empty_stats = GmmStats.zeros(model.am_gmm.gaussians.num_gaussians, model.dim)
    if not examples:
        return _LatticeMmiStats(empty_stats, empty_stats, 0.0, 0)

    # These arrays have an entry for each distinct (frame, pdf) pair of each lattice.
    frame_indices = np.concatenate(
        [
            shard.frame_offsets[example.utterance_index] + example.frame_lattice.frames
            for example in examples
        ]
    )
    pdf_ids = np.concatenate([example.frame_lattice.pdfs for example in examples])
    is_reference = np.concatenate([example.is_reference for example in examples])
    phone_ids = map_pdfs_to_base_phones(model.transition_model)[pdf_ids]

    features = shard.load_features()
    reference_phones = np.zeros(len(features), int)
    reference_phones[frame_indices[is_reference]] = phone_ids[is_reference]
    costs = -options.acoustic_scale * model.scorer.compute_log_likelihoods(
        features, frame_indices, pdf_ids
    )
    costs -= options.boost * (phone_ids != reference_phones[frame_indices])

    posteriors = np.empty(len(frame_indices))
    objective = 0.0
    start = 0
    for example in examples:
        frame_lattice = example.frame_lattice
        end = start + len(frame_lattice.frames)
        arc_costs = frame_lattice.lattice.graph_cost + frame_lattice.sum_by_arc(costs[start:end])
        arc_occupancy, total_cost = compute_arc_posteriors(frame_lattice.lattice, arc_costs)
        posteriors[start:end] = frame_lattice.sum_by_pair(arc_occupancy)
        objective = objective + total_cost - arc_costs[example.reference_arcs].sum()
        start = end
    frame_count = int(is_reference.sum())
    if objective_only:
        return _LatticeMmiStats(empty_stats, empty_stats, objective, frame_count)

    numerator = model.scorer.accumulate_stats(
        features, frame_indices[is_reference], pdf_ids[is_reference]
    )
    is_kept = posteriors > _MIN_DENOMINATOR_POSTERIOR
    denominator = model.scorer.accumulate_stats(
        features, frame_indices[is_kept], pdf_ids[is_kept], posteriors[is_kept]
    )
    return _LatticeMmiStats(numerator, denominator, objective, frame_count)

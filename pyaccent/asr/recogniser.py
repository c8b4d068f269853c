"""Multi-pass decoding of one speaker: unsupervised CMLLR and MLLR, then the final search."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats, compute_offsets
from pyaccent.asr.archives import GRAPH_FILE, list_accent_graphs
from pyaccent.asr.speaker_adaptation import (
    MAX_ADAPTATION_FRAMES,
    MIN_ADAPTATION_FRAMES,
    PdfPosteriors,
    estimate_speaker_transform,
    get_silence_pdf_mask,
    subsample_silence,
)
from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup
from pyaccent.data.ids import get_label_key
from pyaccent.decoder.search import DecoderOptions, DecoderResult, LatticeDecoder
from pyaccent.errors import add_error_context
from pyaccent.fst.model import read_fst
from pyaccent.hmm.model import AcousticModel
from pyaccent.io.tables import read_file
from pyaccent.lang.directory import Lang
from pyaccent.lattice.frames import FrameLattice
from pyaccent.lattice.paths import compute_arc_posteriors
from pyaccent.options import require_between
from pyaccent.runtime.threads import group_into_batches
from pyaccent.transform.affine import apply_transform
from pyaccent.transform.cmllr import (
    accumulate_cmllr_stats,
    compute_cmllr_prior_stats,
    estimate_cmllr,
)
from pyaccent.transform.mllr import MllrEstimator, build_regression_classes

_MIN_POSTERIOR = 0.02
# With this range of speech frames, the prior of CMLLR is the training speakers' mean transform.
_MIN_SHORT_SPEAKER_FRAMES = 100
_MAX_SHORT_SPEAKER_FRAMES = 1500
_MEAN_TRANSFORM_PRIOR_FRAMES = 200
# Pruning of the passes that supply the posteriors for adaptation.
_FIRST_PASS_BEAM = 10.0
_FIRST_PASS_MAX_ACTIVE = 1500
_FIRST_PASS_LATTICE_BEAM = 3.0


@dataclass(frozen=True)
class RecognitionOptions:
    search: DecoderOptions = DecoderOptions()
    cmllr_passes: Annotated[int, "decoding passes for CMLLR estimation, with a SAT system"] = 2
    mllr: Annotated[bool, "also adapt the means to each speaker by MLLR"] = False
    mllr_depth: Annotated[int, "depth of the binary regression class tree"] = 2
    mllr_tau: Annotated[float, "prior weight of the parent class's transform, in frames"] = 2000.0

    def __post_init__(self) -> None:
        require_between(self, 1, 100, "cmllr_passes")
        require_between(self, 0, 10, "mllr_depth")
        require_between(self, 0, 1e9, "mllr_tau", exclusive_minimum=True)


@dataclass(frozen=True)
class SpeakerAdaptation:
    """The acoustic model and feature transform with which to decode one speaker."""

    model: AcousticModel
    transform: Floats | None = None  # CMLLR, (dim, dim + 1)
    group: SpeakerGroup = SpeakerGroup()  # of the selected variant
    is_too_short: bool = False  # the speaker had too few frames, and is not adapted to


class Recogniser:
    """A system with its decoding graphs. It is thread-safe."""

    def __init__(self, system: GmmHmmSystem, graph_dir: Path, options: RecognitionOptions) -> None:
        self.system = system
        self.options = options
        self._silence_phones = Lang(graph_dir).silence_phone_ids
        self._graph_dir = graph_dir.absolute()
        self._accent_graph_names = list_accent_graphs(graph_dir)
        self._decoders: dict[str, LatticeDecoder] = {}  # by graph file name
        self._default_decoder = self._get_decoder("")
        self._first_pass_options = replace(
            options.search,
            beam=min(options.search.beam, _FIRST_PASS_BEAM),
            max_active=min(options.search.max_active, _FIRST_PASS_MAX_ACTIVE),
            lattice_beam=_FIRST_PASS_LATTICE_BEAM,
        )
        model = system.model
        self._cmllr_prior = (
            compute_cmllr_prior_stats(model.am_gmm.gaussians) if system.alignment_model else None
        )
        is_speech = ~get_silence_pdf_mask(model.transition_model, self._silence_phones)
        self._regression_classes = (
            build_regression_classes(model.am_gmm, is_speech, options.mllr_depth)
            if options.mllr
            else []
        )
        self._mllr_estimators: dict[SpeakerGroup, MllrEstimator] = {}

    def _get_decoder(self, accent: str) -> LatticeDecoder:
        """Return the decoder for the graph of `accent` or the default graph, loading it once."""
        name = self._accent_graph_names.get(get_label_key(accent), GRAPH_FILE)
        if name not in self._decoders:
            path = self._graph_dir / name
            graph = read_file(path, read_fst)
            with add_error_context(path):
                self._decoders[name] = LatticeDecoder(graph, self.system.model.transition_model)
        return self._decoders[name]

    def adapt_to_speaker(
        self,
        utterances: Iterable[Floats],
        known_labels: SpeakerGroup = SpeakerGroup(),
        transform: Floats | None = None,
    ) -> SpeakerAdaptation:
        """Adapt to one speaker's `utterances`, each (num_frames, dim), without transcripts.

        Among the variants that are compatible with `known_labels`, the one with the highest
        likelihood is selected. A CMLLR `transform` from an earlier decode is used unchanged.
        """
        system = self.system
        candidates = list_candidate_models(system, known_labels)
        group, model = next(iter(candidates.items()))
        needs_cmllr = system.alignment_model is not None and transform is None
        needs_selection = len(candidates) > 1
        if not (needs_cmllr or needs_selection or self.options.mllr):
            return SpeakerAdaptation(model, transform, group)

        matrices = next(group_into_batches(utterances, len, MAX_ADAPTATION_FRAMES))
        features = np.concatenate(matrices)
        if needs_cmllr and system.alignment_model:
            first_pass_model = system.alignment_model
        else:
            first_pass_model = system.model if needs_selection else model
        posteriors = self._compute_posteriors(first_pass_model, matrices, transform)
        frame_count = posteriors.weights.sum()
        is_short = _MIN_SHORT_SPEAKER_FRAMES <= frame_count < _MAX_SHORT_SPEAKER_FRAMES
        if is_short and needs_cmllr and system.mean_transform is not None:
            return self._adapt_from_mean_transform(candidates, features, posteriors)
        if frame_count < MIN_ADAPTATION_FRAMES:
            return SpeakerAdaptation(first_pass_model, transform, is_too_short=True)

        if needs_cmllr:
            transform = self._estimate_transform(first_pass_model, features, posteriors, None)
            transform = self._estimate_transform(system.model, features, posteriors, transform)
        if needs_selection:
            group = select_best_group(candidates, apply_transform(features, transform), posteriors)
            model = candidates[group]
        if needs_cmllr:
            for _ in range(self.options.cmllr_passes - 1):
                posteriors = self._compute_posteriors(model, matrices, transform)
                transform = self._estimate_transform(model, features, posteriors, transform)
        if self.options.mllr:
            stats = model.scorer.accumulate_stats(apply_transform(features, transform), *posteriors)
            if group not in self._mllr_estimators:
                self._mllr_estimators[group] = MllrEstimator(model.am_gmm, self._regression_classes)
            am_gmm = self._mllr_estimators[group].adapt_means(stats, self.options.mllr_tau)
            model = replace(model, am_gmm=am_gmm)
        return SpeakerAdaptation(model, transform, group)

    def _adapt_from_mean_transform(
        self,
        candidates: dict[SpeakerGroup, AcousticModel],
        features: Floats,
        posteriors: PdfPosteriors,
    ) -> SpeakerAdaptation:
        """Adapt to little speech, by CMLLR with a prior at the training speakers' mean.

        The identity would be a poor prior, since SAT transforms enlarge the features' variances.
        """
        mean_transform = self.system.mean_transform
        assert mean_transform is not None
        assert self._cmllr_prior
        features = apply_transform(features, mean_transform)
        group = select_best_group(candidates, features, posteriors)
        model = candidates[group]
        stats = accumulate_cmllr_stats(model.scorer, features, posteriors)
        residual = estimate_cmllr(stats + self._cmllr_prior * _MEAN_TRANSFORM_PRIOR_FRAMES)
        transform = residual[:, :-1] @ mean_transform
        transform[:, -1] += residual[:, -1]
        return SpeakerAdaptation(model, transform, group)

    def decode_utterance(
        self, adaptation: SpeakerAdaptation, features: Floats, accent: str = ""
    ) -> DecoderResult | None:
        """Decode (num_frames, dim) `features`, given before CMLLR. Return None if no path survives.

        The graph is that of `accent`, if it has one.
        """
        features = apply_transform(features, adaptation.transform)
        return self._get_decoder(accent).decode_features(
            adaptation.model, features, self.options.search
        )

    def _compute_posteriors(
        self, model: AcousticModel, matrices: list[Floats], transform: Floats | None
    ) -> PdfPosteriors:
        """Decode `matrices` with a narrow beam, and return the posteriors of their concatenation.

        Lattice posteriors are more robust to recognition errors than the best path is.
        """
        options = self._first_pass_options
        frame_blocks = [np.zeros(0, int)]
        pdf_blocks = [np.zeros(0, int)]
        weight_blocks: list[Floats] = [np.zeros(0)]
        frame_offsets = compute_offsets(np.array([len(features) for features in matrices]))
        for features, offset in zip(matrices, frame_offsets[:-1], strict=True):
            adapted_features = apply_transform(features, transform)
            result = self._default_decoder.decode_features(model, adapted_features, options)
            if not result:
                continue
            frame_lattice = FrameLattice.from_lattice(
                result.raw_lattice, model.transition_model.pdf
            )
            arc_occupancy, _ = compute_arc_posteriors(
                result.raw_lattice, result.raw_lattice.compute_arc_costs(options.acoustic_scale)
            )
            weights = frame_lattice.sum_by_pair(arc_occupancy)
            is_kept = weights > _MIN_POSTERIOR
            frame_blocks.append(offset + frame_lattice.frames[is_kept])
            pdf_blocks.append(frame_lattice.pdfs[is_kept])
            weight_blocks.append(weights[is_kept])
        posteriors = PdfPosteriors(
            np.concatenate(frame_blocks), np.concatenate(pdf_blocks), np.concatenate(weight_blocks)
        )
        return subsample_silence(model.transition_model, self._silence_phones, posteriors)

    def _estimate_transform(
        self,
        model: AcousticModel,
        features: Floats,
        posteriors: PdfPosteriors,
        initial_transform: Floats | None,
    ) -> Floats:
        """Return the CMLLR transform of the unadapted `features` towards `model`."""
        assert self._cmllr_prior
        stats = accumulate_cmllr_stats(model.scorer, features, posteriors, initial_transform)
        return estimate_speaker_transform(stats, self._cmllr_prior, initial_transform)


def list_candidate_models(
    system: GmmHmmSystem, known_labels: SpeakerGroup
) -> dict[SpeakerGroup, AcousticModel]:
    """Return the variants that are compatible with `known_labels`, or else the unadapted model.

    Beside accent or cluster models, the gender models are only the fallback.
    """
    groups = [group for group in system.variants if group.is_compatible_with(known_labels)]
    groups = [group for group in groups if group.accent or group.cluster] or groups
    return {group: system.variants[group] for group in groups} or {SpeakerGroup(): system.model}


def select_best_group(
    models: dict[SpeakerGroup, AcousticModel], features: Floats, posteriors: PdfPosteriors
) -> SpeakerGroup:
    """Return the group whose model gives `features` the highest expected log-likelihood."""
    frame_indices, pdf_ids, weights = posteriors
    scores = {
        group: float(
            model.scorer.compute_log_likelihoods(features, frame_indices, pdf_ids) @ weights
        )
        for group, model in models.items()
    }
    return max(scores, key=scores.__getitem__)

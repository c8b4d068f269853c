"""Replacement of lattices' acoustic costs by those of another model, as by gmm-rescore-lattice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.asr.recogniser import select_best_group
from pyaccent.asr.speaker_adaptation import convert_alignment_to_posteriors
from pyaccent.asr.system import SpeakerGroup
from pyaccent.errors import PyaccentError
from pyaccent.hmm.model import AcousticModel
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.lattice.frames import FrameLattice
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import find_best_path


def require_matching_lattice(
    lattice: Lattice, transition_model: TransitionModel, frame_count: int
) -> None:
    """Raise unless `lattice` has `frame_count` frames, and ids of `transition_model`."""
    transition_model.require_transition_ids(lattice.transition_ids)
    lattice_frames = lattice.compute_state_times()[-1]
    if lattice_frames != frame_count:
        raise PyaccentError(
            f"the lattice has {lattice_frames} frames, but the features have {frame_count}. "
            "Pass the data directory that was decoded."
        )


def replace_acoustic_costs(lattice: Lattice, features: Floats, model: AcousticModel) -> Lattice:
    """Return `lattice` with `model`'s costs on `features`, (num_frames, dim)."""
    frame_lattice = FrameLattice.from_lattice(lattice, model.transition_model.pdf)
    log_likelihoods = model.scorer.compute_log_likelihoods(
        features, frame_lattice.frames, frame_lattice.pdfs
    )
    costs = frame_lattice.sum_by_arc(-log_likelihoods)
    return lattice._replace(acoustic_cost=costs.astype(lattice.acoustic_cost.dtype))


def select_group_on_best_paths(
    candidates: dict[SpeakerGroup, AcousticModel],
    lattices: Sequence[Lattice],
    matrices: Sequence[Floats],
    silence_phones: Sequence[int],
    acoustic_scale: float,
) -> SpeakerGroup:
    """Return the candidate with the highest likelihood on a speaker's best paths."""
    group, model = next(iter(candidates.items()))
    if len(candidates) == 1:
        return group
    alignments = [
        lattice.get_path_alignment(
            find_best_path(lattice, lattice.compute_arc_costs(acoustic_scale))
        )
        for lattice in lattices
    ]
    posteriors = convert_alignment_to_posteriors(
        model.transition_model, silence_phones, np.concatenate(alignments)
    )
    return select_best_group(candidates, np.concatenate(matrices), posteriors)

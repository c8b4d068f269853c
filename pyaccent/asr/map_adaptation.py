"""MAP adaptation of an acoustic model to groups of speakers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup
from pyaccent.errors import PyaccentError
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.update import update_map
from pyaccent.hmm.model import AcousticModel
from pyaccent.options import require_between

_REFERENCE_TAU = 0.1  # only keeps the Gaussians that have no frames defined


@dataclass(frozen=True)
class MapOptions:
    by: Annotated[
        Literal["gender", "accent", "both", "cluster"], "label by which speakers are grouped"
    ] = "gender"
    tau: Annotated[float, "weight of the prior model, in frames per Gaussian"] = 10.0

    def __post_init__(self) -> None:
        require_between(self, 0, 1e9, "tau", exclusive_minimum=True)


def group_speakers(speech_data: SpeechData, by: str) -> dict[SpeakerGroup, set[str]]:
    """Return the speakers of each group, sorted by group. Unlabelled speakers are omitted.

    `by` is "gender", "accent", "cluster", or "both" for accent and gender.
    """
    label_names = ("accent", "gender") if by == "both" else (by,)
    speakers_by_group: dict[SpeakerGroup, set[str]] = {}
    for speaker, speaker_labels in speech_data.get_speaker_groups().items():
        labels = {name: getattr(speaker_labels, name) for name in label_names}
        if all(labels.values()):
            speakers_by_group.setdefault(SpeakerGroup(**labels), set()).add(speaker)
    if not speakers_by_group:
        raise PyaccentError(
            f"{speech_data.data.path} has no labels for --by {by}. Put genders in spk2gender "
            "and accents in utt2lang, or find clusters with steps/cluster_speakers.sh."
        )
    return dict(sorted(speakers_by_group.items()))


def select_prior_model(system: GmmHmmSystem, group: SpeakerGroup) -> AcousticModel:
    """Return the first variant of `system` whose group includes `group`, or else its base model."""
    for candidate in system.variants:
        if candidate.is_superset_of(group):
            return system.variants[candidate]
    return system.model


def adapt_model_by_map(prior: AcousticModel, stats: GmmStats, tau: float) -> AcousticModel:
    """Return `prior` with MAP-adapted means, variances and weights.

    `tau` is the prior's weight in frames per Gaussian, so the mixture weights of a pdf with n
    Gaussians have a prior of n * `tau` frames.
    """
    am_gmm = prior.am_gmm
    weight_tau = tau * am_gmm.gaussians_per_pdf[am_gmm.gaussian_to_pdf]
    gaussians = update_map(am_gmm.gaussians, stats, tau, weight_tau)
    return replace(prior, am_gmm=am_gmm.replace_gaussians_with_floor(gaussians))


def adapt_model_by_map_offsets(
    model: AcousticModel, group_stats: GmmStats, pooled_stats: GmmStats, tau: float
) -> AcousticModel:
    """Return `model`, moved by the difference between a group's speech and the pooled speech.

    The maximum-likelihood estimate from `pooled_stats` is MAP-adapted to `group_stats`. The change
    in its means is added to `model`'s, and the changes in its variances and weights are applied as
    ratios, as by Kaldi's gmm-est-rescale. So `model` keeps the effect of discriminative training,
    and a group that is all of the pooled speech leaves it unchanged.
    """
    reference_model = adapt_model_by_map(model, pooled_stats, _REFERENCE_TAU)
    reference = reference_model.am_gmm.gaussians
    adapted = adapt_model_by_map(reference_model, group_stats, tau).am_gmm.gaussians
    original = model.am_gmm.gaussians
    gaussians = DiagGmm(
        original.weights * adapted.weights / reference.weights,
        original.means + adapted.means - reference.means,
        original.variances * adapted.variances / reference.variances,
    )
    return replace(model, am_gmm=model.am_gmm.replace_gaussians_with_floor(gaussians))

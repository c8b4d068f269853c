"""The second paper's GMM-UBM classifier: a background model, MAP-adapted by gender and accent."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.ml_training import GmmOptions
from pyaccent.accent.shards import accumulate_shard_stats
from pyaccent.frontend.features import Features
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import update_map
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs

UBM_FILE = "final.dubm"


@dataclass(frozen=True)
class UbmOptions:
    gmm: GmmOptions = GmmOptions()
    tau: Annotated[float, "weight of the MAP prior, in frames per Gaussian"] = 10.0

    def __post_init__(self) -> None:
        require_between(self, 0, 1e9, "tau", exclusive_minimum=True)


def adapt_ubm_to_accents(
    ubm: DiagGmm, features: Features, genders: Mapping[str, str], tau: float, jobs: Jobs
) -> AccentGmms:
    """MAP-adapt `ubm` to each gender and accent. `genders` maps speakers to "f" or "m".

    An accent whose speakers all have one gender uses that gender's GMM for both.
    """
    groups = features.group_utterances(
        lambda utterance: (genders[utterance.speaker], utterance.accent)
    )
    shards = [(key, shard) for key, group in groups.items() for shard in group.split_into_shards()]
    accumulate = functools.partial(accumulate_shard_stats, [GmmScorer([ubm])])
    shard_stats = jobs.map(accumulate, [(0, shard) for _, shard in shards], "MAP")
    totals = {key: GmmStats.zeros(ubm.num_gaussians, ubm.dim) for key in groups}
    for (key, _), stats in zip(shards, shard_stats, strict=True):
        totals[key] += stats
    adapted = {
        key: update_map(ubm, stats, tau, tau * ubm.num_gaussians) for key, stats in totals.items()
    }
    accents = list(features.group_by_accent())
    gmms = [
        adapted.get((gender, accent)) or adapted[other_gender, accent]
        for gender, other_gender in (("f", "m"), ("m", "f"))
        for accent in accents
    ]
    return AccentGmms(accents, gmms, None, features.frontend, ("f", "m"))

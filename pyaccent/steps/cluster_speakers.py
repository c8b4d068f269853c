"""The step that clusters speakers acoustically, without accent labels."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.speaker_clustering import cluster_speaker_vectors, compute_speaker_vectors
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.io.text import write_tsv
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step

_SPEAKERS_PER_CLUSTER = 10
_MAX_DEFAULT_CLUSTERS = 8


@dataclass(frozen=True)
class SpeakerClusterOptions:
    clusters: Annotated[int, "number of clusters; 0 gives one per 10 speakers, from 2 to 8"] = 0

    def __post_init__(self) -> None:
        require_between(self, 0, 1000, "clusters")


@step
def cluster_speakers(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    model_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    out_dir: Annotated[Path, "output data directory"],
    options: SpeakerClusterOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Copy a data directory, adding spk2cluster for steps/train_map.sh --by cluster.

    Speakers are clustered by the offset of each of their phones from its mean over all speakers,
    after CMLLR has removed the phone-independent part. clusters.tsv counts each cluster's speakers
    by region.
    """
    system = GmmHmmSystem.read(model_dir)
    with TrainingSet.open_aligned(
        data_dir, lang_dir, system, model_dir, out_dir, jobs
    ) as training_set:
        speakers, vectors = compute_speaker_vectors(training_set, system.model.transition_model)
    default_clusters = np.clip(len(speakers) // _SPEAKERS_PER_CLUSTER, 2, _MAX_DEFAULT_CLUSTERS)
    num_clusters = min(options.clusters or int(default_clusters), len(speakers))
    cluster_indices = cluster_speaker_vectors(vectors, num_clusters)
    spk2cluster = {
        speaker: f"cluster{index + 1}"
        for speaker, index in zip(speakers, cluster_indices, strict=True)
    }

    data = training_set.speech_data.data
    replace(data, tables=data.tables | {"spk2cluster": spk2cluster}).write(out_dir)
    groups = training_set.speech_data.get_speaker_groups()
    counts = Counter((cluster, groups[speaker].accent) for speaker, cluster in spk2cluster.items())
    rows = [(cluster, region, count) for (cluster, region), count in sorted(counts.items())]
    write_tsv(out_dir / "clusters.tsv", ("cluster", "region", "speakers"), rows)
    logger.info("Speakers per cluster: %s.", ", ".join(map(str, np.bincount(cluster_indices))))

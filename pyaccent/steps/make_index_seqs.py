"""Tokenise utterances as sequences of best-Gaussian indices."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.labels import get_accent_indices
from pyaccent.accent.shards import GmmShard
from pyaccent.arrays import Ints
from pyaccent.errors import UsageError
from pyaccent.frontend.features import Features
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.io.tables import write_archive
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def make_index_seqs(
    data_dir: Annotated[Path, "data directory with features"],
    gmm_dir: Annotated[Path, "the tokenizer: GMMs of each accent, or a shared GMM"],
    out_dir: Annotated[Path, "output directory for indices.ark and a copy of the GMMs"],
    jobs: Jobs = Jobs(),
    *,
    accent: Annotated[str, "use this accent's GMM for every utterance, labelled or not"] = "",
) -> None:
    """Write the index of each frame's best Gaussian to indices.ark, one sequence per utterance.

    The GMM is that of the utterance's accent, or the one that all accents share.
    """
    models = AccentGmms.read(gmm_dir)
    features = models.transform_features(Features.open_for_accents(data_dir))
    if models.is_shared:
        groups = {0: features}
    elif not accent:
        groups = dict(enumerate(models.group_training_features(features).values()))
    else:
        (accent_index,) = get_accent_indices(models.accents, [accent])
        if accent_index < 0:
            raise UsageError(f"{gmm_dir} has no accent {accent}. Choose one from its accents.txt.")
        groups = {accent_index: features}
    shards = [
        (index, shard) for index, group in groups.items() for shard in group.split_into_shards()
    ]
    tokenise = functools.partial(_tokenise_shard, [GmmScorer([gmm]) for gmm in models.gmms])
    with write_archive(out_dir / "indices.ark") as write:
        for sequences in jobs.map(tokenise, shards, "Tokenising"):
            for key, indices in sequences:
                write(key, indices)
    scp_path = out_dir / "indices.scp"  # written in accent order; Kaldi needs it sorted by key
    scp_lines = scp_path.read_bytes().splitlines(keepends=True)
    scp_path.write_bytes(b"".join(sorted(scp_lines)))
    models.write(out_dir)


def _tokenise_shard(scorers: Sequence[GmmScorer], shard: GmmShard) -> list[tuple[str, Ints]]:
    """Return each utterance's id and best-Gaussian indices, (frames,)."""
    gmm_index, features = shard
    scorer = scorers[gmm_index]
    return [
        (utterance.key, scorer.find_best_gaussians(frames)[0]) for utterance, frames in features
    ]

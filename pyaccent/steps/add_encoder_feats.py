"""Append projected encoder hidden states to a data directory's features."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.arrays import Floats
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.frontend.encoding import append_hidden_states
from pyaccent.frontend.feature_archive import (
    AsrFeatureDataDir,
    FeatureOutputDir,
    write_cmvn_archive,
)
from pyaccent.frontend.features import Features
from pyaccent.frontend.frontends import AsrFrontend
from pyaccent.frontend.layer_archive import LayersDir, read_features_with_layers
from pyaccent.io.tables import write_archive
from pyaccent.io.text import read_text_table
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.runtime.step import step
from pyaccent.transform.affine import apply_transform


@step
def add_encoder_feats(
    data_dir: AsrFeatureDataDir,
    layers_dir: LayersDir,
    lda_dir: Annotated[Path, "output of steps/train_encoder_lda.sh"],
    out_dir: FeatureOutputDir,
) -> None:
    """Copy a data directory, and append LDA-projected encoder hidden states to its features.

    The result is that of steps/make_asr_feats.sh --encoder, without running the encoder again.
    """
    data = read_data_dir(data_dir)
    frontend = AsrFrontend(AsrFrontend.from_directory(data_dir).options, lda_dir)
    if compute_digest(lda_dir / "encoder.json") != compute_digest(
        layers_dir / "encoder" / "encoder.json"
    ):
        raise PyaccentError(
            f"{lda_dir} is for another encoder than {layers_dir}. Rerun "
            f"steps/train_encoder_lda.sh on {layers_dir}."
        )
    features = Features.from_data_dir(data, "steps/make_asr_feats.sh")
    layers_scp = read_text_table(layers_dir / "layers.scp")
    stats_by_speaker: dict[str, Floats] = {}
    with write_archive(out_dir / "feats.ark") as write_matrix:
        for utterance, cepstra, hidden_states in read_features_with_layers(features, layers_scp):
            projected_states = apply_transform(hidden_states, frontend.projection)
            frames = append_hidden_states(
                cepstra, projected_states, frontend.options.features.frames
            )
            write_matrix(utterance.key, frames)
            stats = frontend.compute_speech_cmvn_stats(frames)
            stats_by_speaker[utterance.speaker] = stats + stats_by_speaker.get(utterance.speaker, 0)
    write_cmvn_archive(out_dir, stats_by_speaker)
    new_tables = {name: read_text_table(out_dir / name) for name in ("feats.scp", "cmvn.scp")}
    metadata = data.metadata | {"frontend": frontend.description}
    replace(data, tables=data.tables | new_tables, metadata=metadata).write(out_dir)

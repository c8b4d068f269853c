"""Compute the embeddings of a data directory's utterances, or of crops."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pyaccent.accent.embeddings import draw_crop_durations, embed_recording, read_extractor
from pyaccent.accent.stored_embeddings import embed_stored_features
from pyaccent.accent.supervector import SupervectorExtractor
from pyaccent.data.directory import Table
from pyaccent.data.recordings import list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.frontend.description import (
    describe_features,
    format_feature_differences,
    is_from_corpus,
    read_training_description,
)
from pyaccent.frontend.features import Features
from pyaccent.frontend.frontends import AccentFrontend, AccentFrontendOptions
from pyaccent.io.tables import write_archive
from pyaccent.io.text import read_text_table
from pyaccent.log import logger
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import map_with_checkpoints
from pyaccent.runtime.step import step


@step
def make_embeddings(
    data_dir: Annotated[Path, "data directory with the features of steps/make_accent_feats.sh"],
    extractor_dir: Annotated[Path, "a background model, an encoder or a phone recogniser"],
    out_dir: Annotated[Path, "output data directory"],
    jobs: Jobs = Jobs(),
    *,
    crops: Annotated[bool, "embed random crops, augmented in speed, bandwidth and noise"] = False,
    copies: Annotated[
        int | None, "maximum crop duration, as a multiple of the speech; default: the extractor's"
    ] = None,
) -> None:
    """Copy a data directory, with embeddings as its features.

    Each row of a matrix has the number of frames that it covers, and then a vector. Crops are
    named UTTERANCE-cropN, and every accent gets about the same number. With a corpus's own
    features, only supervectors can be computed, and crops are not augmented.
    """
    data = read_data_dir(data_dir)
    extractor = read_extractor(extractor_dir)
    if isinstance(extractor, SupervectorExtractor):
        mismatch = format_feature_differences(
            describe_features(data), read_training_description(extractor_dir)
        )
        if mismatch:
            raise PyaccentError(
                f"the features of {data_dir} are not those of {extractor_dir}: {mismatch}. Make "
                f"them with: steps/make_accent_feats.sh --like {extractor_dir}"
            )
    if "frontend" not in data.metadata or "utt2num_frames" not in data.tables:
        raise PyaccentError(f"{data_dir} needs the features of steps/make_accent_feats.sh.")
    if crops:
        copy_count = max(1, copies or extractor.crop_plan.copies)
        crop_seconds = draw_crop_durations(data, replace(extractor.crop_plan, copies=copy_count))
    else:
        crop_seconds = {key: [] for key in data.utt2spk}
    selected = data.select_utterances(crop_seconds)
    tasks: list[Any]
    if is_from_corpus(data.metadata["frontend"]) and isinstance(extractor, SupervectorExtractor):
        embed = functools.partial(embed_stored_features, extractor)
        tasks = [
            (shard, {utterance.key: crop_seconds[utterance.key] for utterance in shard.utterances})
            for shard in Features.from_data_dir(selected, "").split_into_shards()
        ]
    else:
        frontend = AccentFrontend(AccentFrontendOptions.read(data_dir))
        embed = functools.partial(embed_recording, frontend, extractor)
        tasks = [
            (recording, {key: crop_seconds[key] for key in recording.segments})
            for recording in list_recordings(selected)
        ]
    map_tasks = (
        functools.partial(map_with_checkpoints, jobs) if extractor.is_expensive else jobs.map
    )
    source_keys = Table()
    row_counts = Table()
    with write_archive(out_dir / "feats.ark") as write:
        for results in map_tasks(embed, tasks, "Embedding crops" if crops else "Embedding"):
            for key, source_key, embedding in results:
                write(key, embedding)
                source_keys[key] = source_key
                row_counts[key] = str(len(embedding))

    tables = {name: table for name, table in data.tables.items() if name.startswith("spk2")}
    for name in {"utt2spk", "utt2lang", "utt2uniq"} & data.tables.keys():
        tables[name] = {key: data.tables[name][source] for key, source in source_keys.items()}
    tables |= {"feats.scp": read_text_table(out_dir / "feats.scp"), "utt2num_frames": row_counts}
    frontend_description = data.metadata["frontend"] | {"extractor": compute_digest(extractor_dir)}
    embedded = replace(
        data, tables=tables, metadata=data.metadata | {"frontend": frontend_description}
    )
    embedded.select_utterances(source_keys).write(out_dir)
    unit = "crops" if crops else "utterances"
    logger.info("Embedded %d %s as %s.", len(source_keys), unit, extractor)

"""The feature steps on a corpus's own feats.scp, for `--feature-type corpus`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, UsageError, add_error_context
from pyaccent.feat.cmvn import accumulate_cmvn_stats
from pyaccent.feat.deltas import add_deltas
from pyaccent.frontend.description import (
    CORPUS_FEATURES_KEY,
    FeatureDescription,
    describe_features,
    format_feature_differences,
    format_feature_kind,
    get_frame_shift_seconds,
    has_options,
    is_from_corpus,
    is_made_by_kaldi,
    read_training_description,
)
from pyaccent.frontend.feature_archive import (
    EXTRACTION_SHARD_UTTERANCES,
    ExtractionResult,
    write_feature_results,
    write_feature_tables,
)
from pyaccent.frontend.features import apply_utterance_cmvn
from pyaccent.frontend.frontends import AccentFrontendOptions, AsrFrontendOptions
from pyaccent.io.records import read_record
from pyaccent.io.tables import read_features, read_location
from pyaccent.io.text import write_text_table
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.threads import group_into_batches


class FeatureEntry(NamedTuple):
    """An utterance's lines in feats.scp and vad.scp."""

    key: str
    error_context: str
    rxfilename: str
    vad_rxfilename: str  # empty to keep every frame


def get_corpus_feature_options(
    frontend: AccentFrontendOptions | AsrFrontendOptions, like: Path | None
) -> FeatureDescription | None:
    """Return the options for `import_corpus_features`, or None if features come from audio.

    They are the frontend.json of the directory `like`, or else what `frontend` says of it.
    """
    if like:
        description = read_training_description(like) or {}
        if not is_from_corpus(description):
            return None
        if ("pitch" in description) != isinstance(frontend, AsrFrontendOptions):
            raise PyaccentError(
                f"{like} has {format_feature_kind(description)}, which another step makes. Check "
                "--like."
            )
        return description
    if frontend.features.feature_type != "corpus":
        return None
    source = {CORPUS_FEATURES_KEY: {"frame_shift": frontend.features.frames.frame_shift}}
    if isinstance(frontend, AsrFrontendOptions):
        return source | {"pitch": False}
    if frontend.high_pass_freq or frontend.low_pass_freq:
        raise UsageError("a filter needs audio, and the feature type corpus reads none.")
    return source | frontend.to_description()


def import_corpus_features(
    data_dir: Path, out_dir: Path, options: FeatureDescription, max_dropped: float, jobs: Jobs
) -> None:
    """Write the features of `data_dir` to the data directory `out_dir`, ready for training.

    If `options` has `delta_order`, they get deltas and CMVN, for the accent classifiers. Otherwise
    they are copied, and get per-speaker CMVN statistics.
    """
    data = read_data_dir(data_dir)
    description = options | {CORPUS_FEATURES_KEY: select_matching_source(data, options)}
    if options.get("vad") and "vad.scp" not in data.tables:
        logger.info("%s has no vad.scp, so non-speech frames are kept.", data_dir)
    shard_results = jobs.map(
        functools.partial(read_entries, description),
        split_into_entry_shards(data, description),
        "Reading features",
    )
    is_copy = "delta_order" not in options
    compute_stats = accumulate_cmvn_stats if is_copy else None
    results = itertools.chain.from_iterable(shard_results)
    summary = write_feature_results(data, out_dir, results, compute_stats)
    write_feature_tables(data, out_dir, description, summary, {}, max_dropped)
    if is_copy and "vad.scp" in data.tables:  # it still applies, and accent identification uses it
        kept_data = data.select_utterances(summary.frame_counts)
        write_text_table(out_dir / "vad.scp", kept_data.tables["vad.scp"])


def select_matching_source(data: DataDir, options: FeatureDescription) -> FeatureDescription:
    """Return the `corpus` section of frontend.json for the features of `data`.

    If `options` is a model's frontend.json, return its section, or raise if the features differ.
    """
    if "feats.scp" not in data.tables:
        raise PyaccentError(
            f"{data.path} has no feats.scp, which the feature type corpus uses. Import a Kaldi "
            "data directory that has one, or choose another feature type."
        )
    expected: FeatureDescription = options[CORPUS_FEATURES_KEY]
    source = _describe_source(data, expected["frame_shift"])
    if "dim" not in expected:
        return source
    if mismatch := _format_source_differences(source, expected):
        raise PyaccentError(
            f"the features of {data.path} are not those that the model was trained on: {mismatch}. "
            "Make them with the script and options that made the model's."
        )
    return expected


def split_into_entry_shards(
    data: DataDir, description: FeatureDescription
) -> list[list[FeatureEntry]]:
    """Return the entries of `data` in sorted shards, with VAD if `description` uses it."""
    vad_scp = data.get_table("vad.scp") if description.get("vad") else {}
    entries = [
        FeatureEntry(key, data.format_location("feats.scp", key), rxfilename, vad_scp.get(key, ""))
        for key, rxfilename in sorted(data.tables["feats.scp"].items())
    ]
    return list(group_into_batches(entries, lambda _: 1, EXTRACTION_SHARD_UTTERANCES))


def _describe_source(data: DataDir, frame_shift_ms: float) -> FeatureDescription:
    """Return the dimension, the frame shift and any recorded origin of the features of `data`.

    `frame_shift_ms` applies if their own is not recorded.
    """
    origin = describe_features(data)
    if origin and is_from_corpus(origin):  # an output of these steps
        return origin[CORPUS_FEATURES_KEY] | {"dim": _read_dim(data)}
    if has_options(origin):
        frame_shift_ms = round(1000 * get_frame_shift_seconds(origin), 6)
    source: FeatureDescription = {"dim": _read_dim(data), "frame_shift": frame_shift_ms}
    return source | {"origin": origin} if is_made_by_kaldi(origin) else source


def _read_dim(data: DataDir) -> int:
    """Return the dimension of the first matrix that is readable and not empty."""
    errors = []
    for key, rxfilename in sorted(data.tables["feats.scp"].items()):
        try:
            with add_error_context(data.format_location("feats.scp", key)):
                frames = read_location(rxfilename, read_features)
                if frames.size:
                    return frames.shape[1]
                raise PyaccentError("the matrix is empty. Extract the features again.")
        except PyaccentError as error:
            errors.append(error)
    raise errors[0]


def _format_source_differences(given: FeatureDescription, expected: FeatureDescription) -> str:
    if given["dim"] != expected["dim"]:
        return f"their dimension is {given['dim']}, not {expected['dim']}"
    return format_feature_differences(given.get("origin"), expected.get("origin"))


def read_entries(
    description: FeatureDescription, shard: Sequence[FeatureEntry]
) -> list[ExtractionResult]:
    """Return the features of each entry, as the frontend.json `description` defines them."""
    dim = description[CORPUS_FEATURES_KEY]["dim"]
    delta_order = description.get("delta_order")
    results = []
    for key, error_context, rxfilename, vad_rxfilename in shard:
        try:
            with add_error_context(error_context):
                frames = _read_utterance(rxfilename, vad_rxfilename, dim, delta_order)
            results.append(ExtractionResult(key, frames))
        except PyaccentError as error:
            results.append(ExtractionResult(key, drop_reason=str(error)))
    return results


def _read_utterance(
    rxfilename: str, vad_rxfilename: str, dim: int, delta_order: int | None
) -> Floats:
    """Return an utterance's frames: as stored or, with a `delta_order`, normalised with deltas."""
    frames = read_location(rxfilename, read_features)
    if not len(frames) or frames.shape[1] != dim:
        raise PyaccentError(
            f"expected frames of dimension {dim} and found {len(frames)} of {frames.shape[1]}. "
            "Extract the features again, or drop this key."
        )
    if delta_order is None:
        return frames
    frames = add_deltas(frames, delta_order)
    if vad_rxfilename:
        decisions = read_location(vad_rxfilename, read_record)
        if np.shape(decisions) != (len(frames),):
            raise PyaccentError(
                f"vad.scp needs a decision for each of its {len(frames)} frames. Compute it again."
            )
        frames = frames[decisions != 0]
        if not len(frames):
            raise PyaccentError("vad.scp marks no frame as speech. Correct it, or drop this key.")
    return apply_utterance_cmvn(frames)

"""Kaldi's tools for normalising and transforming features: CMVN, deltas and linear transforms."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.cli.streaming import (
    BinaryOutput,
    FeatsRspecifier,
    FeatsWspecifier,
    Utt2SpkRspecifier,
    WeightsRspecifier,
    make_empty_table_error,
    open_frame_weights,
    write_records,
)
from pyaccent.errors import PyaccentError, UsageError, add_error_context
from pyaccent.feat import cmvn, deltas
from pyaccent.io.input_protection import protect_inputs
from pyaccent.io.records import write_record
from pyaccent.io.streams import open_output
from pyaccent.io.tables import (
    RandomAccessTable,
    is_table,
    read_features,
    read_location,
    read_matrix,
    read_table,
    read_words,
)
from pyaccent.transform.affine import apply_transform

TruncatedDim = Annotated[int, "first keep only this many dimensions; 0 keeps all"]


@protect_inputs()
def compute_cmvn_stats(
    feats_rspecifier: FeatsRspecifier,
    stats_out: Annotated[str, "wspecifier, or a file for the global statistics"],
    *,
    spk2utt: Annotated[str, "rspecifier of each speaker's utterances, to sum by speaker"] = "",
    weights: WeightsRspecifier = "",
    binary: BinaryOutput = True,
) -> None:
    """Compute mean and variance normalisation statistics: per utterance, per speaker or global."""
    get_weights = open_frame_weights(weights)

    def sum_stats(utterances: Iterable[tuple[str, Floats]]) -> Floats:
        total = None
        for key, features in utterances:
            with add_error_context(key):
                stats = cmvn.accumulate_cmvn_stats(features, get_weights(key, len(features)))
                if total is None or total.shape[1] == 1:  # only empty matrices so far
                    total = stats
                elif stats.shape == total.shape:
                    total += stats
                elif len(features):
                    raise PyaccentError(
                        f"its dimension differs from the others': {features.shape[1]}, not "
                        f"{total.shape[1] - 1}. Extract its features again."
                    )
        if total is None:
            raise make_empty_table_error(spk2utt or feats_rspecifier)
        return total

    if not is_table(stats_out):
        if spk2utt:
            raise UsageError("--spk2utt gives a table. Write the output as ark:FILE.")
        global_stats = sum_stats(read_table(feats_rspecifier, read_features))
        with open_output(stats_out) as stream:
            write_record(stream, global_stats, binary)
    elif spk2utt:
        feature_table = RandomAccessTable(feats_rspecifier, read_features)
        speaker_stats = (
            (speaker, sum_stats((key, feature_table[key]) for key in keys))
            for speaker, keys in read_table(spk2utt, read_words)
        )
        write_records(speaker_stats, stats_out, spk2utt)
    else:
        utterance_stats = (
            (key, sum_stats([(key, features)]))
            for key, features in read_table(feats_rspecifier, read_features)
        )
        write_records(utterance_stats, stats_out, feats_rspecifier)


@protect_inputs()
def apply_cmvn(
    stats_in: Annotated[str, "rspecifier of CMVN statistics, or a file of global statistics"],
    feats_rspecifier: FeatsRspecifier,
    feats_wspecifier: FeatsWspecifier,
    *,
    utt2spk: Utt2SpkRspecifier = "",
    norm_means: Annotated[bool, "subtract the mean"] = True,
    norm_vars: Annotated[bool, "divide by the standard deviation"] = False,
    skip_dims: Annotated[str, "dimensions not to normalise, such as 13:14:15"] = "",
    reverse: Annotated[bool, "undo the normalisation"] = False,
) -> None:
    """Normalise the mean, and optionally the variance, of features."""
    if norm_vars and not norm_means:
        raise UsageError("--norm-vars needs --norm-means.")
    if not re.fullmatch(r"([0-9]+(:[0-9]+)*)?", skip_dims):
        raise UsageError(f"--skip-dims is '{skip_dims}'; give integers separated by colons.")
    skipped_dims = [int(dim) for dim in skip_dims.split(":") if dim]
    get_stats = _open_matrix_source(stats_in, utt2spk) if norm_means else None

    def normalise_features(key: str, features: Floats) -> Floats:
        if not get_stats:
            return features
        stats = get_stats(key).astype(float)
        return cmvn.apply_cmvn(features, stats, norm_vars, reverse, skipped_dims)

    _map_features(normalise_features, feats_rspecifier, feats_wspecifier)


@protect_inputs()
def add_deltas(
    feats_rspecifier: FeatsRspecifier,
    feats_wspecifier: FeatsWspecifier,
    *,
    delta_order: Annotated[int, "order of the deltas to append"] = 2,
    delta_window: Annotated[int, "frames on each side used for each order of deltas"] = 2,
    truncate: TruncatedDim = 0,
) -> None:
    """Append deltas (time derivatives) to features."""
    if not (0 <= delta_order < 100 and 0 < delta_window < 100 and truncate >= 0):
        raise UsageError(
            "give --delta-order 0 to 99, --delta-window 1 to 99, --truncate 0 or more."
        )

    def append_deltas(_key: str, features: Floats) -> Floats:
        return deltas.add_deltas(_truncate_features(features, truncate), delta_order, delta_window)

    _map_features(append_deltas, feats_rspecifier, feats_wspecifier)


@protect_inputs()
def add_deltas_sdc(
    feats_rspecifier: FeatsRspecifier,
    feats_wspecifier: FeatsWspecifier,
    options: deltas.ShiftedDeltaOptions,
    *,
    truncate: TruncatedDim = 0,
) -> None:
    """Append shifted deltas to features: the deltas of each frame and of several later ones."""
    if truncate < 0:
        raise UsageError(f"--truncate is {truncate}; give 0 or more.")

    def append_deltas(_key: str, features: Floats) -> Floats:
        return deltas.add_shifted_deltas(_truncate_features(features, truncate), options)

    _map_features(append_deltas, feats_rspecifier, feats_wspecifier)


def _truncate_features(features: Floats, dim: int) -> Floats:
    """Return the first `dim` columns of `features`, or all of them if `dim` is 0."""
    if len(features) and dim > features.shape[1]:
        raise PyaccentError(
            f"the matrix has only {features.shape[1]} dimensions. Lower --truncate."
        )
    return features[:, : dim or None]


@protect_inputs()
def transform_feats(
    transform_in: Annotated[str, "rspecifier of transforms, or a file with one, such as hlda.mat"],
    feats_rspecifier: FeatsRspecifier,
    feats_wspecifier: FeatsWspecifier,
    *,
    utt2spk: Utt2SpkRspecifier = "",
) -> None:
    """Apply a linear transform to features, or an affine one if the matrix has an extra column."""
    get_transform = _open_matrix_source(transform_in, utt2spk)

    def transform_utterance(key: str, features: Floats) -> Floats:
        return apply_transform(features, get_transform(key))

    _map_features(transform_utterance, feats_rspecifier, feats_wspecifier)


def _open_matrix_source(source: str, utt2spk: str) -> Callable[[str], Floats]:
    """Return a function from an utterance's key to its matrix in `source`, a table or one file."""
    if is_table(source):
        return RandomAccessTable(source, read_matrix, utt2spk).__getitem__
    matrix = read_location(source, read_matrix)
    return lambda _key: matrix


def _map_features(
    function: Callable[[str, Floats], Floats], rspecifier: str, wspecifier: str
) -> None:
    """Write function(key, features), in float32, for each utterance of `rspecifier`."""

    def generate_records() -> Iterator[tuple[str, Floats]]:
        for key, features in read_table(rspecifier, read_features):
            with add_error_context(f"{rspecifier}: {key}"):
                result = function(key, features)
            yield key, result.astype(np.float32, copy=False)

    write_records(generate_records(), wspecifier, rspecifier)

"""A data directory's stored features, read one utterance at a time so that memory stays bounded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.feat.cmvn import accumulate_cmvn_stats, apply_cmvn
from pyaccent.feat.deltas import add_deltas
from pyaccent.frontend.description import (
    FeatureDescription,
    describe_features,
    format_feature_differences,
    is_made_by_kaldi,
    require_recorded_origin,
)
from pyaccent.io.tables import read_features, read_location
from pyaccent.metrics.weights import compute_capped_speaker_weights
from pyaccent.runtime.threads import group_into_batches
from pyaccent.transform.affine import apply_transform

GroupKey = TypeVar("GroupKey")

ACCENT_DELTA_ORDER = 3

_FRAMES_PER_SHARD = 1 << 15


@dataclass(frozen=True)
class StoredUtterance:
    """One entry of feats.scp, with its labels."""

    key: str
    error_context: str  # the file, line and key, as a prefix for error messages
    rxfilename: str  # such as feats.ark:1234
    frame_count: int
    accent: str | None
    speaker: str
    weight: float = 1.0  # of each of its frames in training statistics


@dataclass(frozen=True)
class Features:
    """A list of stored utterances. Iterating reads each one's frames and transforms them."""

    path: Path  # of the data directory
    utterances: list[StoredUtterance]
    stored_dim: int
    frontend: FeatureDescription | None  # the extraction options, as far as they are recorded
    transform: Floats | None = None  # applied last
    delta_order: int | None = None  # if set, deltas and per-utterance CMVN are applied on reading

    @classmethod
    def open_for_accents(cls, data_dir: Path) -> Features:
        """Open `data_dir` for the accent classifiers, adding deltas and CMVN to raw cepstra."""
        data = read_data_dir(data_dir)
        features = cls.from_data_dir(data, "steps/make_accent_feats.sh")
        has_raw_cepstra = is_made_by_kaldi(features.frontend) or "cmvn.scp" in data.tables
        return replace(features, delta_order=ACCENT_DELTA_ORDER) if has_raw_cepstra else features

    @classmethod
    def from_data_dir(cls, data: DataDir, extraction_script: str) -> Features:
        """Return the features of `data` as stored. The error for none names `extraction_script`."""
        if "feats.scp" not in data.tables:
            raise PyaccentError(f"{data.path} has no feats.scp. Run {extraction_script}.")
        accents = data.get_accents()
        utt2num_frames = data.get_table("utt2num_frames")
        utterances = []
        for key, rxfilename in sorted(data.tables["feats.scp"].items()):
            if utt2num_frames.get(key, "").isdecimal():
                frame_count = int(utt2num_frames[key])
            else:
                frame_count = len(_read_utterance_frames(data, key))
            error_context = data.format_location("feats.scp", key)
            speaker = data.utt2spk[key]
            utterances.append(
                StoredUtterance(
                    key, error_context, rxfilename, frame_count, accents.get(key), speaker
                )
            )
        stored_dim = _read_utterance_frames(data, utterances[0].key).shape[1]
        return cls(data.path, utterances, stored_dim, describe_features(data))

    @property
    def dim(self) -> int:
        """The dimension after deltas and before `transform`."""
        return self.stored_dim * (1 + (self.delta_order or 0))

    def require_compatible(
        self, frontend: FeatureDescription | None, dim: int, remedy: str
    ) -> None:
        """Raise unless these features match a model's `frontend` description and input `dim`.

        `remedy` is the command that extracts matching features, for the error message.
        """
        mismatches = []
        if option_mismatch := format_feature_differences(self.frontend, frontend):
            mismatches.append(option_mismatch)
        if self.dim != dim:
            dim_mismatch = f"their dimension is {self.dim}, not {dim}"
            if self.delta_order:
                dim_mismatch += f" ({self.stored_dim} are stored, and the rest are derivatives)"
            mismatches.append(dim_mismatch)
        if mismatches:
            if not frontend or is_made_by_kaldi(frontend):
                remedy = "the script and options that made the model's"
            raise PyaccentError(
                f"the features of {self.path} are not those that the model was trained on: "
                f"{'; '.join(mismatches)}. Make them with {remedy}."
            )
        require_recorded_origin(self.path, self.frontend, frontend)

    def __iter__(self) -> Iterator[tuple[StoredUtterance, Floats]]:
        """Yield each utterance with its transformed frames, (frames, output dim)."""
        for utterance in self.utterances:
            with add_error_context(utterance.error_context):
                frames = read_location(utterance.rxfilename, read_features)
                if not len(frames) or frames.shape[1] != self.stored_dim:
                    raise PyaccentError(
                        f"expected frames of dimension {self.stored_dim} and found {len(frames)} "
                        f"of {frames.shape[1]}. Extract the features again, or drop this key."
                    )
            if self.delta_order is not None:
                frames = apply_utterance_cmvn(add_deltas(frames, self.delta_order))
            yield utterance, apply_transform(frames, self.transform)

    @property
    def frame_count(self) -> int:
        return sum(utterance.frame_count for utterance in self.utterances)

    @property
    def weighted_frame_count(self) -> float:
        return sum(utterance.weight * utterance.frame_count for utterance in self.utterances)

    def weight_by_speaker(self) -> Features:
        """Return a copy whose utterance weights cap each speaker's fraction of the frames."""
        weights = compute_capped_speaker_weights(
            [utterance.speaker for utterance in self.utterances],
            [utterance.frame_count for utterance in self.utterances],
        )
        utterances = [
            replace(utterance, weight=weight)
            for utterance, weight in zip(self.utterances, weights.tolist(), strict=True)
        ]
        return replace(self, utterances=utterances)

    def read_weighted_frames(self) -> tuple[Floats, Floats]:
        """Return all frames, (frames, dim), and their weights, (frames,)."""
        matrices = [frames for _, frames in self]
        weights = np.array([utterance.weight for utterance in self.utterances], np.float32)
        return np.concatenate(matrices), weights.repeat([len(frames) for frames in matrices])

    def select_labelled(self) -> Features:
        """Return the utterances that have an accent label, or raise if none has."""
        utterances = [utterance for utterance in self.utterances if utterance.accent]
        if not utterances:
            raise PyaccentError(f"{self.path} has no accent labels. Put them in utt2lang.")
        return replace(self, utterances=utterances)

    def group_utterances(
        self, key: Callable[[StoredUtterance], GroupKey]
    ) -> dict[GroupKey, Features]:
        """Group the utterances by `key(utterance)`, in order of first occurrence."""
        groups: dict[GroupKey, list[StoredUtterance]] = {}
        for utterance in self.utterances:
            groups.setdefault(key(utterance), []).append(utterance)
        return {name: replace(self, utterances=group) for name, group in groups.items()}

    def group_by_accent(self) -> dict[str, Features]:
        """Group the labelled utterances by accent, in sorted order."""
        groups = self.select_labelled().group_utterances(lambda utterance: str(utterance.accent))
        return {accent: groups[accent] for accent in sorted(groups)}

    def group_by_speaker(self) -> dict[str, Features]:
        """Group the utterances by speaker, in order of first occurrence."""
        return self.group_utterances(lambda utterance: utterance.speaker)

    def split_into_shards(self, frames_per_shard: int = _FRAMES_PER_SHARD) -> list[Features]:
        """Split into runs of consecutive utterances, of about `frames_per_shard` frames each."""
        groups = group_into_batches(
            self.utterances, lambda utterance: utterance.frame_count, frames_per_shard
        )
        return [replace(self, utterances=group) for group in groups]


def sample_frames(frames: Floats, count: int, weight: float, rng: np.random.Generator) -> Floats:
    """Draw `count` of `frames` without replacement, and keep each with probability `weight`."""
    if weight < 1:
        count = rng.binomial(min(count, len(frames)), weight)
    return frames[rng.permutation(len(frames))[:count]]


def apply_utterance_cmvn(frames: Floats) -> Floats:
    """Return `frames`, (frames, dim), with zero mean and unit variance in each dimension."""
    return apply_cmvn(frames, accumulate_cmvn_stats(frames), norm_vars=True)


def _read_utterance_frames(data: DataDir, key: str) -> Floats:
    with add_error_context(data.format_location("feats.scp", key)):
        return read_location(data.tables["feats.scp"][key], read_features)

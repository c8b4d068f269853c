"""The GMM accent classifier: its models, its HLDA transform and its files."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pyaccent.accent.labels import get_accent_indices, read_accents, write_accents
from pyaccent.arrays import Floats, Ints
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.frontend.description import read_training_description
from pyaccent.frontend.features import Features
from pyaccent.gmm.files import encode_gmm, read_gmm
from pyaccent.gmm.model import DiagGmm
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.io.tables import read_features, read_file, write_matrix
from pyaccent.io.text import write_json
from pyaccent.transform.affine import apply_transform

HLDA_FILE = "hlda.mat"  # not final.mat, which Kaldi's scripts take to mean spliced features
_SHARED_GMM_FILE = "shared.gmm"
_FEATURE_COMMAND = "steps/make_accent_feats.sh --like MODEL_DIR"


@dataclass(frozen=True)
class AccentGmms:
    """One GMM per accent, one per gender and accent, or one that all accents share."""

    accents: list[str]
    gmms: list[DiagGmm]
    transform: Floats | None  # HLDA, (GMM dim, feature dim)
    frontend: dict[str, Any] | None  # the training features' frontend.json
    genders: tuple[str, ...] = ()  # if not empty, `gmms` is ordered by gender and then by accent

    @property
    def is_shared(self) -> bool:
        return len(self.gmms) == 1

    @cached_property
    def scorer(self) -> GmmScorer:
        return GmmScorer(self.gmms)

    @cached_property
    def _scorers_by_gender(self) -> dict[str, GmmScorer]:
        accent_count = len(self.accents)
        return {
            gender: GmmScorer(self.gmms[index * accent_count : (index + 1) * accent_count])
            for index, gender in enumerate(self.genders)
        }

    def compute_scores(self, features: Floats, gender: str = "") -> Floats:
        """Return each accent's mean log-likelihood per frame of `features`, (frames, dim).

        Gender-dependent models use `gender`, or without one the gender with the higher mean score.
        """
        scorer = self._scorers_by_gender.get(gender, self.scorer)
        log_likelihoods = scorer.compute_log_likelihoods(apply_transform(features, self.transform))
        scores_by_gender = log_likelihoods.mean(axis=1, dtype=float).reshape(-1, len(self.accents))
        return scores_by_gender[scores_by_gender.mean(axis=1).argmax()]

    def find_best_gaussians(self, features: Floats) -> Ints:
        """Return the index of each GMM's best Gaussian on each frame, (GMMs, frames)."""
        return self.scorer.find_best_gaussians(apply_transform(features, self.transform))

    def validate_features(self, features: Features) -> Features:
        """Return `features` for scoring, or raise if they do not match the training features."""
        dim = self.gmms[0].dim if self.transform is None else self.transform.shape[1]
        if features.stored_dim == dim:  # models of earlier releases took cepstra without deltas
            features = replace(features, delta_order=None)
        features.require_compatible(self.frontend, dim, _FEATURE_COMMAND)
        return features

    def transform_features(self, features: Features) -> Features:
        """Validate `features`, and return a copy that is projected by HLDA as it is read."""
        return replace(self.validate_features(features), transform=self.transform)

    def group_training_features(self, features: Features) -> dict[str, Features]:
        """Group `features` by accent, in model order. They must have exactly `self.accents`."""
        groups = features.group_by_accent()
        accent_indices = get_accent_indices(self.accents, list(groups))
        if sorted(accent_indices) != list(range(len(self.accents))):
            raise PyaccentError(
                f"{features.path} has the accents {format_truncated_list(list(groups), 30)}, and "
                "the models have "
                f"{format_truncated_list(self.accents, 30)}. Pass the data directory that they "
                "were trained on."
            )
        ordered = sorted(zip(accent_indices, groups, strict=True))
        return {label: groups[label] for _, label in ordered}

    def write(self, directory: Path) -> None:
        write_accents(directory, self.accents)
        file_names = _list_gmm_files(self.accents, self.genders, self.is_shared)
        for file_name, gmm in zip(file_names, self.gmms, strict=True):
            (directory / file_name).write_bytes(encode_gmm(gmm))
        if self.transform is not None:
            write_hlda_transform(directory, self.transform)
        if self.frontend:
            write_json(directory / "frontend.json", self.frontend)

    @classmethod
    def read(cls, directory: Path) -> AccentGmms:
        accents = read_accents(directory)
        is_shared = (directory / _SHARED_GMM_FILE).exists()
        genders = tuple(gender for gender in "fm" if (directory / f"0.{gender}.gmm").exists())
        file_names = _list_gmm_files(accents, genders, is_shared)
        gmms = [read_file(directory / file_name, read_gmm) for file_name in file_names]
        transform = read_hlda_transform(directory) if (directory / HLDA_FILE).exists() else None
        if len({gmm.means.shape for gmm in gmms}) > 1:
            raise PyaccentError(
                f"the GMMs in {directory} differ in order or dimension. Retrain them."
            )
        if transform is not None and len(transform) != gmms[0].dim:
            raise PyaccentError(
                f"{directory / HLDA_FILE} has {len(transform)} rows, and the GMMs have dimension "
                f"{gmms[0].dim}. Retrain them."
            )
        return cls(accents, gmms, transform, read_training_description(directory), genders)

    @classmethod
    def read_classifier(cls, directory: Path) -> AccentGmms:
        """Like `read`, but reject a shared GMM, which cannot distinguish accents."""
        models = cls.read(directory)
        if models.is_shared:
            raise PyaccentError(
                f"{directory} holds one GMM for all accents, which is only usable as a tokenizer. "
                "Pass GMMs trained without --shared."
            )
        return models


def _list_gmm_files(accents: list[str], genders: tuple[str, ...], is_shared: bool) -> list[str]:
    if is_shared:
        return [_SHARED_GMM_FILE]
    suffixes = [f".{gender}.gmm" for gender in genders] or [".gmm"]
    return [f"{index}{suffix}" for suffix in suffixes for index in range(len(accents))]


def apply_hlda(features: Features, hlda_dir: Path) -> Features:
    """Return a copy of `features` that is projected by `hlda_dir`/hlda.mat as it is read.

    Raise PyaccentError if the transform was estimated on other features.
    """
    transform = read_hlda_transform(hlda_dir)
    features.require_compatible(
        read_training_description(hlda_dir), transform.shape[1], _FEATURE_COMMAND
    )
    return replace(features, transform=transform)


def write_hlda_transform(directory: Path, transform: Floats) -> None:
    write_matrix(directory / HLDA_FILE, transform)


def read_hlda_transform(directory: Path) -> Floats:
    return read_file(directory / HLDA_FILE, read_features)

"""A trained GMM-HMM system and its directory, in the layout of Kaldi's exp/tri3."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from pyaccent.arrays import Floats
from pyaccent.asr.cmvn_prior import CMVN_PRIOR_FILE, CmvnPrior
from pyaccent.asr.feature_scale import require_feature_scale
from pyaccent.data.ids import get_label_key
from pyaccent.errors import PyaccentError
from pyaccent.frontend.description import FeatureDescription, has_options, read_training_description
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from pyaccent.frontend.features import Features
from pyaccent.hmm.model import AcousticModel, encode_acoustic_model, read_acoustic_model
from pyaccent.hmm.topology import NEURAL_MODEL_MESSAGE
from pyaccent.io.atomic import write_text
from pyaccent.io.records import read_record
from pyaccent.io.tables import read_file, read_matrix, write_matrix
from pyaccent.io.text import read_json, read_text, write_json
from pyaccent.tree.model import ContextDependency, encode_tree, read_tree

T = TypeVar("T")

MEAN_TRANSFORM_FILE = "mean_trans.mat"

# Kaldi's neural models that are stored outside final.mdl, so that its reader cannot reject them.
_NEURAL_MODEL_FILES = {"final.nnet": "nnet1", "final.raw": "nnet3"}
_OCCUPANCY_FILE = "final.occs"
_KALDI_ONLY_FILES = ("full.mat",)


class SpeakerGroup(NamedTuple):
    """The labels of the speakers that a model is adapted to. An empty label matches any value."""

    accent: str = ""
    gender: str = ""
    cluster: str = ""  # from unsupervised clustering, so never known for a test speaker

    def __str__(self) -> str:
        return " ".join(filter(None, self)) or "all"

    def is_superset_of(self, other: SpeakerGroup) -> bool:
        """Return whether `other` has every non-empty label of this group."""
        return all(
            label in ("", other_label) for label, other_label in zip(self, other, strict=True)
        )

    def is_compatible_with(self, other: SpeakerGroup) -> bool:
        """Return whether the groups agree on every label that both of them have."""
        return all(
            label == other_label or not label or not other_label
            for label, other_label in zip(self, other, strict=True)
        )


class _LazyVariants(Mapping[SpeakerGroup, AcousticModel]):
    """The group-adapted models variant.N.mdl of a directory, each read on first access."""

    def __init__(self, directory: Path, groups: list[SpeakerGroup]) -> None:
        self._paths = {
            group: directory.absolute() / f"variant.{number}.mdl"
            for number, group in enumerate(groups, 1)
        }
        self._models: dict[SpeakerGroup, AcousticModel] = {}

    def __getitem__(self, group: SpeakerGroup) -> AcousticModel:
        if group not in self._models:
            self._models[group] = read_file(self._paths[group], read_acoustic_model)
        return self._models[group]

    def __iter__(self) -> Iterator[SpeakerGroup]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def list_system_files(directory: Path) -> Iterator[str]:
    """Yield the files that `GmmHmmSystem.write` must have left in `directory`, given the rest."""
    yield from ("final.mdl", "tree", "frontend.json", "cmvn_opts", "delta_opts", "splice_opts")
    if (directory / "splice_opts").exists() and read_text(directory / "splice_opts").strip():
        yield "final.mat"
    if any(directory.glob("variant.*.mdl")):
        yield "variants.json"
    if (directory / "variants.json").exists():
        variant_count = len(read_json(directory / "variants.json"))
        yield from (f"variant.{number}.mdl" for number in range(1, variant_count + 1))


def copy_kaldi_only_files(model_dir: Path, out_dir: Path) -> None:
    """Copy full.mat, if it exists. Only Kaldi's scripts read it."""
    for name in _KALDI_ONLY_FILES:
        if (model_dir / name).exists():
            shutil.copyfile(model_dir / name, out_dir / name)


@dataclass(frozen=True)
class GmmHmmSystem:
    """An acoustic model with its decision tree, feature pipeline and adapted variants."""

    feature_pipeline: FeaturePipeline
    tree: ContextDependency
    model: AcousticModel  # final.mdl
    phone_table: str  # the contents of phones.txt
    frontend: FeatureDescription | None  # the feature extraction options, if they are known
    # final.alimdl, for features without CMLLR. Only a speaker-adaptive (SAT) system has one.
    alignment_model: AcousticModel | None = None
    # `model`, adapted to each speaker group.
    variants: Mapping[SpeakerGroup, AcousticModel] = field(default_factory=dict)
    cmvn_prior: CmvnPrior | None = None  # for speakers with less speech than those in training
    # The mean of a SAT system's training transforms, (dim, dim + 1): the prior for such speakers.
    mean_transform: Floats | None = None
    # final.occs, (pdfs,): each pdf's number of training frames, which Kaldi's gmm-mixup needs.
    occupancy: Floats | None = None

    @classmethod
    def read(cls, directory: Path) -> GmmHmmSystem:
        """Read a model directory written by `write` or by Kaldi's GMM training scripts."""
        for name, kind in _NEURAL_MODEL_FILES.items():
            if (directory / name).exists():
                raise PyaccentError(f"{directory / name}: {kind}: {NEURAL_MODEL_MESSAGE}")
        if not (directory / "final.mdl").is_file():
            raise PyaccentError(
                f"{directory} is not a trained system: it has no final.mdl. Check the order of "
                "the arguments."
            )

        def read_optional(name: str, read_path: Callable[[Path], T]) -> T | None:
            return read_path(directory / name) if (directory / name).exists() else None

        groups = [
            SpeakerGroup(**labels) for labels in read_optional("variants.json", read_json) or []
        ]
        # Read first, so that a neural model is reported as such and not by its missing files.
        model = read_file(directory / "final.mdl", read_acoustic_model)
        return cls(
            FeaturePipeline.read(directory),
            read_file(directory / "tree", read_tree),
            model,
            read_optional("phones.txt", read_text) or "",
            read_training_description(directory),
            read_optional("final.alimdl", lambda path: read_file(path, read_acoustic_model)),
            _LazyVariants(directory, groups),
            read_optional(CMVN_PRIOR_FILE, CmvnPrior.read),
            read_optional(MEAN_TRANSFORM_FILE, lambda path: read_file(path, read_matrix)),
            read_optional(_OCCUPANCY_FILE, lambda path: read_file(path, read_record)),
        )

    def write(self, directory: Path) -> None:
        """Write the system's files into the existing `directory`."""
        self.feature_pipeline.write(directory)
        (directory / "tree").write_bytes(encode_tree(self.tree))
        models = {"final.mdl": self.model, "final.alimdl": self.alignment_model}
        for number, variant in enumerate(self.variants.values(), 1):
            models[f"variant.{number}.mdl"] = variant
        for name, model in models.items():
            if model:
                (directory / name).write_bytes(encode_acoustic_model(model))
        if self.variants:
            write_json(directory / "variants.json", [group._asdict() for group in self.variants])
        if self.cmvn_prior:
            self.cmvn_prior.write(directory / CMVN_PRIOR_FILE)
        if self.mean_transform is not None:
            write_matrix(directory / MEAN_TRANSFORM_FILE, self.mean_transform)
        if self.occupancy is not None:
            write_matrix(directory / _OCCUPANCY_FILE, self.occupancy)
        if self.phone_table:
            write_text(directory / "phones.txt", self.phone_table)
        if self.frontend:
            write_json(directory / "frontend.json", self.frontend)

    def require_features(self, features: Features) -> None:
        """Raise unless `features` have the type, options and dimension of the training features."""
        dim = self.feature_pipeline.get_input_dim(self.model.dim)
        features.require_compatible(self.frontend, dim, "steps/make_asr_feats.sh --like MODEL_DIR")
        if not has_options(self.frontend):
            require_feature_scale(
                features, self.feature_pipeline, self.alignment_model or self.model
            )

    def find_accent_label(self, accent: str) -> str | None:
        """Return the variants' label that equals `accent` once both are normalised, or None."""
        for group in self.variants:
            if group.accent and get_label_key(group.accent) == get_label_key(accent):
                return group.accent
        return None

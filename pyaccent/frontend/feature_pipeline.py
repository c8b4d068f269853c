"""A recogniser's feature pipeline, stored as Kaldi's cmvn_opts, delta_opts, splice_opts, final.mat.

It equals apply-cmvn | add-deltas, or apply-cmvn | splice-feats | transform-feats.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.feat.cmvn import apply_cmvn
from pyaccent.feat.deltas import add_deltas, splice_frames
from pyaccent.frontend.feature_types import FeatureOptions
from pyaccent.frontend.features import Features
from pyaccent.io.atomic import write_text
from pyaccent.io.tables import read_file, read_location, read_matrix, write_matrix
from pyaccent.io.text import read_text
from pyaccent.transform.affine import apply_transform

_SPLICE_BLOCK_FRAMES = 1 << 14  # splicing multiplies memory use by about ten
_VARIANCE_OFFSET = 1e-4  # bounds the gain for a speaker with a few identical frames

# Each file's options, with the values that Kaldi's programs take when one is not given.
_DEFAULT_OPTIONS_BY_FILE = {
    "cmvn_opts": {"norm-means": "true", "norm-vars": "false"},
    "delta_opts": {"delta-order": "2", "delta-window": "2"},
    "splice_opts": {"left-context": "4", "right-context": "4"},
}


@dataclass(frozen=True)
class FeaturePipeline:
    """Per-speaker CMVN, followed by deltas or, if `context` is set, by splicing and projection."""

    norm_means: bool = True
    norm_vars: bool = True
    deltas: tuple[int, int] = (2, 2)  # order and window
    context: tuple[int, int] | None = None  # frames spliced to the left and the right
    projection: Floats | None = None  # final.mat, (model dim, spliced dim)

    def __call__(self, features: Floats, stats: Floats) -> Floats:
        """Map `features`, (frames, dim), to the model's, given CMVN `stats`, (2, dim + 1)."""
        if self.norm_means:
            stats = stats.copy()
            stats[1:, :-1] += _VARIANCE_OFFSET * stats[0, -1]
            features = apply_cmvn(features, stats, self.norm_vars)
        if self.context is None:
            return add_deltas(features, *self.deltas)
        left, right = self.context
        blocks = []
        for start in range(0, max(len(features), 1), _SPLICE_BLOCK_FRAMES):
            context_start = max(start - left, 0)
            context_end = start + _SPLICE_BLOCK_FRAMES + right
            spliced = splice_frames(features[context_start:context_end], left, right)
            block = spliced[start - context_start :][:_SPLICE_BLOCK_FRAMES]
            blocks.append(apply_transform(block, self.projection))
        return np.concatenate(blocks)

    def match_feature_type(self, features: Features) -> FeaturePipeline:
        """Return this pipeline of deltas, with shifted deltas instead if `features` are for SDC.

        Those are a projection of spliced frames, a form that Kaldi's scripts can apply.
        """
        options = FeatureOptions.from_description(features.frontend or {})
        if not (options and options.shifted_deltas):
            return self
        filters = options.shifted_deltas.make_filters()
        projection = np.kron(filters, np.eye(features.dim, dtype=np.float32))
        return replace(self, context=options.shifted_deltas.context, projection=projection)

    @property
    def context_frames(self) -> int:
        """The number of frames on either side that an output frame can depend on."""
        return max(self.context) if self.context else math.prod(self.deltas)

    def get_input_dim(self, model_dim: int) -> int:
        """Return the input dimension for which the output dimension is `model_dim`."""
        if self.context is None or self.projection is None:
            return model_dim // (1 + self.deltas[0])
        return self.projection.shape[1] // (1 + sum(self.context))

    def apply_to_utterances(self, features: Features, cmvn_scp: dict[str, str]) -> Iterator[Floats]:
        """Yield each utterance's output. `cmvn_scp` maps speakers to their statistics' files."""
        speaker = None
        for utterance, frames in features:
            with add_error_context(utterance.error_context):
                if utterance.speaker != speaker:
                    speaker = utterance.speaker
                    stats = read_location(cmvn_scp[speaker], read_matrix)
                yield self(frames, stats)

    @classmethod
    def read(cls, directory: Path) -> FeaturePipeline:
        """Read a model's pipeline. As in Kaldi, it splices if `directory` has a final.mat."""
        options: dict[str, str] = {}
        for file_name, defaults in _DEFAULT_OPTIONS_BY_FILE.items():
            options |= _read_options_file(directory / file_name, defaults)
        context = None
        projection = None
        if (directory / "final.mat").exists():
            context = int(options["left-context"]), int(options["right-context"])
            projection = read_file(directory / "final.mat", read_matrix)
        return cls(
            norm_means=options["norm-means"].startswith("t"),
            norm_vars=options["norm-vars"].startswith("t"),
            deltas=(int(options["delta-order"]), int(options["delta-window"])),
            context=context,
            projection=projection,
        )

    def write(self, directory: Path) -> None:
        """Write the three option files, and final.mat if there is a projection."""
        values_by_file = {
            "cmvn_opts": (self.norm_means, self.norm_vars),
            "delta_opts": self.deltas,
            "splice_opts": self.context or (),
        }
        for file_name, values in values_by_file.items():
            options = zip(_DEFAULT_OPTIONS_BY_FILE[file_name], values, strict=False)
            arguments = [f"--{name}={str(value).lower()}" for name, value in options]
            write_text(directory / file_name, " ".join(arguments) + "\n")
        if self.projection is not None:
            write_matrix(directory / "final.mat", self.projection)


def _read_options_file(path: Path, defaults: dict[str, str]) -> dict[str, str]:
    """Return `defaults`, overridden by the --name=value arguments in `path` if it exists."""
    options = dict(defaults)
    arguments = read_text(path).split() if path.exists() else []
    for argument in arguments:
        name, _, value = argument.removeprefix("--").replace("_", "-").partition("=")
        value = value.lower() or "true"
        if name not in defaults or value.isdecimal() != defaults[name].isdecimal():
            supported = " and ".join(f"--{flag}={default}" for flag, default in defaults.items())
            raise PyaccentError(
                f"{path}: unsupported option {argument}. The file may set only {supported}."
            )
        options[name] = value
    return options

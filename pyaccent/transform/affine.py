"""Apply a linear or affine feature transform, as Kaldi's transform-feats does."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError


def apply_transform(features: Floats, transform: Floats | None) -> Floats:
    """Return `features`, (frames, dim), with each frame multiplied by `transform`.

    `transform` is (output dim, dim), or (output dim, dim + 1) with an offset in the last column.
    None is the identity.
    """
    if transform is None or not len(features):
        return features
    dim = features.shape[1]
    if transform.shape[1] not in (dim, dim + 1):
        raise PyaccentError(
            f"the features have dimension {dim} and the transform has {transform.shape[1]} "
            "columns. Use the features that it was estimated on."
        )
    transform = transform.astype(np.float32, copy=False)
    result = features @ transform[:, :dim].T
    return result if transform.shape[1] == dim else result + transform[:, dim]

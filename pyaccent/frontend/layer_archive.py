"""Reading layers.scp: the encoder hidden states that steps/encode_data.sh stores.

Encoding takes far longer than any other step, so it is done once and apart from the projection.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.frontend.features import Features, StoredUtterance
from pyaccent.io.tables import read_features, read_location

LayersDir = Annotated[Path, "output of steps/encode_data.sh, for this data or a superset of it"]


def read_features_with_layers(
    features: Features, layers_scp: dict[str, str]
) -> Iterator[tuple[StoredUtterance, Floats, Floats]]:
    """Yield each utterance of `features`, its frames, and its hidden states from `layers_scp`."""
    for utterance, frames in features:
        with add_error_context(utterance.error_context):
            yield utterance, frames, read_layers(layers_scp.get(utterance.key, ""))


def read_layers(rxfilename: str) -> Floats:
    """Read hidden states, (frames, layers * dim). An empty `rxfilename` means a missing entry."""
    if not rxfilename:
        raise PyaccentError("the utterance is not in layers.scp. Run steps/encode_data.sh on it.")
    return read_location(rxfilename, read_features)

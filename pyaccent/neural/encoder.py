"""Hidden states of a frozen Whisper or wav2vec 2.0 encoder."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError, UsageError, convert_parse_errors
from pyaccent.io.text import read_json
from pyaccent.neural.checkpoint import Checkpoint, StoredNetwork
from pyaccent.neural.pinned_encoder import PinnedEncoder

if TYPE_CHECKING:
    from pyaccent.neural.onnx_graph import OnnxGraphBuilder

ENCODER_SAMPLE_RATE = 16_000  # Hz
ENCODER_SHIFT_SAMPLES = 320  # samples between frames of hidden states
ENCODER_METADATA_FILE = "encoder.json"

EncoderLayersOption = Annotated[
    str,
    "encoder layers from 1, such as '7 9' or 7-9; empty: the middle layers, for accents; "
    "top: those used for recognition",
]

# The first and last default layer, as fractions of the depth. Higher layers encode the words more
# than their pronunciation.
_SHALLOW_ACCENT_RANGE = (0.58, 0.75)
_DEEP_ACCENT_RANGE = (0.54, 0.62)
_MIN_DEEP_LAYER_COUNT = 24


class Encoder(StoredNetwork[Callable[[Floats], Floats]]):
    """An output directory of prepare_encoder. `layers` are the ones that it returns, from 1.

    If its encoder.json has a `revision`, the directory has no weights: they are `pinned` to that
    commit on the hub, and kept in the user's cache. A `layer_count` above the last of `layers`
    lets models that use different layers share one download.
    """

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        metadata_path = directory / ENCODER_METADATA_FILE
        metadata = read_json(metadata_path)
        if not (isinstance(metadata, dict) and {"name", "layers"} <= metadata.keys()):
            raise PyaccentError(
                f"{metadata_path}: expected the keys 'name' and 'layers'. "
                "Rerun steps/prepare_encoder.sh."
            )
        self.name = metadata["name"]
        self.layers = metadata["layers"]
        self.pinned: PinnedEncoder | None = None
        if "revision" in metadata:
            with convert_parse_errors(metadata_path):
                layer_count = max(metadata.get("layer_count", 0), *self.layers)
                self.pinned = PinnedEncoder(
                    self.name, metadata["revision"], layer_count, metadata["sha256"]
                )

    def fetch_weights(self) -> Path:
        """Return the directory with the weights. Those of a pinned encoder may be downloaded."""
        if not self.pinned:
            return self.directory
        quantise = functools.partial(write_int8_encoder, layers=[self.pinned.layer_count])
        return self.pinned.fetch(quantise)

    def _compile_network(self, checkpoint: Checkpoint) -> Callable[[Floats], Floats]:
        return compile_encoder(checkpoint, self.layers)

    def __call__(self, samples: Floats) -> Floats:
        """Return (layers, frames, width) hidden states of up to 30 s of `samples` in [-1, 1]."""
        return self.network(np.pad(samples, (0, -len(samples) % ENCODER_SHIFT_SAMPLES)))


def compile_encoder(
    checkpoint: Checkpoint, layers: Sequence[int], int8: bool | None = None
) -> Callable[[Floats], Floats]:
    """Return a function from 16 kHz samples to the (layers, frames, width) hidden states.

    `layers` are numbered from 1. `int8=None` means int8 unless there is a GPU, and caches the
    graph on disk.
    """
    from pyaccent.neural.graph_cache import compile_graphs

    architecture = import_architecture(checkpoint)

    def add_graph(graph: OnnxGraphBuilder) -> Iterator[list[str]]:
        # Layers are added lazily, so the weights of those above max(layers) are never read.
        layer_outputs = architecture.add_encoder_layers(graph, "input_features")
        hidden_states = list(itertools.islice(layer_outputs, max(layers)))
        yield [hidden_states[layer - 1] for layer in layers]

    (run_graph,) = compile_graphs(checkpoint, add_graph, f"layers {list(layers)}", int8=int8)

    def encode_samples(samples: Floats) -> Floats:
        input_features = architecture.compute_input_features(samples, checkpoint)
        return np.concatenate(run_graph({"input_features": input_features}))

    return encode_samples


def write_int8_encoder(
    checkpoint: Checkpoint, output_directory: Path, *, layers: Sequence[int]
) -> None:
    """Write the tensors of `checkpoint` that `layers` depend on, with linear layers in int8."""
    compile_encoder(checkpoint, layers, int8=True)  # reads the tensors to store
    checkpoint.write_used_tensors(output_directory)


def import_architecture(checkpoint: Checkpoint) -> ModuleType:
    """Return the module that implements the checkpoint's `model_type`.

    It defines `LAYER_COUNT_KEY`, `compute_input_features` and `add_encoder_layers`.
    """
    from pyaccent.neural import wav2vec2, whisper_encoder

    architectures = {"whisper": whisper_encoder, "wav2vec2": wav2vec2}
    model_type = checkpoint.get_config_value("model_type")
    if model_type not in architectures:
        raise PyaccentError(
            f"{checkpoint.directory} is a {model_type} model. Give Whisper or wav2vec 2.0."
        )
    return architectures[model_type]


def parse_layers(text: str, layer_count: int) -> list[int]:
    """Return the sorted layer numbers that the value `text` of --layers selects."""
    if text == "top":
        text = f"{layer_count - layer_count // 8} {layer_count}"
    is_deep = layer_count >= _MIN_DEEP_LAYER_COUNT
    fractions = _DEEP_ACCENT_RANGE if is_deep else _SHALLOW_ACCENT_RANGE
    default_range = "-".join(str(round(fraction * layer_count)) for fraction in fractions)
    ranges = [token.split("-") for token in (text or default_range).replace(",", " ").split()]
    layers: set[int] = set()
    if all(
        bound.isdecimal() and 1 <= int(bound) <= layer_count
        for bound in itertools.chain.from_iterable(ranges)
    ):
        for bounds in ranges:
            layers.update(range(int(bounds[0]), int(bounds[-1]) + 1))
    if not layers:
        raise UsageError(f"--layers is '{text}'; give numbers from 1 to {layer_count}.")
    return sorted(layers)

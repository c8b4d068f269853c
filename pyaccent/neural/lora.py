"""LoRA adapters (Hu et al., 2022): low-rank updates of linear layers, and their files."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError

ADAPTER_FILE = "adapter.safetensors"


class LowRankUpdate(NamedTuple):
    """The change `lora_b @ lora_a` of one layer's (outputs, inputs) weights."""

    lora_a: Floats  # (rank, inputs)
    lora_b: Floats  # (outputs, rank), which includes any scale

    def compute_delta(self) -> Floats:
        return self.lora_b.astype(np.float32) @ self.lora_a.astype(np.float32)


Adapter = dict[str, LowRankUpdate]  # by layer name, such as encoder.layers.0.fc1


def scale_adapter(adapter: Adapter, scale: float) -> Adapter:
    """Return the adapter that changes each weight `scale` times as much as `adapter`."""
    return {layer: LowRankUpdate(a, scale * b) for layer, (a, b) in adapter.items()}


def write_adapter(path: Path, adapter: Adapter) -> None:
    """Write `adapter` in float16, as the tensors LAYER.lora_a and LAYER.lora_b."""
    from safetensors.numpy import save

    tensors = {
        f"{layer}.{name}": matrix.astype(np.float16)
        for layer, update in adapter.items()
        for name, matrix in update._asdict().items()
    }
    path.write_bytes(save(tensors))


def read_adapter(path: Path) -> Adapter:
    """Read the file that `write_adapter` wrote."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        tensors = load_file(path)
        layers = sorted({name.rpartition(".")[0] for name in tensors})
        return {
            layer: LowRankUpdate(tensors[f"{layer}.lora_a"], tensors[f"{layer}.lora_b"])
            for layer in layers
        }
    except (OSError, SafetensorError, KeyError) as error:
        raise PyaccentError(
            f"{path} is not an adapter: {error}. Give the output of steps/train_whisper_adapter.sh."
        ) from None

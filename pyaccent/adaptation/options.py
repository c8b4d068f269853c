"""The settings of LoRA training. They are apart from it, since importing PyTorch takes seconds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

from pyaccent.options import require_between

Device = Literal["auto", "cpu", "cuda"]

# An adapted model encodes its audio, and one frame for each 1.28 s of the padding to 30 s.
ADAPTED_PADDING_RUN_FRAMES = 64


@dataclass(frozen=True)
class LoraOptions:
    epochs: Annotated[int, "passes over the training speech"] = 2
    rank: Annotated[int, "rank of each layer's update"] = 32
    learning_rate: Annotated[float, "peak learning rate of AdamW"] = 6e-4
    scale: Annotated[float, "factor of the trained update; 1 gains more, and forgets more"] = 0.7
    batch_seconds: Annotated[float, "audio in each update; memory grows with it"] = 32.0
    seed: Annotated[int, "random seed for initialisation, order and augmentation"] = 0
    device: Annotated[Device, "where to train; auto: on a CUDA GPU if there is one"] = "auto"

    def __post_init__(self) -> None:
        require_between(self, 1, 1000, "epochs")
        require_between(self, 1, 256, "rank")
        require_between(self, 0, 1, "learning_rate", "scale", exclusive_minimum=True)
        require_between(self, 1, 3600, "batch_seconds")
        require_between(self, 0, 2**31, "seed")

"""Whisper's forward pass in PyTorch, with frozen weights and trainable LoRA adapters.

transformers' Whisper takes only 30 s of input, and cannot weigh the frames that stand for padding.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.lora import Adapter, LowRankUpdate
from pyaccent.neural.whisper_window_encoder import WindowInput

_PROJECTIONS = "q_proj", "k_proj", "v_proj", "out_proj"


def list_linear_layers(checkpoint: Checkpoint, part: str, skipped_fraction: float) -> list[str]:
    """Return the linear layers of `encoder` or `decoder`, above its lowest `skipped_fraction`."""
    layer_count = checkpoint.get_config_value(f"{part}_layers")
    attentions = ["self_attn"] if part == "encoder" else ["self_attn", "encoder_attn"]
    names = [f"{attention}.{name}" for attention in attentions for name in _PROJECTIONS]
    return [
        f"{part}.layers.{index}.{name}"
        for index in range(int(skipped_fraction * layer_count), layer_count)
        for name in (*names, "fc1", "fc2")
    ]


def select_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` has instructions for it, and otherwise float32."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if has_bfloat16 else torch.float32


class TrainableWhisper:
    """A Whisper checkpoint on `device`. Products are in `dtype`, and residual sums in float32."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        self._checkpoint = checkpoint
        self._device = device
        self._dtype = dtype
        self._frozen_tensors: dict[str, Tensor] = {}
        self._adapters: dict[str, tuple[Tensor, Tensor]] = {}

    def add_adapters(
        self, layers: Sequence[str], rank: int, rng: np.random.Generator
    ) -> list[Tensor]:
        """Give each of `layers` an adapter that changes nothing yet, and return their matrices."""
        for layer in layers:
            output_dim, input_dim = self._checkpoint.get_shape(f"{layer}.weight")
            lora_a = rng.uniform(-1, 1, (rank, input_dim)) / np.sqrt(input_dim)
            self._adapters[layer] = (
                torch.tensor(lora_a, dtype=torch.float32, device=self._device, requires_grad=True),
                torch.zeros((output_dim, rank), device=self._device, requires_grad=True),
            )
        return [matrix for layer in layers for matrix in self._adapters[layer]]

    def list_parameters(self) -> list[Tensor]:
        """Return each adapter's `lora_a` and then its `lora_b`."""
        return [matrix for pair in self._adapters.values() for matrix in pair]

    def export_adapter(self) -> Adapter:
        return {
            layer: LowRankUpdate(*(matrix.numpy(force=True).copy() for matrix in pair))
            for layer, pair in self._adapters.items()
        }

    def encode(self, windows: Sequence[WindowInput]) -> tuple[Tensor, Tensor]:
        """Return the (windows, frames, width) output, and the attention bias of those frames.

        The windows must have the same number of frames.
        """
        features = self._to_device(np.concatenate([window.input_features for window in windows]))
        hidden = self._convolve(features.to(self._dtype), "encoder.conv1", stride=1)
        hidden = self._convolve(hidden, "encoder.conv2", stride=2).transpose(1, 2)
        _, frame_ids, position_ids, frame_weights = windows[0]
        position_table = self._get_tensor("encoder.embed_positions.weight", torch.float32)
        hidden = (
            hidden[:, self._to_device(frame_ids)] + position_table[self._to_device(position_ids)]
        )
        bias = self._to_device(np.log(frame_weights)).to(self._dtype).view(1, 1, 1, -1)
        for index in range(self._checkpoint.get_config_value("encoder_layers")):
            layer = f"encoder.layers.{index}"
            hidden = hidden + self._attend(hidden, f"{layer}.self_attn", bias=bias)
            hidden = hidden + self._feed_forward(hidden, layer)
        return self._normalise(hidden, "encoder.layer_norm"), bias

    def decode(self, token_ids: Tensor, encoded: Tensor, bias: Tensor) -> Tensor:
        """Return the (windows, tokens, width) hidden states of `token_ids`, given `encode`'s."""
        position_table = self._get_tensor("decoder.embed_positions.weight", torch.float32)
        hidden = self._get_tensor("decoder.embed_tokens.weight")[token_ids]
        hidden = hidden + position_table[: token_ids.shape[1]]
        for index in range(self._checkpoint.get_config_value("decoder_layers")):
            layer = f"decoder.layers.{index}"
            hidden = hidden + self._attend(hidden, f"{layer}.self_attn")
            hidden = hidden + self._attend(hidden, f"{layer}.encoder_attn", encoded, bias)
            hidden = hidden + self._feed_forward(hidden, layer)
        return self._normalise(hidden, "decoder.layer_norm")

    def compute_logits(self, hidden_states: Tensor) -> Tensor:
        """Return the float32 logits of the tokens that follow `hidden_states`."""
        return self._apply_linear(hidden_states, "decoder.embed_tokens").float()

    def _attend(
        self, hidden: Tensor, name: str, memory: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """Attend to `memory`, or else to `hidden` itself. Without `bias`, attention is causal."""
        part = name.partition(".")[0]
        head_count = self._checkpoint.get_config_value(f"{part}_attention_heads")
        normalised = self._normalise(hidden, f"{name}_layer_norm")
        memory = normalised if memory is None else memory

        def project(inputs: Tensor, projection: str) -> Tensor:
            outputs = self._apply_linear(inputs, f"{name}.{projection}")
            return outputs.unflatten(-1, (head_count, -1)).transpose(1, 2)

        attended = functional.scaled_dot_product_attention(
            project(normalised, "q_proj"),
            project(memory, "k_proj"),
            project(memory, "v_proj"),
            attn_mask=bias,
            is_causal=bias is None,
        )
        return self._apply_linear(attended.transpose(1, 2).flatten(2), f"{name}.out_proj")

    def _feed_forward(self, hidden: Tensor, layer: str) -> Tensor:
        normalised = self._normalise(hidden, f"{layer}.final_layer_norm")
        activations = functional.gelu(self._apply_linear(normalised, f"{layer}.fc1"))
        return self._apply_linear(activations, f"{layer}.fc2")

    def _apply_linear(self, inputs: Tensor, layer: str) -> Tensor:
        rows = inputs.flatten(end_dim=-2)
        bias = self._get_tensor(f"{layer}.bias") if f"{layer}.bias" in self._checkpoint else None
        outputs = functional.linear(rows, self._get_tensor(f"{layer}.weight"), bias)
        if layer in self._adapters:
            lora_a, lora_b = (matrix.to(self._dtype) for matrix in self._adapters[layer])
            outputs.addmm_(functional.linear(rows, lora_a), lora_b.T)
        return outputs.unflatten(0, inputs.shape[:-1])

    def _convolve(self, inputs: Tensor, layer: str, stride: int) -> Tensor:
        weight, bias = self._get_tensor(f"{layer}.weight"), self._get_tensor(f"{layer}.bias")
        return functional.gelu(functional.conv1d(inputs, weight, bias, stride, padding=1))

    def _normalise(self, hidden: Tensor, layer: str) -> Tensor:
        weight = self._get_tensor(f"{layer}.weight", torch.float32)
        bias = self._get_tensor(f"{layer}.bias", torch.float32)
        return functional.layer_norm(hidden, weight.shape, weight, bias).to(self._dtype)

    def _get_tensor(self, name: str, dtype: torch.dtype | None = None) -> Tensor:
        """Return the frozen tensor `name`, which is read on first use."""
        if name not in self._frozen_tensors:
            self._frozen_tensors[name] = torch.tensor(
                self._checkpoint[name], dtype=dtype or self._dtype, device=self._device
            )
            self._checkpoint.release_used_tensors()
        return self._frozen_tensors[name]

    def _to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

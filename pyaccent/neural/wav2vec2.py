"""The encoder of wav2vec 2.0 (Baevski et al., 2020), in its base and large variants."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.onnx_graph import OnnxGraphBuilder, TensorName

LAYER_COUNT_KEY = "num_hidden_layers"  # in config.json

_PADDING_SAMPLES = 40  # at each end: the receptive field is 400 samples and the stride 320


def compute_input_features(samples: Floats, checkpoint: Checkpoint) -> Floats:
    """Return `samples` with zero mean and unit variance, padded, as (1, 1, samples)."""
    normalised = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
    return np.pad(normalised, _PADDING_SAMPLES)[None, None].astype(np.float32)


def add_encoder_layers(graph: OnnxGraphBuilder, input_values: TensorName) -> Iterator[TensorName]:
    """Add the encoder to `graph` layer by layer, yielding each (1, frames, width) output."""
    checkpoint = graph.checkpoint
    hidden = graph.add_transpose(_add_feature_encoder(graph, input_values))
    hidden = graph.add_layer_norm(hidden, "feature_projection.layer_norm")
    hidden = graph.add_linear(hidden, "feature_projection.projection")
    hidden = graph.add_node("Add", hidden, _add_positional_embedding(graph, hidden))
    is_pre_norm = checkpoint.get_config_value("do_stable_layer_norm")

    def add_residual_block(
        residual: TensorName, add_block: Callable[[TensorName], TensorName], norm_layer: str
    ) -> TensorName:
        if is_pre_norm:
            normalised = graph.add_layer_norm(residual, norm_layer)
            return graph.add_node("Add", residual, add_block(normalised))
        summed = graph.add_node("Add", residual, add_block(residual))
        return graph.add_layer_norm(summed, norm_layer)

    if not is_pre_norm:
        hidden = graph.add_layer_norm(hidden, "encoder.layer_norm")
    head_count = checkpoint.get_config_value("num_attention_heads")
    for layer_index in range(checkpoint.get_config_value(LAYER_COUNT_KEY)):
        layer = f"encoder.layers.{layer_index}"
        add_attention = functools.partial(
            graph.add_self_attention, layer=f"{layer}.attention", head_count=head_count
        )
        add_feed_forward = functools.partial(
            graph.add_feed_forward,
            intermediate_layer=f"{layer}.feed_forward.intermediate_dense",
            output_layer=f"{layer}.feed_forward.output_dense",
        )
        hidden = add_residual_block(hidden, add_attention, f"{layer}.layer_norm")
        hidden = add_residual_block(hidden, add_feed_forward, f"{layer}.final_layer_norm")
        yield hidden


def _add_feature_encoder(graph: OnnxGraphBuilder, hidden: TensorName) -> TensorName:
    """Add the strided convolutions from (1, 1, samples) to (1, channels, frames)."""
    checkpoint = graph.checkpoint
    for layer_index, stride in enumerate(checkpoint.get_config_value("conv_stride")):
        layer = f"feature_extractor.conv_layers.{layer_index}"
        norm_layer = f"{layer}.layer_norm"
        hidden = graph.add_convolution(hidden, f"{layer}.conv", strides=[stride])
        if checkpoint.get_config_value("feat_extract_norm") == "layer":
            normalised = graph.add_layer_norm(graph.add_transpose(hidden), norm_layer)
            hidden = graph.add_transpose(normalised)
        elif layer_index == 0:  # group normalisation, with one channel in each group
            scale = checkpoint[f"{norm_layer}.weight"]
            bias = checkpoint[f"{norm_layer}.bias"]
            hidden = graph.add_node("InstanceNormalization", hidden, scale, bias)
        hidden = graph.add_node("Gelu", hidden)
    return hidden


def _add_positional_embedding(graph: OnnxGraphBuilder, hidden: TensorName) -> TensorName:
    """Add the positional convolution, whose kernel is stored with weight normalisation."""
    checkpoint = graph.checkpoint
    layer = "encoder.pos_conv_embed.conv"
    if f"{layer}.weight_g" in checkpoint:
        magnitude = checkpoint[f"{layer}.weight_g"]
        direction = checkpoint[f"{layer}.weight_v"]
    else:
        magnitude = checkpoint[f"{layer}.parametrizations.weight.original0"]
        direction = checkpoint[f"{layer}.parametrizations.weight.original1"]
    kernel = magnitude * direction / np.sqrt((direction**2).sum(axis=(0, 1), keepdims=True))
    kernel_size = kernel.shape[2]
    convolved = graph.add_node(
        "Conv",
        graph.add_transpose(hidden),
        kernel,
        checkpoint[f"{layer}.bias"],
        pads=[kernel_size // 2, (kernel_size - 1) // 2],
        group=checkpoint.get_config_value("num_conv_pos_embedding_groups"),
    )
    return graph.add_transpose(graph.add_node("Gelu", convolved))

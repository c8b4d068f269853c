"""Whisper's encoder (Radford et al., 2023), for inputs of any length up to 30 s."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Floats
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.onnx_graph import OnnxGraphBuilder, TensorName

LAYER_COUNT_KEY = "encoder_layers"  # in config.json

_N_FFT = 400  # samples
_HOP_LENGTH = 160  # samples
_NYQUIST_HZ = 8000
_LOG10_DYNAMIC_RANGE = 8  # the spectrogram is floored at 80 dB below its maximum


def compute_input_features(samples: Floats, checkpoint: Checkpoint) -> Floats:
    """Return the (1, mel bins, frames) log mel spectrogram of 16 kHz `samples` in [-1, 1]."""
    padded = np.pad(samples, _N_FFT // 2, "reflect")
    frames = sliding_window_view(padded, _N_FFT)[::_HOP_LENGTH][:-1]
    window = np.hanning(_N_FFT + 1)[:-1].astype(np.float32)
    spectrum = np.fft.rfft(frames * window)
    mel_filters = _make_mel_filters(checkpoint.get_config_value("num_mel_bins"))
    mel_spectrogram = mel_filters @ (np.abs(spectrum) ** 2).T
    log_spectrogram = np.log10(np.maximum(mel_spectrogram, 1e-10))
    log_spectrogram = np.maximum(log_spectrogram, log_spectrogram.max() - _LOG10_DYNAMIC_RANGE)
    return (log_spectrogram[None] / 4 + 1).astype(np.float32)


@functools.cache
def _make_mel_filters(num_mel_bins: int) -> Floats:
    """Return Slaney's (mel bins, FFT bins) filters.

    They are triangles of equal area, spaced linearly up to 1 kHz (15 mel), then logarithmically.
    """
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_NYQUIST_HZ / 1000) / log_step, num_mel_bins + 2)
    edges_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))
    fft_frequencies = np.linspace(0, _NYQUIST_HZ, _N_FFT // 2 + 1)
    filters = [
        np.interp(fft_frequencies, corners, [0, 2 / np.ptp(corners), 0])
        for corners in sliding_window_view(edges_hz, 3)
    ]
    return np.array(filters, np.float32)


def add_convolutions(graph: OnnxGraphBuilder, input_features: TensorName) -> TensorName:
    """Add the two convolutions, and return their (1, frames, width) output."""
    hidden = graph.add_convolution(input_features, "encoder.conv1", pads=[1, 1])
    hidden = graph.add_node("Gelu", hidden)
    hidden = graph.add_convolution(hidden, "encoder.conv2", pads=[1, 1], strides=[2])
    return graph.add_transpose(graph.add_node("Gelu", hidden))


def add_feed_forward_block(graph: OnnxGraphBuilder, hidden: TensorName, layer: str) -> TensorName:
    """Add the residual block that ends an encoder or decoder `layer`."""
    normalised = graph.add_layer_norm(hidden, f"{layer}.final_layer_norm")
    mlp_output = graph.add_feed_forward(normalised, f"{layer}.fc1", f"{layer}.fc2")
    return graph.add_node("Add", hidden, mlp_output)


def add_encoder_layers(graph: OnnxGraphBuilder, input_features: TensorName) -> Iterator[TensorName]:
    """Add the encoder to `graph` layer by layer, yielding each (1, frames, width) output.

    The final layer normalisation is left to the decoder.
    """
    checkpoint = graph.checkpoint
    hidden = add_convolutions(graph, input_features)
    frame_count = graph.add_node("Shape", hidden, start=1, end=2)
    position_table = checkpoint["encoder.embed_positions.weight"]
    position_embeddings = graph.add_node("Slice", position_table, np.array([0]), frame_count)
    hidden = graph.add_node("Add", hidden, position_embeddings)
    head_count = checkpoint.get_config_value("encoder_attention_heads")
    for layer_index in range(checkpoint.get_config_value(LAYER_COUNT_KEY)):
        layer = f"encoder.layers.{layer_index}"
        normalised = graph.add_layer_norm(hidden, f"{layer}.self_attn_layer_norm")
        attention_output = graph.add_self_attention(normalised, f"{layer}.self_attn", head_count)
        hidden = graph.add_node("Add", hidden, attention_output)
        hidden = add_feed_forward_block(graph, hidden, layer)
        yield hidden

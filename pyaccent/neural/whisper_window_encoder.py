"""Whisper's encoder for transcription: windows of 30 s, with int8 attention.

Whisper was trained on audio padded to 30 s, and loops without that padding. But neighbouring frames
of padding are almost equal in every layer, so one frame can stand for a run of them if attention
weighs it by the run's length. A window then costs little more than its audio.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.encoder import ENCODER_SHIFT_SAMPLES
from pyaccent.neural.graph_cache import compile_graphs
from pyaccent.neural.onnx_graph import OnnxGraphBuilder, TensorName, run_in_row_blocks
from pyaccent.neural.whisper_attention import FrameAttention
from pyaccent.neural.whisper_encoder import (
    LAYER_COUNT_KEY,
    add_convolutions,
    add_feed_forward_block,
    compute_input_features,
)

WINDOW_FRAMES = 1500

_DENSE_PADDING_FRAMES = 25  # after the audio, which are never merged
PADDING_RUN_FRAMES = 8  # for a model that was not trained with longer runs
_EDGE_FRAMES = 2  # at the end of their input, which the convolutions' zero padding affects


class EncodedWindow(NamedTuple):
    hidden_states: Floats  # (frames, width), before the final layer normalisation
    frame_weights: Floats  # (frames,): the number of frames that each stands for


class WindowInput(NamedTuple):
    """The encoder's input for one window. The last three fields have one value for each frame."""

    input_features: Floats  # (1, mel bins, mel frames)
    frame_ids: Ints  # indices in the output of the convolutions
    position_ids: Ints
    frame_weights: Floats


def make_window_input(
    samples: Floats, checkpoint: Checkpoint, padding_run_frames: int
) -> WindowInput:
    """Return the input for up to 30 s of 16 kHz `samples` in [-1, 1], padded with silence to 30 s.

    One frame stands for each run of `padding_run_frames` frames of the padding.
    """
    audio_frames = len(samples) // ENCODER_SHIFT_SAMPLES
    dense_count = min(audio_frames + _DENSE_PADDING_FRAMES, WINDOW_FRAMES)
    positions, frame_weights = _select_frames(dense_count, padding_run_frames)
    # The convolutions' output is constant over the rest of the padding, except at its end.
    padded = np.pad(samples, (0, dense_count * ENCODER_SHIFT_SAMPLES - len(samples)))
    is_edge = positions >= WINDOW_FRAMES - _EDGE_FRAMES
    frame_ids = np.minimum(positions, dense_count - _EDGE_FRAMES - 1)
    frame_ids[is_edge] = positions[is_edge] - WINDOW_FRAMES + dense_count
    input_features = compute_input_features(padded, checkpoint)
    return WindowInput(input_features, frame_ids, positions, frame_weights)


class WindowEncoder:
    """The encoder of a Whisper checkpoint. Thread-safe."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        int8: bool | None = None,
        padding_run_frames: int = PADDING_RUN_FRAMES,
    ) -> None:
        self._checkpoint = checkpoint
        self._padding_run_frames = padding_run_frames
        self._head_count = checkpoint.get_config_value("encoder_attention_heads")
        self._run_input_graph, *self._layer_graphs = compile_graphs(
            checkpoint, _add_graphs, "window encoder", int8=int8, scale_by_row=True
        )

    def encode(self, samples: Floats) -> EncodedWindow:
        """Encode up to 30 s of 16 kHz `samples` in [-1, 1], padded with silence to 30 s."""
        inputs = make_window_input(samples, self._checkpoint, self._padding_run_frames)._asdict()
        frame_weights = inputs.pop("frame_weights")
        (hidden,) = self._run_input_graph(inputs)
        frame_count, width = hidden.shape
        attention = FrameAttention([frame_weights], self._head_count, width // self._head_count)
        input_feed = {"hidden": hidden}
        for run_graph in self._layer_graphs[:-1]:
            hidden, projections = run_in_row_blocks(run_graph, input_feed)
            attention.store_key_values(0, projections)
            attended, _ = attention.attend(projections, np.array([0, frame_count]))
            input_feed = {"hidden": hidden, "attended": attended}
        (hidden,) = run_in_row_blocks(self._layer_graphs[-1], input_feed)
        return EncodedWindow(hidden, frame_weights)


def _select_frames(dense_count: int, run_frames: int) -> tuple[Ints, Floats]:
    """Return the positions of the frames to encode, and the number that each stands for.

    They are the first `dense_count`, the middle frame of each later run, and the window's edge.
    """
    edge_start = max(dense_count, WINDOW_FRAMES - _EDGE_FRAMES)
    run_starts = np.concatenate(
        [
            np.arange(dense_count),
            np.arange(dense_count, edge_start, run_frames),
            np.arange(edge_start, WINDOW_FRAMES),
        ]
    )
    run_lengths = np.diff(run_starts, append=WINDOW_FRAMES)
    return run_starts + run_lengths // 2, run_lengths.astype(np.float32)


def _add_graphs(graph: OnnxGraphBuilder) -> Iterator[list[TensorName]]:
    """Yield the input graph, and then the graphs before, between and after the attentions."""
    convolved = graph.add_node("Squeeze", add_convolutions(graph, "input_features"), np.array([0]))
    position_table = graph.checkpoint["encoder.embed_positions.weight"]
    position_embeddings = graph.add_node("Gather", position_table, "position_ids")
    yield [
        graph.add_node("Add", graph.add_node("Gather", convolved, "frame_ids"), position_embeddings)
    ]
    hidden = graph.add_node("Identity", "hidden")
    for layer_index in range(graph.checkpoint.get_config_value(LAYER_COUNT_KEY)):
        layer = f"encoder.layers.{layer_index}"
        normalised = graph.add_layer_norm(hidden, f"{layer}.self_attn_layer_norm")
        yield [hidden, graph.add_projections(normalised, f"{layer}.self_attn", "qkv")]
        attention_output = graph.add_linear("attended", f"{layer}.self_attn.out_proj")
        hidden = graph.add_node("Add", "hidden", attention_output)
        hidden = add_feed_forward_block(graph, hidden, layer)
    yield [hidden]

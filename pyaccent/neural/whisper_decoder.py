"""Whisper's decoder, for any number of hypotheses of several windows in one step.

Its linear layers are ONNX graphs, and the attention between them runs in kernels. A token's result
does not depend on the other tokens of its step, to the last bit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.errors import PyaccentError
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.graph_cache import compile_graphs
from pyaccent.neural.onnx_graph import OnnxGraphBuilder, TensorName, run_in_row_blocks
from pyaccent.neural.whisper_attention import MAX_HEAD_DIM, FrameAttention
from pyaccent.neural.whisper_config import (
    get_alignment_heads,
    get_special_token_ids,
    read_generation_config,
    read_tokenizer,
)
from pyaccent.neural.whisper_encoder import add_feed_forward_block
from pyaccent.neural.whisper_token_cache import NO_PARENT, TokenCache

# A new token: its window's index in the batch, its id, and its parent in the token cache.
DecoderInput = tuple[int, int, int]


class DecoderState(NamedTuple):
    """The keys and values of a batch of windows. It is not thread-safe."""

    cross_attentions: list[FrameAttention]  # by layer
    token_cache: TokenCache
    window_count: int


class DecoderOutput(NamedTuple):
    hidden_states: Floats  # (tokens, width), for `compute_logits`
    cross_attention_weights: Floats  # (tokens, alignment heads, frames), padded with zeros


class WhisperDecoder:
    """The decoder of a Whisper checkpoint, prompted for English transcripts. Thread-safe."""

    def __init__(self, checkpoint: Checkpoint, int8: bool | None = None) -> None:
        directory = checkpoint.directory
        model_type = checkpoint.get_config_value("model_type")
        if model_type != "whisper":
            raise PyaccentError(
                f"{directory} is not a Whisper model: its model_type is '{model_type}'. "
                "Give a Whisper checkpoint."
            )
        self.tokenizer = read_tokenizer(directory)
        self.generation_config = read_generation_config(directory)
        self.vocab_size, self.width = checkpoint.get_shape("decoder.embed_tokens.weight")
        self.max_target_positions = checkpoint.get_shape("decoder.embed_positions.weight")[0]
        self.eos_token_id, self.prompt_ids = get_special_token_ids(
            directory, self.tokenizer, self.generation_config, self.vocab_size
        )
        suppress_tokens = self.generation_config.get("suppress_tokens") or []
        self.suppress_tokens = [token for token in suppress_tokens if token < self.eos_token_id]
        layer_count = checkpoint.get_config_value("decoder_layers")
        self._head_count = checkpoint.get_config_value("decoder_attention_heads")
        self.cross_attention_bytes_per_frame = 2 * layer_count * self.width
        self._head_dim = self.width // self._head_count
        if self._head_dim > MAX_HEAD_DIM:
            raise PyaccentError(
                f"{directory}: attention heads of {self._head_dim} dimensions are not supported. "
                f"Give a model with at most {MAX_HEAD_DIM}, as all of OpenAI's have."
            )
        self._alignment_heads: list[list[int]] = [[] for _ in range(layer_count)]
        for layer, head in get_alignment_heads(
            self.generation_config, layer_count, self._head_count
        ):
            self._alignment_heads[layer].append(head)
        graphs = compile_graphs(checkpoint, _add_graphs, "decoder", int8=int8, scale_by_row=True)
        self._cross_graphs = graphs[:layer_count]
        self._step_graphs = graphs[layer_count:-1]
        self._run_logits_graph = graphs[-1]

    def create_state(
        self, hidden_states: Sequence[Floats], frame_weights: Sequence[Floats]
    ) -> DecoderState:
        """Return the state before the first token of a batch of windows.

        Each has the encoder's (frames, width) top layer, and `FrameAttention`'s frame weights. The
        encoder's final layer normalisation is applied here, so the scale does not matter.
        """
        cross_attentions = []
        for run_graph in self._cross_graphs:
            attention = FrameAttention(frame_weights, self._head_count, self._head_dim)
            for index, hidden in enumerate(hidden_states):
                (projections,) = run_in_row_blocks(run_graph, {"hidden": hidden})
                attention.store_key_values(index, projections)
            cross_attentions.append(attention)
        token_cache = TokenCache(len(cross_attentions), self._head_count, self._head_dim)
        return DecoderState(cross_attentions, token_cache, len(hidden_states))

    @staticmethod
    def make_prompt_inputs(
        window: int, prompt: Sequence[int], first_entry: int
    ) -> list[DecoderInput]:
        """Return the inputs that decode all of `prompt` in one step, from `first_entry` on."""
        parents = [NO_PARENT, *range(first_entry, first_entry + len(prompt) - 1)]
        return [(window, token, parent) for token, parent in zip(prompt, parents, strict=True)]

    def run_step(self, state: DecoderState, inputs: Sequence[DecoderInput]) -> DecoderOutput:
        """Decode `inputs`, which are sorted by window, and append them to the token cache."""
        windows, token_ids, parents = zip(*inputs, strict=True)
        row_offsets: Ints = np.searchsorted(windows, np.arange(state.window_count + 1))
        positions = state.token_cache.add_entries(parents)
        graphs = iter(self._step_graphs)
        outputs = next(graphs)({"token_ids": np.array(token_ids), "position_ids": positions})
        alignment_weights = []
        for layer_index, heads in enumerate(self._alignment_heads):
            hidden, projections = outputs
            attended = state.token_cache.attend(layer_index, projections)
            hidden, queries = next(graphs)({"hidden": hidden, "attended": attended})
            cross_attention = state.cross_attentions[layer_index]
            attended, weights = cross_attention.attend(queries, row_offsets, bool(heads))
            if heads:
                alignment_weights.append(weights[:, heads])
            outputs = next(graphs)({"hidden": hidden, "attended": attended})
        return DecoderOutput(outputs[0], np.concatenate(alignment_weights, axis=1))

    def compute_logits(self, hidden_states: Floats) -> Floats:
        """Return the (tokens, vocabulary) logits of the tokens that follow `hidden_states`."""
        return self._run_logits_graph({"hidden": hidden_states})[0]


def _add_graphs(graph: OnnxGraphBuilder) -> Iterator[list[TensorName]]:
    """Yield each layer's cross-attention keys and values, the graphs of a step, and the logits."""
    checkpoint = graph.checkpoint
    layer_count = checkpoint.get_config_value("decoder_layers")
    layers = [f"decoder.layers.{index}" for index in range(layer_count)]
    for layer in layers:
        normalised = graph.add_layer_norm("hidden", "encoder.layer_norm")
        yield [graph.add_projections(normalised, f"{layer}.encoder_attn", "kv")]

    token_table = checkpoint.read_float_weights("decoder.embed_tokens").astype(np.float16)
    token_embeddings = graph.add_cast(graph.add_node("Gather", token_table, "token_ids"))
    del token_table
    position_table = checkpoint["decoder.embed_positions.weight"]
    position_embeddings = graph.add_node("Gather", position_table, "position_ids")
    hidden = graph.add_node("Add", token_embeddings, position_embeddings)
    for layer in layers:
        normalised = graph.add_layer_norm(hidden, f"{layer}.self_attn_layer_norm")
        yield [hidden, graph.add_projections(normalised, f"{layer}.self_attn", "qkv")]
        attention_output = graph.add_linear("attended", f"{layer}.self_attn.out_proj")
        hidden = graph.add_node("Add", "hidden", attention_output)
        normalised = graph.add_layer_norm(hidden, f"{layer}.encoder_attn_layer_norm")
        yield [hidden, graph.add_projections(normalised, f"{layer}.encoder_attn", "q")]
        attention_output = graph.add_linear("attended", f"{layer}.encoder_attn.out_proj")
        hidden = graph.add_node("Add", "hidden", attention_output)
        hidden = add_feed_forward_block(graph, hidden, layer)
    yield [graph.add_layer_norm(hidden, "decoder.layer_norm")]
    yield [graph.add_linear("hidden", "decoder.embed_tokens")]

"""Building and running ONNX graphs of transformer layers.

Graphs are built here from plain weights, which needs neither PyTorch nor an export, and means
that a model directory holds no executable content. Linear layers run in int8 on a CPU.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from pyaccent.arrays import Array
from pyaccent.errors import PyaccentError
from pyaccent.io.atomic import open_atomic_file
from pyaccent.neural.checkpoint import Checkpoint

TensorName = str  # of a node's output or a graph input; "" omits an optional input
CompiledGraph = Callable[[Mapping[str, Array]], list[Array]]  # named inputs to outputs

_CONTRIB_DOMAIN = "com.microsoft"  # the domain of ONNX Runtime's own operators
_CONTRIB_OPERATORS = ("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MultiHeadAttention")
_CUDA_PROVIDER = "CUDAExecutionProvider"
_CPU_PROVIDER = "CPUExecutionProvider"
_CUDA_SUCCESS = 0
_MIN_ACTIVATION_SCALE = np.float32(0.2)  # the minimum of GELU is -0.17
# (zero point, largest magnitude in steps, smallest scale) of activations that are quantised by row.
_SIGNED_QUANTISER = (128, 127, 1e-12)
_GELU_QUANTISER = (15, 240, 0.17 / 15)
_INDEX_INPUT_SUFFIX = "_ids"  # graph inputs with this suffix are int64, and others float32
_WEIGHT_ALIGNMENT_BYTES = 4096
_TRANSPOSE_BLOCK_ROWS = 128
_BLOCK_ROWS = 384
# Constants this small may be shapes, which ONNX Runtime needs inside the graph.
_MAX_INLINE_ELEMENTS = 64
_FLOAT32_TYPE = 1  # onnx.TensorProto.FLOAT
_OPSET_VERSION = 20
_IR_VERSION = 9
_LOG_ERRORS_ONLY = 3


def has_gpu() -> bool:
    """Return whether ONNX Runtime was built with CUDA and this process can see a CUDA device."""
    return _CUDA_PROVIDER in onnxruntime.get_available_providers() and _count_cuda_devices() > 0


def has_vnni() -> bool:
    """Return whether the processor has x86's VNNI, whose int8 products cannot overflow."""
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    return bool(features.get("avx512vnni") or features.get("avxvnni"))


def _count_cuda_devices() -> int:
    """Return the CUDA driver's device count, which follows CUDA_VISIBLE_DEVICES."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:  # no driver is installed
        return 0
    device_count = ctypes.c_int(0)
    if driver.cuInit(0) == _CUDA_SUCCESS:
        driver.cuDeviceGetCount(ctypes.pointer(device_count))
    return device_count.value


class _Node(NamedTuple):
    op_type: str
    inputs: list[TensorName]
    outputs: list[TensorName]
    attributes: dict[str, Any]


class OnnxGraphBuilder:
    """Adds layers to an ONNX graph, with weights from `checkpoint`.

    A `layer` argument is the prefix of the layer's tensor names, such as `encoder.layers.0.fc1`.
    The last axis of hidden states is the width. Names that no node outputs are the graph's inputs.

    With `int8`, a linear layer quantises its input with one scale. With `scale_by_row` as well, it
    uses a scale for each row, so that a row's output does not depend on the other rows.
    `full_range` is that of `Checkpoint.read_int8_weights`.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        int8: bool,
        scale_by_row: bool = False,
        full_range: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self._int8 = int8
        self._scale_by_row = scale_by_row
        self._read_int8_weights = functools.partial(
            checkpoint.read_int8_weights, full_range=full_range
        )
        self._nodes: list[_Node] = []
        self._constants: dict[str, Array] = {}

    def add_multi_output_node(
        self, output_count: int, op_type: str, *inputs: TensorName | Array, **attributes: Any
    ) -> list[TensorName]:
        """Add the operator `op_type` and return its outputs. Array inputs become constants."""
        input_names = [
            value if isinstance(value, str) else self._add_constant(value) for value in inputs
        ]
        outputs = [f"node{len(self._nodes)}.{index}" for index in range(output_count)]
        self._nodes.append(_Node(op_type, input_names, outputs, attributes))
        return outputs

    def add_node(self, op_type: str, *inputs: TensorName | Array, **attributes: Any) -> TensorName:
        """Add an operator that has one output, and return that output."""
        return self.add_multi_output_node(1, op_type, *inputs, **attributes)[0]

    def _add_constant(self, array: Array) -> TensorName:
        name = f"constant{len(self._constants)}"
        self._constants[name] = np.require(array, requirements="C")
        return name

    def add_linear(self, hidden: TensorName, *layers: str, is_gelu: bool = False) -> TensorName:
        """Apply linear `layers` in one product, with their outputs concatenated.

        `is_gelu` says that `hidden` is the output of GELU, and so is almost non-negative.
        """
        if self._int8:
            matrices, scales = zip(*map(self._read_int8_weights, layers), strict=True)
        else:
            matrices = tuple(map(self.checkpoint.read_float_weights, layers))
        biases = [
            self._read_bias(layer, len(matrix))
            for layer, matrix in zip(layers, matrices, strict=True)
        ]
        bias = np.concatenate(biases)
        weights = _stack_and_transpose(matrices)
        if not self._int8:
            return self.add_node("Add", self.add_node("MatMul", hidden, weights), bias)
        scale = np.concatenate(scales)
        if self._scale_by_row:
            product = self._add_row_scaled_product(hidden, weights, scale, is_gelu)
            return self.add_node("Add", product, bias)
        if not is_gelu:
            no_zero_point = ""
            return self.add_node(
                "DynamicQuantizeMatMul", hidden, weights, scale, no_zero_point, bias
            )
        # A few frames have activations hundreds of times the usual size, which would leave the
        # others no precision in int8. So each frame is scaled by its own maximum.
        frame_maxima = self.add_node("ReduceMax", hidden, np.array([-1]))
        frame_scales = self.add_node("Max", frame_maxima, np.array(_MIN_ACTIVATION_SCALE))
        scaled = self.add_node("Div", hidden, frame_scales)
        product = self.add_node("DynamicQuantizeMatMul", scaled, weights, scale)
        return self.add_node("Add", self.add_node("Mul", product, frame_scales), bias)

    def _add_row_scaled_product(
        self, hidden: TensorName, weights: Array, weight_scales: Array, is_gelu: bool
    ) -> TensorName:
        """Multiply `hidden`, quantised to uint8 row by row, by the int8 `weights`."""
        zero_point, step_count, min_step = _GELU_QUANTISER if is_gelu else _SIGNED_QUANTISER
        magnitudes = hidden if is_gelu else self.add_node("Abs", hidden)
        row_maxima = self.add_node("ReduceMax", magnitudes, np.array([-1]))
        row_scales = self.add_node("Max", row_maxima, np.array(min_step * step_count, np.float32))
        step = np.array(1 / step_count, np.float32)
        zero = np.array(zero_point, np.uint8)
        scaled = self.add_node("Div", hidden, row_scales)
        quantised = self.add_node("QuantizeLinear", scaled, step, zero)
        product = self.add_node(
            "MatMulIntegerToFloat", quantised, weights, step, weight_scales, zero
        )
        return self.add_node("Mul", product, row_scales)

    def _read_bias(self, layer: str, output_dim: int) -> Array:
        name = f"{layer}.bias"
        return self.checkpoint[name] if name in self.checkpoint else np.zeros(output_dim, "f4")

    def add_feed_forward(
        self, hidden: TensorName, intermediate_layer: str, output_layer: str
    ) -> TensorName:
        """Apply a linear layer, GELU and a second linear layer."""
        activations = self.add_node("Gelu", self.add_linear(hidden, intermediate_layer))
        return self.add_linear(activations, output_layer, is_gelu=True)

    def add_layer_norm(self, hidden: TensorName, layer: str) -> TensorName:
        scale = self.checkpoint[f"{layer}.weight"]
        bias = self.checkpoint[f"{layer}.bias"]
        return self.add_node("LayerNormalization", hidden, scale, bias)

    def add_convolution(self, hidden: TensorName, layer: str, **attributes: Any) -> TensorName:
        """Apply a 1-D convolution to (1, channels, frames). Its bias is optional."""
        names = (f"{layer}.weight", f"{layer}.bias")
        parameters = [self.checkpoint[name] for name in names if name in self.checkpoint]
        return self.add_node("Conv", hidden, *parameters, **attributes)

    def add_cast(self, tensor: TensorName) -> TensorName:
        """Convert `tensor` to float32."""
        return self.add_node("Cast", tensor, to=_FLOAT32_TYPE)

    def add_transpose(self, hidden: TensorName) -> TensorName:
        """Convert between (1, frames, width) and the (1, width, frames) of convolutions."""
        return self.add_node("Transpose", hidden, perm=[0, 2, 1])

    def add_projections(self, hidden: TensorName, layer: str, kinds: str) -> TensorName:
        """Return an attention layer's projections, concatenated: each of `kinds` is q, k or v."""
        return self.add_linear(hidden, *(f"{layer}.{kind}_proj" for kind in kinds))

    def add_self_attention(self, hidden: TensorName, layer: str, head_count: int) -> TensorName:
        """Apply unmasked multi-head self-attention, with its output projection."""
        projections = self.add_projections(hidden, layer, "qkv")
        query, key, value = self.add_multi_output_node(
            3, "Split", projections, axis=-1, num_outputs=3
        )
        attended = self.add_node("MultiHeadAttention", query, key, value, num_heads=head_count)
        return self.add_linear(attended, f"{layer}.out_proj")

    def write_graph(self, outputs: Sequence[TensorName], path: Path) -> None:
        """Write the graph to `path`, with its weights in a file beside it, and start a new one."""
        import onnx
        from onnx import helper

        initializers = _write_constants(self._constants, path.with_suffix(".weights"))
        nodes = [
            helper.make_node(
                node.op_type,
                node.inputs,
                node.outputs,
                domain=_CONTRIB_DOMAIN if node.op_type in _CONTRIB_OPERATORS else "",
                **node.attributes,
            )
            for node in self._nodes
        ]
        defined = {"", *self._constants, *(name for node in self._nodes for name in node.outputs)}
        inputs = {name for node in self._nodes for name in node.inputs} - defined

        def declare_tensor(name: TensorName) -> onnx.ValueInfoProto:
            is_index = name.endswith(_INDEX_INPUT_SUFFIX)
            data_type = onnx.TensorProto.INT64 if is_index else onnx.TensorProto.FLOAT
            return helper.make_tensor_value_info(name, data_type, None)

        graph = helper.make_graph(
            nodes,
            "network",
            [*map(declare_tensor, sorted(inputs))],
            [*map(declare_tensor, outputs)],
            initializers,
        )
        opsets = [helper.make_opsetid("", _OPSET_VERSION), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        with open_atomic_file(path) as stream:
            stream.write(model.SerializeToString())
        self._nodes = []
        self._constants = {}


def _write_constants(constants: Mapping[str, Array], path: Path) -> list[Any]:
    """Write the large `constants` to `path`, and return an ONNX initializer for every one."""
    import onnx

    initializers = []
    with open_atomic_file(path) as stream:
        for name, array in constants.items():
            if array.size <= _MAX_INLINE_ELEMENTS:
                initializers.append(onnx.numpy_helper.from_array(array, name))
                continue
            data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = onnx.TensorProto(name=name, data_type=data_type, dims=array.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            stream.write(bytes(-stream.tell() % _WEIGHT_ALIGNMENT_BYTES))
            fields = {"location": path.name, "offset": stream.tell(), "length": array.nbytes}
            for key, value in fields.items():
                tensor.external_data.add(key=key, value=str(value))
            stream.write(array.data)
            initializers.append(tensor)
    return initializers


def _stack_and_transpose(matrices: Sequence[Array]) -> Array:
    """Return np.vstack(matrices).T in C order. Copying it by blocks is several times as fast."""
    stacked = np.vstack(matrices)
    transposed = np.empty(stacked.shape[::-1], stacked.dtype)
    for start in range(0, len(stacked), _TRANSPOSE_BLOCK_ROWS):
        rows = slice(start, start + _TRANSPOSE_BLOCK_ROWS)
        transposed[:, rows] = stacked[rows].T
    return transposed


@functools.cache
def _register_shared_arena() -> None:
    memory_info = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory_info, onnxruntime.OrtArenaCfg({}))


def load_graph(path: Path, int8: bool, share_arena: bool) -> CompiledGraph:
    """Return the ONNX model in `path` as a thread-safe function from named inputs to outputs.

    A graph keeps the memory of its largest run in an arena, which saves page faults. Graphs that
    run in turn should have `share_arena`.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _LOG_ERRORS_ONLY
    if share_arena:
        _register_shared_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_mem_pattern = False  # its blocks, of a size for each shape, fragment arenas
    providers = [_CUDA_PROVIDER, _CPU_PROVIDER] if has_gpu() and not int8 else [_CPU_PROVIDER]
    session = onnxruntime.InferenceSession(str(path), options, providers)
    if providers[0] not in session.get_providers():  # ONNX Runtime fell back to the CPU
        raise PyaccentError(
            f"there is a CUDA device, but ONNX Runtime cannot start its {_CUDA_PROVIDER}. "
            "Install the CUDA and cuDNN versions that onnxruntime-gpu needs, or set "
            "CUDA_VISIBLE_DEVICES=-1 to run in int8 on the CPU."
        )
    session.disable_fallback()
    return lambda input_feed: session.run(None, input_feed)


def run_in_row_blocks(run_graph: CompiledGraph, input_feed: Mapping[str, Array]) -> list[Array]:
    """Run a graph that treats its rows independently on blocks whose activations fit in cache."""
    row_count = len(next(iter(input_feed.values())))
    outputs: list[Array] = []
    for start in range(0, row_count, _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        blocks = run_graph({name: array[rows] for name, array in input_feed.items()})
        outputs = outputs or [np.empty((row_count, block.shape[1]), np.float32) for block in blocks]
        for output, block in zip(outputs, blocks, strict=True):
            output[rows] = block
    return outputs

"""Edits a converted TFLite model."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from tfrewrite._tf import tflite_model

FUSED_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
_STATE_DTYPES = {schema.TensorType.FLOAT32: "<f4", schema.TensorType.INT8: "i1", schema.TensorType.INT16: "<i2"}


def with_signature(
    content: bytes, key: str, inputs: Sequence[str], outputs: Sequence[str], renamed: Callable[[str], str] | None = None
) -> bytes:
    """The model with a signature that gives these names to its inputs and outputs, in their order.

    `renamed` is for a model that was converted `UNPOLISHED`. It gives each tensor's new name.
    """
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    if renamed is not None:
        _polish(model, renamed, inputs)
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = key, 0
    signature.inputs = _named(inputs, model.subgraphs[0].inputs)
    signature.outputs = _named(outputs, model.subgraphs[0].outputs)
    model.signatureDefs = [signature]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def in_micro_spelling(content: bytes) -> bytes:
    """With two ops that TFLite Micro lacks as ones that do the same. No graph makes the converter choose those."""
    if {"SELECT", "CAST"}.isdisjoint(tflite_model.op_names(content)):
        return content
    model, builtin, types = (
        flatbuffer_utils.convert_bytearray_to_object(content),
        schema.BuiltinOperator,
        schema.TensorType,
    )
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]

    def respell(op: schema.OperatorT, code: int) -> None:
        if code not in codes:
            codes.append(code)
            model.operatorCodes.append(schema.OperatorCodeT())
            model.operatorCodes[-1].builtinCode = model.operatorCodes[-1].deprecatedBuiltinCode = code
        op.opcodeIndex, op.builtinOptions, op.builtinOptionsType = codes.index(code), None, 0

    for graph in model.subgraphs:
        for op in graph.operators or ():
            x, y = (graph.tensors[side[0]] if len(side) else None for side in (op.inputs, op.outputs))
            if x is None or y is None:
                continue
            if codes[op.opcodeIndex] == builtin.SELECT and np.array_equal(x.shape, y.shape):
                respell(op, builtin.SELECT_V2)
            elif codes[op.opcodeIndex] == builtin.CAST and (x.type, y.type) == (types.UINT8, types.FLOAT32):
                x.quantization = schema.QuantizationParametersT()
                x.quantization.scale, x.quantization.zeroPoint = [1.0], [0]
                respell(op, builtin.DEQUANTIZE)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def without_inner_names(content: bytes) -> bytes:
    """No runtime reads them, and in an unrolled model they can be most of the file."""
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    for graph in model.subgraphs:
        edges = {int(i) for side in (graph.inputs, graph.outputs) if side is not None for i in side}
        for i, tensor in enumerate(graph.tensors or ()):
            tensor.name = tensor.name if i in edges else None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def has_signatures(content: bytes) -> bool:
    return bool(schema.Model.GetRootAs(content, 0).SignatureDefsLength())


def _polish(model: schema.ModelT, renamed: Callable[[str], str], inputs: Sequence[str]) -> None:
    """Equal constants come to share a buffer, as in the converter's own last pass."""
    firsts: dict[bytes, int] = {}
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors or ()):
        tensor.name = renamed((tensor.name or b"").decode())
        if (data := model.buffers[tensor.buffer].data) is not None and not tensor.isVariable:
            tensor.buffer = firsts.setdefault(hashlib.sha256(data).digest(), tensor.buffer)
    used = {tensor.buffer for graph in model.subgraphs for tensor in graph.tensors or ()}
    for index in set(range(len(model.buffers))) - used - {entry.buffer for entry in model.metadata or ()}:
        model.buffers[index].data = None
    main = model.subgraphs[0]
    for name, index in zip(inputs, () if main.inputs is None else main.inputs):
        main.tensors[index].name = name


def _named(names: Sequence[str], tensors: Sequence[int] | None) -> list[schema.TensorMapT]:
    entries = []
    for name, index in zip(names, () if tensors is None else tensors, strict=True):
        entries.append(schema.TensorMapT())
        entries[-1].name, entries[-1].tensorIndex = name, int(index)
    return entries


def in_order(content: bytes, names: Mapping[str, tuple[Sequence[str], Sequence[str]]]) -> bytes:
    """The model with the inputs and outputs of each signature's graph in the order of these names."""
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    for signature in model.signatureDefs or ():
        graph, (inputs, outputs) = model.subgraphs[signature.subgraphIndex], names[signature.signatureKey.decode()]
        graph.inputs, graph.outputs = _tensors(inputs, signature.inputs), _tensors(outputs, signature.outputs)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _tensors(names: Sequence[str], entries: Sequence[schema.TensorMapT] | None) -> list[int]:
    by_name = {entry.name.decode(): entry.tensorIndex for entry in entries or ()}
    return [by_name[name] for name in names]


def with_lstm_state_cleared(content: bytes) -> bytes:
    """A fused LSTM starts from the state that its last call left. This puts an op before it that writes zeros there.

    That op is a SPLIT into one part: it takes each dtype, and no runtime folds it away. In float, this also lifts the
    limit of 10 that the converter puts on the cell's state, which Keras doesn't have.
    """
    if FUSED_LSTM not in tflite_model.op_names(content):
        return content
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    split = schema.OperatorCodeT()
    split.builtinCode = split.deprecatedBuiltinCode = schema.BuiltinOperator.SPLIT
    model.operatorCodes.append(split)
    for graph in model.subgraphs:
        written = {*graph.inputs, *(i for op in graph.operators or () for i in op.outputs)}
        ops = []
        for op in graph.operators or ():
            for i in op.inputs:
                if i >= 0 and graph.tensors[i].isVariable and i not in written:
                    ops.append(_clearing(model, graph, int(i)))
            ops.append(op)
            if isinstance(op.builtinOptions, schema.UnidirectionalSequenceLSTMOptionsT):
                if graph.tensors[op.outputs[0]].type == schema.TensorType.FLOAT32:
                    op.builtinOptions.cellClip = 0.0
        graph.operators = ops
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _clearing(model: schema.ModelT, graph: schema.SubGraphT, index: int) -> schema.OperatorT:
    def constant(tensor: schema.TensorT, name: bytes, value: np.ndarray) -> int:
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(value.tobytes(), np.uint8)
        tensor.name, tensor.shape, tensor.buffer = state.name + name, list(value.shape), len(model.buffers) - 1
        tensor.isVariable = False
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    state, axis = graph.tensors[index], schema.TensorT()
    axis.type = schema.TensorType.INT32
    zero_points = getattr(state.quantization, "zeroPoint", None)
    zeros = np.full(state.shape, 0 if zero_points is None else zero_points[0], _STATE_DTYPES[state.type])
    op = schema.OperatorT()
    op.opcodeIndex, op.outputs = len(model.operatorCodes) - 1, [index]
    op.inputs = [constant(axis, b"/axis", np.zeros([], "<i4")), constant(copy.copy(state), b"/zeros", zeros)]
    op.builtinOptionsType, op.builtinOptions = schema.BuiltinOptions.SplitOptions, schema.SplitOptionsT()
    op.builtinOptions.numSplits = 1
    return op

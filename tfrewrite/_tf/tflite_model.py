"""Reads the ops of a converted TFLite model."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema

_OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}
_DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if isinstance(code, int)}


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: str
    #: An open dimension is -1.
    shape: tuple[int, ...]
    #: A constant's bytes.
    data: np.ndarray | None

    @property
    def constant(self) -> bool:
        return self.data is not None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def value(self) -> np.ndarray:
        assert self.data is not None
        return self.data.view(self.dtype).reshape(self.shape)


@dataclass(eq=False)
class Op:
    #: Such as "ADD"; for an op that is no builtin, its own name.
    name: str
    custom: bool
    inputs: list[Tensor]
    outputs: list[Tensor]
    options: Any


@dataclass(eq=False)
class Model:
    """The main graph."""

    content: bytes
    inputs: list[Tensor]
    outputs: list[Tensor]
    ops: list[Op]


def read(content: bytes) -> Model:
    model = schema.Model.GetRootAs(content, 0)
    graph = schema.SubGraphT.InitFromObj(model.Subgraphs(0))
    codes = _codes(model)
    tensors = [_tensor(tensor, model.Buffers(tensor.buffer), content) for tensor in graph.tensors or ()]

    def picked(indices: Any) -> list[Tensor]:
        return [tensors[i] for i in (() if indices is None else indices) if i >= 0]

    computed = {i for op in graph.operators or () for i in op.outputs}.union(
        () if graph.inputs is None else graph.inputs
    )
    for i, tensor in enumerate(tensors):
        if not tensor.size and i not in computed:  # An empty constant has no buffer.
            tensor.data = np.zeros(0, np.uint8)
    ops = []
    for op in graph.operators or ():
        name, custom = codes[op.opcodeIndex]
        ops.append(Op(name, custom, picked(op.inputs), picked(op.outputs), op.builtinOptions))
    return Model(content, picked(graph.inputs), picked(graph.outputs), ops)


def op_names(content: bytes, *, custom_only: bool = False) -> list[str]:
    """One for each op, those in branches, loops and other signatures included."""
    model = schema.Model.GetRootAs(content, 0)
    codes, graphs = _codes(model), map(model.Subgraphs, range(model.SubgraphsLength()))
    used = (codes[graph.Operators(i).OpcodeIndex()] for graph in graphs for i in range(graph.OperatorsLength()))
    return [name for name, custom in used if custom or not custom_only]


def _codes(model: Any) -> list[tuple[str, bool]]:
    """Each kind of op's name, and whether it is a custom one."""
    codes = [schema.OperatorCodeT.InitFromObj(model.OperatorCodes(i)) for i in range(model.OperatorCodesLength())]
    builtins = [_OPS[max(code.builtinCode, code.deprecatedBuiltinCode)] for code in codes]
    return [(c.customCode.decode(), True) if name == "CUSTOM" else (name, False) for c, name in zip(codes, builtins)]


def _tensor(tensor: Any, buffer: Any, content: bytes) -> Tensor:
    shape = next((sizes for sizes in (tensor.shapeSignature, tensor.shape) if sizes is not None), ())
    data = buffer.DataAsNumpy() if buffer.DataLength() else None
    if buffer.Offset() > 1:  # Large models keep their weights after the flatbuffer.
        data = np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return Tensor((tensor.name or b"").decode(), _DTYPES[tensor.type], tuple(map(int, shape)), data)

"""The ops of a TFLite model's graph, read from a file and written to one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

_OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}
_DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if isinstance(code, int)}


FLOATS = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
_LAST_SHORT_CODE = 127


@dataclass(frozen=True)
class Quantization:
    """A stored integer stands for `(integer - zero) * scale`, with one scale, or one for each place along `axis`."""

    scales: tuple[float, ...]
    zero: int = 0
    axis: int = 0

    @property
    def scale(self) -> float:
        return self.scales[0]


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: str
    #: An open dimension is -1.
    shape: tuple[int, ...]
    #: A constant's bytes.
    data: np.ndarray | None = None
    quantization: Quantization | None = None

    @classmethod
    def of(cls, name: str, value: np.ndarray | np.generic, quantization: Quantization | None = None) -> Tensor:
        return cls(name, value.dtype.name, value.shape, np.frombuffer(value.tobytes(), np.uint8), quantization)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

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

    def stored(self, x: np.ndarray) -> np.ndarray:
        """Real numbers as this tensor holds them."""
        if self.is_float or self.dtype == "string":
            return np.asarray(x)
        if self.quantization is None:
            return np.asarray(x, self.dtype)
        limits = np.iinfo(self.dtype)
        steps = np.round(np.nan_to_num(np.asarray(x, np.float64)) / self.quantization.scale) + self.quantization.zero
        return np.asarray(np.clip(steps, limits.min, limits.max), self.dtype)

    def real(self, stored: np.ndarray) -> np.ndarray:
        if self.quantization is None or self.is_float:
            return np.asarray(stored, object if stored.dtype.kind == "S" else None)
        return np.asarray((stored.astype(np.float32) - self.quantization.zero) * np.float32(self.quantization.scale))


@dataclass(eq=False)
class Op:
    #: Such as "ADD"; for an op that is no builtin, its own name.
    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    options: Any = None
    custom: bool = False
    version: int = 1

    @property
    def variable_inputs(self) -> list[Tensor]:
        return list(dict.fromkeys(x for x in self.inputs if not x.constant))

    @property
    def has_floats(self) -> bool:
        return any(x.is_float for x in (*self.inputs, *self.outputs))


@dataclass(eq=False)
class Model:
    """One graph of a file."""

    content: bytes
    inputs: list[Tensor]
    outputs: list[Tensor]
    ops: list[Op]

    @classmethod
    def of(cls, inputs: Sequence[Tensor], outputs: Sequence[Tensor], ops: Sequence[Op]) -> Model:
        """A new file. Its tensors are numbered as in `tensors`."""
        model = cls(b"", list(inputs), list(outputs), list(ops))
        model.content = _written(model)
        return model

    @property
    def tensors(self) -> list[Tensor]:
        used = (x for op in self.ops for x in (*op.inputs, *op.outputs))
        return list(dict.fromkeys([*self.inputs, *used, *self.outputs]))


def options(kind: str, **fields: Any) -> Any:
    """`kind` is as in the schema's `AddOptions`."""
    return _filled(getattr(schema, f"{kind}OptionsT")(), **fields)


def read(content: bytes, signature: str | None = None) -> Model:
    """The graph of that signature, or else the first."""
    model = schema.Model.GetRootAs(content, 0)
    signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    index = next((each.SubgraphIndex() for each in signatures if each.SignatureKey().decode() == signature), 0)
    return _read(content, index)


def signature_names(content: bytes, key: str) -> tuple[list[str], list[str]]:
    """Those of the inputs and of the outputs, in the order that their graph has them in."""
    model = schema.Model.GetRootAs(content, 0)
    signatures = (schema.SignatureDefT.InitFromObj(model.SignatureDefs(i)) for i in range(model.SignatureDefsLength()))
    signature = next(each for each in signatures if each.signatureKey.decode() == key)
    graph = model.Subgraphs(signature.subgraphIndex)

    def ordered(entries: Any, indices: list[int]) -> list[str]:
        names = {entry.tensorIndex: entry.name.decode() for entry in entries or ()}
        return [names[index] for index in indices]

    inputs, outputs = map(graph.Inputs, range(graph.InputsLength())), map(graph.Outputs, range(graph.OutputsLength()))
    return ordered(signature.inputs, list(inputs)), ordered(signature.outputs, list(outputs))


def read_all(content: bytes) -> list[Model]:
    return [_read(content, index) for index in range(schema.Model.GetRootAs(content, 0).SubgraphsLength())]


def _read(content: bytes, index: int) -> Model:
    model = schema.Model.GetRootAs(content, 0)
    graph = schema.SubGraphT.InitFromObj(model.Subgraphs(index))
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
        (name, custom), version = codes[op.opcodeIndex], model.OperatorCodes(op.opcodeIndex).Version()
        ops.append(Op(name, picked(op.inputs), picked(op.outputs), op.builtinOptions, custom, version))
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
    stored, quantization = tensor.quantization, None
    if stored is not None and stored.scale is not None and len(stored.scale):
        quantization = Quantization(
            tuple(map(float, stored.scale)), int(stored.zeroPoint[0]), stored.quantizedDimension
        )
    return Tensor((tensor.name or b"").decode(), _DTYPES[tensor.type], tuple(map(int, shape)), data, quantization)


def _written(model: Model) -> bytes:
    numbers = {tensor: i for i, tensor in enumerate(model.tensors)}
    buffers = {b"": 0}  # Equal constants share one.
    versions: dict[str, int] = {}
    for op in model.ops:
        versions[op.name] = max(op.version, versions.get(op.name, 1))
    kinds = {name: i for i, name in enumerate(versions)}
    graph = _filled(schema.SubGraphT(), name="main", tensors=[], operators=[])
    graph.inputs, graph.outputs = [numbers[x] for x in model.inputs], [numbers[x] for x in model.outputs]
    for tensor in numbers:
        data = b"" if tensor.data is None else tensor.data.tobytes()
        graph.tensors.append(_stored_tensor(tensor, buffers.setdefault(data, len(buffers))))
    for op in model.ops:
        stored = _filled(schema.OperatorT(), opcodeIndex=kinds[op.name], builtinOptions=op.options)
        stored.inputs, stored.outputs = [numbers[x] for x in op.inputs], [numbers[x] for x in op.outputs]
        if op.options is not None:
            stored.builtinOptionsType = getattr(schema.BuiltinOptions, type(op.options).__name__.removesuffix("T"))
        graph.operators.append(stored)
    file = _filled(schema.ModelT(), version=3, description="tfrewrite", subgraphs=[graph])
    file.operatorCodes = [_stored_code(name, version) for name, version in versions.items()]
    file.buffers = [_filled(schema.BufferT(), data=np.frombuffer(data, np.uint8) if data else None) for data in buffers]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(file))


def _stored_code(name: str, version: int) -> schema.OperatorCodeT:
    code = getattr(schema.BuiltinOperator, name)
    short = min(code, _LAST_SHORT_CODE)
    return _filled(schema.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=short, version=version)


def _stored_tensor(tensor: Tensor, buffer: int) -> schema.TensorT:
    stored = _filled(schema.TensorT(), name=tensor.name, buffer=buffer, hasRank=True)
    stored.type, stored.shape = getattr(schema.TensorType, tensor.dtype.upper()), [abs(size) for size in tensor.shape]
    stored.shapeSignature = list(tensor.shape) if -1 in tensor.shape else None
    if (quantization := tensor.quantization) is not None:
        stored.quantization = _filled(schema.QuantizationParametersT(), scale=list(quantization.scales))
        stored.quantization.zeroPoint = [quantization.zero] * len(quantization.scales)
        stored.quantization.quantizedDimension = quantization.axis
    return stored


def _filled(table: Any, **fields: Any) -> Any:
    vars(table).update(fields)
    return table

"""Edits a converted TFLite model."""

from collections.abc import Mapping, Sequence

from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils


def with_signature(content: bytes, key: str, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
    """The model with a signature that gives these names to its inputs and outputs, in their order."""
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.subgraphIndex = key, 0
    signature.inputs = _named(inputs, model.subgraphs[0].inputs)
    signature.outputs = _named(outputs, model.subgraphs[0].outputs)
    model.signatureDefs = [signature]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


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

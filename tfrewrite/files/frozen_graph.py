"""Reads a frozen graph. Its placeholders are the inputs, and the tensors that nothing reads are the outputs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import message, text_format

from tfrewrite.files import old_control_flow, old_iterators
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist
from tfrewrite.report.notes import Caution
from tfrewrite.subjects.module import NOTES

OLD_VARIABLES = ("Variable", "VariableV2")
_NOT_OUTPUTS = ("Const", "NoOp", "Placeholder", "Assert")
_SOURCE = "_tfrewrite_frozen_graph"


def load(path: Path) -> tf.Module:
    definition = tf.compat.v1.GraphDef()
    try:
        if path.suffix.lower() == ".pbtxt":
            text_format.Parse(path.read_bytes(), definition)
        else:
            definition.ParseFromString(path.read_bytes())
    except (message.DecodeError, text_format.ParseError, UnicodeError):
        definition.Clear()
    if not definition.node:
        raise Error(f"{path}: this is not a Keras file or a frozen graph, or it is cut off; save the model again.")
    if any(node.op in (*OLD_VARIABLES, "VarHandleOp") for node in definition.node):
        raise Error(f"{path}: the graph has variables but not their values. Give the SavedModel, or freeze it first.")
    return _imported(definition, path)


def fed(subject: Any, inputs: Any) -> tuple[Any, Any]:
    """For a frozen graph, `inputs` may be a dict by the names of placeholders, like a session's `feed_dict`."""
    if not isinstance(inputs, Mapping) or _SOURCE not in getattr(subject, "__dict__", ()):
        return subject, inputs
    subject, rest = with_defaults_from(subject, {str(name).removesuffix(":0"): x for name, x in inputs.items()})
    names = [spec.name for spec in subject.signatures["serving_default"].structured_input_signature[0]]
    if set(rest) == set(names):
        return subject, tuple(rest[name] for name in names)
    if not rest:
        return subject, None
    if len(rest) == len(inputs) == len(names):
        return subject, inputs  # Other keys only give the order.
    raise Error(f"`inputs` names {', '.join(rest)}, but the graph's inputs are {', '.join(names)}.")


def with_defaults_from(subject: Any, values: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Where a value names a placeholder with a default, a scalar replaces that, and an array makes it an input.

    Returns the values that are left as examples too.
    """
    source = getattr(subject, "__dict__", {}).get(_SOURCE)
    if source is None or values.keys().isdisjoint(_with_defaults(source[0])):
        return subject, values
    definition, rest = tf.compat.v1.GraphDef(), dict(values)
    definition.CopyFrom(source[0])
    for name, node in _with_defaults(definition).items():
        if name in values:
            del node.input[:]
            node.op = "Placeholder"
            if not isinstance(values[name], tf.TensorSpec) and np.ndim(values[name]) == 0:
                _make_constant(node, rest.pop(name))
    return _imported(definition, source[1], _unread(source[0])), rest


def _with_defaults(definition: Any) -> dict[str, Any]:
    return {node.name: node for node in definition.node if node.op == "PlaceholderWithDefault"}


def _make_constant(node: Any, value: Any) -> None:
    dtype, shape = tf.as_dtype(node.attr["dtype"].type), tf.TensorShape(node.attr["shape"].shape)
    given = np.asarray(value)
    is_text = given.dtype.kind in "SU"
    cast = given if is_text or given.dtype == object else given.astype(dtype.as_numpy_dtype)
    fits = given.dtype != object and is_text == (dtype == tf.string) and (dtype.is_floating or cast == given)
    if not (fits and shape.is_compatible_with([])):
        raise Error(f"`inputs` gives {node.name} the value {value}, but it takes {dtype.name} of the shape {shape}.")
    node.op = "Const"
    del node.attr["shape"]
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(cast, dtype))


def _unread(definition: Any) -> set[str]:
    read = {name.partition(":")[0] for node in definition.node for name in node.input}
    return {node.name for node in definition.node} - read


def _imported(definition: Any, path: Path, last: set[str] | None = None) -> tf.Module:
    """Only the ops in `last` may be outputs, so that a default which has been replaced doesn't become one."""
    try:
        with foreign_code():
            kept = old_iterators.without_iterators(definition)
            whole = tf.compat.v1.wrap_function(lambda: tf.graph_util.import_graph_def(kept, name=""), [])
            ops = whole.graph.get_operations()
            inputs = {op.name: op.outputs[0] for op in ops if op.type == "Placeholder"}
            unread = [op for op in ops if op.outputs and not any(y.consumers() for y in op.outputs)]
            ends = [op for op in unread if op.type not in _NOT_OUTPUTS and (last is None or op.name in last)]
            outputs = {op.name: op.outputs[0] for op in old_control_flow.results_among(ends, whole.graph)}
            pruned = old_control_flow.modernized(whole.prune(list(inputs.values()), outputs))
            specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()]
            module = tf.Module()
            module.signatures = {
                "serving_default": tf.function(lambda *x: pruned(*x), autograph=False).get_concrete_function(*specs)
            }
    except ForeignError as failed:
        raise Error(f"{path}: the graph can't be imported: {gist(failed.error)}") from failed.error
    vars(module).update({_SOURCE: (kept, path), NOTES: _notes(ops)})
    return module


def _notes(ops: list[tf.Operation]) -> list[str]:
    """A default that is left may keep the graph in training, with its dropout on."""
    notes = []
    for op in (op for op in ops if op.type == "PlaceholderWithDefault"):
        value = tf.get_static_value(op.inputs[0])
        shown = f", {value}" if value is not None and np.ndim(value) == 0 else ""
        note = f"the placeholder {op.name} keeps its default{shown}; to change that, name it in `inputs`"
        notes.append(Caution(note) if shown and op.outputs[0].dtype == tf.bool and value else note)
    return notes

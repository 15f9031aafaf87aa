"""A digest of a graph that is the same in another process, for the same program at the same lines."""

from __future__ import annotations

import contextlib
import hashlib
import os
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Backward, Graph, Node
from tfrewrite.engine.sandbox import as_array, on_cpu, read_variable


class _Opaque(Exception):
    """The graph depends on something that can't be read, such as a table."""


def of_graphs(graphs: Iterable[Graph], *, with_weights: bool) -> str | None:
    try:
        return digest(part for graph in graphs for part in _parts(graph, with_weights))
    except _Opaque:
        return None


def digest(parts: Iterable[Any]) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(repr((part.dtype, part.shape)).encode())
            part = part.tolist() if part.dtype == object else part.tobytes()
        data = part if isinstance(part, bytes) else ascii(part).encode()
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()


def _parts(graph: Graph, with_weights: bool) -> Iterator[Any]:
    made = [*graph.inputs, *(value for value, _ in graph.captures), *(y for node in graph.nodes for y in node.outputs)]
    numbers: dict[Any, int] = {item: i for i, item in enumerate([*made, *graph.nodes])}
    yield len(graph.inputs), [(value.dtype.name, str(value.shape)) for value in made]
    for _, tensor in graph.captures:
        yield _captured(tensor, with_weights)
    for node in graph.nodes:
        yield node.type, node.origin.place, [numbers.get(value) for value in node.needs]
        yield sorted(numbers.get(other, -1) for other in node.after)
        yield from _attributes(node)
        for body in [*node.bodies, *([node.backward.graph] if isinstance(node.backward, Backward) else [])]:
            yield from _parts(body, with_weights)
        yield type(node.backward).__name__
    yield [numbers.get(value) for value in graph.outputs]


def _captured(tensor: tf.Tensor, with_weights: bool) -> Any:
    if (dtype := _tf.variable_dtype(tensor)) is not None:
        if not with_weights:
            return dtype.name, str(_tf.variable_shape(tensor))
        with on_cpu():
            return as_array(read_variable(tensor))
    if tensor.dtype in (tf.resource, tf.variant) or not hasattr(tensor, "numpy"):
        raise _Opaque
    return as_array(tensor)


def _attributes(node: Node) -> Iterator[Any]:
    for name, value in sorted(node.raw_attrs.items()):
        yield name
        if name == "token":
            yield from _callback(value.s.decode())
        elif value.func.name or value.list.func:  # Functions are numbered as they are traced.
            if not node.bodies:
                raise _Opaque
        elif not name.startswith("_") or value.HasField("b"):
            yield value.SerializeToString(deterministic=True)


def _callback(token: str) -> Iterator[Any]:
    """What it reads and calls shows in its translation, which is digested too."""
    callback = _tf.find_callback(token)
    if callback is None:
        raise _Opaque
    if callback.gradient_of:
        yield from _callback(callback.gradient_of)
    function = getattr(callback.function, "__func__", callback.function)
    yield [getattr(function, name, type(function).__qualname__) for name in ("__module__", "__qualname__")]
    if isinstance(code := getattr(function, "__code__", None), types.CodeType):
        yield from _code(code)
        if "__autograph_generated_file" not in code.co_filename:
            with contextlib.suppress(OSError):  # A notebook's cell has no file.
                yield os.stat(code.co_filename).st_mtime_ns


def _code(code: types.CodeType) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code(constant)
        else:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant

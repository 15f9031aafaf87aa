"""Finds a pattern, written as TensorFlow code, in a graph."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import trace
from tfrewrite.engine.rule import Rule
from tfrewrite.engine.site import Site
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist

Bindings = dict[Value, Value]
_PATTERN_DTYPES = (tf.float32, tf.int32, tf.bool, tf.complex64)


def matches(rule: Rule, graph: Graph) -> tuple[list[Site], str]:
    """The places that match, and what was wrong with the attempt that came nearest without matching."""
    pattern = pattern_graph(rule)
    root = _through_identities(pattern.outputs[0])
    assert root.node is not None
    sites, search = [], _Search(f"the graph has no {root.node.type}, in which the pattern ends")
    for scope in graph.graphs():
        order = {node: i for i, node in enumerate(scope.nodes)}
        for node in (node for node in scope.nodes if node.type == root.node.type):
            bound = next(search.match(root, node.outputs[root.tensor.value_index], {}), None)
            if bound is not None:
                inputs = [bound[value] for value in pattern.inputs]
                sites.append(Site(sorted(_between(node, inputs), key=order.__getitem__), inputs))
    return sites, search.nearest_miss


def op_types(rule: Rule) -> set[str]:
    return {node.type for node in pattern_graph(rule).nodes if node.inputs} - {"Identity"}


@functools.cache
def pattern_graph(rule: Rule) -> Graph:
    """Traced with the first dtype that the pattern accepts. It then matches any dtype."""
    assert rule.pattern is not None
    count = len(inspect.signature(rule.pattern).parameters)
    failures = []
    for dtype in _PATTERN_DTYPES:
        try:
            with foreign_code(), tf.init_scope():
                graph = trace(rule.pattern, [tf.TensorSpec(None, dtype)] * count)
        except ForeignError as failed:
            failures.append(failed.error)
            continue
        if len(graph.outputs) != 1 or _through_identities(graph.outputs[0]).node is None:
            raise Error(f"The pattern of the rule {rule.name} must compute exactly one tensor.")
        if not all(value.used for value in graph.inputs):
            raise Error(f"The pattern of the rule {rule.name} must use each of its arguments.")
        return graph
    raise Error(f"The pattern of the rule {rule.name} can't be traced: {gist(failures[0])}")


class _Search:
    def __init__(self, default_miss: str) -> None:
        self.nearest_miss = default_miss
        self._progress = -1

    def match(self, wanted: Value, found: Value, bound: Bindings) -> Iterator[Bindings]:
        wanted, found = _through_identities(wanted), _through_identities(found)
        if wanted in bound:
            if bound[wanted] is found:
                yield bound
            else:
                self._miss(bound, "it uses one tensor twice where the graph has two different ones")
        elif wanted.node is None:
            yield {**bound, wanted: found}
        elif not wanted.node.inputs and _same_constant(wanted, found):
            yield bound
        elif found.node and wanted.node.inputs and _same_output(wanted, found) and _same_op(wanted.node, found.node):
            orders = [found.node.inputs]
            if len(found.node.inputs) == 2 and _tf.op_def(found.node.type).is_commutative:
                orders.append(found.node.inputs[::-1])
            for order in orders:
                yield from self._match_all(wanted.node.inputs, order, {**bound, wanted: found})
        else:
            other = " with other attributes" if _described(wanted) == _described(found) else ""
            self._miss(bound, f"it wants {_described(wanted)} where the graph has {_described(found)}{other}")

    def _match_all(self, wanted: list[Value], found: list[Value], bound: Bindings) -> Iterator[Bindings]:
        if not wanted:
            yield bound
            return
        for more in self.match(wanted[0], found[0], bound):
            yield from self._match_all(wanted[1:], found[1:], more)

    def _miss(self, bound: Bindings, text: str) -> None:
        if len(bound) > self._progress:
            self._progress, self.nearest_miss = len(bound), text


def _described(value: Value) -> str:
    if value.node is None:
        return "an input"
    scalar = tf.get_static_value(value.tensor) if not value.node.inputs and value.shape == () else None
    return value.node.type if scalar is None else f"the constant {scalar!s}"


def _same_output(wanted: Value, found: Value) -> bool:
    return bool(wanted.tensor.value_index == found.tensor.value_index)


def _same_op(wanted: Node, found: Node) -> bool:
    if wanted.type != found.type or len(wanted.inputs) != len(found.inputs) or found.stateful or found.bodies:
        return False
    definition = _tf.op_def(wanted.type)
    # A dtype that follows from the inputs is free. One that the pattern chose, as in a cast, is not.
    inferred = {name for argument in definition.input_arg for name in (argument.type_attr, argument.type_list_attr)}
    return all(wanted.raw_attrs[a.name] == found.raw_attrs[a.name] for a in definition.attr if a.name not in inferred)


def _same_constant(wanted: Value, found: Value) -> bool:
    if found.node is None or found.node.inputs or wanted.shape != found.shape:
        return False
    expected, actual = tf.get_static_value(wanted.tensor), tf.get_static_value(found.tensor)
    if expected is None or actual is None:
        return False
    if wanted.dtype.is_floating and found.dtype.is_floating:
        return bool(np.allclose(np.float64(actual), np.float64(expected), rtol=1e-6, atol=0))
    return bool(np.array_equal(expected, actual))


def _through_identities(value: Value) -> Value:
    while value.node is not None and value.node.type == "Identity" and not value.node.after:
        value = value.node.inputs[0]
    return value


def _between(root: Node, inputs: list[Value]) -> set[Node]:
    found, stack = {root}, [root]
    while stack:
        for value in stack.pop().inputs:
            if value not in inputs and value.node is not None and value.node not in found:
                found.add(value.node)
                stack.append(value.node)
    return found

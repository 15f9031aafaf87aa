"""Builds TensorFlow 1's loops, conditionals and TensorArrays again in the forms of TensorFlow 2.

There a branch is the ops behind one output of a Switch, up to a Merge, and a loop is those between Enter and Exit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Node
from tfrewrite.engine.origin import Origin
from tfrewrite.engine.replay import emit
from tfrewrite.files import old_tensor_arrays
from tfrewrite.report.errors import Error

#: The loops and branches around an op, the outermost first: a loop's name, or a predicate's and the side taken.
Nesting = tuple[str | tuple[str, int], ...]


def is_used_in(function: Any) -> bool:
    return any(_kind(op) in ("Switch", "TensorArrayV3") for op in function.graph.get_operations())


def modernized(function: Any) -> Callable[..., Any]:
    """For a pruned function, one to call in a trace, with its inputs by position."""
    if not is_used_in(function):
        return function
    layout = _Layout(function.graph)

    def call(*arguments: tf.Tensor) -> Any:
        scope = _Scope(layout, (), None)
        _tf.watch(function.graph.variables)
        given = [*arguments, *function.captured_inputs]
        scope.built.update({x.op: [scope.graph.capture(value)] for x, value in zip(function.inputs, given)})
        return tf.nest.pack_sequence_as(function.structured_outputs, list(map(scope.value, function.outputs)), True)

    return call


def results_among(unread: Sequence[tf.Operation], graph: tf.Graph) -> list[tf.Operation]:
    """Leaves out what only serves a loop, a branch or an assertion, such as a pivot."""
    layout, awaited = _Layout(graph), {other for op in graph.get_operations() for other in op.control_inputs}
    outside = [op for op in unread if not layout.of(op.outputs[0]) and not op.name.endswith("/pred_id")]
    return [op for op in outside if _kind(op) != "Merge" or op not in awaited]


def _kind(op: tf.Operation) -> str:
    return op.type.removeprefix("Ref")


def _is_of_a_loop(op: tf.Operation) -> bool:
    """For a Merge or a Switch."""
    return any(_kind(x.op) in ("NextIteration", "LoopCond") for x in op.inputs)


def _needs(op: tf.Operation) -> list[tf.Operation]:
    return [x.op for x in op.inputs if _kind(x.op) != "NextIteration"] + list(op.control_inputs)


def _depth_first(root: tf.Operation, done: Any, needs: Callable[..., list[Any]], visit: Callable[..., None]) -> None:
    """Not recursive, because a deep model is a chain longer than Python's stack."""
    stack = [root]
    while stack:
        if stack[-1] in done:
            stack.pop()
        elif missing := [op for op in needs(stack[-1]) if op not in done]:
            stack += missing
        else:
            visit(stack.pop())


class _Layout:
    def __init__(self, graph: tf.Graph) -> None:
        #: Where each op's results are valid; for the Switch of a conditional, where its input is.
        self.nesting: dict[tf.Operation, Nesting] = {}
        self.predicates: dict[str, tf.Tensor] = {}
        for op in graph.get_operations():
            _depth_first(op, self.nesting, _needs, self._place)

    def of(self, tensor: tf.Tensor) -> Nesting:
        op = tensor.op
        if _kind(op) != "Switch" or _is_of_a_loop(op):
            return self.nesting[op]
        predicate = op.inputs[1]
        while predicate.op.type == "Identity" and predicate.op.name.rpartition("/")[2].startswith("pred_id"):
            predicate = predicate.op.inputs[0]
        self.predicates[predicate.name] = predicate
        return (*self.nesting[op], (predicate.name, tensor.value_index))

    def within(self, nesting: Nesting, kind: str) -> list[tf.Operation]:
        return [op for op, own in self.nesting.items() if own == nesting and _kind(op) == kind]

    def _place(self, op: tf.Operation) -> None:
        data = [self.of(x) for x in op.inputs if _kind(x.op) != "NextIteration"]
        nesting = max([*data, *(self.nesting[other] for other in op.control_inputs)], key=len, default=())
        if _kind(op) == "Enter":
            nesting = (*nesting, op.get_attr("frame_name").decode())
        elif _kind(op) == "Exit":
            nesting = nesting[:-1]
        elif _kind(op) == "Merge" and not _is_of_a_loop(op):
            sides = sorted(own[-1] for own in data if own and isinstance(own[-1], tuple))
            if len(data) != 2 or len(sides) != 2 or sides != [(sides[0][0], 0), (sides[0][0], 1)]:
                raise Error(f"{op.name} doesn't join the two branches of a tf.cond, so its meaning can't be rebuilt.")
            nesting = nesting[:-1]
        self.nesting[op] = nesting


class _Widened(Exception):
    """A loop variable has changed its shape, so the loop must be traced again."""


class _Scope:
    """The graph that is being traced for the function, a branch or a part of a loop."""

    def __init__(self, layout: _Layout, nesting: Nesting, outer: _Scope | None) -> None:
        self._layout, self._nesting, self._outer = layout, nesting, outer
        self.graph = _tf.current_graph()
        self.built: dict[tf.Operation, Sequence[Any]] = {}

    def value(self, tensor: tf.Tensor) -> Any:
        return self._outputs(tensor.op)[tensor.value_index]

    def _outputs(self, op: tf.Operation) -> Sequence[Any]:
        with self.graph.as_default():
            _depth_first(op, self.built, self._needs, self._build)
        return self.built[op]

    def _needs(self, op: tf.Operation) -> list[tf.Operation]:
        if self._layout.nesting[op] != self._nesting or _kind(op) in ("Merge", "Exit"):
            return []
        return [op.inputs[0].op] if _kind(op) == "Switch" else _needs(op)

    def _build(self, op: tf.Operation) -> None:
        if self._layout.nesting[op] != self._nesting:
            if self._outer is None:
                raise Error(f"{op.name} is used outside the TensorFlow 1 loop or branch that it belongs to.")
            self.built[op] = self._outer._outputs(op)
        elif _kind(op) == "Merge":
            self._conditional(op)
        elif _kind(op) == "Exit":
            self._loop(self._layout.of(op.inputs[0]))
        elif _kind(op) in ("Switch", "Enter", "LoopCond", "NextIteration", "Identity"):
            self.built[op] = [self.value(op.inputs[0])] * len(op.outputs)
        else:
            inputs = [self.built[x.op][x.value_index] for x in op.inputs]
            copy = old_tensor_arrays.rebuilt if op.type.startswith("TensorArray") else _copied
            self.built[op] = copy(op, inputs)

    def _conditional(self, merge: tf.Operation) -> None:
        layout = self._layout
        sides = lambda op: {layout.of(x)[-1]: x for x in op.inputs}
        # One tf.cond makes a Merge for each of its results, in one name scope.
        identity = lambda op: (op.name.rpartition("/")[0] or op, set(sides(op)))
        merges = [op for op in layout.within(self._nesting, "Merge") if identity(op) == identity(merge)]
        name = next(iter(sides(merge)))[0]

        def branch(side: int) -> list[Any]:
            scope = _Scope(layout, (*self._nesting, (name, side)), self)
            return [scope.value(sides(op)[name, side]) for op in merges]

        predicate = self.value(layout.predicates[name])
        known = tf.get_static_value(predicate)
        # A branch that never runs may hold dropout, which would make the whole count as random.
        results = tf.cond(predicate, lambda: branch(1), lambda: branch(0)) if known is None else branch(int(known))
        self.built.update({op: [result, None] for op, result in zip(merges, results)})

    def _loop(self, nesting: Nesting) -> None:
        layout = self._layout
        merges = list(filter(_is_of_a_loop, layout.within(nesting, "Merge")))
        source = lambda op, kind: next(x.op.inputs[0] for x in op.inputs if _kind(x.op) == kind)
        start = [self.value(source(op, "Enter")) for op in merges]
        shapes = [x.shape if tf.is_tensor(x) else tf.TensorShape(None) for x in start]

        def values(tensors: list[tf.Tensor], state: Sequence[Any]) -> list[Any]:
            scope = _Scope(layout, nesting, self)
            scope.built.update({op: [value, None] for op, value in zip(merges, state)})
            return list(map(scope.value, tensors))

        def body(*state: Any) -> list[Any]:
            results = values([source(op, "NextIteration") for op in merges], state)
            changed = [i for i, y in enumerate(results) if tf.is_tensor(y) and not y.shape.is_subtype_of(shapes[i])]
            for i in changed:
                shapes[i] = shapes[i].most_specific_compatible_shape(results[i].shape)
            if changed:
                raise _Widened
            return results

        condition = lambda *state: values(list(layout.within(nesting, "LoopCond")[0].inputs), state)[0]
        while True:
            try:
                final = dict(zip(merges, tf.while_loop(condition, body, start, list(shapes))))
                break
            except _Widened:
                continue
        for op in layout.within(self._nesting, "Exit"):
            if layout.of(op.inputs[0]) == nesting:
                self.built[op] = [final[op.inputs[0].op.inputs[0].op]]


def _copied(op: tf.Operation, inputs: list[Any]) -> list[tf.Tensor]:
    if not all(map(tf.is_tensor, inputs)):
        raise Error(f"{op.name} computes on the inner state of a TensorArray or a Merge, which can't be rebuilt.")
    return emit(Node(op, [], [], Origin(op, None)), inputs)

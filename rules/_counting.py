"""Works out, before a loop runs, how often it runs and what its counters will be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.extend import Node

LOOPS = ("While", "StatelessWhile")
# For each comparison: the position of its smaller side, and whether it allows equality.
_COMPARISONS = {"Less": (0, 0), "LessEqual": (0, 1), "Greater": (1, 0), "GreaterEqual": (1, 1)}


@dataclass(frozen=True)
class Counter:
    """An integer that is `start + step * k` in pass `k` of a loop. `start` is known before the loop."""

    start: Any
    step: int


#: What is known of the inputs of a loop's condition, of its body, or of a branch in it.
Scope = dict[Any, Counter | None]


def counter(value: Any, scope: Scope) -> Counter | None:
    node = value.node
    if node is None or value in scope:
        return scope.get(value)
    if value.dtype not in (tf.int32, tf.int64) or value.shape.rank != 0:
        return None
    known = tf.get_static_value(value.tensor) if node.type == "Const" else None
    if known is not None:
        return Counter(int(known), 0)
    if node.type not in ("Identity", "Cast", "Add", "AddV2", "Sub", "Mul"):
        return None
    operands = [operand for other in node.inputs if (operand := counter(other, scope))]
    if len(operands) < len(node.inputs):
        return None
    a, b = operands[0], operands[-1]
    if node.type == "Mul":
        factor, other = (a, b) if _is_constant(a) else (b, a)
        return Counter(other.start * factor.start, other.step * factor.start) if _is_constant(factor) else None
    sign = {"Identity": 0, "Cast": 0, "Sub": -1}.get(node.type, 1)
    return Counter(a.start + sign * b.start, a.step + sign * b.step)


def loop_counters(loop: Node, inputs: list[Any]) -> list[Counter | None]:
    """For each of the loop's variables, its counter, if it changes by the same amount in every pass."""
    body = loop.bodies[1]
    starts = [_scalar(value) for value in inputs]
    fixed: Scope = {
        old: Counter(start, 0)
        for old, new, start in zip(body.inputs, body.outputs, starts)
        if start is not None and source(new) is old
    }

    def of_variable(old: Any, new: Any, start: Any) -> Counter | None:
        # With the variable itself as 0 + 1 * k, its next value must be a constant + 1 * k.
        after = None if start is None else counter(new, {**fixed, old: Counter(0, 1)})
        return Counter(start, after.start) if after and after.step == 1 and isinstance(after.start, int) else None

    return [fixed.get(old) or of_variable(old, new, x) for old, new, x in zip(body.inputs, body.outputs, starts)]


def passes(loop: Node, counters: list[Counter | None]) -> tuple[Any, bool]:
    """The most passes that the loop can make, or None; and whether it always makes that many."""
    condition = loop.bodies[0]
    scope = dict(zip(condition.inputs, counters))
    bounds = [_passes_while(term, scope) for term in _terms(condition.outputs[0])]
    known = [bound for bound in bounds if bound is not None]
    return tf.maximum(tf.reduce_min(known), 0) if known else None, len(known) == len(bounds)


def most_passes(loop: Node, inputs: list[Any], run: Any, highest: Callable[[tf.Tensor], tf.Tensor]) -> Any:
    """Like `passes`, for a condition that computes its limit too. `highest` bounds a limit, as an int32."""
    condition, body = loop.bodies
    scope = dict(zip(condition.inputs, loop_counters(loop, inputs)))
    changing = {value for value, old, new in zip(condition.inputs, body.inputs, body.outputs) if source(new) is not old}
    terms = [term for term in _terms(condition.outputs[0]) if term.node and term.node.type in _COMPARISONS]
    for term in terms:
        limit = term.node.inputs[1 - _COMPARISONS[term.node.type][0]]
        part = condition.only([limit])
        used = {limit, *(value for node in part.nodes for value in node.inputs)}
        is_fixed = changing.isdisjoint(used) and not any(node.stateful for node in part.nodes)
        if is_fixed and limit.dtype.is_integer and limit.shape.rank == 0:
            scope[limit] = Counter(highest(run(part, inputs)[0]), 0)
    known = [bound for term in terms if (bound := _passes_while(term, scope)) is not None]
    return tf.maximum(tf.reduce_min(known), 0) if known else None


def source(value: Any) -> Any:
    while value.node is not None and value.node.type == "Identity":
        value = value.node.inputs[0]
    return value


def _terms(condition: Any) -> list[Any]:
    node = source(condition).node
    if node is not None and node.type == "LogicalAnd":
        return [term for operand in node.inputs for term in _terms(operand)]
    return [source(condition)]


def _passes_while(term: Any, scope: Scope) -> Any:
    if term.node is None or term.node.type not in _COMPARISONS:
        return None
    smaller, or_equal = _COMPARISONS[term.node.type]
    low, high = (counter(term.node.inputs[i], scope) for i in (smaller, 1 - smaller))
    if low is None or high is None or low.step <= high.step:
        return None
    return tf.cast(-((low.start - high.start - or_equal) // (low.step - high.step)), tf.int32)


def _scalar(value: Any) -> Any:
    if not isinstance(value, tf.Tensor) or value.dtype not in (tf.int32, tf.int64) or value.shape.rank != 0:
        return None
    known = tf.get_static_value(value)
    return tf.cast(value, tf.int32) if known is None else int(known)


def _is_constant(counter: Counter) -> bool:
    return counter.step == 0 and isinstance(counter.start, int)

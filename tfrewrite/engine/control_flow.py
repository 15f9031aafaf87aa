"""Builds conditionals, loops and calls again around replayed bodies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import CALLS, CONDITIONALS, LOOPS, kept_call_attrs

Run = Callable[[Graph, Sequence[Any]], list[Any]]
_MAX_RELAXATIONS = 8


def rebuild(node: Node, inputs: list[Any], run: Run) -> list[Any]:
    """A copy of a loop, a conditional or a call on new inputs. `run(body, arguments)` fills in each of its bodies.

    Inputs beyond a loop's own are further variables of it, which `run` is given and returns after the others.
    """
    if node.type in CALLS:
        attrs = kept_call_attrs(node.op)
        jit_compile = True if attrs.pop("_XlaMustCompile", None) is not None else None
        options = dict(autograph=False, jit_compile=jit_compile, experimental_attributes=attrs)
        if any(name.endswith("_implements") for name in attrs):  # Such a function may close over nothing.
            return list(tf.function(lambda *given: run(node.bodies[0], given), **options)(*inputs))
        return list(tf.function(lambda: run(node.bodies[0], inputs), **options)())
    if node.type in LOOPS:
        return _loop(node, inputs, run)
    return _branch(node, inputs, run)


def _branch(node: Node, inputs: list[Any], run: Run) -> list[Any]:
    def branch(body: Graph) -> list[Any]:
        # A branch can't return nothing, and may exist only for its effects.
        return [*run(body, inputs[1:]), *([] if body.outputs else [tf.constant(True)])]

    branches = [functools.partial(branch, body) for body in node.bodies]
    if node.type in CONDITIONALS:
        return list(tf.cond(tf.cast(inputs[0], tf.bool), *branches))
    if isinstance(inputs[0], list):
        return _first_true(inputs[0], branches)
    return list(tf.switch_case(inputs[0], branches))


def _first_true(conditions: list[tf.Tensor], branches: Sequence[Callable[[], list[Any]]]) -> list[Any]:
    """For a switch whose index a lowering has replaced by one condition for each branch but the last."""
    if not conditions:
        return branches[0]()
    return list(tf.cond(conditions[0], branches[0], lambda: _first_true(conditions[1:], branches[1:])))


def _loop(node: Node, inputs: list[Any], run: Run) -> list[Any]:
    condition, body = node.bodies
    # What the loop only passes along is closed over, so that constants stay constants inside it.
    changing = [i for i, (new, old) in enumerate(zip(body.outputs, body.inputs)) if source(new) is not old]
    changing = [i for i in changing if node.inputs[i].dtype != tf.resource]
    added = range(len(node.inputs), len(inputs))
    limit = _iteration_limit(node, inputs)

    def merged(state: Sequence[Any]) -> list[Any]:
        by_position = dict(zip([*changing, *added], state))
        return [by_position.get(i, value) for i, value in enumerate(inputs)]

    def step(*state: Any) -> list[Any]:
        outputs = run(body, merged(state))
        return [outputs[i] for i in (*changing, *added)]

    start = [inputs[i] for i in (*changing, *added)]
    invariants = [_invariant(inputs[i], body.inputs[i], node.outputs[i]) for i in changing]
    invariants += [tf.TensorSpec(inputs[i].shape, inputs[i].dtype) for i in added]
    if not all(isinstance(inputs[i], tf.Tensor) or node.inputs[i].dtype == tf.variant for i in changing):
        invariants = _relaxed(invariants, step)

    def checked_step(*state: Any) -> list[Any]:
        outputs = step(*state)
        for output, spec in zip(tf.nest.flatten(outputs), tf.nest.flatten(invariants)):
            if isinstance(output, tf.Tensor):
                output.set_shape(spec.shape)
        return outputs

    final = tf.while_loop(
        lambda *state: run(condition, merged(state))[0],
        checked_step,
        start,
        shape_invariants=invariants,
        parallel_iterations=node.attrs["parallel_iterations"],
        maximum_iterations=limit,
    )
    return merged(final)


def source(value: Value) -> Value:
    while value.node is not None and value.node.type == "Identity":
        value = value.node.inputs[0]
    return value


def _iteration_limit(node: Node, inputs: list[Any]) -> tf.Tensor | None:
    """`tf.while_loop` passes its counter, then its limit, and -1 for none. XLA sizes the gradient's storage by it."""
    if len(inputs) < 2 or "loop_counter" not in node.bodies[1].inputs[0].tensor.op.name:
        return None
    limit = tf.get_static_value(inputs[1])
    return None if limit is not None and limit < 0 else inputs[1]


def _invariant(start: Any, inside: Value, output: Value) -> Any:
    if not isinstance(start, tf.Tensor) and inside.dtype == tf.variant:
        # A list can grow, so the tensors that stand for it keep only their rank.
        return tf.nest.map_structure(lambda part: tf.TensorSpec([None] * len(part.shape), part.dtype), start)
    if not isinstance(start, tf.Tensor):
        return tf.nest.map_structure(tf.type_spec_from_value, start)
    shape = output.shape if inside.shape.rank is None else inside.shape
    return tf.TensorSpec(shape.most_specific_compatible_shape(start.shape), start.dtype)


def _relaxed(specs: list[Any], step: Callable[..., list[Any]]) -> list[Any]:
    """Widens the specs of stand-ins, which are composite tensors or named tuples, until the body keeps them."""
    for _ in range(_MAX_RELAXATIONS):
        outputs = _tf.trace_graph(step, specs, "relax").structured_outputs
        widened = [
            spec if isinstance(spec, tf.TensorSpec) else tf.nest.map_structure(_widened, spec, output)
            for spec, output in zip(specs, outputs)
        ]
        if None in tf.nest.flatten(widened):
            break
        if widened == specs:
            return specs
        specs = widened
    raise ValueError("a loop variable changes its form from one iteration to the next")


def _widened(spec: tf.TypeSpec, value: Any) -> tf.TypeSpec | None:
    return spec.most_specific_common_supertype([tf.type_spec_from_value(value)])

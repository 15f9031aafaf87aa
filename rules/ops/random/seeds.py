"""Random numbers whose seed is kept in a variable, of a dtype that TFLite's random ops can't take."""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node, Sample, lowering, note
from tfrewrite_rules._samples import normal

_ARITHMETIC = frozenset({"Identity", "Cast", "Bitcast", "StridedSlice", "AddV2", "Mul", "FloorMod"})
_STATEFUL = {
    "StatelessRandomUniformV2": lambda node, shape: tf.random.uniform(shape, dtype=node.attrs["dtype"]),
    "StatelessRandomNormalV2": lambda node, shape: tf.random.normal(shape, dtype=node.attrs["dtype"]),
    "StatelessTruncatedNormalV2": lambda node, shape: tf.random.truncated_normal(shape, dtype=node.attrs["dtype"]),
    "StatelessRandomUniformIntV2": lambda node, *given: tf.random.uniform(given[0], *given[-2:], node.attrs["dtype"]),
    "StatelessMultinomial": lambda node, *given: tf.random.categorical(*given, node.attrs["output_dtype"]),
}


@dataclasses.dataclass(eq=False)
class _Seed:
    """Stands for what was read from a generator's state, and for all that is computed from it."""

    scope: tf.Graph = dataclasses.field(default_factory=tf.compat.v1.get_default_graph)
    spent: bool = False


def _is_seed(value: Any) -> bool:
    return value.dtype in (tf.int64, tf.uint32) and value.shape.rank == 1 and value.shape[0] == 2


def _advances_a_seed(node: Node) -> bool:
    return node.type == "RngReadAndSkip" or (node.type == "AssignVariableOp" and _is_seed(node.inputs[1]))


def _follows_a_generator(node: Node) -> bool:
    earlier = [value.node for value in node.inputs if value.node is not None]
    passes_on = node.type in _ARITHMETIC or node.type in _STATEFUL
    return node.type == "RngReadAndSkip" or (passes_on and any(map(_follows_a_generator, earlier)))


@functools.cache
def _generator() -> tf.random.Generator:
    with tf.init_scope():
        return tf.random.Generator.from_seed(0)


def _noisy(x: tf.Tensor) -> tf.Tensor:
    return x + _generator().normal(tf.shape(x))


@lowering(
    when=lambda node: _advances_a_seed(node) or _follows_a_generator(node),
    reseeds=True,
    targets="tflite",
    samples=[Sample(_noisy, normal(40))],
)
def seeds_left_to_the_runtime(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Drops the state of a Keras `SeedGenerator` or a `tf.random.Generator`. TFLite's own ops make the draws."""
    if node.type == "RngReadAndSkip" or (node.type == "ReadVariableOp" and _is_seed(node.outputs[0])):
        note("the state of a random generator is no longer advanced", matters=True)
        return [_Seed()]
    seeds = {value for value in inputs if isinstance(value, _Seed)}
    if not seeds:
        return None
    seed, *others = seeds
    if _advances_a_seed(node):
        return []
    if not others and (node.type in _ARITHMETIC or node.type.startswith("StatelessRandomGetKeyCounter")):
        return [seed] * len(node.outputs)
    if others or node.type not in _STATEFUL:
        raise Decline(f"it doesn't cover {node.type} on what may be the state of a random generator")
    if seed.spent or seed.scope is not tf.compat.v1.get_default_graph():
        raise Decline("one seed may serve several draws, which would no longer be equal")
    seed.spent = True
    note("its numbers have the same distribution, and come from another random stream")
    given = [value for value in inputs if value is not seed]
    # The choice of an algorithm follows the shape, and means nothing to the stateful op.
    return [_STATEFUL[node.type](node, *(given[:1] + given[2:] if node.type.endswith("V2") else given))]

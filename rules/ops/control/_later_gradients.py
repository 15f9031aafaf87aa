"""For a graph whose gradient is taken later: custom gradients that save only what can be saved."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Graph, Node, rebuild
from tfrewrite_rules._counting import LOOPS
from tfrewrite_rules._matrices import with_gradient
from tfrewrite_rules.ops.control._recipes import READS, Run, recipe_for, require_repeatable


@dataclasses.dataclass(eq=False)
class Read:
    """Stands for the handle of a variable that has been read in advance, so that a gradient sees the same value."""

    value: tf.Tensor

    def used_by(self, node: Node, *others: tf.Tensor) -> tf.Tensor:
        if node.type == "ResourceGather":
            return tf.gather(self.value, *others, axis=node.attrs["batch_dims"], batch_dims=node.attrs["batch_dims"])
        if node.type == "ResourceGatherNd":
            return tf.gather_nd(self.value, *others)
        return tf.shape(self.value, node.attrs["out_type"]) if node.type == "VariableShape" else self.value


def differentiable(node: Node, inputs: list[Any], run: Run, unsaved: Collection[Any]) -> list[Any]:
    """The outputs of a loop, a call or a conditional."""
    given = [_read_in_advance(node, value, new) for value, new in zip(node.inputs, inputs)]
    if node.type in LOOPS or "Call" in node.type:
        outputs = rebuild(node, given, lambda body, arguments: _one_pass(body, arguments, run, unsaved))
        handles = {id(new): old for new, old in zip(given, inputs)}
        return [handles.get(id(output), output) for output in outputs]
    return _conditional(node, given, run)


def _read_in_advance(node: Node, value: Any, handle: Any) -> Any:
    users = list(_users(value, [node])) if value.dtype == tf.resource and not isinstance(handle, Read) else []
    dtypes = [user.attrs["dtype"] for user in users if user.type in READS and "dtype" in user.attrs]
    if not dtypes or any(user.type not in READS for user in users):
        return handle
    return Read(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtypes[0]))


def _users(handle: Any, nodes: list[Node]) -> Iterator[Node]:
    for node in (node for node in nodes if handle in node.inputs):
        if node.type == "Identity":
            yield from _users(node.outputs[0], nodes)
        elif not node.bodies:
            yield node
        for body in node.bodies:
            pairs = zip(reversed(body.inputs), reversed(node.inputs))
            yield from (user for inner, outer in pairs if outer is handle for user in _users(inner, body.nodes))


def _one_pass(body: Graph, arguments: Sequence[Any], run: Run, unsaved: Collection[Any]) -> list[Any]:
    """Where unsaved values end in one that can be saved, that one's gradient makes them again."""
    values = dict(zip(body.inputs, arguments))
    for node in body.nodes:
        needs = [value for value in node.needs if value in values]
        values.update(zip(node.outputs, run(Graph(needs, node.outputs, [node]), [values[v] for v in needs])))
        ends = [value for value in node.outputs if value.used and _is_real(value) and value not in unsaved]
        reads_a_list = any(value.dtype == tf.variant and value not in unsaved for value in node.inputs)
        if ends and not reads_a_list and any(value in unsaved for value in (*node.inputs, *node.outputs)):
            recipe = recipe_for(body, ends, unsaved)
            given, results = [values[value] for value in recipe.inputs], [values[value] for value in ends]
            values.update(zip(ends, _with_recipe(recipe, given, results, run)))
    return [values[value] for value in body.outputs]


def _with_recipe(recipe: Graph, arguments: list[Any], results: list[tf.Tensor], run: Run) -> list[tf.Tensor]:
    def gradient(_: Any, __: Any, upstream: list[tf.Tensor]) -> list[tf.Tensor | None]:
        return _gradients(lambda given: run(recipe, given), arguments, upstream)

    sources = list(_sources(arguments).values())
    return with_gradient(sources, lambda *_: results, gradient) if sources else results


def _conditional(node: Node, inputs: list[Any], run: Run) -> list[Any]:
    require_repeatable(node)
    outputs, sources = rebuild(node, inputs, run), list(_sources(inputs[1:]).values())
    ends = [i for i, value in enumerate(node.outputs) if _is_real(value)]

    def gradient(_: Any, __: Any, upstream: list[tf.Tensor]) -> list[tf.Tensor]:
        def branch(body: Graph, given: Sequence[Any]) -> list[tf.Tensor]:
            found = _gradients(lambda own: [*map(run(body, own).__getitem__, ends)], given, upstream)
            return [tf.zeros_like(x) if dx is None else dx for x, dx in zip(sources, found)]

        return rebuild(node, inputs, branch)

    results = dict(zip(ends, with_gradient(sources, lambda *_: [outputs[i] for i in ends], gradient)))
    return [results.get(i, output) for i, output in enumerate(outputs)]


def _sources(arguments: Sequence[Any]) -> dict[int, tf.Tensor]:
    """By position, the tensors that take a gradient."""
    tensors = [x.value if isinstance(x, Read) else x for x in arguments]
    if any(x.dtype in (tf.resource, tf.variant) for x in tensors):
        raise Decline("the part that its gradient would run again uses a table, a list or a variable that it changes")
    return {i: x for i, x in enumerate(tensors) if _is_real(x)}


def _gradients(function: Callable[[list[Any]], list[Any]], arguments: Sequence[Any], upstream: Any) -> list[Any]:
    own = {i: tf.identity(x) for i, x in _sources(arguments).items()}
    given = [x if i not in own else Read(own[i]) if isinstance(x, Read) else own[i] for i, x in enumerate(arguments)]
    found = tf.gradients(function(given), list(own.values()), list(upstream))
    return [None if gradient is None else tf.convert_to_tensor(gradient) for gradient in found]


def _is_real(value: Any) -> bool:
    return bool(value.dtype.is_floating or value.dtype.is_complex)

"""For a graph that holds a gradient already: the forward op saves less, and the backward one makes the rest."""

import copy
import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Graph, Node, rebuild
from tfrewrite_rules._counting import source
from tfrewrite_rules.ops.control._recipes import Run, recipe_for


@dataclasses.dataclass(eq=False)
class _Recipe:
    """How to get some residuals again."""

    graph: Graph
    #: For each of the graph's inputs, its value; or None for one that is on the next of `lists`, once for each pass.
    arguments: list[Any]
    lists: list[tf.Tensor] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Unsaved:
    """Stands for a residual, or a list of them, on its way from a loop or a conditional to its gradient."""

    recipe: _Recipe
    value: Any


def forward_loop(loop: Node, inputs: list[Any], run: Run, unsaved: Collection[Any]) -> list[Any]:
    body = loop.bodies[1]
    pushes = {i: source(body.outputs[i]).node for i, value in enumerate(loop.outputs) if value in unsaved}
    recipe = recipe_for(body, [push.inputs[1] for push in pushes.values()], unsaved)
    constant = {old: given for old, new, given in zip(body.inputs, body.outputs, inputs) if source(new) is old}
    saved = [value for value in recipe.inputs if value not in constant]
    shorter = _without(body, pushes)
    shorter.outputs += saved

    def step(state: list[Any], lists: list[Any]) -> list[Any]:
        results = run(shorter, state)
        pushed = [tf.raw_ops.TensorListPushBack(input_handle=a, tensor=b) for a, b in zip(lists, results[len(state) :])]
        return results[: len(state)] + pushed

    outputs = _loop_with(loop, shorter, inputs, [_empty_list(value, inputs[1]) for value in saved], step, run)
    kept = _Recipe(recipe, [constant.get(value) for value in recipe.inputs], outputs[len(inputs) :])
    return [Unsaved(kept, pushes[i].inputs[1]) if i in pushes else outputs[i] for i in range(len(inputs))]


def backward_loop(loop: Node, inputs: list[Any], run: Run) -> list[Any]:
    body = loop.bodies[1]
    pops = {i: source(body.outputs[i]).node for i, value in enumerate(inputs) if isinstance(value, Unsaved)}
    if any(pop is None or pop.type != "TensorListPopBack" for pop in pops.values()):
        raise Decline("what a gradient has saved goes into a loop that is not that gradient")
    recipes = list(dict.fromkeys(inputs[i].recipe for i in pops))
    shorter = _without(body, pops)
    shorter.inputs = body.inputs + [pop.outputs[1] for pop in pops.values()]

    def step(state: list[Any], lists: list[Any]) -> list[Any]:
        remaining, rests, made = iter(lists), [], dict[Any, Any]()
        for recipe in recipes:
            arguments = list(recipe.arguments)
            for k in (k for k, argument in enumerate(arguments) if argument is None):
                rest, arguments[k] = _popped(next(remaining), recipe.graph.inputs[k])
                rests.append(rest)
            made.update(zip(recipe.graph.outputs, run(recipe.graph, arguments)))
        return run(shorter, state + [made[inputs[i].value] for i in pops]) + rests

    return _loop_with(loop, shorter, inputs, [held for recipe in recipes for held in recipe.lists], step, run)


def _without(body: Graph, list_ops: dict[int, Any]) -> Graph:
    """The body, in which the lists at these positions are only passed along."""
    dropped, lists = set(list_ops.values()), {node.outputs[0] for node in list_ops.values()}
    nodes = [node for node in body.nodes if node not in dropped and lists.isdisjoint(map(source, node.inputs))]
    outputs = [body.inputs[i] if i in list_ops else value for i, value in enumerate(body.outputs)]
    return dataclasses.replace(body, nodes=nodes, outputs=outputs)


def _loop_with(loop: Node, body: Graph, inputs: list[Any], lists: list[Any], step: Any, run: Run) -> list[Any]:
    changed, count = copy.copy(loop), len(inputs)
    changed.bodies = [loop.bodies[0], body]

    def either(graph: Graph, state: Sequence[Any]) -> list[Any]:
        return step(list(state[:count]), list(state[count:])) if graph is body else run(graph, state[:count])

    return rebuild(changed, inputs + lists, either)


def _empty_list(value: Any, most: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.EmptyTensorList(element_shape=_sizes(value), max_num_elements=most, element_dtype=value.dtype)


def _popped(held: tf.Tensor, value: Any) -> Any:
    return tf.raw_ops.TensorListPopBack(input_handle=held, element_shape=_sizes(value), element_dtype=value.dtype)


def _sizes(value: Any) -> tf.Tensor:
    return tf.constant(-1 if value.shape.rank is None else [-1 if n is None else n for n in value.shape], tf.int32)


def forward_conditional(node: Node, inputs: list[Any], run: Run, unsaved: Collection[Any]) -> list[Any]:
    results: dict[int, Any] = {}
    for body in node.bodies:
        own = {i: body.outputs[i] for i, value in enumerate(node.outputs) if value in unsaved}
        own = {i: value for i, value in own.items() if getattr(source(value).node, "type", "") != "FakeParam"}
        recipe = recipe_for(body, list(own.values()), {value for inner in body.nodes for value in inner.outputs})
        given = dict(zip(body.inputs, inputs[1:]))
        kept = _Recipe(recipe, [given[value] for value in recipe.inputs])
        results.update({i: Unsaved(kept, value) for i, value in own.items()})
    rest = [i for i in range(len(node.outputs)) if i not in results]
    changed = copy.copy(node)
    changed.bodies = [dataclasses.replace(body, outputs=[body.outputs[i] for i in rest]) for body in node.bodies]
    results.update(zip(rest, rebuild(changed, inputs, run)))
    return [results[i] for i in range(len(node.outputs))]


def backward_conditional(node: Node, inputs: list[Any], run: Run) -> list[Any]:
    """A branch uses the residuals of its own forward branch alone, so no other branch's ops run."""

    def branch(body: Graph, arguments: Sequence[Any]) -> list[Any]:
        used = [given for value, given in zip(body.inputs, arguments) if value.used and isinstance(given, Unsaved)]
        made: dict[Any, Any] = {}
        for recipe in dict.fromkeys(given.recipe for given in used if not given.recipe.lists):
            made.update(zip(recipe.graph.outputs, run(recipe.graph, recipe.arguments)))
        return run(body, [made.get(x.value, x) if isinstance(x, Unsaved) else x for x in arguments])

    if "Call" in node.type:
        raise Decline("what a gradient has saved goes into a function that is compiled on its own")
    return rebuild(node, inputs, branch)

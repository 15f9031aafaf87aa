"""The piece of a graph that one rule replaces, and that piece taken out on its own."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.reading import is_differentiable, trace
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.rule import Rule

# Larger constants are passed as arguments, so that layers which differ only in their weights share one rewrite.
_MAX_BAKED_FLOATS = 64
_MAX_BAKED_OTHERS = 1 << 20


@dataclass(eq=False)
class Site:
    #: In running order. The last one gives the outputs.
    nodes: list[Node]
    inputs: list[Value]
    #: Whether a rule has looked at the ops that feed the site. Its rewrite may then not fit another site.
    looked_around: bool = False

    @classmethod
    def of(cls, node: Node, companions: Sequence[Node] = ()) -> Site:
        nodes = [*companions, node]
        return cls(nodes, [value for member in nodes for value in member.inputs])

    @property
    def root(self) -> Node:
        return self.nodes[-1]

    @property
    def used(self) -> list[int]:
        return [i for i, value in enumerate(self.root.outputs) if value.used]

    def original(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        replay = Replay()
        replay.faithful = False
        replay.values.update(zip(self.inputs, inputs))
        if len(self.nodes) == 1 and self.inputs == self.root.inputs:
            # By position, because an op may take one tensor twice, and the rule is checked on two.
            return list(replay.node(self.root, list(inputs)))
        for node in self.nodes:
            arguments = [replay.values[value] for value in node.inputs]
            for value, output in zip(node.outputs, replay.node(node, arguments)):
                if value not in self.inputs:
                    replay.values[value] = output
        return [replay.values[value] for value in self.root.outputs]

    def rewritten(self, rule: Rule, inputs: Sequence[tf.Tensor], target: Capabilities) -> list[tf.Tensor | None]:
        if rule.pattern is not None:
            arguments, offered = list(inputs), {}
        else:
            split = len(inputs) - len(self.root.inputs)
            arguments = _grouped(self.root, inputs[split:])
            offered = {**self.root.attrs, "earlier": list(inputs[:split])}
        offered.update(target=target, node=_Watched(self))
        parameters = inspect.signature(rule.function).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            keywords = {k: v for k, v in offered.items() if k in parameters or k in self.root.attrs}
        else:
            keywords = {name: value for name, value in offered.items() if name in parameters}
        positional = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
        for name in positional[: len(arguments)]:
            keywords.pop(name, None)
        result = rule.function(*arguments, **keywords)
        return [] if result is None else tf.nest.flatten(result)


class _Watched:
    """A site's root, as a rule is given it."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def __getattr__(self, name: str) -> Any:
        self._site.looked_around |= name in ("inputs", "needs", "after")
        return getattr(self._site.root, name)


class Isolated:
    """A site as a function of those inputs that are not known while tracing."""

    def __init__(self, site: Site, tensors: Sequence[tf.Tensor] | None = None) -> None:
        self.site = site
        self._tensors = [value.tensor for value in site.inputs] if tensors is None else list(tensors)
        self._known = [known_value(tensor) for tensor in self._tensors]
        self.variable = [i for i, known in enumerate(self._known) if known is None]
        #: Equal for sites that any rule treats alike.
        self.key = (
            tuple(node.kind[:2] for node in site.nodes),
            tuple(site.used),
            tuple(str(value.shape) for value in site.root.outputs),
            tuple((t.dtype, str(t.shape), _digest(known)) for t, known in zip(self._tensors, self._known)),
        )

    def trace(self, function: Callable[[list[tf.Tensor]], Any], *, xla: bool = False) -> Graph:
        """Traces a function of all the site's inputs."""

        def of_variable_inputs(*arguments: tf.Tensor) -> Any:
            given = dict(zip(self.variable, arguments))
            for i, argument in given.items():
                if argument.dtype in (tf.resource, tf.variant):
                    _tf.copy_handle_data(self._tensors[i], argument)
            return function([given[i] if i in given else self._constant(i) for i in range(len(self._known))])

        specs = [tf.TensorSpec(self._tensors[i].shape, self._tensors[i].dtype) for i in self.variable]
        return trace(of_variable_inputs, specs, xla=xla)

    def original(self) -> Graph:
        def used_outputs(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
            outputs = self.site.original([_tf.current_graph().capture(tensor) for tensor in inputs])
            return [outputs[i] for i in self.site.used]

        return self.trace(used_outputs)

    def _constant(self, i: int) -> tf.Tensor:
        known = self._known[i]
        return known if isinstance(known, _tf.EagerTensor) else tf.constant(known, self._tensors[i].dtype)


def known_value(tensor: tf.Tensor) -> Any:
    """The tensor's value, or for a variable or table its eager handle; None if unknown or too large."""
    while not isinstance(tensor, _tf.EagerTensor) and tensor.op.type == "Placeholder":
        outer = [outer for outer, inner in getattr(tensor.graph, "captures", ()) if inner is tensor]
        if not outer:
            return None
        tensor = outer[0]
    eager = isinstance(tensor, _tf.EagerTensor)
    if tensor.dtype in (tf.resource, tf.variant):
        return tensor if eager else None
    limit = _MAX_BAKED_FLOATS if is_differentiable(tensor.dtype) else _MAX_BAKED_OTHERS
    size = tensor.shape.num_elements()
    if size is None or size > limit:
        return None
    return np.asarray(tensor) if eager else _tf.fold_constant(tensor)


def _digest(known: Any) -> Any:
    if known is None or isinstance(known, _tf.EagerTensor):
        return id(known)
    array = np.asarray(known)
    return hashlib.sha256(repr(array.tolist()).encode() if array.dtype == object else array.tobytes()).digest()


def _grouped(node: Node, inputs: Sequence[tf.Tensor]) -> list[Any]:
    """The inputs as the op declares them: a list where it takes any number of tensors."""
    remaining, grouped = list(inputs), []
    for argument in _tf.op_def(node.type).input_arg:
        if argument.number_attr or argument.type_list_attr:
            count = node.attrs[argument.number_attr or argument.type_list_attr]
            count = count if argument.number_attr else len(count)
            grouped.append(remaining[:count])
            del remaining[:count]
        else:
            grouped.append(remaining.pop(0))
    return grouped

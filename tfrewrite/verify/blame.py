"""When a graph that the target accepted then fails there, or gives other numbers, finds the ops at fault."""

from __future__ import annotations

import re
from dataclasses import dataclass

import tensorflow as tf

from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import draws_random_numbers, why_not_runnable
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.targets.base import Target
from tfrewrite.verify import derived
from tfrewrite.verify.compare import Tolerance
from tfrewrite.verify.pair import Pair
from tfrewrite.verify.rewrites import FailsOnTarget, errors_on_target

_PASS_THROUGH = ("Identity", "IdentityN", "ReadVariableOp")


@dataclass(frozen=True)
class Blame:
    node: Node
    rejection: Rejection
    #: Whether it is at fault only at its place in the user's code, and not wherever such an op stands.
    only_here: bool = False


def at_fault(failure: FailsOnTarget, target: Target, *, wrong_values_only: bool = False) -> list[Blame]:
    name = failure.refusal and failure.refusal.node_name or ""
    names = name, re.sub(r"^(Stateful)?PartitionedCall/", "", name)
    named = [node for node in failure.graph.walk() if node.op.name in names and not node.bodies]
    if named:
        return [Blame(named[0], Rejection(str(failure)), only_here=True)]
    failing = _failing_alone(failure, target).items()
    return [Blame(node, Rejection(str(error))) for node, error in failing if not (wrong_values_only and error.refusal)]


def _failing_alone(failure: FailsOnTarget, target: Target) -> dict[Node, FailsOnTarget]:
    """Runs each distinct op alone on the target, on the values that reach it."""
    distinct: dict[object, tuple[Node, Isolated]] = {}
    for node in failure.graph.walk():
        if node.inputs and node.outputs and not node.bodies and node.type not in _PASS_THROUGH:
            isolated = Isolated(Site.of(node))
            if isolated.variable:
                distinct.setdefault(isolated.key, (node, isolated))
    wanted = {node: [node.inputs[i] for i in isolated.variable] for node, isolated in distinct.values()}
    try:
        reaching = derived.values_reaching(failure.graph, wanted, [failure.sample])
    except tf.errors.OpError:
        return {}  # The failure then stands, with no op to blame.
    failing = {}
    for node, isolated in distinct.values():
        alone = isolated.original() if reaching[node] else None
        # An op that the target runs only when fused with others can't be tried alone.
        if alone is None or why_not_runnable(alone) or target.rejects(node):
            continue
        pair = Pair(alone, alone, Tolerance.of([alone], None, None))
        try:
            if chosen := pair.valid(reaching[node]):
                errors_on_target(pair, chosen, target, values=not draws_random_numbers(alone))
        except FailsOnTarget as error:
            failing[node] = error
    return failing

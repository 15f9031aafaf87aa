"""When a graph that the target accepted then fails there, or gives other numbers, finds the ops at fault."""

from __future__ import annotations

import re

import tensorflow as tf

from tfrewrite.engine.graph import Node
from tfrewrite.engine.legality import Legality
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import draws_random_numbers, why_not_runnable
from tfrewrite.engine.site import Isolated, Site
from tfrewrite.targets.base import Target
from tfrewrite.verify import derived
from tfrewrite.verify.compare import Tolerance
from tfrewrite.verify.pair import Pair
from tfrewrite.verify.rewrites import FailsOnTarget, errors_on_target

_PASS_THROUGH = ("Identity", "IdentityN", "ReadVariableOp")


def learn_from(failure: FailsOnTarget, target: Target, legality: Legality, *, wrong_values_only: bool = False) -> bool:
    """Makes the ops at fault count as unsupported from now on. Tells whether any was found that is news."""
    name = failure.refusal and failure.refusal.node_name or ""
    names = name, re.sub(r"^(Stateful)?PartitionedCall/", "", name)
    named = [node for node in failure.graph.walk() if node.op.name in names and not node.bodies]
    if named:
        return legality.learn(named[0], Rejection(str(failure)), only_here=True)
    failing = _failing_alone(failure, target).items()
    blamed = {node: error for node, error in failing if not (wrong_values_only and error.refusal)}
    return any([legality.learn(node, Rejection(str(error))) for node, error in blamed.items()])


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

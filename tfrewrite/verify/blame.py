"""When a graph that the target accepted then fails there, or gives other numbers, finds the ops at fault."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfrewrite.engine.analysis import bisection
from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Arrays, draws_random_numbers, why_not_runnable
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
    """Runs each distinct op apart from the others on the target, on the values that reach it, many in one trial."""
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
    trials = []
    for node, isolated in distinct.values():
        alone = isolated.original() if reaching[node] else None
        if alone is not None and not why_not_runnable(alone):
            pair = Pair(alone, alone, Tolerance.of([alone], None, None))
            trials += [_Trial(node, pair, chosen)] if (chosen := pair.valid(reaching[node])) else []
    alike: dict[object, list[_Trial]] = {}
    for trial in trials:
        alike.setdefault((trial.pair.tolerance.rtol, draws_random_numbers(trial.pair.new)), []).append(trial)
    failing = {}
    for group in alike.values():
        for trial in bisection.suspects(group, lambda some: _all_pass(some, target)):
            # An op that the target runs only when fused with others can't be tried alone.
            if not target.rejects(trial.node) and (error := _failure(trial.pair, trial.samples, target)):
                failing[trial.node] = error
    return failing


@dataclass(frozen=True)
class _Trial:
    node: Node
    pair: Pair
    samples: list[Arrays]


def _all_pass(trials: Sequence[_Trial], target: Target) -> bool:
    together = bisection.side_by_side([trial.pair.new for trial in trials])
    if target.survey(together):  # A compiler may crash on what it is known to reject.
        return False
    turns = range(max(len(trial.samples) for trial in trials))
    samples = [[x for trial in trials for x in trial.samples[turn % len(trial.samples)]] for turn in turns]
    pair = Pair(together, together, trials[0].pair.tolerance)
    return len(pair.valid(samples)) == len(samples) and _failure(pair, samples, target) is None


def _failure(pair: Pair, samples: Sequence[Arrays], target: Target) -> FailsOnTarget | None:
    try:
        errors_on_target(pair, samples, target, values=not draws_random_numbers(pair.new))
    except FailsOnTarget as error:
        return error
    return None

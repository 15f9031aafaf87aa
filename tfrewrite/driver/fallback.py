"""`fallback="host"`: decides what stays on the host, and how a graph that holds such nodes is run."""

from __future__ import annotations

from tfrewrite import _tf
from tfrewrite.engine.cutting import Cut, OutsideCompilation
from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Outcome, Problem
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.runtime import drafts
from tfrewrite.report.errors import UnsupportedError
from tfrewrite.report.notes import Unverified
from tfrewrite.targets.base import Target

NOT_JUDGED = Unverified(
    "what stays on the host is marked for outside compilation, and only a TPU can show that TensorFlow takes it out "
    "there; the parts around it were checked on the CPU"
)


def hosts(problem: Problem, target: Target) -> bool:
    return problem.bug is None and target.why_not_on_host(problem.node) is None


def is_gradient_of_callback(node: Node) -> bool:
    callback = _tf.find_callback(node.attrs["token"]) if "token" in node.raw_attrs else None
    return bool(callback and callback.gradient_of)


def replay_for(outcome: Outcome, target: Target, *, compiled: bool) -> Replay:
    """`compiled` asks for compilation even if nothing stays on the host."""
    if not (outcome.hosted or compiled) or drafts.in_draft():
        return Replay()  # The draft is mended in turn, and cut then.
    if not target.compiles_models and not compiled or _tf.in_tpu_program():
        return OutsideCompilation(outcome.hosted)
    if outcome.hosted and _tf.in_xla_program() and not drafts.within_draft():
        op, location = next(iter(outcome.hosted)).origin.place
        raise UnsupportedError(
            f"{location}: {op} stays on the host, so this can't be called under jit_compile=True. It compiles the "
            "parts around that by itself: leave jit_compile off, or fix the whole function or model that calls it."
        )
    return Cut(outcome.hosted)

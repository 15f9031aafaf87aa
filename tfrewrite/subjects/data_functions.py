"""Takes the Python callbacks out of the functions that a pipeline calls, with the ordinary engine."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Graph
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.sandbox import Sample, draws_random_numbers
from tfrewrite.errors import Decline, MismatchError, UnsupportedError
from tfrewrite.extend.data import Translated
from tfrewrite.ledger import Ledger
from tfrewrite.report import FIXED
from tfrewrite.session import Program, Session
from tfrewrite.targets.host import NO_PYTHON, Host
from tfrewrite.verify.compare import Disagreement
from tfrewrite.verify.rewrites import Measurement


def mend(session: Session, graph: Graph, examples: Sequence[Sample], name: str) -> tuple[Graph, Ledger]:
    """The best graph to be had, and the record of how it was made."""
    host = Session(Host(), session.registry, dataclasses.replace(session.options, training=False, strict=True))
    program = Program(graph, examples, name=name)
    graphs = [graph]

    def attempt() -> None:
        outcome = host.mend(program)
        host.confirm(program, outcome)
        graphs.append(outcome.graph)

    with contextlib.suppress(UnsupportedError, MismatchError):
        host.settle(attempt)
    return graphs[-1], host.ledger


def translate(session: Session, function: Callable[[np.ndarray], Any], examples: Sequence[np.ndarray]) -> Translated:
    """The `Translate` that a pipeline is given."""
    spec = tf.TensorSpec(examples[0].shape, examples[0].dtype)
    dtype = examples[0].dtype
    name = getattr(function, "__name__", type(function).__name__)

    def on_a_copy(array: np.ndarray) -> np.ndarray:
        return np.asarray(function(array.copy()), dtype)

    original = session.trace(lambda x: tf.numpy_function(on_a_copy, [x], spec.dtype), [spec])
    graph, ledger = mend(session, original, [[example] for example in examples], name)
    report = ledger.report()
    reasons = "; ".join(f.reason.removeprefix(f"{NO_PYTHON}; ") for f in report.findings if f.status != FIXED)
    if reasons:
        failure = Disagreement if isinstance(ledger.error(), MismatchError) else Decline
        raise failure(f"{name} can't be translated: {reasons}")
    for finding in report.findings:
        measurement = None if finding.tolerance is None else Measurement(finding.max_error, finding.tolerance)
        session.ledger.fixed(finding.op, name, finding.rule or "", finding.reason, measurement)
        session.ledger.note(*(note.replace(finding.location, name) for note in report.notes))
    ops = frozenset(node.type for node in graph.walk())
    return Translated(lambda x: Replay().run(graph, [x])[0], ops, draws_random_numbers(graph))

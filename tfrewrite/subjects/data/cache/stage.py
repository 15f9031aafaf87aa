"""Decides what is stored of a step's Python: each whole callback, or else only the calls with no translation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tfrewrite import _tf
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.lift.pipelines.deferred import DeferredCall
from tfrewrite.report.errors import Decline
from tfrewrite.report.notes import Caution
from tfrewrite.subjects.data.cache import filling
from tfrewrite.subjects.data.cache.elements import Elements
from tfrewrite.targets.host import CALLBACKS, NO_PYTHON
from tfrewrite.verify.rewrites import Measurement

#: Mends a graph, and is told whether calls with no translation may stay as `DeferredCall`s.
Mend = Callable[[Graph, bool], tuple[Graph, Session]]


@dataclass(frozen=True)
class Source:
    """What a step is given."""

    #: Raises `Decline`.
    elements: Callable[[], Elements]
    #: Whether the user calls the step's Python from several threads, which shows that this is safe.
    parallel: bool


def stored(original: Graph, best: Graph, source: Source, folder: str, mend: Mend) -> tuple[Graph, Session]:
    """`best` is `original` with all that translates replaced. Raises `Decline`."""
    elements, reasons = source.elements(), []
    for defers in (False, True):
        graph, session = mend(original, True) if defers else (best, None)
        whole = {node.attrs["token"] for node in graph.walk() if node.type in CALLBACKS and not is_deferred(node)}
        try:
            if whole and elements.in_another_order is not None:
                raise Decline("each epoch puts other samples together")
            cached, failures = filling.fill(graph, elements, folder, parallel=source.parallel)
            _require_any_order(graph, elements, folder)
        except Decline as declined:
            reasons.append(str(declined))
            if session is not None and whole:
                reasons[-1:] = [finding.reason.removeprefix(f"{NO_PYTHON}; ") for finding in session.left_undone()]
            continue
        if whole:  # The others could not be checked on real values while these were in their way.
            graph, session = mend(filling.Reading({token: cached[token] for token in whole}).retrace(original), defers)
        assert session is not None
        if any(node.type in CALLBACKS for node in graph.walk()) and not session.left_undone():
            again = filling.fill(graph, elements, folder, parallel=source.parallel)[0] if whole else cached
            graph = filling.Reading(again).retrace(graph)
        _report(session, [cached[token] for token in whole], folder, failures)
        return graph, session
    raise Decline("; ".join(dict.fromkeys(reasons)))


def is_deferred(node: object) -> bool:
    callback = _tf.find_callback(node.attrs["token"])  # type: ignore[attr-defined]
    return callback is not None and isinstance(callback.function, DeferredCall)


def _require_any_order(graph: Graph, elements: Elements, folder: str) -> None:
    if elements.in_another_order is not None:
        cached, _ = filling.fill(graph, Elements(elements.in_another_order), folder, parallel=False)
        if any(one.computed for one in cached.values()):
            raise Decline("a call that has no translation takes several samples at once, which each epoch regroups")


def _report(session: Session, whole: list[filling.Cached], folder: str, failures: list[str]) -> None:
    for one in whole:
        session.record_fix(*one.origin.place, "cache", NO_PYTHON, Measurement(0.0, 0.0))
        session.record_checks(["results that were computed twice"] if one.computed else ["the cache's source files"])
    where = "" if "://" in folder else "; a remote worker needs that folder at the same path"
    session.note(
        f"what has no translation ran once for each element, and is read from {folder}{where}. Its effects, and later "
        "changes to what it reads, don't recur until the next `fix`"
    )
    if failures:
        session.note(Caution(f"some elements fail in the original, so reading them fails too: {failures[0]}"))

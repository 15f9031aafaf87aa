"""Tells the engine's own traces, which are only read and replayed, from those that will run.

In a draft, a rewrite's random ops and the Python values that it follows are marked ops. They take their final form when
they are replayed into a trace that runs, because that form depends on the loops, replicas and datasets around them.
"""

from __future__ import annotations

from tfrewrite import _tf
from tfrewrite._tf import call_time

_FLAG = "_tfrewrite_draft"


def declare() -> None:
    """Makes the function that is being traced a draft."""
    setattr(_tf.current_graph(), _FLAG, True)


def in_draft() -> bool:
    return hasattr(call_time.enclosing_function(), _FLAG)


def within_draft() -> bool:
    """Also true in a function that a draft calls."""
    return any(hasattr(graph, _FLAG) for graph in call_time.enclosing_graphs())

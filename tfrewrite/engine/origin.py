"""Where an op came from, kept through any number of replays."""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfrewrite import _tf

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_FRAMEWORKS = re.compile(
    r"[/\\](tensorflow|keras|tf_keras)[/\\](python|core|src|lite|_api|compiler)[/\\]"
    r"|__autograph_generated_file|^<frozen "
)
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_STANDARD_LIBRARY = sysconfig.get_paths()["stdlib"]


def is_users_file(path: str) -> bool:
    """As against a file of Python, of an installed library or of tfrewrite."""
    rules = getattr(sys.modules.get("tfrewrite_rules"), "__path__", ())
    return not (_INSTALLED.search(path) or path.startswith((_STANDARD_LIBRARY, _PACKAGE, "<frozen", *rules)))


class Origin:
    """The op that the user's code made. Its copies, and all that a rule puts in its place, share this object."""

    def __init__(self, op: tf.Operation, caller: Origin | None) -> None:
        self.op = op
        self.caller = caller
        #: The innermost part of the subject, such as a layer, that was running when the op was made.
        self.owner: Any = OWNERS.of(op) or (caller.owner if caller else None)

    @functools.cached_property
    def location(self) -> str:
        """The user's own line; else the owner's name; else a line in an installed library; else the op's name."""
        frames = self._frames()
        frame = next((frame for frame in frames if not _INSTALLED.search(frame.filename)), None)
        if frame is None and (forward := _tf.forward_op(self.op)) is not None:
            return (ORIGINS.of(forward) or Origin(forward, None)).location
        if frame is None and self.owner is not None:
            return str(self.owner.label)
        if frame is None and not frames:
            return self.caller.location if self.caller and self.caller._frames() else str(self.op.name)
        frame = frame or frames[0]
        return f"{os.path.basename(frame.filename)}:{frame.lineno}"

    @property
    def place(self) -> tuple[str, str]:
        """Equal in every trace of the same code."""
        return self.op.type, self.location

    def _frames(self) -> list[Any]:
        """From the innermost outwards, as far as the point where tfrewrite called the user's code."""
        frames = []
        for frame in reversed(list(self.op.traceback or ())):
            name = frame.filename
            if name.startswith(_PACKAGE):
                break
            standard = name.startswith(_STANDARD_LIBRARY) and not _INSTALLED.search(name)
            if not standard and not _FRAMEWORKS.search(name):
                frames.append(frame)
        return frames


class Labels:
    """Labels the ops made during a `with` block. The labels live on the graph, and die with it."""

    def __init__(self, attribute: str) -> None:
        self._attribute = attribute

    @contextlib.contextmanager
    def applied(self, label: Any) -> Iterator[None]:
        graph = _tf.current_graph()
        if not hasattr(graph, self._attribute):
            setattr(graph, self._attribute, ([-1], [None]))
        starts, labels = getattr(graph, self._attribute)
        outer = labels[-1]
        starts.append(_tf.last_op_id(graph))
        labels.append(label)
        try:
            yield
        finally:
            starts.append(_tf.last_op_id(graph))
            labels.append(outer)

    def of(self, op: tf.Operation) -> Any:
        recorded = getattr(op.graph, self._attribute, None)
        return recorded and recorded[1][bisect.bisect_left(recorded[0], _tf.op_id(op)) - 1]


ORIGINS = Labels("_tfrewrite_origins")
OWNERS = Labels("_tfrewrite_owners")

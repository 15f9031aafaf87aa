"""Python values that a graph follows: it reads them again at each call, or stops if they have changed."""

from __future__ import annotations

import abc
import functools
import itertools
import weakref
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import call_time
from tfrewrite.engine.graph import Node
from tfrewrite.engine.runtime import drafts
from tfrewrite.report import warning

ATTRIBUTE = "_tfrewrite_followed"
_tokens = itertools.count()
_by_token: weakref.WeakValueDictionary[int, Followed] = weakref.WeakValueDictionary()


class Followed(abc.ABC):
    def __init__(self, names: Iterable[str], spec: tf.TensorSpec | None) -> None:
        """With no `spec` it is only a guard, and gives the graph no tensor."""
        self.names = list(dict.fromkeys(names))
        self.spec = spec
        self._token = next(_tokens)
        _by_token[self._token] = self

    @abc.abstractmethod
    def value(self) -> np.ndarray | None:
        """The present value. Raises `tfrewrite.Error` for a change that the graph can't follow."""

    def tensor(self) -> tf.Tensor | tuple[()]:
        """The value, in the function that is being traced or eagerly."""
        if tf.executing_eagerly():
            return self._constant()
        call_time.kept_on(call_time.enclosing_function(), ATTRIBUTE, dict[Followed, None]())[self] = None
        if drafts.in_draft():
            return self._marker()
        if call_time.is_exported():
            if self.spec is not None:
                warning.warn(f"The saved model can't follow {listed(self.names)}, and keeps its present value.")
            return self._constant()
        if call_time.is_dataset_function() and len(list(call_time.enclosing_graphs())) == 1:
            return () if self.spec is None else self._variable.read_value()
        return call_time.capture(f"{ATTRIBUTE}_{self._token}", self.tensor, self.spec)

    def refresh(self) -> None:
        """A dataset runs no Python, so it reads a variable, which this brings up to date."""
        value = self.value()
        if value is not None:
            self._variable.assign(value)

    @functools.cached_property
    def _variable(self) -> tf.Variable:
        with tf.init_scope(), tf.device("/CPU:0"):
            return _tf.plain_variable(self._constant())

    def _constant(self) -> tf.Tensor | tuple[()]:
        value = self.value()
        return () if self.spec is None else tf.constant(value, self.spec.dtype)

    def _marker(self) -> tf.Tensor | tuple[()]:
        """An op that nothing folds, and that gives the present value where a draft is run as it is."""
        if self.spec is None:
            _tf.set_attr(tf.no_op(), ATTRIBUTE, self._token)
            return ()
        marker = tf.raw_ops.PlaceholderWithDefault(input=self._constant(), shape=self.spec.shape)
        _tf.set_attr(marker.op, ATTRIBUTE, self._token)
        return marker


def marked_by(node: Node) -> Followed | None:
    return _by_token[node.raw_attrs[ATTRIBUTE].i] if ATTRIBUTE in node.raw_attrs else None


def in_function(graph: tf.Graph) -> list[Followed]:
    return list(getattr(graph, ATTRIBUTE, ()))


def listed(names: Iterable[str], most: int = 8) -> str:
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    return ", ".join(quoted[:most]) + (" and others" if len(quoted) > most else "")

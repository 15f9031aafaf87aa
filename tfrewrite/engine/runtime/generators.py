"""The user's own random generators, which a check advances when it runs a callback that draws from them."""

from __future__ import annotations

import contextlib
import contextvars
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

_restorers: contextvars.ContextVar[contextlib.ExitStack | None] = contextvars.ContextVar("tfrewrite_rngs", default=None)


@contextlib.contextmanager
def restored() -> Iterator[None]:
    """Puts back the state of each generator that is `found` inside, when the outermost of these blocks ends."""
    with contextlib.ExitStack() as restorers:
        token = _restorers.set(_restorers.get() or restorers)
        try:
            yield
        finally:
            _restorers.reset(token)


def found(value: Any) -> bool:
    """Called with each value that a callback is seen to read. Returns whether it is a generator."""
    restorers = _restorers.get() or contextlib.ExitStack()
    if isinstance(value, np.random.Generator):
        restorers.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
    elif isinstance(value, np.random.RandomState):
        restorers.callback(value.set_state, value.get_state(legacy=False))
    elif type(value) is random.Random:
        restorers.callback(value.setstate, value.getstate())
    else:
        return False
    return True


def found_state(variable: tf.Variable) -> None:
    """The same for a generator whose state is this variable."""
    if restorers := _restorers.get():
        with tf.init_scope():
            restorers.callback(variable.assign, variable.numpy())

"""Code that calls NumPy on tensors outside any callback, and so runs only eagerly."""

from collections.abc import Callable
from typing import Any

from tfrewrite import _tf


def traceable(function: Callable[..., Any]) -> Callable[..., Any]:
    """The user's function, loss or layer `call`, ready to be called inside a trace."""
    return _tf.with_autograph(function)


class EagerCall:
    """A call that runs only eagerly, as the function of a callback op."""

    def translated(self, inputs: Any, target: str) -> Any:
        raise NotImplementedError

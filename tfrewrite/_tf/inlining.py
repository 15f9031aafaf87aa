"""A `tf.function` that, in some traces, puts its ops into the caller's graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function

_INLINED = "_tfrewrite_inlined"


class _Inlining(Function):
    # AutoGraph calls anything with this attribute as it is.
    autograph_info__ = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self.python_function, _INLINED, lambda *_: NotImplemented)(args, kwargs)
        return super().__call__(*args, **kwargs) if result is NotImplemented else result


def inlining(function: Any, inlined: Callable[[Any, Any], Any]) -> Any:
    """`inlined(args, kwargs)` is asked first at each call. It gives the result, or `NotImplemented`."""
    setattr(function.python_function, _INLINED, inlined)
    function.__class__ = _Inlining
    return function

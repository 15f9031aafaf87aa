"""Turns the body of a Python callback into TensorFlow ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite.engine import registry
from tfrewrite.engine.rule import Translation
from tfrewrite.errors import Decline
from tfrewrite.lift.library import Library, dotted_name


def lift(function: Callable[..., Any], *arguments: Any, eager: bool = False) -> Any:
    """What a Python function returns, as tensors. Raises `Decline`, and never runs the function.

    It sees tensors among the arguments as NumPy arrays, or with `eager` as the tensors that `py_function` gives.
    """
    translations, first = Library(registry.current().all(Translation)).find(function)
    if not translations:
        raise Decline(f"{dotted_name(function)} has no translation")
    return translations[0](*first, *map(tf.stop_gradient, arguments))

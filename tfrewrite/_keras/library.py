"""Tells Keras 3 from tf-keras without importing either."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from tfrewrite.report.errors import Error

_PACKAGES = ("keras", "tf_keras")


def library_of(thing: Any) -> Any:
    """The Keras package that `thing` is a layer, model, loss or metric of; None if it is none of these."""
    for package in _PACKAGES:
        # Importing waits for a thread that is halfway through the first import.
        keras = importlib.import_module(package) if sys.modules.get(package) else None
        if keras is not None and isinstance(thing, (keras.layers.Layer, keras.losses.Loss, keras.metrics.Metric)):
            if keras.backend.backend() != "tensorflow":
                raise Error(
                    f"Keras is running on the {keras.backend.backend()} back end, and tfrewrite rewrites TensorFlow "
                    "graphs. Set KERAS_BACKEND=tensorflow before Keras is imported."
                )
            return keras
    return None


def is_keras_3(keras: Any) -> bool:
    return keras.__name__ == "keras"


def is_built_in(function: Any) -> bool:
    """Whether a function or class is Keras's own code."""
    return (getattr(function, "__module__", None) or "").partition(".")[0] in _PACKAGES


def keras_class_names(thing: Any) -> set[str]:
    """The names of the Keras classes that `thing` is an instance of."""
    return {cls.__name__ for cls in type(thing).__mro__ if is_built_in(cls)}


def of_keras_3(thing: Any) -> bool:
    return any(cls.__module__.partition(".")[0] == "keras" for cls in type(thing).__mro__)

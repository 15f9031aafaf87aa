"""Keeps a fixed model fixed in Keras's legacy formats: `.h5`, and tf-keras's JSON and SavedModel.

`keras.saving.save_model` can't be refused in time, because Keras 3 empties an `.h5` file before it looks at the model.
"""

from __future__ import annotations

import inspect
from typing import Any

from tfrewrite import registration
from tfrewrite._keras import serialization
from tfrewrite._keras.library import is_keras_3


def metaclass(inherited: type) -> type:
    """The name can't simply be the registered one: Keras files the weights of a nested model under it."""

    def name(cls: type) -> str:
        frame = inspect.currentframe()
        if frame and frame.f_back and frame.f_back.f_code.co_name in serialization.RECORD_BARE_NAME:
            return f"{registration.PACKAGE}>Fixed"
        return str(vars(type)["__name__"].__get__(cls))

    return type(inherited.__name__, (inherited,), {"__name__": property(name)})


def deserialized(serialized: dict[str, Any], keras: Any) -> Any:
    """While tf-keras reads a legacy format, it finds a class by one name alone, and its own only among the layers."""
    if is_keras_3(keras) or not serialization.reads_a_legacy_format(keras):
        return keras.saving.deserialize_keras_object(serialized)
    name = serialized.get("registered_name") or serialized["class_name"]
    return keras.layers.deserialize({"class_name": name, "config": serialized["config"]}, use_legacy_format=True)

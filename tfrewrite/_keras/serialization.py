"""Keras's private switches for saving and loading."""

from __future__ import annotations

import importlib
from typing import Any

#: These functions record a model's class by `__name__`, where all else uses the name that it is registered under.
RECORD_BARE_NAME = ("model_metadata", "_updated_config")


def safe_mode(keras: Any, on: bool) -> Any:
    """Every place where Keras loads code asks this scope, but for `.h5` files only newer Keras 3 releases open it."""
    return _library(keras).SafeModeScope(on)


def reads_a_legacy_format(tf_keras: Any) -> bool:
    return bool(_library(tf_keras).in_tf_saved_model_scope())


def unpickler(keras: Any) -> Any:
    """Of Keras 3."""
    return keras.Model._unpickle_model


def _library(keras: Any) -> Any:
    return importlib.import_module(f"{keras.__name__}.src.saving.serialization_lib")

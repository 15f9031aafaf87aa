"""Lets either Keras load a saved fixed model, without importing Keras until someone else does."""

from __future__ import annotations

import importlib
from typing import Any

import wrapt

PACKAGE = "tfrewrite"
BEHIND = "Behind"


def restore(config: dict[str, Any], keras: Any) -> Any:
    """Loading a saved model fixes it again. Keras calls this from below, and only then is TensorFlow's side needed."""
    return importlib.import_module("tfrewrite.api").restore(config, keras)


def register(keras: Any) -> None:
    class Fixed:
        """What Keras finds under the name that fixed models are saved with."""

        @classmethod
        def from_config(cls, config: dict[str, Any]) -> Any:
            return restore(config, keras)

        def get_config(self) -> dict[str, Any]:
            raise NotImplementedError("Keras registers only classes that have this method; none is ever made.")

    class Behind(Fixed):
        """The same for what `split` leaves of a layer."""

        @classmethod
        def from_config(cls, config: dict[str, Any]) -> Any:
            return importlib.import_module("tfrewrite.subjects.keras.behind").restore(config, keras)

    keras.saving.register_keras_serializable(PACKAGE)(Fixed)
    keras.saving.register_keras_serializable(PACKAGE, BEHIND)(Behind)


def register_on_import() -> None:
    for package in ("keras", "tf_keras"):
        wrapt.register_post_import_hook(register, package)

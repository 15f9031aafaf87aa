"""The kinds of thing that `fix` accepts. Each is taken apart into functions, and put together again."""

from __future__ import annotations

from typing import Any

from tfrewrite._keras.library import library_of
from tfrewrite.driver.program import Fixed
from tfrewrite.driver.session import Session
from tfrewrite.engine.registry import Registry
from tfrewrite.report.errors import Error
from tfrewrite.subjects import function, module
from tfrewrite.subjects.data import dataset
from tfrewrite.subjects.keras import model, piece


def is_data(subject: Any, registry: Registry) -> bool:
    return library_of(subject) is None and not module.accepts(subject) and dataset.accepts(subject, registry)


def fix(subject: Any, inputs: Any, session: Session) -> Fixed:
    keras = library_of(subject)
    if keras is not None:
        is_piece = isinstance(subject, (keras.losses.Loss, keras.metrics.Metric))
        return (piece if is_piece else model).fix(subject, inputs, session)
    if module.accepts(subject):
        return module.fix(subject, inputs, session)
    if is_data(subject, session.registry):
        return Fixed(dataset.fix(subject, inputs, session))
    if callable(subject) and not isinstance(subject, type):
        return function.fix(subject, inputs, session)
    raise Error(
        f"Can't fix {'the class ' + subject.__name__ if isinstance(subject, type) else 'a ' + type(subject).__name__}. "
        "Give a function, a tf.Module, a Keras model, layer, loss or metric, a tf.data.Dataset or a Keras iterator."
    )

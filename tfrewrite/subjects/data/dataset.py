"""Datasets, and Python sources of batches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfrewrite.driver.session import Session
from tfrewrite.engine.registry import Registry
from tfrewrite.engine.sandbox import on_cpu
from tfrewrite.report.errors import Error
from tfrewrite.subjects.data import batches, following, sequences, sources
from tfrewrite.subjects.data.steps import Rebuilder

_ATTRIBUTES = "_tfrewrite_attributes"
_ORIGINAL = "_tfrewrite_original"


def accepts(subject: Any, registry: Registry) -> bool:
    return isinstance(subject, tf.data.Dataset) or sources.is_source(subject, registry)


def fix(subject: Any, inputs: Any, session: Session) -> tf.data.Dataset:
    if inputs is not None:
        raise Error("A dataset or iterator is checked on its own elements, so it takes no `inputs`.")
    if isinstance(subject, tf.data.Dataset):
        return session.retry_until_verified(lambda: _fix_dataset(subject, session))
    conversion = session.retry_until_verified(lambda: sources.convert(subject, session))
    if conversion is None:
        return sources.with_python(subject)
    # A Keras iterator has a length, which `fit` takes for an epoch. An endless generator has none.
    endless = conversion.endless and sequences.accepts(subject) and not batches.is_keras_sequence(subject)
    return _with_attributes(conversion.dataset.repeat() if endless else conversion.dataset, conversion.attributes)


def _fix_dataset(dataset: tf.data.Dataset, session: Session) -> tf.data.Dataset:
    if tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset)):
        raise Error("This dataset was made inside a tf.function. Build and fix it outside one.")
    rebuilder = Rebuilder(session)
    with on_cpu():
        fixed = rebuilder.fixed(dataset)
        if fixed is dataset:  # The result carries the report, so it must be another object.
            fixed = dataset.with_options(tf.data.Options())
    if session.left_undone():
        vars(fixed)[_ORIGINAL] = dataset  # It keeps alive the callbacks that are left.
    only = rebuilder.attributes[0] if len(rebuilder.attributes) == 1 else vars(dataset).get(_ATTRIBUTES, {})
    return _with_attributes(fixed, only)


def _with_attributes(dataset: tf.data.Dataset, attributes: Mapping[str, Any]) -> tf.data.Dataset:
    vars(dataset).update(attributes, **{_ATTRIBUTES: attributes})
    return following.refreshing(dataset)

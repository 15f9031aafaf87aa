"""Reads batches from Python sources, and describes them to TensorFlow."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.report.errors import Error, gist


def is_keras_sequence(source: Any) -> bool:
    """Whether it is a `Sequence` or `PyDataset` of either Keras, found without importing one."""
    return any(
        kind.__name__ in ("Sequence", "PyDataset") and "keras" in kind.__module__.partition(".")[0]
        for kind in type(source).__mro__
    )


def length(source: Any) -> int | None:
    """The number of batches in one pass, where the source tells."""
    if isinstance(source, tf.data.Dataset):
        return count if (count := int(source.cardinality())) >= 0 else None
    try:
        return len(source)
    except (TypeError, NotImplementedError):
        return getattr(source, "num_batches", None)


def one_pass(source: Any, limit: int | None = None) -> Iterator[Any]:
    """The batches of one epoch, each a nest of tensors. A Sequence's hooks are called as `fit` calls them."""
    if not is_keras_sequence(source):
        yield from map(as_batch, itertools.islice(_iterator(source), limit))
        return
    getattr(source, "on_epoch_begin", lambda: None)()
    for index in itertools.islice(itertools.count(), length(source) if limit is None else limit):
        yield as_batch(source[index])
    source.on_epoch_end()


def _iterator(source: Any) -> Iterator[Any]:
    try:
        return iter(source() if callable(source) else source)
    except (TypeError, NotImplementedError) as error:
        raise Error(f"The {type(source).__name__} can't be read as batches: {gist(error)}") from error


def as_batch(batch: Any) -> Any:
    while isinstance(batch, tuple) and len(batch) > 1 and batch[-1] is None:  # Keras reads it as "no weights".
        batch = batch[:-1]
    return _as_tensors(batch)


def _as_tensors(batch: Any) -> Any:
    """Lists of arrays become tuples, because to `tf.data` a list is one tensor."""
    if isinstance(batch, Mapping):
        return {key: _as_tensors(value) for key, value in batch.items()}
    if isinstance(batch, tuple) or (isinstance(batch, list) and any(map(_is_array_or_nest, batch))):
        return tuple(map(_as_tensors, batch))
    if isinstance(batch, tf.Tensor):
        return batch
    try:
        array = np.array(batch)
        return tf.constant(np.array(array.tolist()) if array.dtype == object else array)
    except (TypeError, ValueError) as error:
        raise Error(f"A batch holds a {type(batch).__name__} that is not a dense array: {gist(error)}") from None


def _is_array_or_nest(item: Any) -> bool:
    return isinstance(item, Mapping) or bool(getattr(item, "shape", ()))

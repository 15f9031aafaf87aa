"""The representative dataset: read once, checked, and kept in a file so that memory stays flat."""

from __future__ import annotations

import collections
import contextlib
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.driver.program import Export
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist

MOST_SAMPLES, MOST_BYTES = 200_000, 16 << 30


class Samples:
    def __init__(self, path: Path) -> None:
        #: As `_tf.quantizer` reads it.
        self.path = path
        self.counts = collections.Counter[str]()

    def of(self, key: str) -> Iterator[Arrays]:
        with self.path.open("rb") as file:
            while file.peek(1):
                own, inputs = pickle.load(file)
                if own == key:
                    yield list(inputs.values())


@contextlib.contextmanager
def stored(source: Any, exports: Mapping[str, Export], *, exact_shapes: bool) -> Iterator[Samples]:
    """`source` is a function that yields samples, in any of the converter's forms; or None, for no samples."""
    with tempfile.TemporaryDirectory() as folder:
        samples = Samples(Path(folder, "samples"))
        with samples.path.open("wb") as file:
            for sample in () if source is None else _drawn(source):
                key, inputs = _named(sample, exports)
                for batch in _in_batches(inputs, exports[key].result.specs, exact_shapes):
                    pickle.dump((key, batch), file)
                    samples.counts[key] += 1
                if samples.counts.total() > MOST_SAMPLES or file.tell() > MOST_BYTES:
                    raise Error(
                        f"`representative_dataset` has more than {MOST_SAMPLES:,} samples or {MOST_BYTES >> 30} GB, "
                        "or no end. A few hundred samples are enough."
                    )
        if source is not None and not samples.counts:
            raise Error("`representative_dataset` yields no samples.")
        yield samples


def first_by_position(source: Any) -> tuple[Any, ...] | None:
    """The first sample as example inputs, unless it names several."""
    sample: Any = next(_drawn(source), ())
    sample = sample[1] if _has_key(sample) else sample
    if isinstance(sample, Mapping):
        return tuple(sample.values()) if len(sample) == 1 else None
    return (tuple(sample) or None) if isinstance(sample, list | tuple) else (sample,)


def _drawn(source: Any) -> Iterator[Any]:
    try:
        with foreign_code():
            iterator = iter(getattr(source, "input_gen", source)())
        while True:
            with foreign_code():
                sample = next(iterator, iterator)
            if sample is iterator:
                return
            yield sample
    except ForeignError as failed:
        raise Error(f"`representative_dataset` fails: {gist(failed.error)}") from failed.error


def _has_key(sample: Any) -> bool:
    return isinstance(sample, tuple) and len(sample) == 2 and isinstance(sample[1], Mapping)


def _named(sample: Any, exports: Mapping[str, Export]) -> tuple[str, dict[str, np.ndarray]]:
    key, inputs = sample if _has_key(sample) else (None, sample)
    if key is None and len(exports) == 1:
        (key,) = exports
    if key is None or key not in exports:
        given = "no signature's key" if key is None else f"the key {key!r}"
        raise Error(f"A sample of `representative_dataset` has {given}, but the signatures are {list(exports)}.")
    names, specs = exports[key].input_names, exports[key].result.specs
    if isinstance(inputs, Mapping) and not set(inputs).issuperset(names):
        raise Error(f"A sample of `representative_dataset` has the keys {list(inputs)}, but the inputs are {names}.")
    values = [inputs[name] for name in names] if isinstance(inputs, Mapping) else inputs
    values = values if isinstance(values, list | tuple) else [values]
    if len(values) != len(names):
        raise Error(f"A sample of `representative_dataset` has {len(values)} arrays, but the inputs are {names}.")
    return key, {name: _as_array(value, spec, name) for name, value, spec in zip(names, values, specs)}


def _as_array(value: Any, spec: tf.TensorSpec, name: str) -> np.ndarray:
    try:
        given = np.asarray(value)
        array = given if spec.dtype == tf.string else given.astype(spec.dtype.as_numpy_dtype)
    except (TypeError, ValueError) as error:
        raise Error(f"In `representative_dataset`, {name} is no array of {spec.dtype.name}: {gist(error)}") from None
    if spec.dtype.is_integer and not np.array_equal(array, given):
        raise Error(f"In `representative_dataset`, {name} has values that {spec.dtype.name} can't hold.")
    return array


def _in_batches(
    inputs: dict[str, np.ndarray], specs: Iterable[tf.TensorSpec], exact: bool
) -> Iterator[dict[str, np.ndarray]]:
    """Where the model's batch size is fixed and another, the rows are cut into such batches, the last one repeated."""
    shapes = {name: spec.shape for name, spec in zip(inputs, specs)}
    unfit = [name for name, x in inputs.items() if not shapes[name].is_compatible_with(x.shape)]
    for name in unfit:
        x, shape = inputs[name], shapes[name]
        if not (x.size and x.ndim == shape.rank and shape[1:].is_compatible_with(x.shape[1:])):
            if exact:
                raise Error(
                    f"In `representative_dataset`, {name} has the shape {x.shape}, but the model takes {shape}."
                )
            unfit = []  # The converter resizes the model to it.
    count = max((-(-len(inputs[name]) // shapes[name][0]) for name in unfit), default=1)
    for turn in range(count):
        rows = {name: np.arange(turn * shapes[name][0], (turn + 1) * shapes[name][0]) for name in unfit}
        yield {name: np.take(x, rows[name], 0, mode="wrap") if name in rows else x for name, x in inputs.items()}

"""Turns a Python source of batches into a dataset, with the pipeline that knows its kind, and checks it."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfrewrite.driver.session import Session
from tfrewrite.engine.registry import Registry
from tfrewrite.engine.rule import Pipeline, collected_notes
from tfrewrite.engine.sandbox import on_cpu
from tfrewrite.extend.data import Conversion
from tfrewrite.report.errors import Decline, Error
from tfrewrite.report.notes import located
from tfrewrite.subjects.data import batches as data_batches
from tfrewrite.subjects.data import comparisons, functions, sequences
from tfrewrite.targets.host import FREEZE, NO_PYTHON, remedy_for_python
from tfrewrite.verify.compare import Disagreement


def is_source(subject: Any, registry: Registry) -> bool:
    if isinstance(subject, Iterator) or data_batches.is_keras_sequence(subject) or inspect.isgeneratorfunction(subject):
        return True
    return bool(pipelines_for(subject, registry))


def pipelines_for(source: Any, registry: Registry) -> list[Pipeline]:
    return [pipeline for pipeline in registry.all(Pipeline) if pipeline.accepts(source)]


def convert(
    source: Any, session: Session, location: str | None = None, arguments: Sequence[Any] = ()
) -> Conversion | None:
    """Records what it did in the session. None if nothing gave a dataset that passed its checks."""
    if isinstance(source, zip):
        return _zipped(source, session, location)
    location = location or _location(source)
    failures, mismatch = [], False
    for pipeline in pipelines_for(source, session.registry):
        try:
            with on_cpu(), collected_notes() as notes:
                conversion = pipeline(source, functools.partial(functions.translate, session))
                measurement = comparisons.check(conversion.comparisons, session) if session.options.verify else None
        except Decline as declined:
            failures.append(f"rule {pipeline.name} declined: {declined}")
        except Disagreement as disagreement:
            failures.append(f"rule {pipeline.name} failed its check: {disagreement}")
            mismatch = True
        else:
            session.record_fix("PyFunc", location, pipeline.name, NO_PYTHON, measurement)
            session.note(*(located(note, location) for note in notes))
            return conversion
    if not failures and sequences.accepts(source):
        try:
            with on_cpu():
                return sequences.convert(source, session, location, arguments)
        except Decline as declined:
            failures.append(str(declined))
    remedy = remedy_for_python(session.options.cache is not None) if sequences.accepts(source) else FREEZE
    reason = "; ".join([NO_PYTHON, *(failures or ["its batches come from Python code that has no translation"])])
    session.refuse("PyFunc", location, reason, remedy, mismatch=mismatch)
    return None


def with_python(source: Any) -> tf.data.Dataset:
    """The best that `strict=False` can do: a dataset that still calls the source."""
    batches = data_batches.one_pass(source)
    first = next(batches, None)
    if first is None:
        raise Error(f"The {type(source).__name__} gives no batches.")
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec([None] * x.shape.rank, x.dtype), first)
    started = [itertools.chain([first], batches)]
    return tf.data.Dataset.from_generator(
        lambda: started.pop() if started else data_batches.one_pass(source), output_signature=specs
    )


def zipped_sources(source: zip[Any]) -> tuple[Any, ...]:
    return source.__reduce__()[1]  # type: ignore[return-value]


def _zipped(source: zip[Any], session: Session, location: str | None) -> Conversion | None:
    """`zip(images, masks)`: two iterators with one seed make the same draws, and so do their datasets."""
    converted = [convert(part, session, location) for part in zipped_sources(source)]
    parts = [part for part in converted if part is not None]
    if len(parts) < len(converted):
        return None
    if len({int(part.dataset.cardinality()) for part in parts}) > 1:
        reason = f"{NO_PYTHON}; the zipped iterators differ in length, so they have no common epoch"
        session.refuse("PyFunc", location or "zip", reason, "fix each, and zip the datasets")
        return None
    endless = all(part.endless for part in parts)
    return Conversion(tf.data.Dataset.zip(tuple(part.dataset for part in parts)), endless=endless)


def _location(source: Any) -> str:
    """The line of the user's own generator or `__getitem__`; else the name of the class."""
    function = source if inspect.isfunction(source) else getattr(type(source), "__getitem__", None)
    code = getattr(source, "gi_code", None) or getattr(function, "__code__", None)
    if code is None or "keras" in getattr(function, "__module__", "").partition(".")[0]:
        return type(source).__name__
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"

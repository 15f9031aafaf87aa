"""Builds a dataset again, step by step, from the first step that has Python in it."""

from __future__ import annotations

import contextlib
from typing import Any, TypeAlias

import tensorflow as tf

from tfrewrite._tf import data as internals
from tfrewrite.driver.session import Session
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.runtime import draws
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist
from tfrewrite.report.notes import Unverified
from tfrewrite.subjects.data import functions, generators, probe, sources
from tfrewrite.subjects.data.cache import elements, stage
from tfrewrite.targets.host import NO_PYTHON

Dataset: TypeAlias = tf.data.Dataset


class Rebuilder:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._done: dict[int, Dataset] = {}
        #: Those of each iterator that was replaced, such as `class_indices`.
        self.attributes: list[dict[str, Any]] = []

    def fixed(self, dataset: Dataset) -> Dataset:
        """The dataset itself, if there is nothing to change."""
        if id(dataset) not in self._done:
            generator = internals.python_generator(dataset)
            self._done[id(dataset)] = self._generated(dataset, *generator) if generator else self._step(dataset)
        return self._done[id(dataset)]

    def _step(self, dataset: Dataset) -> Dataset:
        old = internals.inputs(dataset)
        new = [self.fixed(source) for source in old]
        self._refuse_enclosed(dataset)
        callbacks = probe.own_callbacks(dataset)
        if callbacks and not internals.takes_elements(dataset):
            remedy = "move the callback into a `map` of its own"
            self._refuse(dataset, min(callbacks), "callbacks in this kind of step are not translated", remedy)
        elif callbacks:
            return self._mended(dataset, new[0])
        if all(a is b for a, b in zip(new, old)):
            return dataset
        if not internals.can_rebuild(dataset):
            remedy = "fix the dataset before this step, and apply the step to the result"
            self._refuse(dataset, "PyFunc", "the callback comes before a step that can't be built again", remedy)
            return dataset
        if internals.takes_elements(dataset):
            graph = functions.traced(self._session, internals.functions(dataset)[0], old[0], new[0])
            with contextlib.suppress(ValueError):  # A branch for other ranks may not fit the shapes now known.
                return internals.rebuild(dataset, new, lambda *flat: Replay().run(graph, flat))
        return internals.rebuild(dataset, new)

    def _mended(self, dataset: Dataset, source: Dataset) -> Dataset:
        (function,) = internals.functions(dataset)
        graph = functions.traced(self._session, function, internals.inputs(dataset)[0], source)
        examples = probe.examples(source)
        given = stage.Source(lambda: elements.of(source), parallel=internals.kind(dataset).startswith("Parallel"))
        graph = functions.mend_nested(self._session, graph, examples, f"the function of {_label(dataset)}", given)
        if not draws.has_introduced_ops(graph):
            return internals.rebuild(dataset, [source], lambda *flat: Replay().run(graph, flat))

        def keyed(number: tf.Tensor, *flat: tf.Tensor) -> list[tf.Tensor]:
            draws.use_key(number)
            return Replay().run(graph, flat)

        return internals.rebuild_with_numbers(dataset, source, Dataset.random(rerandomize_each_iteration=True), keyed)

    def _generated(self, dataset: Dataset, function: Any, arguments: list[Any]) -> Dataset:
        session = self._session

        def known(source: Any) -> bool:
            parts = sources.zipped_sources(source) if isinstance(source, zip) else [source]
            return all(sources.pipelines_for(part, session.registry) for part in parts)

        try:
            with foreign_code():
                source = generators.source_behind(function, arguments, known)
        except ForeignError as failed:
            raise Error(f"The callable given to Dataset.from_generator fails: {gist(failed.error)}") from failed.error
        conversion = sources.convert(source, session, arguments=arguments if source is function else ())
        if conversion is None:
            return dataset
        self.attributes.append(dict(conversion.attributes))
        conformed = _conformed(conversion.dataset, dataset.element_spec)
        if not conversion.endless:
            return conformed
        session.note(
            f"from_generator over this {type(source).__name__} never ends, so its replacement repeats too, from the "
            "start of an epoch; for one epoch a pass, fix the iterator itself"
        )
        return conformed.repeat()

    def _refuse_enclosed(self, dataset: Dataset) -> None:
        for handle in probe.enclosed_datasets(dataset):
            try:
                callbacks = probe.callbacks_in(internals.serialized(handle))
            except tf.errors.OpError as error:
                self._session.note(Unverified(f"what {_label(dataset)} holds is unverified: {gist(error)}"))
                continue
            if callbacks:
                remedy = "fix that dataset first, and build this one from the result"
                self._refuse(dataset, min(callbacks), "it is in another dataset that this step holds", remedy)

    def _refuse(self, dataset: Dataset, op: str, reason: str, remedy: str) -> None:
        self._session.refuse(op, _label(dataset), f"{NO_PYTHON}; {reason}", remedy)


def _label(dataset: Dataset) -> str:
    return f"{internals.kind(dataset)}Dataset"


def _conformed(dataset: Dataset, signature: Any) -> Dataset:
    """With the structure and dtypes that `from_generator` was told, to which it casts."""
    given, wanted = internals.leaves(dataset.element_spec), internals.leaves(signature)
    if len(given) != len(wanted) or not all(a.shape.is_compatible_with(b.shape) for a, b in zip(given, wanted)):
        raise Error(f"Dataset.from_generator was told to expect {signature}, but gets {dataset.element_spec}.")

    def conform(*parts: Any) -> Any:
        tensors = [
            tf.ensure_shape(tf.cast(x, spec.dtype), spec.shape) for x, spec in zip(tf.nest.flatten(parts), wanted)
        ]
        return internals.packed(signature, tensors)

    return dataset.map(tf.autograph.experimental.do_not_convert(conform))

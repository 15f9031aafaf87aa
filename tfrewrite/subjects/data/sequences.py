"""Translates a Keras `Sequence` or `PyDataset`, or a generator that can be read as one, into a dataset."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite._keras.library import is_built_in
from tfrewrite.driver.session import Session
from tfrewrite.engine.reading import trace
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.runtime import draws
from tfrewrite.extend.data import Conversion
from tfrewrite.lift import hosting
from tfrewrite.lift.callback import lift
from tfrewrite.lift.eager import with_source_location
from tfrewrite.lift.pipelines.overlay import count_of
from tfrewrite.report.errors import Decline, ForeignError, foreign_code
from tfrewrite.subjects.data import batch_function, functions, generator_loops, shuffles
from tfrewrite.subjects.data import batches as data_batches
from tfrewrite.subjects.data.cache.elements import Elements
from tfrewrite.subjects.data.cache.stage import Source
from tfrewrite.targets.host import Host

Dataset = tf.data.Dataset
_as_written = tf.autograph.experimental.do_not_convert
#: So many batches, spread over the epoch, tell the shapes.
_SAMPLED = 7
_SHUFFLED = "its samples are shuffled for each pass, the first included, with TensorFlow's draws"
_IN_ORDER = "the batches come in their own order, where `fit` would shuffle a Sequence's; `dataset.shuffle` does that"


def accepts(source: Any) -> bool:
    return data_batches.is_keras_sequence(source) or inspect.isgenerator(source) or inspect.isgeneratorfunction(source)


def convert(source: Any, session: Session, location: str, arguments: Sequence[Any] = ()) -> Conversion | None:
    """Raises `Decline`. None if the session has been told why not."""
    if data_batches.is_keras_sequence(source):
        hooks = [getattr(type(source), name, None) for name in ("on_epoch_end", "on_epoch_begin")]
        sequence, count, endless = source, data_batches.length(source), False
        length: Callable[[Any], int] | None = len
        try:
            _translated(lambda: len(sequence), [], session)
        except Decline:
            length = None
        between = [hook for hook in hooks if hook is not None and not is_built_in(hook)]
    else:
        loop = generator_loops.of(source, arguments)
        sequence, between, endless = loop.sequence, loop.between_epochs, loop.endless
        iterable = loop.iterable
        length = lambda state: count_of(iterable(state))
        count = _translated(lambda: np.zeros(count_of(iterable(sequence)), bool), [], session).shape[0]
    if not count:
        raise Decline("it has no batches, or doesn't say how many")
    if session.options.cache is None:  # The user's code is run only once it is known to have no effects.
        _translated(batch_function.batch_function(sequence, {}, count), [np.int64(0)], session)
    else:
        shuffles.require_no_changes(sequence, [0, count - 1])
    epoch = _Epoch(sequence, shuffles.between_epochs(sequence, between), count, length)
    dataset = epoch.dataset(session, location)
    if dataset is not None and (epoch.size or sequence is source):
        session.note(f"{location}: {_SHUFFLED if epoch.size else _IN_ORDER}")
    return None if dataset is None else Conversion(dataset, endless=endless)


def _translated(function: Callable[..., Any], arguments: list[Any], session: Session) -> Any:
    def translated(*tensors: tf.Tensor) -> Any:
        hosting.entering("", tensors)
        return lift(function, *tensors, target=Host.capabilities)

    with session.registry.in_force(), hosting.shown(hosting.Evidence(lambda token: [arguments])):
        return trace(translated, [tf.TensorSpec(x.shape, x.dtype) for x in arguments]).structure


class _Epoch:
    """The arguments of a batch are its number and, if the source shuffles, the epoch's order."""

    def __init__(
        self, sequence: Any, shuffled: dict[str, shuffles.Shuffled], count: int, length: Callable[[Any], int] | None
    ) -> None:
        self._count, self._code = count, inspect.unwrap(type(sequence).__getitem__).__code__
        self._batch = batch_function.batch_function(sequence, shuffled, count, length)
        self._parallel = data_batches.is_keras_sequence(sequence) and getattr(sequence, "workers", 1) > 1
        #: How many samples are shuffled.
        self.size = max((len(one.items) for one in shuffled.values()), default=0)
        order = [np.random.default_rng(0).permutation(self.size)] if self.size else []
        self._examples = [[np.asarray(i, np.int64), *order] for i in dict.fromkeys([0, count - 1, count // 2])]

    def dataset(self, session: Session, location: str) -> tf.data.Dataset | None:
        try:
            with foreign_code():
                numbers = [0, min(1, self._count - 1), *np.linspace(0, self._count - 1, _SAMPLED).astype(int)]
                firsts = [self._batch(np.int64(i), *self._examples[0][1:]) for i in dict.fromkeys(numbers)]
        except ForeignError as failed:
            raise Decline(f"reading a batch fails: {failed}") from failed.error
        batches = list(map(data_batches.as_batch, firsts))
        specs = _common_specs(batches)
        flat = tf.nest.flatten(specs)
        dtypes = [None if spec.dtype == tf.string else spec.dtype.name for spec in flat]
        callback = batch_function.flattened(self._batch, tuple(zip(_paths(specs), dtypes)))
        inputs = [tf.TensorSpec(x.shape, x.dtype) for x in self._examples[0]]
        call = with_source_location(self._code)
        graph = session.trace(lambda *x: call(tf.numpy_function, callback, x, [spec.dtype for spec in flat]), inputs)
        before = session.setbacks
        source = Source(lambda: self._elements(flat[0], batches[0]), parallel=self._parallel)
        graph = functions.mend_nested(session, graph, self._examples, location, source)
        if session.setbacks > before:
            return None

        def batch(number: tf.Tensor, arguments: tuple[tf.Tensor, ...]) -> Any:
            draws.use_key(number)
            outputs = Replay().run(graph, arguments)
            return tf.nest.pack_sequence_as(specs, [tf.ensure_shape(x, s.shape) for x, s in zip(outputs, flat)])

        numbered = Dataset.zip(Dataset.random(rerandomize_each_iteration=True), self._passes())
        made = numbered.map(_as_written(batch), tf.data.AUTOTUNE)
        return made.apply(tf.data.experimental.assert_cardinality(self._count)).prefetch(tf.data.AUTOTUNE)

    def _passes(self) -> tf.data.Dataset:
        if not self.size:
            return self._in_orders(None)
        # `Dataset.random` gives numbers of 32 bits, and under a global seed the same ones wherever it is called.
        order = lambda number: tf.random.experimental.stateless_shuffle(self._range(), tf.stack([number, 1]))
        return self._in_orders(Dataset.random(rerandomize_each_iteration=True).take(1).map(_as_written(order)))

    def _range(self) -> tf.Tensor:
        return tf.range(self.size, dtype=tf.int64)

    def _in_orders(self, orders: tf.data.Dataset | None) -> tf.data.Dataset:
        if orders is None:
            return Dataset.zip((Dataset.range(self._count),))
        each = lambda order: Dataset.zip(Dataset.range(self._count), Dataset.from_tensors(order).repeat())
        return orders.flat_map(_as_written(each))

    def _elements(self, spec: tf.TensorSpec, first: Any) -> Elements:
        """An epoch may leave samples out, so the order is rotated until each has had its turn."""
        if not self.size:
            return Elements(self._in_orders(None))
        used = self._count * (len(tf.nest.flatten(first)[0]) if spec.shape.rank else 1)
        turns = math.ceil(self.size / used)
        orders = Dataset.range(turns).map(_as_written(lambda turn: tf.roll(self._range(), -turn * used, 0)))
        every = self._in_orders(orders).apply(tf.data.experimental.assert_cardinality(turns * self._count))
        return Elements(every, in_another_order=self._in_orders(Dataset.from_tensors(self._examples[0][1])).take(4))


def _common_specs(batches: list[Any]) -> Any:
    """As in Keras, a size is fixed if some batches agree on it. A batch's own is left open."""

    def common(*tensors: tf.Tensor) -> tf.TensorSpec:
        if len({(x.dtype, x.shape.rank) for x in tensors}) > 1:
            raise Decline("its batches differ in dtype or rank")
        sizes = [set(each) for each in zip(*(x.shape for x in tensors))]
        return tf.TensorSpec(
            [size.pop() if len(size) == 1 and i else None for i, size in enumerate(sizes)], tensors[0].dtype
        )

    try:
        return tf.nest.map_structure(common, *batches)
    except (TypeError, ValueError):
        raise Decline("its batches differ in structure") from None


def _paths(structure: Any) -> Iterator[tuple[Any, ...]]:
    """In the order of `tf.nest.flatten`."""
    if isinstance(structure, tf.TensorSpec):
        yield ()
        return
    for key in sorted(structure) if isinstance(structure, Mapping) else range(len(structure)):
        yield from ((key, *rest) for rest in _paths(structure[key]))

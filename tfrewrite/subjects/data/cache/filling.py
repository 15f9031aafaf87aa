"""Runs a step's function over all its elements, so that each of its callbacks stores what it gives."""

from __future__ import annotations

import functools
import os
import shutil
import threading
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import data as internals
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.reading import CONDITIONALS
from tfrewrite.engine.replay import Replay
from tfrewrite.report.errors import Decline, Error, gist
from tfrewrite.subjects.data.cache import elements as cache_elements
from tfrewrite.subjects.data.cache import store as cache_store
from tfrewrite.subjects.data.cache import watching
from tfrewrite.subjects.data.cache.elements import Elements
from tfrewrite.subjects.data.cache.identity import Identity
from tfrewrite.targets.host import CALLBACKS

_READ, _COMPUTE, _COMPUTE_TWICE = range(3)
#: The first results are computed twice, and after them one in this many.
_FIRST_REPEATED, _REPEATED_EVERY = 4, 50
_FAILURES_IN_A_ROW = 64


class Cached:
    """One callback, and what has been seen of its results."""

    def __init__(self, node: Node, folder: str) -> None:
        callback = _tf.find_callback(node.attrs["token"])
        if callback is None:
            raise Decline("its Python function is not in this process")
        self.origin = node.origin
        self._callback, self._folder = callback, folder
        self._dtypes = [value.dtype for value in node.outputs]
        self._identity = Identity([callback.function, callback.eager, [dtype.name for dtype in self._dtypes]])
        self.store = cache_store.Store(folder, self._identity.digest)
        self._generators = watching.generator_states(self._identity.constants)
        self._at_first = self._generators()
        self._constants = watching.Call(self._identity.constants[:256]).files(folder)
        self._lock = threading.Lock()
        self._calls: dict[tuple[str, int], watching.Call] = {}
        self._shapes: list[tf.TensorShape] | None = None
        self.computed = self.reused = self.bytes = 0
        #: The entry of an earlier run that is computed again, because a change could have gone unseen.
        self._spot_check: str | None = None
        self.is_stale = False
        self.refusal: Exception | None = None

    def read(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        outputs = self.store.read(cache_store.key_of(inputs), self._dtypes)
        return [tf.ensure_shape(x, shape) for x, shape in zip(outputs, self._shapes or ())] or outputs

    def filling(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        key = cache_store.key_of(inputs)
        need = tf.reshape(tf.numpy_function(self._need, [key], tf.int64), [])

        def call(number: int) -> list[tf.Tensor]:
            watched = lambda key, *arguments: self._watched(key, number, arguments)
            op = tf.py_function if self._callback.eager else tf.numpy_function
            return list(op(watched, [key, *inputs], self._dtypes))

        def compute() -> list[tf.Tensor]:
            outputs = call(0)
            payload = cache_store.packed(outputs)
            with tf.control_dependencies([payload]):
                again = tf.cond(need == _COMPUTE_TWICE, lambda: cache_store.packed(call(1)), lambda: payload)
            written = tf.numpy_function(self._write, [key, payload, again, *map(tf.shape, outputs)], tf.bool)
            with tf.control_dependencies([written]):
                return list(map(tf.identity, outputs))

        found = tf.cond(need == _READ, lambda: self.store.read(key, self._dtypes), compute)
        return list(found)

    def _need(self, key: bytes) -> np.int64:
        header = self.store.header(key.decode())
        is_current = header is not None and all(watching.stamp(p) == stamp for p, stamp in header["files"].items())
        with self._lock:
            if header is None or not is_current:
                self.computed += 1
                repeated = self.computed <= _FIRST_REPEATED or self.computed % _REPEATED_EVERY == 0
                return np.int64(_COMPUTE_TWICE if repeated else _COMPUTE)
            self._include(header["shapes"])
            self.reused += 1
            if self.reused == 1 and not self.computed and (self._identity.is_partial or not header["files"]):
                self._spot_check = key.decode()
                return np.int64(_COMPUTE)
        return np.int64(_READ)

    def _watched(self, key: Any, number: int, arguments: Sequence[Any]) -> Any:
        call = watching.Call()
        result = call.run(self._callback.function, arguments)
        if call.drew or self._generators() != self._at_first:
            self.refusal = Decline("it draws random numbers")
        if number == 0:
            self._calls[(key.numpy() if self._callback.eager else key).decode(), number] = call
        return result

    def _write(self, key: bytes, payload: bytes, again: bytes, *shapes: np.ndarray) -> bool:
        call = self._calls.pop((key.decode(), 0), None)
        if payload != again:
            self.refusal = self.refusal or Decline("it gave two answers for one input")
        if call is None or self.refusal is not None:  # Or another thread has had the same arguments.
            return False
        files, sizes = {**self._constants, **call.files(self._folder)}, [shape.tolist() for shape in shapes]
        header = {"files": files, "shapes": sizes, "crc": zlib.crc32(payload)}
        if key.decode() == self._spot_check:
            self.is_stale = (self.store.header(key.decode()) or {}).get("crc") != header["crc"]
            return False
        try:
            self.store.write(key.decode(), header, payload)
        except tf.errors.OpError as error:
            self.refusal = Error(f"Can't write the cache in {self._folder}: {gist(error)}")
        with self._lock:
            self._include(sizes)
            self.bytes += len(payload)
        return True

    def _include(self, sizes: list[list[int]]) -> None:
        shapes = list(map(tf.TensorShape, sizes))
        self._shapes = [a.most_specific_compatible_shape(b) for a, b in zip(shapes, self._shapes or shapes)]


class Reading(Replay):
    """Puts a read of the cache in the place of each of these callbacks, which are given by their tokens."""

    def __init__(self, cached: dict[str, Cached]) -> None:
        super().__init__()
        self._cached = cached

    def plain(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        cached = self._cached.get(node.attrs["token"]) if node.type in CALLBACKS else None
        return super().plain(node, inputs) if cached is None else self.instead(cached, inputs)

    def instead(self, cached: Cached, inputs: list[Any]) -> Sequence[Any]:
        return cached.read(inputs)


class _Filling(Reading):
    def instead(self, cached: Cached, inputs: list[Any]) -> Sequence[Any]:
        return cached.filling(inputs)


def fill(graph: Graph, elements: Elements, folder: str, *, parallel: bool) -> tuple[dict[str, Cached], list[str]]:
    """The graph's callbacks by their tokens, and the errors of the first elements that failed. Raises `Decline`."""
    callbacks = [node for node in graph.walk() if node.type in CALLBACKS]
    random = cache_elements.from_draws(graph, elements.random)
    if any(value in random for node in callbacks for value in node.inputs):
        raise Decline("its arguments depend on a random draw, or on the order of a shuffle")
    if any(node.type in CONDITIONALS and node.inputs[0] in random and _holds(node, callbacks) for node in graph.walk()):
        raise Decline("whether it is called depends on a random draw")
    if not all(node.outputs for node in callbacks):
        raise Decline("it returns nothing, so it is there for its effects")
    cached = {node.attrs["token"]: Cached(node, folder) for node in callbacks}
    holders = [node for node in graph.nodes if _holds(node, callbacks)]
    needed = graph.only([value for node in holders for value in node.outputs])
    failures = _run(needed, elements.dataset, cached, folder, parallel)
    stale = [one for one in cached.values() if one.is_stale]
    for one in stale:
        one.store.clear()
    return fill(graph, elements, folder, parallel=parallel) if stale else (cached, failures)


def _holds(node: Node, callbacks: list[Node]) -> bool:
    return any(inner in callbacks for inner in Graph([], [], [node]).walk())


def _run(graph: Graph, dataset: tf.data.Dataset, cached: dict[str, Cached], folder: str, parallel: bool) -> list[str]:
    @tf.autograph.experimental.do_not_convert
    def step(*element: Any) -> bool:
        spec = dataset.element_spec
        flat = internals.flat_tensors(spec, element if type(spec) is tuple else element[0])
        with tf.control_dependencies(_Filling(cached).run(graph, flat)):
            return tf.constant(True)

    count = int(dataset.cardinality())
    progress = functools.cache(lambda: tf.keras.utils.Progbar(count if count > 0 else None, unit_name="element"))
    steps = iter(dataset.map(step, os.cpu_count() if parallel else None))
    done, failures, in_a_row = 0, list[str](), 0
    while in_a_row < _FAILURES_IN_A_ROW and not any(one.is_stale for one in cached.values()):
        try:
            if next(steps, None) is None:
                break
            in_a_row = 0
        except tf.errors.OpError as error:  # A later step may be there to ignore the elements that fail.
            failures, in_a_row = [*failures, gist(error)][:3], in_a_row + 1
        done += 1
        _stop_if_refused(list(cached.values()))
        if written := sum(one.bytes for one in cached.values()):
            progress().update(done)
            if done == _FIRST_REPEATED:
                _require_space(folder, written * (count - done) / done)
    if in_a_row and in_a_row >= min(done, _FAILURES_IN_A_ROW):
        raise Decline(f"the original fails: {failures[0]}")
    return failures


def _stop_if_refused(cached: list[Cached]) -> None:
    for one in cached:
        if one.refusal is not None:
            if isinstance(one.refusal, Decline):
                one.store.clear()
            raise one.refusal


def _require_space(folder: str, needed: float) -> None:
    if "://" not in folder and needed > (free := shutil.disk_usage(folder).free):
        raise Error(f"The cache needs about {needed / 1e9:.3g} GB more, and {folder} has {free / 1e9:.3g} GB free.")

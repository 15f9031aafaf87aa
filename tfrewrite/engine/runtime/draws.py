"""The random ops that a rewrite introduces: independent between sites, calls, passes and replicas, and repeatable.

Under a global seed, TensorFlow's stateful ops are neither. Each graph numbers its ops from zero, a dataset restarts
them in each epoch, and XLA ignores their seeds. So they become stateless ops. Each call of the outermost function takes
a key from Python, and each site, pass of a loop and replica derives its own from that.
"""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import call_time
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.runtime import drafts

# In a draft, these graph-level seeds mark an op as a rewrite's own.
_KEYED, _STATEFUL = 0x7F7E7701, 0x7F7E7702
_KEY = tf.TensorSpec([2], tf.int32)
_MULTIPLIERS = (741_103_597, 887_987_685)
# Far above the numbers that TensorFlow gives to the user's own ops.
_FIRST_OP_SEED = 1 << 30
_BASE_KEY = "_tfrewrite_key"

_PHILOX = 1

_raw = tf.raw_ops
_STATELESS: dict[str, Callable[..., tf.Tensor]] = {
    "RandomUniform": lambda key, attrs, shape: _drawn("StatelessRandomUniform", key, shape, attrs["dtype"]),
    "RandomStandardNormal": lambda key, attrs, shape: _drawn("StatelessRandomNormal", key, shape, attrs["dtype"]),
    "TruncatedNormal": lambda key, attrs, shape: _raw.StatelessTruncatedNormal(
        shape=shape, seed=key, dtype=attrs["dtype"]
    ),
    "RandomUniformInt": lambda key, attrs, shape, low, high: _raw.StatelessRandomUniformInt(
        shape=shape, seed=key, minval=low, maxval=high
    ),
    "Multinomial": lambda key, attrs, logits, count: _raw.StatelessMultinomial(
        logits=logits, num_samples=count, seed=key, output_dtype=attrs["output_dtype"]
    ),
    "RandomShuffle": lambda key, attrs, x: tf.random.experimental.stateless_shuffle(x, key) if x.shape.rank != 0 else x,
    "RandomGamma": lambda key, attrs, shape, alpha: _raw.StatelessRandomGammaV2(
        shape=tf.concat([shape, tf.shape(alpha, shape.dtype)], 0), seed=key, alpha=alpha
    ),
    "RandomPoissonV2": lambda key, attrs, shape, rate: _raw.StatelessRandomPoisson(
        shape=tf.concat([shape, tf.shape(rate, shape.dtype)], 0), seed=key, lam=rate, dtype=attrs["dtype"]
    ),
}

_mark: contextvars.ContextVar[int | None] = contextvars.ContextVar("tfrewrite_draw_mark", default=None)
_check_keys: contextvars.ContextVar[np.random.Generator | None] = contextvars.ContextVar("tfrewrite_keys", default=None)
_replica: contextvars.ContextVar[tf.Tensor | None] = contextvars.ContextVar("tfrewrite_replica", default=None)
_seeded_keys: weakref.WeakKeyDictionary[Any, np.random.Generator] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def introduced(*, for_a_file: bool) -> Iterator[None]:
    """Marks the random ops of the drafts traced inside. A file can't be given a key, so its ops stay stateful."""
    token = _mark.set(_STATEFUL if for_a_file else _KEYED)
    try:
        yield
    finally:
        _mark.reset(token)


def mark_new_ops() -> None:
    """Called at the start of a draft."""
    if _mark.get() is not None:
        _tf.current_graph().seed = _mark.get()


def is_introduced(node: Node) -> bool:
    return "seed2" in node.raw_attrs and node.raw_attrs["seed"].i in (_KEYED, _STATEFUL)


def has_introduced_ops(graph: Graph) -> bool:
    return any(node.stateful and is_introduced(node) for node in graph.walk())


@contextlib.contextmanager
def keys_from(generator: np.random.Generator) -> Iterator[None]:
    """For checks, which must leave the user's own sequence of keys where it is."""
    token = _check_keys.set(generator)
    try:
        yield
    finally:
        _check_keys.reset(token)


@contextlib.contextmanager
def for_replica(number: tf.Tensor | None) -> Iterator[None]:
    """For a replayed TPU program, in which no replica context tells the replicas apart."""
    token = _replica.set(number)
    try:
        yield
    finally:
        _replica.reset(token)


def use_key(number: tf.Tensor) -> None:
    """Gives the function that is being traced its key: a random integer that is new for each call."""
    number = tf.cast(number, tf.int64)
    setattr(call_time.enclosing_function(), _BASE_KEY, tf.cast(tf.stack([number, number // 2**32 + number]), tf.int32))


def vary_key() -> None:
    """For a function that a nested dataset calls on each element, always with the same captures."""
    setattr(call_time.enclosing_function(), _BASE_KEY, _varying_key())


def stateless(node: Node, inputs: Sequence[tf.Tensor], attrs: Mapping[str, Any]) -> list[tf.Tensor] | None:
    """The final form of an introduced op. None if it stays as it is, but for its `own_seeds`."""
    if node.raw_attrs["seed"].i != _KEYED or node.type not in _STATELESS or call_time.is_exported():
        return None
    return [_STATELESS[node.type](_site_key(), attrs, *inputs)]


def _drawn(op: str, key: tf.Tensor, shape: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Only the op's second version takes the size of a padded batch."""
    if tf.get_static_value(shape) is not None:
        return getattr(_raw, op)(shape=shape, seed=key, dtype=dtype)
    key, counter = _raw.StatelessRandomGetKeyCounter(seed=key)
    return getattr(_raw, f"{op}V2")(shape=shape, key=key, counter=counter, alg=_PHILOX, dtype=dtype)


def own_seeds(node: Node) -> dict[str, int]:
    """Where the runtime would restart a seeded op in the middle of a run, it gets no seed."""
    graphs = list(call_time.enclosing_graphs())
    if node.raw_attrs["seed"].i == _KEYED:
        restarts = call_time.is_dataset_function()
    else:  # TFLite seeds an op whenever it sizes the op's tensors.
        tensors = (tensor for graph in graphs for op in graph.get_operations() for tensor in op.outputs)
        restarts = bool(call_time.loop_counters()) or not all(tensor.shape.is_fully_defined() for tensor in tensors)
    seed, seed2 = (None, None) if restarts else _op_seeds()
    return {"seed": seed or 0, "seed2": seed2 or 0}


def _op_seeds() -> tuple[int | None, int | None]:
    seeding = call_time.global_seed()
    if seeding is None:
        return None, None
    *_, outermost = call_time.enclosing_graphs()
    return seeding[0] % 2**31, _FIRST_OP_SEED + _next_number(outermost, "_tfrewrite_op_seeds")


def _site_key() -> tf.Tensor:
    """A key for one place: a random op, or a call of a function that has some."""
    if tf.executing_eagerly():
        return tf.constant(_next_key())
    if drafts.in_draft():
        return _stateful_key(_KEYED, 0)
    if call_time.is_exported():
        return _stateful_key(*_op_seeds())
    function = call_time.enclosing_function()
    if hasattr(function, _BASE_KEY):
        key = getattr(function, _BASE_KEY)
    else:
        key = _element_key() if call_time.is_dataset_function() else call_time.capture(_BASE_KEY, _site_key, _KEY)
    replica = tf.distribute.get_replica_context()
    replicas = [replica.replica_id_in_sync_group] if replica and replica.num_replicas_in_sync > 1 else []
    replicas += [] if _replica.get() is None else [_replica.get()]
    for number in (_next_number(function, "_tfrewrite_sites"), *call_time.loop_counters(), *replicas):
        key = key * _MULTIPLIERS + tf.cast(number, tf.int32)
    return key


def _element_key() -> tf.Tensor:
    """In a dataset's function that was given no key."""
    if call_time.global_seed() is None:
        return _stateful_key(None, None)
    if call_time.enclosing_function() is not list(call_time.enclosing_graphs())[-1]:
        return _varying_key()
    # Only a variable outlives an epoch.
    with tf.init_scope():
        state = _tf.plain_variable(tf.constant([0, 0, _next_key().view(np.int64)[0]], tf.int64))
        generator = tf.random.Generator(state=state, alg="philox")
    call_time.kept_on(call_time.enclosing_function(), "_tfrewrite_generators", list[Any]()).append(generator)
    return generator.uniform_full_int([2], tf.int32)


def _varying_key() -> tf.Tensor:
    return call_time.capture(_BASE_KEY, _site_key, _KEY) + _stateful_key(*_op_seeds())


def _stateful_key(seed: int | None, seed2: int | None) -> tf.Tensor:
    return _raw.RandomUniformInt(shape=[2], minval=0, maxval=tf.int32.max, seed=seed or 0, seed2=seed2 or 0)


def _next_key() -> np.ndarray:
    """The keys start again whenever the user sets TensorFlow's seed, and take nothing from any other generator."""
    generator, seeding = _check_keys.get(), call_time.global_seed()
    if generator is None and seeding is not None:
        seed, since = seeding
        generator = _seeded_keys.get(since) or _seeded_keys.setdefault(since, np.random.default_rng(seed % 2**64))
    return np.frombuffer((generator or np.random.default_rng()).bytes(8), np.int32)


def _next_number(graph: Any, counter: str) -> int:
    return next(call_time.kept_on(graph, counter, itertools.count()))

"""A TPUStrategy pads a batch of open size, and gives XLA its true size only while running."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.graph import Graph, Value
from tfrewrite.engine.sandbox import Arrays, Sandbox, draws_random_numbers, on_cpu
from tfrewrite.report.notes import Caution, Unverified
from tfrewrite.targets.base import NoRuntime, TargetError
from tfrewrite.targets.process import Worker
from tfrewrite.targets.tpu import lowering, padded_worker
from tfrewrite.targets.xla import padding
from tfrewrite.targets.xla.constants import Constants

_PADS = "a TPUStrategy pads a batch of open size"
_REMEDY = "give the batches one shape, as with dataset.batch(size, drop_remainder=True)"
# The second process must leave the accelerators to the first.
_WITHOUT_DEVICES = {"TPU_LOAD_LIBRARY": "0", "TPU_SKIP_MDS_QUERY": "1", "CUDA_VISIBLE_DEVICES": ""}
_WORKER = Worker(padded_worker.__file__, seconds=180, environment=_WITHOUT_DEVICES)
# The rewrites of these fail on a padded batch, though each of their ops passes alone.
_REWRITTEN_UNSAFELY = frozenset({"CTCGreedyDecoder", "EditDistance", "SparseBincount", "TridiagonalSolve"})
# Padding that leaks into a result is no matter of rounding.
_RTOL = 1e-2


def cautions(graph: Graph) -> list[str]:
    """One for each place that has ops which are known to fail then."""
    places: dict[str, dict[str, None]] = {}
    sizes = Constants(graph, pads_inputs=True)
    for node in padding.faulty(graph, sizes):
        places.setdefault(node.origin.location, {})[node.type] = None
    for node in graph.walk():
        if node.origin.op.type in _REWRITTEN_UNSAFELY and any(map(sizes.is_padded, node.inputs)):
            places.setdefault(node.origin.location, {})[node.origin.op.type] = None
    return [
        Caution(f"{location}: {_PADS}, and XLA then refuses {', '.join(ops)} here or gets it wrong; {_REMEDY}")
        for location, ops in places.items()
    ]


def trial(graph: Graph, sample: Arrays, *, only_lower: bool) -> list[str]:
    """Runs the graph on the sample with as many rows again of padding. Gives a note if that goes wrong."""
    if not any(map(_is_batch, graph.inputs)) or any(value.dtype == tf.string for value in graph.inputs):
        return []
    try:
        outputs = _padded_outputs(graph, sample, only_lower)
    except NoRuntime as error:
        return [Unverified(f"its translation is unverified on a padded batch, because {error}")]
    except TargetError as error:
        return [Caution(f"{_PADS}, and its translation then fails in XLA ({error}); {_REMEDY}")]
    expected = [] if only_lower or draws_random_numbers(graph) else Sandbox(graph).runner()(sample).outputs
    if all(map(_agree, outputs, expected)):
        return []
    return [Caution(f"{_PADS}, and XLA then gets its translation wrong; {_REMEDY}")]


def _padded_outputs(graph: Graph, sample: Arrays, only_lower: bool) -> list[np.ndarray]:
    def cut(arguments: list[tf.Tensor], lengths: tf.Tensor, variables: list[tf.Tensor]) -> list[tf.Tensor]:
        given = [
            _tf.with_true_length(x, tf.cast(lengths[i], tf.int32)) if _is_batch(value) else x
            for i, (x, value) in enumerate(zip(arguments, graph.inputs))
        ]
        # XLA on the CPU can garble the sizes of several padded outputs, so those leave it as values.
        outputs = lowering.without_variables(graph, given, variables)
        return [part for y in outputs for part in (_tf.with_padding(y), tf.shape(y))]

    with on_cpu():
        longer = [_doubled(x) if _is_batch(value) else x for x, value in zip(sample, graph.inputs)]
        # As floats, which XLA doesn't build into the program.
        lengths = tf.constant([len(x) if np.ndim(x) else 0 for x in sample], tf.float32)
        arguments = [lowering.as_tensors(graph, longer), lengths, lowering.variable_values(graph)]
        with _tf.xla_context():
            concrete = tf.function(cut, autograph=False).get_concrete_function(*arguments)
        values = [*tf.nest.flatten(arguments), *concrete.captured_inputs]
    feeds = {placeholder.name: np.asarray(value) for placeholder, value in zip(concrete.inputs, values)}
    content = concrete.graph.as_graph_def().SerializeToString()
    parts = _WORKER.ask(content, feeds, [output.name for output in concrete.outputs], only_lower)
    return [y[tuple(map(slice, sizes))] for y, sizes in zip(parts[::2], parts[1::2])]


def _is_batch(value: Value) -> bool:
    return bool(value.shape.rank) and value.shape[0] is None


def _doubled(x: np.ndarray) -> np.ndarray:
    return np.concatenate([x, np.full_like(x, np.nan) if x.dtype.kind in "fc" else x[::-1]])


def _agree(got: np.ndarray, expected: np.ndarray) -> bool:
    if got.shape != expected.shape or expected.dtype.kind not in "fc":
        return bool(np.array_equal(got, expected))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    return bool(np.allclose(got, expected, _RTOL, _RTOL * float(scale), equal_nan=True))

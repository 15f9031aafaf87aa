"""The private side of `tf.data`: what a dataset is made of, and how to make it again on other inputs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.core.framework import graph_pb2
from tensorflow.python.data.ops import dataset_ops, ragged_batch_op, structured_function
from tensorflow.python.data.util import nest, structure

Dataset: TypeAlias = tf.data.Dataset
Flat = Callable[..., Sequence[tf.Tensor]]
flat_specs = structure.get_flat_tensor_specs
flat_tensors = structure.to_tensor_list


def kind(dataset: Dataset) -> str:
    """The name of the dataset's last step, such as "ParallelMap"."""
    return type(_unwrapped(dataset)).__name__.lstrip("_").removesuffix("Dataset")


def inputs(dataset: Dataset) -> list[Dataset]:
    return list(dataset._inputs())


def functions(dataset: Dataset) -> list[Any]:
    """The concrete functions that the last step calls. They take and return flat tensors."""
    return [wrapper.function for wrapper in dataset._functions()]


def nested_function(op: tf.Operation, name: str) -> Flat:
    """A function that a dataset op in a graph names. Its last arguments are the op's `other_arguments`."""
    return op.graph._get_function(name).call_flat


def serialized(handle: tf.Tensor) -> Any:
    """The `GraphDef` that a remote worker would be sent."""
    text = tf.raw_ops.DatasetToGraphV2(input_dataset=handle, external_state_policy=1)
    return graph_pb2.GraphDef.FromString(text.numpy())


def python_generator(dataset: Dataset) -> tuple[Callable[..., Any], list[Any]] | None:
    """For `Dataset.from_generator`, its callable and that one's arguments."""
    wrappers = dataset._functions()
    function: Any = wrappers[0]._func if wrappers else None
    if getattr(function, "__qualname__", "") != "_from_generator.<locals>.flat_map_fn":
        return None
    start = inspect.getclosurevars(inspect.getclosurevars(function).nonlocals["get_iterator_id_fn"]).nonlocals
    return start["generator_state"]._generator, [argument.numpy() for argument in start["args"]]


def packed(element_spec: Any, leaves: Sequence[tf.Tensor]) -> Any:
    return nest.pack_sequence_as(element_spec, leaves)


def leaves(element: Any) -> list[Any]:
    return nest.flatten(element)


def can_rebuild(dataset: Dataset) -> bool:
    return kind(dataset) in _BUILDERS


def takes_elements(dataset: Dataset) -> bool:
    """Whether the last step calls one function, on each element of its input."""
    return kind(dataset) in _ELEMENTWISE


def rebuild(dataset: Dataset, new_inputs: Sequence[Dataset], function: Flat | None = None) -> Dataset:
    """The dataset's last step on other inputs. `function` replaces that of a step which `takes_elements`."""
    old = _unwrapped(dataset)
    calls = [_structured(wrapper, function or wrapper.function) for wrapper in old._functions()]
    return _BUILDERS[kind(old)](old, *new_inputs, *calls)


def rebuild_with_numbers(dataset: Dataset, source: Dataset, numbers: Dataset, function: Flat) -> Dataset:
    """A step that `takes_elements`, whose function is also given the next of `numbers`, first."""
    old = _unwrapped(dataset)
    (wrapper,) = old._functions()

    def call(number: tf.Tensor, element: Any) -> Any:
        arguments = element if structured_function._should_unpack(wrapper._input_structure) else (element,)
        return _structured(wrapper, functools.partial(function, number))(*arguments)

    as_written = tf.autograph.experimental.do_not_convert
    new = _BUILDERS[kind(old)](old, Dataset.zip(numbers, source), as_written(call))
    return new.map(as_written(lambda number, element: element)) if kind(old) in ("Filter", "TakeWhile") else new


def _unwrapped(dataset: Dataset) -> Dataset:
    while isinstance(dataset, dataset_ops.DatasetV1Adapter):
        dataset = dataset._dataset
    return dataset


def _structured(wrapper: Any, function: Flat) -> Callable[..., Any]:
    """The flat function with the nests that the user's own took and gave."""

    def call(*arguments: Any) -> Any:
        element = arguments if structured_function._should_unpack(wrapper._input_structure) else arguments[0]
        outputs = function(*structure.to_tensor_list(wrapper._input_structure, element))
        return structure.from_compatible_tensor_list(wrapper.output_structure, list(outputs))

    return tf.autograph.experimental.do_not_convert(call)


def _deterministic(old: Any) -> bool | None:
    return {"true": True, "false": False}.get(old._deterministic)


def _with_old_shapes(old: Any, new: Dataset) -> Dataset:
    """For a step whose result would be of another type if it knew more of its input's shapes."""
    return dataset_ops._RestructuredDataset(new, old._input_dataset.element_spec)


def _shuffle(old: Any, new: Dataset) -> Dataset:
    seed = int(old._seed2) if int(old._seed) or int(old._seed2) else None
    return new.shuffle(old._buffer_size, seed, old._reshuffle_each_iteration, old._name)


def _dense_to_ragged(old: Any, new: Dataset) -> Dataset:
    ragged = [spec.row_splits_dtype for spec in leaves(old.element_spec) if isinstance(spec, tf.RaggedTensorSpec)]
    return ragged_batch_op._DenseToRaggedDataset(_with_old_shapes(old, new), (*ragged, tf.int64)[0])


def _group_by_window(old: Any, new: Dataset, key: Any, reduce: Any, size: Any) -> Dataset:
    return _with_old_shapes(old, new).group_by_window(key, reduce, window_size_func=size, name=old._name)


def _snapshot(old: Any, new: Dataset, shard: Any, read: Any) -> Dataset:
    return type(old)(_with_old_shapes(old, new), old._path, shard, old._compression, read, name=old._name)


_ELEMENTWISE: dict[str, Callable[..., Dataset]] = {
    "Map": lambda old, new, f: new.map(f, synchronous=old._force_synchronous or None, name=old._name),
    "ParallelMap": lambda old, new, f: new.map(
        f,
        old._num_parallel_calls,
        _deterministic(old),
        use_unbounded_threadpool=old._use_unbounded_threadpool,
        name=old._name,
    ),
    "MapAndBatch": lambda old, new, f: type(old)(
        new, f, old._batch_size_t, old._num_parallel_calls_t, old._drop_remainder_t
    ),
    "Filter": lambda old, new, f: new.filter(f, old._name),
    "TakeWhile": lambda old, new, f: new.take_while(f, old._name),
    "FlatMap": lambda old, new, f: new.flat_map(f, old._name),
    "Interleave": lambda old, new, f: new.interleave(f, old._cycle_length, old._block_length, name=old._name),
    # TensorFlow doesn't keep this one's `deterministic`. The fixed order is right in either case.
    "ParallelInterleave": lambda old, new, f: new.interleave(
        f, old._cycle_length, old._block_length, old._num_parallel_calls, True, old._name
    ),
}
_BUILDERS: dict[str, Callable[..., Dataset]] = {
    **_ELEMENTWISE,
    "AssertCardinality": lambda old, new: type(old)(new, old._expected_cardinality),
    "Batch": lambda old, new: new.batch(old._batch_size, old._drop_remainder, name=old._name),
    "Cache": lambda old, new: new.cache(old._filename, old._name),
    "Concatenate": lambda old, new, other: new.concatenate(other, old._name),
    "DenseToRagged": _dense_to_ragged,
    "DenseToSparseBatch": lambda old, new: new.sparse_batch(old._batch_size, old._row_shape),
    "DirectedInterleave": lambda old, selector, *new: type(old)(selector, new, old._stop_on_empty_dataset),
    "GroupByWindow": _group_by_window,
    "IgnoreErrors": lambda old, new: new.ignore_errors(name=old._name),
    "Options": lambda old, new: new.with_options(old.options(), old._name),
    "PaddedBatch": lambda old, new: _with_old_shapes(old, new).padded_batch(
        old._batch_size, old._padded_shapes, old._padding_values, old._drop_remainder, old._name
    ),
    "ParallelBatch": lambda old, new: new.batch(
        old._batch_size, old._drop_remainder, old._num_parallel_calls, _deterministic(old), old._name
    ),
    "Prefetch": lambda old, new: new.prefetch(int(old._buffer_size), old._name),
    "Rebatch": lambda old, new: new.rebatch(old._batch_sizes, tf.get_static_value(old._drop_remainder), old._name),
    "Repeat": lambda old, new: new.repeat(old._count, old._name),
    "Restructured": lambda old, new: dataset_ops._RestructuredDataset(new, old.element_spec),
    "Scan": lambda old, new, f: _with_old_shapes(old, new).scan(old._initial_state, f, old._name),
    "Shard": lambda old, new: new.shard(old._num_shards, old._index, old._name),
    "Shuffle": _shuffle,
    "Skip": lambda old, new: new.skip(old._count, old._name),
    "Snapshot": _snapshot,
    "Take": lambda old, new: new.take(old._count, old._name),
    "Unbatch": lambda old, new: type(old)(new, old._name),
    "Unique": lambda old, new: new.unique(old._name),
    "Window": lambda old, new: _with_old_shapes(old, new).window(
        old._size, old._shift, old._stride, old._drop_remainder, old._name
    ),
    "Zip": lambda old, *new: Dataset.zip(nest.pack_sequence_as(old._datasets, new), name=old._name),
}

"""Reads the user's example inputs, and takes a call's arguments apart into flat tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.engine.sandbox import Arrays, as_array
from tfrewrite.report.errors import Error, gist

_BATCHES_TAKEN = 2


def example_calls(inputs: Any) -> list[tuple[Any, ...]]:
    """`inputs` as tuples of positional arguments: one, or a few from a dataset."""
    if inputs is None:
        return []
    if isinstance(inputs, tf.data.Dataset):
        try:
            calls = [batch if isinstance(batch, tuple) else (batch,) for batch in inputs.take(_BATCHES_TAKEN)]
        except tf.errors.OpError as error:
            raise Error(f"`inputs` is a dataset that can't be read: {gist(error)}") from error
        if not calls:
            raise Error("`inputs` is an empty dataset.")
        return calls
    if isinstance(inputs, tuple) or (isinstance(inputs, list) and inputs and all(map(_is_array_like, inputs))):
        return [tuple(inputs)]
    return [(_as_array(inputs) if isinstance(inputs, list) else inputs,)]


class Arguments:
    """Nested arguments in which tensors, arrays and specs are inputs, and everything else is fixed."""

    def __init__(self, structure: Any) -> None:
        try:
            self._structure = tf.nest.map_structure(_as_tensor, structure)
        except TypeError as error:  # Such as a dict whose keys can't be sorted.
            raise Error(f"The arguments can't be taken apart into tensors: {gist(error)}") from None
        self._leaves = tf.nest.flatten(self._structure, expand_composites=True)
        self.inputs = [leaf for leaf in self._leaves if _is_input(leaf)]

    @property
    def specs(self) -> list[tf.TensorSpec]:
        return [tf.TensorSpec(leaf.shape, leaf.dtype) for leaf in self.inputs]

    @property
    def key(self) -> Any:
        """Equal for calls that trace alike."""
        fixed = [(leaf.dtype, str(leaf.shape)) if _is_input(leaf) else _identity(leaf) for leaf in self._leaves]
        return repr(
            tf.nest.map_structure(lambda leaf: type(leaf).__name__ * (not _is_input(leaf)), self._structure)
        ), *fixed

    def filled(self, tensors: Sequence[tf.Tensor]) -> Any:
        remaining = iter(tensors)
        leaves = [next(remaining) if _is_input(leaf) else leaf for leaf in self._leaves]
        return tf.nest.pack_sequence_as(self._structure, leaves, expand_composites=True)

    def fitted(self, structure: Any) -> list[tf.Tensor]:
        """The inputs of a call that fits these specs, as tensors. Raises `TypeError` or `ValueError` for any other."""
        tf.nest.assert_same_structure(self._structure, structure, expand_composites=True)
        tensors = []
        for own, leaf in zip(self._leaves, tf.nest.flatten(structure, expand_composites=True)):
            if _is_input(own):
                tensors.append(tf.identity(tf.convert_to_tensor(leaf, own.dtype)))
                tensors[-1].set_shape(own.shape)  # After `ensure_shape`, XLA would get the size of a mask wrong.
            elif _identity(own) != _identity(leaf):
                raise ValueError("an argument that is not a tensor differs")
        return tensors


def as_sample(example: Any, specs: Sequence[tf.TensorSpec]) -> Arrays | None:
    """The example's arrays, in the dtypes of `specs`. None if it holds specs and no values."""
    leaves = Arguments(example).inputs
    if len(leaves) != len(specs):
        leaves = tf.nest.flatten(example, expand_composites=True)  # Python numbers may stand for tensors.
    if len(leaves) != len(specs):
        raise Error(f"`inputs` holds {len(leaves)} tensors, but the subject takes {len(specs)}.")
    arrays = [_fitted(leaf, spec, position) for position, (leaf, spec) in enumerate(zip(leaves, specs))]
    return None if any(array is None for array in arrays) else [array for array in arrays if array is not None]


def as_samples(examples: Sequence[Any], specs: Sequence[tf.TensorSpec]) -> list[Arrays]:
    return [sample for example in examples if (sample := as_sample(example, specs)) is not None]


def at_shapes_of(signature: Any, example: Any) -> Any:
    """The signature with its open dimensions closed as in the example, for a target that needs static shapes."""
    arguments = Arguments(signature)
    given = as_sample(example, arguments.specs) or Arguments(example).inputs
    closed = [
        tf.TensorSpec(x.shape, spec.dtype, getattr(spec, "name", None)) for x, spec in zip(given, arguments.inputs)
    ]
    return arguments.filled(closed)


def at_batch_size(signature: Any, examples: Sequence[Any], size: int) -> tuple[Any, list[Any]]:
    """Closes each first dimension that is open. The examples' rows are cut or repeated to fit."""
    arguments = Arguments(signature)
    batched = [bool(spec.shape.rank) and spec.shape[0] is None for spec in arguments.inputs]
    closed = [
        tf.TensorSpec([size, *spec.shape[1:]], spec.dtype, spec.name) if is_open else spec
        for spec, is_open in zip(arguments.inputs, batched)
    ]
    fitted = [
        [np.resize(x, (size, *x.shape[1:])) if is_open else x for x, is_open in zip(sample, batched)]
        for sample in as_samples(examples, arguments.specs)
    ]
    return arguments.filled(closed), [arguments.filled(sample) for sample in fitted]


def _fitted(leaf: Any, spec: tf.TensorSpec, position: int) -> np.ndarray | None:
    given = leaf if isinstance(leaf, tf.TensorSpec) else _converted(leaf)
    if not spec.shape.is_compatible_with(given.shape):
        raise Error(f"Example input {position} has the shape {given.shape}, but the subject takes {spec.shape}.")
    if isinstance(given, tf.TensorSpec):
        return None
    if given.dtype == tf.variant:
        raise Error(f"Example input {position} is a dataset or a list of tensors, not an array. Batch it first.")
    array = as_array(given)
    if given.dtype == spec.dtype:
        return array
    if tf.string not in (given.dtype, spec.dtype) and not given.dtype.is_complex:
        cast = array.astype(spec.dtype.as_numpy_dtype)
        if spec.dtype.is_floating or np.array_equal(cast, array):
            return cast
    raise Error(f"Example input {position} has the dtype {given.dtype.name}, but the subject takes {spec.dtype.name}.")


def _converted(value: Any) -> tf.Tensor:
    try:
        return tf.convert_to_tensor(value)
    except (ValueError, TypeError, NotImplementedError, tf.errors.OpError) as error:
        raise Error(f"An example input is not a tensor: {gist(error)}") from None


def _as_array(values: list[Any]) -> np.ndarray:
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise Error(
            "`inputs` is a list that is not one array: its rows must have equal lengths. Give several arguments as a "
            f"tuple, and rows of different lengths as a tf.RaggedTensor. ({gist(error)})"
        ) from None


def _as_tensor(leaf: Any) -> Any:
    is_array = isinstance(leaf, np.ndarray | np.generic) or hasattr(leaf, "to_numpy")
    return _converted(np.asarray(leaf)) if is_array else leaf


def _is_input(leaf: Any) -> bool:
    return isinstance(leaf, tf.Tensor | tf.TensorSpec) and leaf.dtype != tf.resource


def _is_array_like(value: Any) -> bool:
    return hasattr(value, "shape")


def _identity(leaf: Any) -> Any:
    return (type(leaf), leaf) if isinstance(leaf, str | bytes | int | float | type(None)) else id(leaf)


def leaf_names(structure: Any, default: str) -> list[str]:
    """Distinct names for the tensors and specs of a structure: a spec's own, else its keys, else a numbered default."""
    names: list[str] = []
    for path, leaf in _tf.flatten_with_paths(structure, expand_composites=True):
        if _is_input(leaf):
            keys = [key for key in path if isinstance(key, str)]
            own = leaf.name if isinstance(leaf, tf.TensorSpec) else None
            name = own or "_".join(keys) or f"{default}_{len(names)}"
            names.append(name if name not in names else f"{name}_{len(names)}")
    return names

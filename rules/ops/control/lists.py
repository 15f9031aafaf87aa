"""TensorLists, which recurrent layers, `map_fn` and `TensorArray` are made of, held as dense tensors."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node, Sample, lowering
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops.control._dense_lists import Dense, alike, encoded, kept_rows, picked, scattered
from tfrewrite_rules.ops.control._list_journals import Journal, journalled


def _uses_lists(node: Node) -> bool:
    return "TensorList" in node.type or any(_uses_lists(inner) for body in node.bodies for inner in body.nodes)


@lowering(
    when=_uses_lists,
    inline=journalled,
    targets="tflite",
    samples=[Sample(lambda x: tf.scan(lambda a, row: tf.tanh(a + row), x), normal(4, 3), shapes=[[None, None]])],
)
def lists_as_tensors(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Holds TensorLists as dense tensors, so that recurrent layers and loops take any batch size and length."""
    if "TensorList" not in node.type and not any(isinstance(value, Dense | Journal) for value in inputs):
        return None
    if node.type in ("Identity", "IdentityN", "StopGradient"):
        return inputs
    if node.type not in _OPS:
        raise Decline(f"it doesn't cover {node.type} on a TensorList")
    dtype = node.attrs.get("element_dtype")
    if dtype in (tf.string, tf.variant, tf.resource):
        raise Decline(f"it covers lists of numbers, not of {'strings' if dtype == tf.string else 'handles'}")
    result = _OPS[node.type](node, *inputs)
    return result if isinstance(result, list) else [result]


def _reserve(node: Node, element_shape: tf.Tensor, count: Any) -> Dense:
    known = element_shape.shape.rank == 1
    unwritten = encoded(tf.cast(element_shape, tf.int32)) if known else tf.zeros([1], tf.int32)
    return Dense(tf.zeros([count + 1, 1], node.attrs["element_dtype"]), tf.tile(unwritten[None], [count + 1, 1]))


def _from_tensor(node: Node, tensor: tf.Tensor, *_: tf.Tensor) -> Dense:
    shape = tf.shape(tensor)
    rows = tf.reshape(tensor, [shape[0], tf.reduce_prod(shape[1:])])
    held = Dense(tf.pad(rows, [[1, 0], [0, 0]]), tf.tile(encoded(shape[1:])[None], [shape[0] + 1, 1]))
    held.unstacked = tensor
    return held


def _set_item(node: Node, held: Dense | Journal, index: tf.Tensor, item: tf.Tensor) -> Dense | Journal:
    if isinstance(held, Journal):
        return held.written(index, item)
    shape = encoded(tf.shape(item))
    return Dense(_with_row(held.values, index + 1, tf.reshape(item, [-1])), _with_row(held.shapes, index + 1, shape))


def _get_item(node: Node, held: Dense, index: tf.Tensor, element_shape: tf.Tensor) -> tf.Tensor:
    if held.unstacked is not None:
        return tf.gather(held.unstacked, index)
    own = tf.gather(held.shapes, index + 1)
    sizes = _sizes(tf.where(own > 0, own, _common(held)), node.outputs[-1].shape, element_shape)
    return tf.reshape(_columns(tf.gather(held.values, [index + 1]), tf.reduce_prod(sizes)), sizes)


def _stack(node: Node, held: Dense, element_shape: tf.Tensor) -> tf.Tensor:
    sizes = _sizes(_common(held), node.outputs[0].shape[1:], element_shape)
    count = node.outputs[0].shape[0] if node.outputs[0].shape.rank else None
    rows = _columns(held.values[1:], tf.reduce_prod(sizes))
    return tf.reshape(rows, tf.concat([[held.length if count is None else count], sizes], 0))


def _gather(node: Node, held: Dense, indices: tf.Tensor, element_shape: tf.Tensor) -> tf.Tensor:
    return _stack(node, picked(held, tf.pad(indices + 1, [[1, 0]])), element_shape)


def _scatter_into(node: Node, held: Dense, tensor: tf.Tensor, indices: tf.Tensor) -> Dense:
    return scattered(held, _from_tensor(node, tensor), indices)


def _scatter(node: Node, tensor: tf.Tensor, indices: tf.Tensor, element_shape: tf.Tensor, count: Any = 0) -> Dense:
    return _scatter_into(node, _reserve(node, element_shape, tf.maximum(count, 0)), tensor, indices)


def _concat(node: Node, held: Dense, element_shape: tf.Tensor | None = None, *_: tf.Tensor) -> list[tf.Tensor]:
    sizes = _sizes(_common(held), tf.TensorShape([None]).concatenate(node.outputs[0].shape[1:]), None)
    own = _columns(held.shapes[1:], 2)[:, 1]
    lengths = tf.where(own > 0, own - 1, sizes[0])
    width, inner = tf.reduce_prod(sizes), tf.reduce_prod(sizes[1:])
    filled = tf.reshape(tf.range(width)[None] < (lengths * inner)[:, None], [-1])
    flat = tf.gather(tf.reshape(_columns(held.values[1:], width), [-1]), tf.reshape(tf.where(filled), [-1]))
    return [tf.reshape(flat, tf.concat([[tf.reduce_sum(lengths)], sizes[1:]], 0)), tf.cast(lengths, tf.int64)]


def _split(node: Node, tensor: tf.Tensor, element_shape: tf.Tensor, lengths: tf.Tensor) -> Dense:
    lengths, (total, *inner) = tf.cast(lengths, tf.int32), dims(tensor)
    steps = tf.range(tf.maximum(tf.reduce_max(lengths), 1))[None]
    sources = tf.where(steps < lengths[:, None], tf.cumsum(lengths, exclusive=True)[:, None] + steps, total)
    values, shapes = _from_tensor(node, tf.gather(tf.pad(tensor, [[0, 1]] + [[0, 0]] * len(inner)), sources))
    return Dense(values, tf.concat([shapes[:, :1], tf.pad(lengths + 1, [[1, 0]])[:, None], shapes[:, 2:]], 1))


def _pop_back(node: Node, held: Dense, element_shape: tf.Tensor) -> list[Any]:
    last = _get_item(node, held, held.length - 1, element_shape)
    return [Dense(held.values[:-1], held.shapes[:-1]), last]


def _add(node: Node, *lists: Dense) -> Dense:
    values, shapes = (alike(matrices) for matrices in zip(*lists))
    return Dense(tf.add_n(values), tf.reduce_max(shapes, 0))


def _element_shape(node: Node, held: Dense) -> tf.Tensor:
    return tf.cast(_sizes(_common(held), tf.TensorShape(None), None), node.attrs["shape_type"])


_OPS: dict[str, Callable[..., Any]] = {
    "TensorListReserve": _reserve,
    "EmptyTensorList": lambda node, element_shape, limit: _reserve(node, element_shape, 0),
    "TensorListFromTensor": _from_tensor,
    "TensorListSetItem": _set_item,
    "TensorListPushBack": lambda node, held, item: _set_item(node, held, held.length, item),
    "TensorListGetItem": _get_item,
    "TensorListPopBack": _pop_back,
    "TensorListStack": _stack,
    "TensorListGather": _gather,
    "TensorListScatter": _scatter,
    "TensorListScatterV2": _scatter,
    "TensorListScatterIntoExistingList": _scatter_into,
    "TensorListConcat": _concat,
    "TensorListConcatV2": _concat,
    "TensorListSplit": _split,
    "TensorListResize": lambda node, held, size: picked(held, kept_rows(held.length + 1, size + 1)),
    "TensorListLength": lambda node, held: held.length,
    "TensorListElementShape": _element_shape,
    "ZerosLike": lambda node, held: Dense(tf.zeros_like(held.values), held.shapes),
    "AddN": _add,
}


def _common(held: Dense) -> tf.Tensor:
    return tf.reduce_max(held.shapes, 0)


def _sizes(coded: tf.Tensor, static: tf.TensorShape, requested: tf.Tensor | None) -> tf.Tensor:
    """An element's shape, built so that the converter still knows the sizes that the graph knew."""
    if static.is_fully_defined():
        return tf.constant(static.as_list(), tf.int32)
    if static.rank is None:
        return tf.maximum(coded[1 : coded[0]] - 1, 0)
    stored = tf.maximum(tf.pad(coded, [[0, static.rank]]) - 1, 0)
    sizes = [stored[axis + 1] if size is None else size for axis, size in enumerate(static)]
    if requested is not None and requested.shape == [static.rank] and tf.get_static_value(requested) is None:
        sizes = [size if isinstance(size, int) else tf.maximum(size, requested[i]) for i, size in enumerate(sizes)]
    return tf.stack(sizes)


def _columns(matrix: tf.Tensor, width: Any) -> tf.Tensor:
    """Cuts or pads on the right."""
    return tf.pad(matrix, [[0, 0], [0, tf.maximum(width - tf.shape(matrix)[1], 0)]])[:, :width]


def _with_row(matrix: tf.Tensor, index: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    height, width, size = tf.shape(matrix)[0], tf.shape(matrix)[1], tf.shape(row)[0]
    wider = tf.maximum(width, size)
    matrix = tf.pad(matrix, [[0, tf.maximum(index - height, 0)], [0, wider - width]])
    return tf.concat([matrix[:index], tf.pad(row, [[0, wider - size]])[None], matrix[index + 1 :]], 0)

"""Patterns of ops that the TFLite converter replaces with something simpler, and not the same."""

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Node, Value
from tfrewrite.targets.tflite.faults._surroundings import is_constant, is_zero, producer, static_value

_SUMS = ("Add", "AddV2")
_LIMITS_OF_ACTIVATIONS = (-1, 0, 1, 6)
_QUOTIENTS = ("RealDiv", "Div", "TruncateDiv")
# L2_NORMALIZATION divides by at least the root of the first. The converter takes any epsilon below the second for it.
_KERNELS_EPSILON, _LARGEST_DROPPED_EPSILON = 1.001e-12, 1e-3


def _product_with_zeros(node: Node) -> str | None:
    product = node.outputs[0]
    if product.shape.is_fully_defined() or not any(map(is_zero, node.inputs)):
        return None
    users = product.tensor.consumers()
    dropped = users and all(_adds_to_its_like(op, product.tensor) for op in users)
    return None if dropped else "becomes an empty tensor, where one factor is zero and the other has a dynamic shape"


def _adds_to_its_like(op: tf.Operation, term: tf.Tensor) -> bool:
    others = [x for x in op.inputs if x is not term]
    return op.type in _SUMS and len(others) == 1 and str(others[0].shape) == str(term.shape)


def _after_a_dynamic_tile(node: Node) -> str | None:
    for tile in filter(None, (producer(value, "Tile", through=("Neg",)) for value in node.inputs)):
        shape, multiples = tile.inputs[0].shape, static_value(tile.inputs[1])
        if shape.rank and multiples is not None and any(n is None and m != 1 for n, m in zip(shape, multiples)):
            return "loses the tf.tile before it, which repeats a dynamic dimension"
    return None


def _false_l2_normalization(node: Node) -> str | None:
    x, scale = node.inputs
    root = producer(scale, "Sqrt", "Rsqrt", "Pow", through=("Reciprocal",))
    if root is None or x.dtype != tf.float32:
        return None
    squares, epsilon = _without_epsilon(root.inputs[0])
    total = producer(squares, "Sum")
    if total is None or not producer(total.inputs[0], "Square") or epsilon >= _LARGEST_DROPPED_EPSILON:
        return None
    if epsilon > _KERNELS_EPSILON and _sums_the_last_axis(total):
        return "becomes an L2 normalization, which has an epsilon of its own"
    return None if _sums_other_axes_of_one(total) else "becomes an L2 normalization along the last axis alone"


def _without_epsilon(value: Value) -> tuple[Value, float]:
    guard = producer(value, *_SUMS, "Maximum")
    for squares, epsilon in (guard.inputs, guard.inputs[::-1]) if guard else ():
        if (known := static_value(epsilon)) is not None and known.size == 1:
            return squares, abs(known.item())
    return value, 0.0


def _summed_axes(total: Node) -> set[int]:
    """Empty where they are not known, in which case the converter doesn't fuse."""
    rank, axes = total.inputs[0].shape.rank, static_value(total.inputs[1])
    return set() if not rank or axes is None else {int(axis) % rank for axis in axes.flat}


def _sums_the_last_axis(total: Node) -> bool:
    axes = _summed_axes(total)
    return bool(axes) and max(axes) == total.inputs[0].shape.rank - 1


def _sums_other_axes_of_one(total: Node) -> bool:
    """Whether the sum is that of each row, in the row's place; or one that the converter doesn't take for it."""
    shape, axes = total.inputs[0].shape, _summed_axes(total)
    if not _sums_the_last_axis(total) or all(size == 1 for size in shape[:-1]):
        return True
    return total.attrs["keep_dims"] if len(axes) == 1 else len(axes) < shape.rank


def _negative_one_hot(node: Node) -> str | None:
    one_hot = producer(node.inputs[0], "OneHot")
    if one_hot is None or not node.inputs[0].dtype.is_integer or node.outputs[0].dtype != tf.float32:
        return None
    negative = any(known is not None and known < 0 for known in map(static_value, one_hot.inputs[2:]))
    return "takes the negative value of the one_hot before it for an unsigned one" if negative else None


def _one_hot_lookup(node: Node) -> str | None:
    one_hot, weights = producer(node.inputs[0], "OneHot"), node.inputs[1]
    if one_hot is None or any(value is True for value in node.attrs.values()) or one_hot.attrs["axis"] != -1:
        return None
    indices, _, on, off = one_hot.inputs
    plain = (indices.dtype, on.dtype, weights.shape.rank) == (tf.int32, tf.float32, 2)
    literal = all(value.node and value.node.type == "Const" for value in (on, off))
    if not (plain and literal and (static_value(on), static_value(off)) == (1, 0) and is_constant(weights)):
        return None
    in_range = is_constant(indices) or producer(indices, "ArgMax", "ArgMin", "FloorMod", through=("Cast",))
    return None if in_range else "becomes a lookup, which fails for an index that one_hot makes zeros of, such as -1"


def _false_dilation(node: Node) -> str | None:
    """The converter makes SpaceToBatchND and a convolution into a dilated one, with SAME padding or none."""
    blocks, kernel = producer(node.inputs[0], "SpaceToBatchND"), node.inputs[1].shape
    if blocks is None or not kernel.is_fully_defined() or node.attrs["padding"] != "VALID":
        return None
    rates, paddings = map(static_value, blocks.inputs[1:])
    if rates is None or paddings is None or len(rates) != 2:
        return None
    before, same = paddings[:, 0], (np.array(kernel[:2]) - 1) * rates // 2
    usual = not before.any() or np.array_equal(before, same)
    return None if usual else "becomes a dilated convolution with other padding than the space_to_batch before it"


def _slice_past_the_end(node: Node) -> str | None:
    shape, (begin, end, strides) = node.inputs[0].shape, map(static_value, node.inputs[1:])
    masked = any(value for name, value in node.attrs.items() if name.endswith("_mask"))
    if masked or shape.is_fully_defined() or begin is None or end is None or strides is None:
        return None
    plain = len(begin) == shape.rank and (strides == 1).all() and (begin >= 0).all() and (end >= begin).all()
    return "becomes a slice that fails where a dynamic dimension is shorter than its end" if plain else None


def _activation_of_a_product(node: Node) -> str | None:
    """The converter fuses it into a dense layer, and makes that a BATCH_MATMUL, which has no activation."""
    for x, limit in (node.inputs, node.inputs[::-1]) if len(node.inputs) == 2 else [(node.inputs[0], None)]:
        product = producer(x, "MatMul", "BatchMatMulV2", through=("Reshape", "Squeeze", "ExpandDims"))
        if product is None or x.dtype != tf.float32 or product.attrs.get("transpose_b") or product.attrs.get("adj_y"):
            continue
        known = 0 if limit is None else static_value(limit)
        clips = known is not None and np.isin(known, _LIMITS_OF_ACTIVATIONS).all()
        if clips and product.inputs[1].shape.rank == 2 and not is_constant(product.inputs[1]):
            return "is dropped after a product of two matrices, unless the second is constant"
    return None


FAULTS = {
    **dict.fromkeys(("Relu", "Relu6", "Maximum", "Minimum"), _activation_of_a_product),
    **dict.fromkeys((*_SUMS, "BiasAdd", "Sub"), _after_a_dynamic_tile),
    **dict.fromkeys(_QUOTIENTS, (_after_a_dynamic_tile, _false_l2_normalization)),
    "Mul": (_after_a_dynamic_tile, _false_l2_normalization, _product_with_zeros),
    "Cast": _negative_one_hot,
    **dict.fromkeys(("MatMul", "BatchMatMulV2"), _one_hot_lookup),
    **dict.fromkeys(("Conv2D", "DepthwiseConv2dNative"), _false_dilation),
    "StridedSlice": _slice_past_the_end,
}

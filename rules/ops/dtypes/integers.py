"""Integer and boolean dtypes that a TFLite kernel lacks. Every result is exact, overflow included."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, emit
from tfrewrite_rules._casts import gather_as_cast
from tfrewrite_rules._samples import integers
from tfrewrite_rules._shapes import dims

_WIDER = {**dict.fromkeys([tf.bool, tf.int8, tf.uint8, tf.int16, tf.uint16], tf.int32), tf.uint32: tf.int64}
_WIDENED_OPS = """
    Add AddV2 AddN BiasAdd Sub Mul Div TruncateDiv FloorDiv FloorMod Mod TruncateMod Pow Neg Abs Sign Square
    SquaredDifference Relu Relu6 Maximum Minimum ClipByValue Equal NotEqual Less LessEqual Greater GreaterEqual
    Sum Prod Mean Max Min ArgMax ArgMin Cumsum Cumprod TopKV2 MatMul BatchMatMulV2 BatchMatMulV3 Unique
    Select SelectV2 ConcatV2 Pack Unpack Split SplitV Slice StridedSlice Pad PadV2 MirrorPad Tile Transpose ReverseV2
    ReverseSequence GatherV2 GatherNd ScatterNd BroadcastTo Fill ZerosLike OnesLike OneHot Range Where Shape
    Reshape Squeeze ExpandDims SpaceToDepth DepthToSpace SpaceToBatchND BatchToSpaceND MatrixDiagV3 MatrixSetDiagV3
    UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd SegmentSum
""".split()  # noqa: SIM905
_LARGE = np.array([2**63 - 1, -(2**63), 2**53 + 1, -(10**15) - 7, 41, 0])
_DIVISORS = np.array([3, 7, -2, 10**9 + 7, -(2**62), 5])
# The largest float32 below 2**63.
_LARGEST_QUOTIENT = 2.0**63 - 2.0**39
_TERMS_AT_ONCE = 16


@tfrewrite.rule(
    _WIDENED_OPS,
    targets="tflite",
    samples=[Sample(lambda x: x * x - x, integers(0, 256, 8).astype("uint8"), shapes=[[None]])],
)
def integers_widened(*inputs: Any, node: Node) -> list[tf.Tensor]:
    """Computes on booleans and narrow integers as int32 or int64, and casts back, which wraps as they do."""
    dtypes = {name: value for name, value in node.attrs.items() if isinstance(value, tf.DType)}
    # A mean's sum must not wrap.
    wider = {name: tf.int64 if node.type == "Mean" else _WIDER[old] for name, old in dtypes.items() if old in _WIDER}
    if not wider:
        raise tfrewrite.Decline("its dtypes are not narrow integers")
    new_dtype = {dtypes[name]: new for name, new in wider.items()}
    flat = tf.nest.flatten(inputs)
    condition = flat[:1] if node.type.startswith("Select") else []
    widened = [tf.cast(x, new_dtype.get(x.dtype, x.dtype)) for x in flat[len(condition) :]]
    if node.type == "GatherV2":
        return [
            tf.cast(
                gather_as_cast(widened[0], widened[1], widened[2], batch_dims=node.attrs["batch_dims"]),
                node.outputs[0].dtype,
            )
        ]
    return [tf.cast(new, old.dtype) for new, old in zip(emit(node, condition + widened, **wider), node.outputs)]


@tfrewrite.rule("Abs", targets="tflite", samples=[Sample(tf.abs, _LARGE)])
def integer_abs(x: tf.Tensor) -> tf.Tensor:
    """Takes the larger of an int64 and its negative."""
    _require(x, tf.int64)
    return tf.where(x < 0, 0 - x, x)


@tfrewrite.rule(["Maximum", "Minimum"], targets="tflite", samples=[Sample(lambda x: tf.clip_by_value(x, 0, 6), _LARGE)])
def int64_limit_via_select(x: tf.Tensor, y: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Compares and selects, where the converter would turn a limit on int64 into a ReLU."""
    _require(x, tf.int64)
    if not any(known is not None and np.isin(known, (-1, 0, 1, 6)).all() for known in map(tf.get_static_value, (x, y))):
        raise tfrewrite.Decline("neither operand is a limit of a ReLU")
    return tf.where(x > y if node.type == "Maximum" else x < y, x, y)


@tfrewrite.rule("Sign", targets="tflite", samples=[Sample(tf.sign, _LARGE)])
def integer_sign(x: tf.Tensor) -> tf.Tensor:
    """Compares an int64 with zero."""
    _require(x, tf.int64)
    return tf.cast(x > 0, x.dtype) - tf.cast(x < 0, x.dtype)


@tfrewrite.rule(
    ["FloorDiv", "Div", "TruncateDiv"], targets="tflite", samples=[Sample(tf.math.floordiv, _LARGE, _DIVISORS)]
)
def int64_long_division(x: tf.Tensor, y: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Divides int64 exactly: each float32 division of the remainder gives about 22 more bits of the quotient."""
    _require(x, tf.int64)
    divisor = tf.cast(y, tf.float32)
    quotient, rest = tf.zeros([], x.dtype), x
    for _ in range(3):
        estimate = tf.clip_by_value(tf.cast(rest, tf.float32) / divisor, -_LARGEST_QUOTIENT, _LARGEST_QUOTIENT)
        quotient += tf.cast(estimate, x.dtype)
        rest = x - quotient * y
    remainder = tf.math.floormod(rest, y)
    quotient += tf.cast(tf.round((tf.cast(rest, tf.float32) - tf.cast(remainder, tf.float32)) / divisor), x.dtype)
    if node.type == "FloorDiv":
        return quotient
    return quotient + tf.cast(tf.not_equal(remainder, 0) & (quotient < 0), x.dtype)


@tfrewrite.rule(
    "Pow",
    targets="tflite",
    samples=[
        Sample(tf.pow, _DIVISORS, np.array([39, 0, 63, 2, 1, 1000])),
        Sample(lambda x: x**11, integers(-99, 99, 8)),
    ],
)
def int64_power_by_squaring(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Raises an int64 or int32 to a power by repeated squaring, in a loop unless the exponent is one constant."""
    _require(x, tf.int32, tf.int64)
    exponent = tf.get_static_value(y)
    if exponent is not None and not np.ndim(exponent) and exponent > 0:
        power = x
        for bit in bin(exponent)[3:]:
            power = power * power * x if bit == "1" else power * power
        return power

    def step(result: tf.Tensor, square: tf.Tensor, rest: tf.Tensor, bit: tf.Tensor) -> tuple[tf.Tensor, ...]:
        is_set = tf.not_equal(tf.math.floormod(rest, bit + bit), 0)
        return tf.where(is_set, result * square, result), square * square, tf.where(is_set, rest - bit, rest), bit + bit

    start = (tf.ones_like(x + y), x, y, tf.ones([], x.dtype))
    return tf.while_loop(lambda result, square, rest, bit: tf.reduce_any(rest > 0), step, start)[0]


@tfrewrite.rule(["ArgMax", "ArgMin"], targets="tflite", samples=[Sample(tf.argmax, np.array([2**60, 2**60 + 1, 3]))])
def int64_position_of_extreme(x: tf.Tensor, axis: tf.Tensor, *, output_type: tf.DType, node: Node) -> tf.Tensor:
    """Finds the first int64 that equals the extreme."""
    _require(x, tf.int64)
    extreme = (tf.reduce_max if node.type == "ArgMax" else tf.reduce_min)(x, axis, keepdims=True)
    return tf.argmax(tf.cast(tf.equal(x, extreme), tf.int32), axis, output_type)


@tfrewrite.rule(
    ["MatMul", "BatchMatMulV2", "BatchMatMulV3"],
    targets="tflite",
    samples=[
        Sample(tf.matmul, integers(-9999, 9999, 2, 20), integers(-9999, 9999, 20, 3), shapes=[[None, 20], [20, 3]])
    ],
)
def integer_matmul(a: tf.Tensor, b: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Multiplies int32 and int64 matrices by summing products, a few terms at a time."""
    _require(a, tf.int32, tf.int64)
    dtype, attrs = node.outputs[0].dtype, node.attrs
    if attrs.get("transpose_a") or attrs.get("adj_x"):
        a = tf.linalg.matrix_transpose(a)
    if not (attrs.get("transpose_b") or attrs.get("adj_y")):
        b = tf.linalg.matrix_transpose(b)
    rows, columns, depth = tf.expand_dims(tf.cast(a, dtype), -2), tf.expand_dims(tf.cast(b, dtype), -3), dims(a)[-1]

    def terms(start: Any) -> tf.Tensor:
        chosen = tf.range(start, tf.minimum(start + _TERMS_AT_ONCE, depth))
        return tf.reduce_sum(tf.gather(rows, chosen, axis=-1) * tf.gather(columns, chosen, axis=-1), -1)

    if isinstance(depth, int) and depth <= _TERMS_AT_ONCE:
        return tf.reduce_sum(rows * columns, -1)
    start = (tf.constant(_TERMS_AT_ONCE), terms(0))
    return tf.while_loop(lambda i, _: i < depth, lambda i, total: (i + _TERMS_AT_ONCE, total + terms(i)), start)[1]


def _require(x: tf.Tensor, *dtypes: tf.DType) -> None:
    if x.dtype not in dtypes:
        raise tfrewrite.Decline(f"it covers {' and '.join(dtype.name for dtype in dtypes)}, not {x.dtype.name}")

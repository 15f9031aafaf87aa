"""Elementwise ops in the forms that TFLite's GPU delegates run."""

import functools
import math

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, emit
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules.ops.gpu._blocks import GPU, STATIC, apart, as_four, binary, chosen, expanded, sample, shaped, sizes

_UNARY = """
    Abs Cos Elu Exp Floor LeakyRelu Log LogicalNot Neg Reciprocal Relu Relu6 Rsqrt Sigmoid Sign Sin Sqrt
    Square Tanh
""".split()
_BINARY = """
    Add AddV2 Atan2 Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr Maximum Minimum
    Mul NotEqual Pow RealDiv SquaredDifference Sub
""".split()
_HALVES = np.array([[-2.5, -1.5, -0.5, 0.49999997], [0.5, 1.5, 2.7, 8388609]], "float32")
_WITH_NAN = np.array([1, np.nan, -np.inf, 0], "float32")


@tfrewrite.rule(pattern=lambda x: tf.equal(x, x), targets=GPU, samples=sample(lambda x: tf.equal(x, x), _WITH_NAN))
def gpu_is_a_number(x: tf.Tensor) -> tf.Tensor:
    """Tests for a number without comparing a tensor with itself."""
    return tf.abs(x) >= 0 if x.dtype.is_floating else tf.ones_like(x, tf.bool)


@tfrewrite.rule("IsNan", targets=GPU, samples=sample(tf.math.is_nan, _WITH_NAN))
def gpu_is_nan(x: tf.Tensor) -> tf.Tensor:
    """Negates a test for a number, in floats: in a shader, NaN need not differ from itself."""
    return tf.cast(gpu_is_a_number(x), tf.float32) < 0.5


@tfrewrite.rule(
    pattern=lambda x: tf.not_equal(x, x), targets=GPU, samples=sample(lambda x: tf.not_equal(x, x), _WITH_NAN)
)
def gpu_is_no_number(x: tf.Tensor) -> tf.Tensor:
    """Tests for NaN without comparing a tensor with itself."""
    return gpu_is_nan(x)


@tfrewrite.rule("IsFinite", targets=GPU, samples=sample(tf.math.is_finite, _WITH_NAN))
def gpu_is_finite(x: tf.Tensor) -> tf.Tensor:
    """Compares the size with the largest float."""
    return tf.abs(x) <= x.dtype.max


@tfrewrite.rule(_BINARY, targets=GPU, samples=sample(lambda x: normal(3, 1) - x, normal(2, 3, 5)))
def gpu_broadcasting(a: tf.Tensor, b: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Gives both operands four axes, with a batch of one."""
    a, b = _built_exactly(a, b), _built_exactly(b, a)
    computed = [sizes(x) for x in (a, b) if math.prod(sizes(x)) > 1 or tf.get_static_value(x) is None]
    if len(computed) == 1 or all(len(shape) == 4 and shape[0] == 1 for shape in computed):
        # The shapes are not the obstacle, so the converter has merged the operands, or fused the op with another.
        a, b = apart(a), apart(b, 1)
    return binary(lambda *operands: emit(node, operands)[0], a, b)


@tfrewrite.rule(_UNARY, targets=GPU, samples=sample(tf.tanh, normal(2, 1, 2, 3, 2)))
def gpu_unary(x: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Works on four axes, and apart from the op before, which the converter would fuse it with."""
    return shaped(emit(node, [apart(shaped(x, as_four(sizes(x))))])[0], sizes(x))


@tfrewrite.rule("Ceil", targets=STATIC, samples=sample(tf.math.ceil, _HALVES))
def gpu_ceil_via_floor(x: tf.Tensor) -> tf.Tensor:
    """Rounds the negative down."""
    return shaped(-tf.floor(-shaped(x, as_four(sizes(x)))), sizes(x))


@tfrewrite.rule(["Round", "Rint"], targets=STATIC, samples=sample(tf.round, _HALVES))
def gpu_round_via_floor(x: tf.Tensor) -> tf.Tensor:
    """Rounds down, and adds one past the half, or at the half after an odd number."""
    if not x.dtype.is_floating:
        return apart(x)
    four = shaped(x, as_four(sizes(x)))
    below = tf.floor(four)
    rest, odd = four - below, below - 2 * tf.floor(below * 0.5)
    flag = lambda condition: tf.cast(condition, x.dtype)
    return shaped(below + tf.maximum(flag(rest > 0.5), flag(rest >= 0.5) * flag(odd > 0.5)), sizes(x))


@tfrewrite.rule("BiasAdd", targets=GPU, samples=sample(tf.nn.bias_add, normal(2, 1, 2, 3, 2), normal(2)))
def gpu_bias_add(x: tf.Tensor, bias: tf.Tensor, *, data_format: str) -> tf.Tensor:
    """Adds on four axes."""
    trailing = len(sizes(x)) - 2 if data_format == "NCHW" else 0
    return binary(tf.add, x, shaped(bias, sizes(bias) + [1] * trailing))


@tfrewrite.rule(
    ["Select", "SelectV2"], targets=STATIC, samples=sample(lambda x, y: tf.where(y > 0, x, y), normal(2, 3), normal(3))
)
def gpu_select(condition: tf.Tensor, a: tf.Tensor, b: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Broadcasts the operands before it selects."""
    if node.type == "Select":
        condition = shaped(condition, sizes(condition) + [1] * (len(sizes(a)) - len(sizes(condition))))
    return chosen(condition, a, b)


@tfrewrite.rule("Cast", targets=GPU, samples=sample(lambda x: tf.cast(x > 0, tf.int32), integers(-2, 2, 6)))
def gpu_cast(x: tf.Tensor, *, DstT: tf.DType) -> tf.Tensor:
    """Goes between booleans and integers by selecting or comparing, on four axes."""
    if not {x.dtype, DstT} <= {tf.float32, tf.int32, tf.bool}:
        raise tfrewrite.Decline("the GPU delegate has only float32, int32 and bool")
    four = shaped(x, as_four(sizes(x)))
    four = apart(four) if len(sizes(x)) > 4 else four
    if (x.dtype, DstT) == (tf.bool, tf.int32):
        # The converter would merge two casts, or turn a select of 1 and 0 into one.
        return shaped(tf.cast(tf.abs(tf.cast(four, tf.float32)), DstT), sizes(x))
    return shaped(tf.not_equal(four, 0) if DstT == tf.bool else tf.cast(four, DstT), sizes(x))


@tfrewrite.rule("AddN", targets=STATIC, samples=sample(lambda x: tf.add_n([x, x * x, x]), normal(2, 3)))
def gpu_add_n(terms: list[tf.Tensor]) -> tf.Tensor:
    """Adds two at a time."""
    return functools.reduce(functools.partial(binary, tf.add), terms)


@tfrewrite.rule(
    ["BroadcastTo", "Fill"], targets=STATIC, samples=sample(lambda x: tf.broadcast_to(x, [2, 3, 4]), normal(3, 1))
)
def gpu_broadcast_via_gather(first: tf.Tensor, second: tf.Tensor, *, node: Node) -> tf.Tensor:
    """Gathers position zero again and again."""
    return expanded(second if node.type == "Fill" else first, sizes(node.outputs[0]))


@tfrewrite.rule("Identity", targets=GPU, samples=sample(lambda x: x, normal(2, 3)))
def gpu_copy(x: tf.Tensor) -> tf.Tensor:
    """Copies an input that is also an output."""
    return apart(x)


def _built_exactly(x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """The delegate rounds an integer constant to float32, so a large one is computed from its halves."""
    known = tf.get_static_value(x) if x.dtype == tf.int32 else None
    if known is None or np.array_equal(np.float32(known).astype("int64"), known):
        return x
    high, low = np.divmod(np.asarray(known), np.int32(1 << 16))
    zero = binary(tf.subtract, other, apart(other))
    return binary(tf.add, apart(apart(binary(tf.add, zero, high)) * (1 << 16)), low)

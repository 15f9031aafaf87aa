"""The ops that TFLite's converter takes as they are, and the values and shapes that each is tried on."""

import inspect
import itertools

import numpy as np
import tensorflow as tf
from builtin_sweep import Case

raw = tf.raw_ops
FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
DTYPES = (*FLOATS, *INTEGERS, "bool")
_N = 24


def values(dtype):
    """Each kind of values, as a vector."""
    if dtype == "bool":
        kinds = {"ordinary": [False, True, True, False, False]}
    elif dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        large = [high, low, high - 1, low + 1, high // 2 + 1, 3, -2, 0, 1, 100, -100, 200, 300, 46341, 2**24 + 1]
        large += [-(2**24) - 3, 2**31 + 5, -(2**31) - 7, 2**32, 2**53 + 1, -(2**53) - 3, -1]
        kinds = {"ordinary": [3, 0, -1, 1, 2, -2, 7, -7, 5, -3, 6, 4, 11, -5], "limits": large}
        kinds = {kind: [v for v in some if low <= v <= high] for kind, some in kinds.items()}
    else:
        top = float(np.finfo(dtype).max)
        ordinary = [0.5, 0.0, -0.0, 0.1, -0.1, -0.5, 1, -1, 1.5, -1.5, 2.5, -2.5, 2, -2, 3, -3, 6, -7, 0.3, 0.7, 49, 20]
        far = [1e-30, -1e-9, 1e-4, 1, -2, 0, 88.5, -104, 200, -200, 1000.5, -1e4, 1e5, 8388609, 3e9, -1e10, 1e20, -1e30]
        kinds = {
            "ordinary": [*ordinary, 0.49999997, -20],
            "far": [v for v in far if abs(v) < top],
            "limits": [top, -top, top / 2, 1, -2, 0, 0.5],
            "infinite": [np.inf, 1, -np.inf, 0, -2, 0.5, 3],
            "NaN": [np.nan, 1, 0, -2, 0.5],
        }
    return {kind: np.resize(np.array(some, dtype), _N) for kind, some in kinds.items()}


def _named(text):
    return {name: _by_position(name) for name in text.split()}


def _by_position(name):
    op = getattr(raw, name)
    parameters = list(inspect.signature(op).parameters)
    return lambda *inputs: op(**dict(zip(parameters, inputs)))


def _divisor(x, y):
    """Integer division by zero is an error, and that of the least integer by -1 ends the process."""
    if x.dtype.kind in "fb":
        return y
    return np.where((y == 0) | ((y == -1) & (x.min() == np.iinfo(x.dtype).min)), 9, y).astype(y.dtype)


def _exponent(x, y):
    return y if x.dtype.kind in "fb" else np.abs(y % 40).astype(y.dtype)


def _shift(x, y):
    return y if x.dtype.kind in "fb" else (y % (8 * x.itemsize + 3)).astype(y.dtype)


UNARY = _named("""
    Abs Ceil Cos Elu Exp Expm1 Floor Inv Invert IsFinite IsInf IsNan LeakyRelu Log Log1p LogicalNot Neg OnesLike
    Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Softplus Softsign Sqrt Square Tan Tanh ZerosLike
""") | {
    "gelu": tf.nn.gelu,
    "gelu by tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "silu": tf.nn.silu,
    "hard swish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    "steep LeakyRelu": lambda x: raw.LeakyRelu(features=x, alpha=2.5),
    "negative LeakyRelu": lambda x: raw.LeakyRelu(features=x, alpha=-0.5),
    "Bucketize": lambda x: raw.Bucketize(input=x, boundaries=[-2.0, 0.0, 0.1, 1.0, 3.0, 2.0**24]),
    "FakeQuant": lambda x: tf.quantization.fake_quant_with_min_max_args(x, -3, 5),
    "FakeQuant of 4 bits": lambda x: tf.quantization.fake_quant_with_min_max_args(x, 0, 15, 4),
}
BINARY = _named("""
    Add AddV2 Sub Mul Div RealDiv TruncateDiv FloorDiv FloorMod Mod TruncateMod Pow Maximum Minimum SquaredDifference
    Atan2 DivNoNan MulNoNan Xdivy Xlogy Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr
    BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift
""") | {"SelectV2": lambda x, y: tf.where(tf.cast(x, tf.bool), x, y)}
_SECOND_OPERAND = {
    **dict.fromkeys(["Div", "RealDiv", "TruncateDiv", "FloorDiv", "FloorMod", "Mod", "TruncateMod"], _divisor),
    **dict.fromkeys(["LeftShift", "RightShift"], _shift),
    "Pow": _exponent,
}

#: What the converter fuses or simplifies, and near misses that it must leave.
SIMPLIFIED = {
    "relu of a sum": lambda x, y: tf.nn.relu(x + y),
    "relu6 of a product": lambda x, y: tf.nn.relu6(x * y),
    "relu of a difference": lambda x, y: tf.nn.relu(x - y),
    "maximum of a sum and 0": lambda x, y: tf.maximum(x + y, 0),
    "clipped product": lambda x, y: tf.clip_by_value(x * y, -1, 1),
    "relu of a quotient": lambda x, y: tf.nn.relu(raw.Div(x=x, y=y * y + 1)),
    "relu of a squared difference": lambda x, y: tf.nn.relu6(tf.math.squared_difference(x, y)),
    "clip to 0 and 1": lambda x, y: tf.clip_by_value(x, 0, 1),
    "clip to 0 and 6": lambda x, y: tf.minimum(tf.nn.relu(x), 6),
    "crossed clip": lambda x, y: tf.maximum(tf.minimum(x, -1), 1),
    "maximum with a multiple": lambda x, y: (tf.maximum(x, x * 0.2), tf.maximum(x, x * 3), tf.maximum(x, x * -2)),
    "prelu": lambda x, y: tf.nn.relu(x) + -0.25 * tf.nn.relu(-x),
    "select of a multiple": lambda x, y: (tf.where(x > 0, x, x * 3), tf.where(x >= 0, x, tf.zeros_like(x))),
    "select of 1 and 0": lambda x, y: tf.where(x > y, tf.ones([], x.dtype), tf.zeros([], x.dtype)),
    "select of the larger": lambda x, y: (tf.where(x > y, x, y), tf.where(tf.logical_not(x < y), x, y)),
    "negated comparison": lambda x, y: (~(x < y), ~(x >= y), ~tf.equal(x, y)),
    "comparison with itself": lambda x, y: (tf.equal(x, x), tf.not_equal(x, x), x >= x),
    "product with a mask": lambda x, y: x * tf.cast(y > 0, x.dtype),
    "two sums": lambda x, y: ((x + 3) + 5, (x - 3) - 5, 3 - (5 - x), (3 - x) + 5, 3 - (x + 5), (3 - x) - 5),
    "two products": lambda x, y: ((x * 3) * 5, (x + 3) * 5, (3 - x) * 5),
    "two quotients": lambda x, y: (raw.Div(x=raw.Div(x=x, y=3), y=5), raw.Div(x=x * 3, y=2), raw.Div(x=x, y=2) * 4),
    "quotient of a quotient": lambda x, y: (3 / (5 / x), (5 / x) / 3, 3 / (x * 5), (5 / x) * 3),
    "sum around a relu": lambda x, y: (tf.nn.relu(x + 3) + 5, tf.nn.relu(x * -3) * 5, tf.nn.relu(3 - x) - 5),
    "negations": lambda x, y: (tf.negative(-x), x - (-y), -x + y, 0 - x, -(x - y)),
    "difference with itself": lambda x, y: (x - x, (x + y) - y),
    "neutral broadcast": lambda x, y: (x + np.zeros((2, 1, 1), int), x * np.ones((2, 1, 1), int), x * 0),
    "powers": lambda x, y: (x**2, x**3, x**1, x**0),
    "roots": lambda x, y: (x**0.5, x**-0.5, x**-1.0, x**-2.0),
    "over a root": lambda x, y: (y / tf.sqrt(x), 1 / tf.sqrt(x)),
    "root of a square": lambda x, y: (tf.sqrt(x * x), tf.square(tf.sqrt(x))),
    "log and exp": lambda x, y: (tf.math.log(1 + x), tf.exp(x) - 1, tf.math.log(tf.exp(x))),
    "abs": lambda x, y: (tf.abs(-x), tf.abs(tf.abs(x)), tf.maximum(x, -x)),
    "broadcast operand": lambda x, y: tf.broadcast_to(x, [2, _N, _N]) - y,
}

_IMAGE, _ROWS, _CUBE = (2, 5, 6, 4), (4, 6), (2, 3, 4)


def _i(*numbers):
    return np.array(numbers, "int32")


def _weights(x, *shape):
    return tf.constant(np.random.default_rng(0).integers(-2, 3, shape).astype(x.dtype.as_numpy_dtype))


def _reductions(reduce):
    return {
        f"{reduce.__name__} {name}": entry
        for name, entry in {
            "of rows": (lambda x, axis: reduce(x, axis), _ROWS, _i(-1)),
            "of columns": (lambda x, axis: reduce(x, axis, True), _ROWS, _i(0)),
            "of all": (reduce, _ROWS),
            "of an image": (lambda x, axis: reduce(x, axis, True), _IMAGE, _i(1, 2)),
            "of axes apart": (reduce, _CUBE, _i(2, 0)),
            "of no axis": (reduce, _ROWS, _i()),
        }.items()
    }


def _resizes(op):
    return {
        f"{op.__name__} {name} to {size}": (
            lambda x, size, more=more: op(images=x, size=size, **more),
            _IMAGE,
            _i(*size),
        )
        for name, more in {
            "plain": {},
            "by corners": {"align_corners": True},
            "by centres": {"half_pixel_centers": True},
        }.items()
        for size in [(10, 12), (3, 11), (1, 1)]
    }


def _segments(op):
    return {
        op.__name__: (lambda x, ids: op(x, ids, 5), _ROWS, _i(3, 0, 3, 1)),
        f"{op.__name__} with a dropped id": (lambda x, ids: op(x, ids, 3), _ROWS, _i(2, -1, 2, 0)),
        f"{op.__name__} with ids of rank 2": (lambda x, ids: op(x, ids, 3), _CUBE, _i([0, 1, 2], [2, 2, 0])),
    }


def _merged(tables):
    return {name: entry for table in tables for name, entry in table.items()}


_REDUCE = (tf.reduce_sum, tf.reduce_mean, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_all, tf.reduce_any)
_SEGMENT = [getattr(tf.math, f"unsorted_segment_{name}") for name in ("sum", "prod", "max", "min")]

#: A function and its operands: shapes, for data of the dtype; then arrays, each tried as a constant and as an input.
REDUCTIONS = _merged(map(_reductions, _REDUCE)) | {
    "ArgMax": (lambda x, axis: tf.argmax(x, axis), _ROWS, np.int32(-1)),
    "ArgMin": (lambda x, axis: tf.argmin(x, axis, tf.int32), _ROWS, np.int32(1)),
    "ArgMax of columns": (lambda x: (tf.argmax(x, 0), tf.argmin(x, 0)), _ROWS),
    "ArgMax of long rows": (lambda x: (tf.argmax(x, 1), tf.argmin(x, 1)), (2, 70)),
    "Cumsum": (lambda x, axis: tf.cumsum(x, axis), _ROWS, np.int32(-1)),
    "Cumsum backwards": (lambda x: tf.cumsum(x, 0, exclusive=True, reverse=True), _ROWS),
    "TopKV2": (lambda x, k: tuple(tf.math.top_k(x, k)), (2, 30), np.int32(9)),
    "TopKV2 of all": (lambda x: tuple(tf.math.top_k(x, 6)), _ROWS),
    "TopKV2 of none": (lambda x: tuple(tf.math.top_k(x, 0)), _ROWS),
    "Softmax": (tf.nn.softmax, _ROWS),
    "LogSoftmax": (tf.nn.log_softmax, _ROWS),
}
ARRAYS = _merged([*map(_segments, _SEGMENT), *map(_resizes, [raw.ResizeBilinear, raw.ResizeNearestNeighbor])]) | {
    "sort": (lambda x: (tf.sort(x), tf.argsort(x, stable=True)), _ROWS),
    "AddN": (lambda *x: tf.add_n(x), _ROWS, _ROWS, _ROWS),
    "BiasAdd": (tf.nn.bias_add, _CUBE, (4,)),
    "BiasAdd on the second axis": (lambda x: tf.nn.bias_add(x, _weights(x, 5), "NCHW"), _IMAGE),
    "MatMul": (tf.matmul, _ROWS, (6, 3)),
    "MatMul transposed": (lambda x, y: tf.matmul(x, y, True, True), _ROWS, (3, 4)),
    "dense": (lambda x: tf.nn.relu(tf.matmul(x, _weights(x, 6, 3)) + _weights(x, 3)), _ROWS),
    "dense, scaled": (lambda x: (tf.matmul(x + 1, _weights(x, 4, 3)) * _weights(x, 3, 1)) - 2, _CUBE),
    "dense, from a constant": (lambda x: _weights(x, 3) - tf.matmul(x, _weights(x, 6, 3)), _ROWS),
    "BatchMatMulV2": (tf.matmul, _CUBE, (2, 4, 5)),
    "BatchMatMulV2 broadcast": (lambda x, y: tf.matmul(x, y, adjoint_b=True), (2, 1, 3, 4), (5, 2, 4)),
    "Einsum": (lambda x, y: tf.einsum("bij,bkj->bki", x, y), _CUBE, (2, 5, 4)),
    "Conv2D": (lambda x: tf.nn.relu6(tf.nn.conv2d(x, _weights(x, 2, 3, 4, 3), 2, "SAME") + 1), _IMAGE),
    "Conv2D dilated": (lambda x: tf.nn.conv2d(x, _weights(x, 2, 2, 4, 3), 1, "SAME", dilations=2), _IMAGE),
    "Conv2D padded": (lambda x: tf.nn.conv2d(x, _weights(x, 2, 2, 4, 3), 1, [[0, 0], [1, 2], [0, 1], [0, 0]]), _IMAGE),
    "Conv2D in groups": (lambda x: tf.nn.conv2d(x, _weights(x, 2, 2, 2, 6), 1, "VALID"), _IMAGE),
    "Conv2D with a computed kernel": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), _IMAGE, (3, 3, 4, 2)),
    "Conv2D, scaled by place": (
        lambda x: tf.nn.conv2d(x, _weights(x, 1, 1, 4, 6), 1, "SAME") * _weights(x, 6, 1),
        _IMAGE,
    ),
    "depthwise": (lambda x: tf.nn.depthwise_conv2d(x, _weights(x, 3, 2, 4, 2), [1, 2, 2, 1], "SAME"), _IMAGE),
    "depthwise dilated": (
        lambda x: tf.nn.depthwise_conv2d(x, _weights(x, 2, 2, 4, 1), [1] * 4, "SAME", dilations=[2, 2]),
        _IMAGE,
    ),
    "Conv2DBackpropInput": (
        lambda x: tf.nn.conv2d_transpose(x, _weights(x, 3, 3, 2, 4), [tf.shape(x)[0], 9, 12, 2], 2),
        _IMAGE,
    ),
    "Conv3D": (lambda x: tf.nn.conv3d(x, _weights(x, 2, 2, 2, 2, 3), [1, 2, 1, 2, 1], "SAME"), (2, 3, 4, 3, 2)),
    "MaxPool": (lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), _IMAGE),
    "MaxPool of one": (lambda x: tf.nn.max_pool2d(x, 1, 2, "VALID"), _IMAGE),
    "AvgPool": (lambda x: tf.nn.avg_pool2d(x, (2, 3), (2, 1), "SAME"), _IMAGE),
    "LRN": (lambda x: tf.nn.lrn(x, 1, 2.0, 0.5, 0.75), _IMAGE),
    "cross-entropy": (lambda x, y: tf.nn.sparse_softmax_cross_entropy_with_logits(y, x), _ROWS, _i(0, 5, 2, 2)),
    "FusedBatchNormV3": (
        lambda x: tf.compat.v1.nn.fused_batch_norm(x, *[[1.0, 2, 3, 4]] * 4, is_training=False)[0],
        _IMAGE,
    ),
    "Unique": (lambda x: tuple(tf.unique(x)), (40,)),
    "Where": (tf.where, _ROWS),
    "boolean_mask": (lambda x, mask: tf.boolean_mask(x, mask), _ROWS, np.array([True, False, True, True])),
    "Select by rows": (
        lambda x, y, c: raw.Select(condition=c, x=x, y=y),
        _ROWS,
        _ROWS,
        np.array([True, False, False, True]),
    ),
    "SelectV2 by a scalar": (lambda x, y, c: tf.where(c, x, y), _ROWS, (6,), np.array(False)),
    "SelectV2 by one value": (lambda x, y, c: tf.where(c, x, y), (), (), np.array([[True]])),
    "OneHot": (lambda on, off, i: tf.one_hot(i, 4, on, off, 0), (), (), _i(0, 3, -1, 4, 2)),
    "OneHot of the values": (lambda x: tf.one_hot(x, 6), _ROWS),
    "GatherV2": (lambda x, i: tf.gather(x, i, axis=-1), _ROWS, _i([5, 0], [0, 2])),
    "GatherV2 of rows": (tf.gather, _ROWS, np.array([0, 0], "int64")),
    "GatherV2 of nothing": (tf.gather, _ROWS, _i()),
    "GatherV2 by batch": (lambda x, i: tf.gather(x, i, axis=2, batch_dims=1), _CUBE, _i([3, 0], [1, 1])),
    "GatherV2 by the values": (lambda x: tf.gather(np.arange(8, dtype="float32"), tf.abs(x) % 8), _ROWS),
    "GatherNd": (tf.gather_nd, _CUBE, _i([0, 2], [0, 0])),
    "GatherNd of nothing": (tf.gather_nd, _CUBE, np.zeros((0, 2), "int32")),
    "ScatterNd": (lambda x, i: tf.scatter_nd(i, x, [5, 6]), _ROWS, _i([4], [0], [4], [1])),
    "ScatterNd by int64": (lambda x, i: tf.scatter_nd(i, x, [5, 6]), _ROWS, np.array([[4], [0], [2], [1]])),
    "SparseToDense": (
        lambda x, d, i: raw.SparseToDense(sparse_indices=i, output_shape=[3, 4], sparse_values=x, default_value=d),
        (3,),
        (),
        _i([0, 1], [1, 0], [2, 3]),
    ),
    "ConcatV2": (lambda x, y: (tf.concat([x, y], 0), tf.concat([x, y, x], -1)), _ROWS, _ROWS),
    "Pack": (lambda x, y: (tf.stack([x, y], -1), tf.stack([x, y])), _ROWS, _ROWS),
    "Unpack": (lambda x: tf.unstack(x, 3, -2), _CUBE),
    "Split": (lambda x: tf.split(x, 2, -1), _ROWS),
    "SplitV": (lambda x, sizes: tf.split(x, sizes, 1, 3), _ROWS, _i(2, -1, 0)),
    "Slice": (tf.slice, _CUBE, _i(0, 1, 1), _i(-1, 2, -1)),
    "Slice by int64": (tf.slice, _ROWS, np.array([0, 6]), np.array([-1, 0])),
    "StridedSlice": (tf.strided_slice, _ROWS, _i(0, -1), _i(99, -99), _i(2, -2)),
    "StridedSlice with masks": (
        lambda x: (x[..., None, ::-1], x[:, -1], x[None, :, 1:, ..., -3], x[::-1, 2:0:-1]),
        _CUBE,
    ),
    "StridedSlice of nothing": (lambda x: (x[:, 4:2], x[9:]), _ROWS),
    "StridedSlice by int64": (tf.strided_slice, _ROWS, np.array([0, 1]), np.array([2**63 - 1, 2**32 + 2])),
    "Pad": (tf.pad, _ROWS, _i([1, 0], [2, 3])),
    "PadV2": (
        lambda x, c, widths: tf.pad(x, widths, constant_values=c),
        _IMAGE,
        (),
        _i([0, 0], [1, 0], [2, 3], [0, 0]),
    ),
    "MirrorPad": (
        lambda x, widths: (tf.pad(x, widths, "REFLECT"), tf.pad(x, widths, "SYMMETRIC")),
        _ROWS,
        _i([0, 0], [5, 2]),
    ),
    "Tile": (tf.tile, _ROWS, _i(2, 3)),
    "Tile to nothing": (tf.tile, _ROWS, _i(2, 0)),
    "BroadcastTo": (lambda x: tf.broadcast_to(x[:, None], [tf.shape(x)[0], 3, 6]), _ROWS),
    "BroadcastTo a given shape": (tf.broadcast_to, (4, 1), _i(2, 4, 3)),
    "BroadcastArgs": (lambda x, y: tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y)), _ROWS, (3, 1, 1)),
    "Fill": (lambda x, shape: tf.fill(shape, x), (), _i(2, 3)),
    "Transpose": (tf.transpose, _CUBE, _i(2, 0, 1)),
    "Reshape": (lambda x: (tf.reshape(x, [-1, 3]), tf.squeeze(x[:, None], 1), tf.expand_dims(x, -1)), _ROWS),
    "Squeeze": (tf.squeeze, (4, 1, 6)),
    "Shape": (lambda x: (tf.shape(x), tf.size(x), tf.rank(x), tf.shape(x, tf.int64)), _ROWS),
    "ReverseV2": (tf.reverse, _CUBE, _i(-1)),
    "ReverseV2 of two axes": (tf.reverse, _CUBE, _i(1, 0)),
    "ReverseSequence": (lambda x, n: tf.reverse_sequence(x, n, 1, 0), _ROWS, _i(0, 6, 1, 3)),
    "Roll": (lambda x: tf.roll(x, [-7, 2], [1, 0]), _ROWS),
    "MatrixDiag": (tf.linalg.diag, _ROWS),
    "MatrixSetDiag": (tf.linalg.set_diag, _CUBE, (2, 3)),
    "MatrixBandPart": (lambda x: tf.linalg.band_part(x, 1, 0), _CUBE),
    "SpaceToDepth": (lambda x: tf.nn.space_to_depth(x, 2), (2, 4, 6, 3)),
    "DepthToSpace": (lambda x: tf.nn.depth_to_space(x, 2), _IMAGE),
    "SpaceToBatchND": (lambda x, widths: tf.space_to_batch(x, [2, 3], widths), _IMAGE, _i([1, 0], [1, 2])),
    "BatchToSpaceND": (lambda x, crops: tf.batch_to_space(x, [2], crops), _CUBE, _i([1, 2])),
    "Bitcast": (lambda x: tf.bitcast(x, tf.uint8), _ROWS),
    "Range": (lambda x: raw.Range(start=x, limit=x + 7, delta=2), ()),
    "Range downwards": (lambda x: raw.Range(start=x + 7, limit=x, delta=-3), ()),
    "Range by tenths": (lambda x: raw.Range(start=x, limit=x + 300, delta=0.1), ()),
    "linspace": (lambda x, n: tf.linspace(x, x + 3, n), (), np.int32(7)),
    "ComplexAbs": (lambda x: [part(tf.signal.rfft(x)) for part in (tf.abs, tf.math.real)], (2, 8)),
}


def _squares(x, axis=-1, keepdims=True):
    return tf.reduce_sum(tf.square(x), axis, keepdims)


def _conv(x, size=3, stride=1, padding="VALID"):
    return tf.nn.conv2d(x, _weights(x, size, size, 4, 6), stride, padding)


def _dense(x, units=4):
    return tf.matmul(x, _weights(x, x.shape[-1], units))


def _padded(x, *widths):
    return tf.pad(x, [[0, 0], widths, widths, [0, 0]])


_SQUARE = (4, 4)
#: Near misses of the converter's patterns of several ops, in the same form.
FUSIONS = {
    "l2_normalize": (lambda x: (tf.math.l2_normalize(x, -1), tf.math.l2_normalize(x, 0)), _ROWS),
    "l2_normalize of all": (tf.math.l2_normalize, _CUBE),
    "l2_normalize of a vector": (tf.math.l2_normalize, (6,)),
    "l2_normalize of two axes": (lambda x: tf.math.l2_normalize(x, [1, 2]), _CUBE),
    "l2_normalize of small rows": (lambda x: tf.math.l2_normalize(x * 1e-4, -1, epsilon=1e-4), _ROWS),
    "l2_normalize of tiny rows": (lambda x: tf.math.l2_normalize(x * 1e-8, -1), _ROWS),
    "over the norm": (lambda x: x * tf.math.rsqrt(_squares(x)), _ROWS),
    "over the whole norm": (lambda x: x / tf.sqrt(_squares(x, None, False)), _ROWS),
    "over tf.norm": (lambda x: x / tf.norm(x), _ROWS),
    "over the norms as a row": (lambda x: x / tf.sqrt(_squares(x, 1, False)), _SQUARE),
    "over the norm and a margin": (lambda x: (x / 99) / tf.sqrt(_squares(x / 99) + 5e-4), _ROWS),
    "over the norm with a floor": (lambda x: (lambda y: y / tf.sqrt(tf.maximum(_squares(y), 5e-4)))(x / 9999), _ROWS),
    "softmax by hand": (lambda x: (lambda e: e / tf.reduce_sum(e, -1, True))(tf.exp(x)), _ROWS),
    "softmax of columns": (lambda x: tf.nn.softmax(x - tf.reduce_max(x, 0, True)), _ROWS),
    "log of softmax": (lambda x: tf.math.log(tf.nn.softmax(x / 9)), _ROWS),
    "argmax of softmax": (lambda x: tf.argmax(tf.nn.softmax(x / 9), 0), _ROWS),
    "argmax of relu": (lambda x: tf.argmax(tf.nn.relu(x - 5), -1), _ROWS),
    "sum over a count": (lambda x: (tf.reduce_sum(x, 1) / 6, tf.reduce_sum(x, 0) * 0.25), _ROWS),
    "leaky by a maximum": (lambda x: [tf.maximum(x * c, x) for c in (0.2, -0.5, 3.0, np.float32([[[0.1]]]))], _ROWS),
    "leaky by a select": (lambda x: raw.Select(condition=x >= 0, x=x, y=x * np.float32([3, 3, 3, 3, 3, 2])), _ROWS),
    "relu by a larger zero": (lambda x: tf.maximum(x, tf.zeros([2, 1, 1], x.dtype)), _ROWS),
    "relu6 by a larger six": (lambda x: tf.minimum(tf.nn.relu(x), tf.fill([2, 1, 1], tf.cast(6, x.dtype))), _ROWS),
    "clip by larger limits": (lambda x: tf.minimum(tf.maximum(x, -tf.ones(6, x.dtype)), tf.ones(6, x.dtype)), (4, 1)),
    "sigmoid by larger ones": (lambda x: tf.ones(6) / (tf.exp(-x) + 1), (4, 1)),
    "relu nearly": (lambda x: (tf.maximum(x, 1e-7) * 1e7, tf.clip_by_value(x, 1e-7, 1 - 1e-7) * 1e7), _ROWS),
    "prelu": (lambda x: tf.nn.relu(x) + tf.nn.relu(-x) * _weights(x, 6), _ROWS),
    "prelu of a larger slope": (lambda x: tf.nn.relu(x) + tf.nn.relu(-x) * _weights(x, 6), (4, 1)),
    "times larger ones": (lambda x: (x * tf.ones([4, 6], x.dtype), x + tf.zeros([4, 6], x.dtype)), _ROWS),
    "over larger ones": (lambda x: (x / tf.ones([4, 6]), x - tf.zeros([4, 6]), tf.zeros([4, 6]) - x), _ROWS),
    "times larger zeros": (lambda x: x * tf.zeros([4, 6], x.dtype), _ROWS),
    "times a row of zeros": (lambda x: x * tf.zeros([6], x.dtype) + x, _ROWS),
    "times a zero weight": (lambda x: x + tf.tanh(x) * (tf.constant(1.0) - 1.0), _ROWS),
    "zero over": (lambda x: 0 / (x * x + 1), _ROWS),
    "power by larger ones": (lambda x: (x ** tf.ones([2, 1, 1]), x ** tf.fill([2, 1, 1], 2.0)), _ROWS),
    "powers of a norm": (lambda x: (x * _squares(x, None) ** -0.5, -x / _squares(-x, None) ** 0.5), _ROWS),
    "times one over the norm": (lambda x: x * (1 / tf.sqrt(_squares(x, None))), _ROWS),
    "tile, negated": (lambda x: 3 + -tf.tile(x, [2, 1]), _ROWS),
    "tile, then a bias": (lambda x: tf.nn.bias_add(tf.tile(x, [2, 1]), _weights(x, 6)), _ROWS),
    "repeat of the batch": (lambda x: tf.repeat(x, 2, 0) * 3, _ROWS),
    "dense, times zeros": (lambda x: _dense(x) * tf.zeros(4) + _weights(x, 4), _ROWS),
    "zeros, then a sum": (lambda x, y: (x * 0 + y, y - x * 0), _ROWS, _ROWS),
    "first of a selection": (lambda x: tf.boolean_mask(x, x > 0)[1:9], (12,)),
    "power of zero": (lambda x: (x**0, 1**x), _ROWS),
    "dense of zeros": (lambda x: tf.matmul(x, tf.zeros([6, 3], x.dtype)), _ROWS),
    "zeros_like": (lambda x, y: (tf.zeros_like(x) + y, tf.ones_like(x) * y, tf.zeros_like(x) * y), _ROWS, (6,)),
    "and with constants": (
        lambda x: [op(x > 0, c) for op in (tf.logical_and, tf.logical_or) for c in (True, False)],
        _ROWS,
    ),
    "select by a constant": (lambda x, y: (tf.where(True, x, y), tf.where([[False]], x, y)), (4, 1), _ROWS),
    "select of the same": (lambda x, y: tf.where(y > 0, x, x), (4, 1), _ROWS),
    "select by a broadcast": (lambda x, y: tf.where(tf.broadcast_to(y > 0, [2, 4, 6]), x, -x), _ROWS, (6,)),
    "tile as a broadcast": (lambda x, y: tf.tile(x, [1, 6]) + y, (4, 1), _ROWS),
    "tile of the batch": (lambda x: tf.tile(x, [2, 1]) + 1, _ROWS),
    "tile by a row": (lambda x: tf.tile(x[:1], [4, 1]) * x[0], _ROWS),
    "broadcast by a shape": (lambda x, y: tf.broadcast_to(y, tf.shape(x)) * 2, _ROWS, (6,)),
    "broadcast beside a row": (lambda x, y: tf.broadcast_to(y, tf.shape(x)) + x[:1], _ROWS, (6,)),
    "fill beside a row": (lambda x, y: tf.fill(tf.shape(x), y) - x[:1], _ROWS, ()),
    "equal to a range": (lambda x: tf.equal(x, tf.constant(np.arange(5), x.dtype)), (4, 1)),
    "equal to a range as a column": (lambda x: tf.equal(x, tf.constant(np.arange(4)[:, None], x.dtype)), (4, 1)),
    "one-hot, then dense": (lambda x: _dense(tf.one_hot(x, 6)), (9,)),
    "one-hot of rows, then dense": (lambda x: _dense(tf.one_hot(x, 6)), _ROWS),
    "one-hot of rows, then tensordot": (
        lambda x: tf.tensordot(tf.one_hot(x, 6), np.eye(6, 3, dtype="float32"), 1),
        _ROWS,
    ),
    "one-hot, then a cast": (lambda x: tf.cast(tf.one_hot(x, 6, -3, 200), tf.float32), (9,)),
    "gather in order": (lambda x: (tf.gather_nd(x, [[0], [1]]), tf.gather(x, [0, 1, 2], axis=1)), _ROWS),
    "gather of all in order": (lambda x: tf.gather_nd(x, [[0], [1], [2], [3]]), _ROWS),
    "scatter in order": (lambda x: tf.scatter_nd([[0], [1], [2], [3]], x, [5, 6]), _ROWS),
    "slice past the end": (lambda x: (x[0:9, 1:9], x[0:2, 0:6], x[1:3]), _ROWS),
    "slice past the end of the batch": (lambda x: x[0:3], (4,)),
    "stack of the first three": (lambda x: (tf.stack([x[0], x[1], x[2]]), tf.stack([x[0], x[1], x[2], x[3]])), (5,)),
    "stack of an unstack": (
        lambda x: (tf.stack(tf.unstack(x, axis=1), 0), tf.stack(tf.unstack(x, axis=1)[::-1], 1)),
        _SQUARE,
    ),
    "concat of a split": (lambda x: tf.concat(tf.split(x, 2, 1), 0), _ROWS),
    "reduction of one": (lambda x: (tf.reduce_sum(x, 0, True), tf.reduce_max(x, 1), tf.cumsum(x, 1, True)), (4, 1)),
    "reduction, reshaped": (lambda x: tf.reshape(tf.reduce_sum(x, 1), [1, -1]), _SQUARE),
    "reshapes of two": (lambda x, y: tf.reshape(x, [-1, 1]) - tf.reshape(y, [1, -1]), (4,), (4,)),
    "reshape to a column": (lambda x, y: x - tf.reshape(y, [4, 1]), _SQUARE, (4,)),
    "reshape, then a row": (lambda x: tf.reshape(x, [-1, 3]) - _weights(x, 3), _ROWS),
    "transposes": (lambda x: tf.transpose(tf.transpose(x, [1, 2, 0]), [0, 2, 1]), _CUBE),
    "transposes around a reshape": (lambda x: tf.transpose(tf.reshape(tf.transpose(x, [0, 2, 1]), [4, 4])), (1, 4, 4)),
    "transposed product": (lambda x, y: tf.transpose(tf.matmul(x, y, transpose_b=True), [0, 2, 1]), _CUBE, (2, 5, 4)),
    "product of transposes": (
        lambda x, y: tf.matmul(tf.transpose(x, [1, 0, 2]), tf.transpose(y, [1, 2, 0])),
        _CUBE,
        _CUBE,
    ),
    "reshapes around a product": (
        lambda x, y: tf.reshape(tf.matmul(tf.reshape(x, [-1, 4]), y), [3, -1, 5]),
        _CUBE,
        (4, 5),
    ),
    "transposed, then a column": (lambda x: tf.transpose(x, [0, 2, 1]) + _weights(x, 4, 1), (2, 4, 4)),
    "transposed, from a constant": (lambda x: 1 - tf.transpose(x), _ROWS),
    "dense, then a column": (lambda x: (_dense(x) + _weights(x, 4, 1), _dense(x * 2) * _weights(x, 4, 1)), (2, 4, 6)),
    "dense, then a larger constant": (lambda x: _dense(x) + _weights(x, 1, 1, 1, 4), _ROWS),
    "dense, times a larger constant": (lambda x: _dense(x) * _weights(x, 1, 1, 1, 4), _ROWS),
    "dense of one, then a row": (lambda x: (_dense(x, 1) + _weights(x, 5), _dense(-x, 1) * _weights(x, 5)), _ROWS),
    "dense after a constant": (lambda x: (_dense(3 - x), _dense(x - 3), _dense(3 / (x * x + 1)), _dense(x / 3)), _ROWS),
    "dense after a row": (lambda x: (_dense(x * _weights(x, 6)), _dense(x + _weights(x, 6))), _ROWS),
    "dense after a broadcast": (lambda x: (_dense(x * _weights(x, 6)), _dense(x + _weights(x, 6))), (4, 1)),
    "dense, relu, scaled": (lambda x: (tf.nn.relu(_dense(x)) * -2 + 1, tf.nn.relu6(_dense(-x) + 1) * 2), _ROWS),
    "dense, under a constant": (lambda x: 3 / (_dense(x) + 0.37), _ROWS),
    "conv after a constant": (
        lambda x: (_conv(x + 3, padding="SAME"), _conv(3 - x), _conv(x * 3, padding="SAME")),
        _IMAGE,
    ),
    "conv, from a constant": (lambda x: (3 - _conv(x), 3 / (_conv(-x) + 0.37), tf.nn.relu(_conv(x, 2)) * -2), _IMAGE),
    "conv, then a column": (lambda x: _conv(x, 1) + _weights(x, 6, 1), _IMAGE),
    "conv, transposed, then a row": (lambda x: tf.transpose(_conv(x, 1), [0, 3, 1, 2]) + _weights(x, 6), _IMAGE),
    "conv after padding": (
        lambda x: [_conv(_padded(x, *w), 3, 2) for w in [(1, 1), (0, 1), (1, 0), (1, 2)]],
        (2, 6, 6, 4),
    ),
    "conv after padding of odd sizes": (
        lambda x: [_conv(_padded(x, *w), k, 2) for w, k in [((1, 1), 2), ((2, 2), 4), ((0, 1), 2)]],
        (2, 7, 7, 4),
    ),
    "conv after wide padding": (
        lambda x: [_conv(_padded(x, *w), k, 3) for w, k in [((1, 1), 3), ((2, 2), 5), ((3, 3), 7)]],
        (2, 9, 9, 4),
    ),
    "depthwise after padding": (
        lambda x: tf.nn.depthwise_conv2d(_padded(x, 1, 1), _weights(x, 3, 3, 4, 1), [1, 2, 2, 1], "VALID"),
        (2, 6, 6, 4),
    ),
    "pools after padding": (
        lambda x: [pool(_padded(x - 9, 1, 1), 3, 1, "VALID") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)],
        _IMAGE,
    ),
    "relu around a pool": (
        lambda x: (tf.nn.relu6(tf.nn.avg_pool2d(x, 2, 2, "SAME")), tf.nn.relu(tf.nn.max_pool2d(x, 1, 1, "SAME"))),
        _IMAGE,
    ),
    "relu of a concat": (lambda x: tf.nn.relu(tf.concat([x, -x], 1)), _ROWS),
    "atrous conv": (lambda x: tf.nn.atrous_conv2d(x, _weights(x, 2, 3, 4, 2), 2, "SAME"), _IMAGE),
    "conv between blocks": (
        lambda x: tf.batch_to_space(_conv(tf.space_to_batch(x, [2, 2], [[3, 1], [0, 4]])), [2, 2], [[0, 0], [0, 0]]),
        (2, 6, 6, 4),
    ),
    "floored quotients": (
        lambda x: (x * 41 // 41, x * 2001 // 2001, x // 0.25, x // np.full(6, 0.3, "float32")),
        _ROWS,
    ),
    "cast through a narrower dtype": (
        lambda x: [tf.cast(tf.cast(tf.abs(x), via), tf.float32) for via in ("int32", "uint8", "int64", "bool")],
        _ROWS,
    ),
    "cast through a float": (lambda x: [tf.cast(tf.cast(x, via), tf.int64) for via in ("float32", "float64")], _ROWS),
    "group norm": (lambda x, y: tf.math.divide_no_nan(x, y), (2, 3, 3, 2, 2), (2, 1, 1, 2, 1)),
}


def unary_cases(op, function, dtype, defined=lambda x: x):
    kinds = {kind: defined(x) for kind, x in values(dtype).items()}
    samples = [(kind, [x.reshape(-1, 4)]) for kind, x in kinds.items()]
    rows = samples[0][1][0]
    yield Case(op, dtype, "static", function, [rows.shape], samples)
    yield Case(op, dtype, "dynamic", function, [[None, 4]], [*samples, ("ordinary", [rows[:1]]), ("empty", [rows[:0]])])


def binary_cases(op, function, dtype, constants=True):
    second = _SECOND_OPERAND.get(op, lambda x, y: y)
    pairs = {kind: (x[:, None], second(x, x)[None]) for kind, x in values(dtype).items()}
    crossed = [(kind, list(pair)) for kind, pair in pairs.items()]
    full = [(kind, [np.array(x) for x in np.broadcast_arrays(*pair)]) for kind, pair in pairs.items()]
    x, y = full[0][1]
    uneven = [[x[:1], y], [x, y[:1]], [x[:1], y[:, :1]], [x[:1, :1], y], [x[:1], y[:1]]]
    empty = [[x[:0], y[:0]], [x[:0], y[:1]], [x[:1], y[:0]]]
    resized = [*(("ordinary", pair) for pair in uneven), *(("empty", pair) for pair in empty)]
    yield Case(op, dtype, "static", function, [x.shape] * 2, full)
    yield Case(op, dtype, "broadcast", function, [(_N, 1), (1, _N)], crossed)
    yield Case(op, dtype, "dynamic", function, [[None, None]] * 2, full + crossed + resized)
    rows = [("ordinary", [x, y[0]]), ("ordinary", [x[:1], y[0]]), ("empty", [x[:0], y[0]])]
    yield Case(op, dtype, "batch and row", function, [[None, _N], [_N]], rows)
    if not constants:
        return
    lefts = [(kind, [pair[0]]) for kind, pair in pairs.items()]
    rights = [(kind, [pair[1].T]) for kind, pair in pairs.items()]
    scalars = np.array([0.1, 49, -2, 0, 1] if dtype in FLOATS else [7, -2, 0, 1]).astype(dtype)
    for form, shape in (("static", (_N, 1)), ("dynamic", (None, 1))):
        limits = values(dtype).get("limits", x[:, 0]) if dtype not in FLOATS else x[:, 0]
        after = [*second(limits, scalars), second(limits, limits)]
        if op in ("Div", "RealDiv", "TruncateDiv", "Xdivy", "Xlogy"):  # The converter would fold an infinity.
            after = [np.where(c == 0, 9, c).astype(dtype) for c in after]
        yield Case(
            op,
            dtype,
            f"{form}, then constants",
            lambda x, after=after: [function(x, tf.constant(c)) for c in after],
            [shape],
            lefts,
        )
        before = [*scalars, x[:, 0]]
        yield Case(
            op,
            dtype,
            f"constants, then {form}",
            lambda y, before=before: [function(tf.constant(c), y) for c in before],
            [shape],
            rights,
        )


def high_rank_cases(op, function, dtype):
    """Above rank 4, the converter broadcasts the operands of some ops itself."""
    x, random = values(dtype)["ordinary"], np.random.default_rng(0)
    y = _SECOND_OPERAND.get(op, lambda x, y: y)(x, x)
    for form, (first, second) in {
        "rank 5": [(2, 3, 2, 2, 3), (2, 1, 1, 2, 1)],
        "rank 5 alike": [(2, 3, 2, 2, 3)] * 2,
        "rank 5 and a row": [(2, 3, 2, 2, 3), (3,)],
        "a scalar and rank 5": [(), (2, 3, 2, 2, 3)],
        "rank 6": [(2, 1, 2, 1, 3, 1), (2, 3, 1, 2, 1, 2)],
    }.items():
        pair = [np.asarray(random.choice(x, first)), np.asarray(random.choice(y, second))]
        yield Case(op, dtype, f"static {form}", function, [first, second], [("ordinary", pair)])
        shapes = [(None, *shape[1:]) if len(shape) > 4 else shape for shape in (first, second)]
        cut = [[z, z[:1]] if z.ndim > 4 else [z] for z in pair]
        samples = [("ordinary", list(pair)) for pair in itertools.product(*cut)]
        yield Case(op, dtype, f"dynamic {form}", function, shapes, samples)


def cast_cases(source):
    for result in DTYPES:

        def defined(x, result=result):
            """A float that the integer dtype can't hold has no defined result."""
            if source not in FLOATS or result not in INTEGERS:
                return x
            limits, wide = np.iinfo(result), x.astype("float64")
            return np.where((wide > limits.min - 1) & (wide < limits.max + 1), x, 1).astype(source)

        yield from unary_cases(f"Cast to {result}", lambda x, result=result: tf.cast(x, result), source, defined)


def array_cases(op, entry, dtype):
    function, *operands = entry
    shapes = [operand for operand in operands if isinstance(operand, tuple)]
    given = [np.asarray(operand) for operand in operands[len(shapes) :]]
    random = np.random.default_rng(0)
    kinds = values(dtype)
    if dtype in FLOATS:  # A sum of very uneven floats depends on its order.
        kinds = {kind: kinds[kind] for kind in ("ordinary", "infinite")}
    samples = [(kind, [np.asarray(random.choice(x, shape)) for shape in shapes]) for kind, x in kinds.items()]
    data = samples[0][1]
    batched = [bool(shape) and shape[0] == shapes[0][0] and len(shape) == len(shapes[0]) for shape in shapes]
    resized = [
        (kind, [x[:size] if is_batched else x for x, is_batched in zip(data, batched)])
        for kind, size in (("ordinary", 1), ("empty", 0))
    ]
    dynamic = [(None, *shape[1:]) if is_batched else shape for shape, is_batched in zip(shapes, batched)]

    def with_constants(*data):
        return function(*data, *map(tf.constant, given))

    yield Case(op, dtype, "static", with_constants, shapes, samples)
    if any(batched):
        samples = samples + resized
        yield Case(op, dtype, "dynamic", with_constants, dynamic, samples)
    if given:
        with_given = [(kind, [*data, *given]) for kind, data in samples]
        yield Case(op, dtype, "run-time operands", function, [*dynamic, *(x.shape for x in given)], with_given)


FAMILIES = {
    "unary": lambda dtype: (unary_cases(op, function, dtype) for op, function in UNARY.items()),
    "binary": lambda dtype: (binary_cases(op, function, dtype) for op, function in BINARY.items()),
    "high ranks": lambda dtype: (high_rank_cases(op, function, dtype) for op, function in BINARY.items()),
    "simplified": lambda dtype: (binary_cases(op, function, dtype, False) for op, function in SIMPLIFIED.items()),
    "casts": lambda dtype: [cast_cases(dtype)],
    "reductions": lambda dtype: (array_cases(op, entry, dtype) for op, entry in REDUCTIONS.items()),
    "fusions": lambda dtype: (array_cases(op, entry, dtype) for op, entry in FUSIONS.items()),
    "arrays": lambda dtype: (array_cases(op, entry, dtype) for op, entry in ARRAYS.items()),
}


def cases(family, dtype):
    return list(itertools.chain.from_iterable(FAMILIES[family](dtype)))

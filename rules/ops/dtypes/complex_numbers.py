"""Complex arithmetic and Fourier transforms for a target that has next to none: each value is a pair of reals."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node, Sample, emit, lowering, note
from tfrewrite_rules import _complex as cx
from tfrewrite_rules import _fourier
from tfrewrite_rules._complex import Pair
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import unstacked

# Linear over the reals in their complex inputs, so they apply to each part alone.
_LINEAR = frozenset(
    """
    Add AddN AddV2 BatchToSpaceND BiasAdd BroadcastTo ConcatV2 Cumsum DepthToSpace Diag DiagPart DynamicStitch
    EnsureShape ExpandDims Fill Gather GatherNd GatherV2 Identity IdentityN MatrixBandPart MatrixDiag MatrixDiagPart
    MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 Mean
    MirrorPad Neg OneHot Pack Pad PadV2 Reshape Reverse ReverseSequence ReverseV2 Roll ScatterNd SegmentMean SegmentSum
    Select SelectV2 Slice Snapshot SpaceToBatchND SpaceToDepth Split SplitV Squeeze StopGradient StridedSlice
    StridedSliceGrad Sub Sum TensorScatterAdd TensorScatterSub TensorScatterUpdate Tile Transpose Unpack
    UnsortedSegmentSum ZerosLike Shape ShapeN Size Rank
    """.split()
)
_TRANSFORM = re.compile(r"(?P<inverse>I)?(?P<real>R)?FFT((?P<rank>\d)D)?")


def _one(z: Pair) -> Pair:
    return cx.of_real(tf.ones_like(z.re))


def _zero_where(condition: tf.Tensor, z: Pair) -> Pair:
    return z.each(lambda part: tf.where(condition, tf.zeros([], part.dtype), part))


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Complex": cx.of_parts,
    "Real": lambda z: z.re,
    "Imag": lambda z: z.im,
    "Conj": cx.conjugate,
    "ComplexAbs": cx.magnitude,
    "Angle": cx.angle,
    "Sign": cx.sign,
    "OnesLike": _one,
    "Equal": cx.equal,
    "NotEqual": lambda a, b: ~cx.equal(a, b),
    "Mul": cx.product,
    "MulNoNan": lambda a, b: _zero_where(cx.is_zero(b), cx.product(a, b)),
    "Square": lambda z: cx.product(z, z),
    "SquaredDifference": lambda a, b: cx.of_real(tf.square(a.re - b.re) + tf.square(a.im - b.im)),
    "Div": cx.quotient,
    "RealDiv": cx.quotient,
    "DivNoNan": lambda a, b: _zero_where(cx.is_zero(b), cx.quotient(a, b)),
    "Reciprocal": lambda z: cx.quotient(_one(z), z),
    "Inv": lambda z: cx.quotient(_one(z), z),
    "Sqrt": cx.sqrt,
    "Rsqrt": lambda z: cx.quotient(_one(z), cx.sqrt(z)),
    "Exp": cx.exp,
    "Expm1": cx.expm1,
    "Log": cx.log,
    "Log1p": cx.log1p,
    "Pow": cx.power,
    "Cosh": cx.cosh,
    "Sinh": cx.sinh,
    "Tanh": cx.tanh,
    "Sigmoid": cx.sigmoid,
    "Cos": lambda z: cx.conjugate(cx.cosh(cx.swapped(z))),
    "Sin": lambda z: cx.swapped(cx.sinh(cx.swapped(z))),
    "Tan": lambda z: cx.swapped(cx.tanh(cx.swapped(z))),
}


def _real_op(node: Node, inputs: list[Any]) -> list[tf.Tensor]:
    """The same op, for real numbers."""
    dtypes = {
        name: [dtype.real_dtype for dtype in value] if isinstance(value, list) else value.real_dtype
        for name, value in node.attrs.items()
        if isinstance(value[0] if isinstance(value, list) and value else value, tf.DType)
    }
    return emit(node, inputs, **dtypes)


def _linear(node: Node, *inputs: Any) -> list[Any]:
    parts = [_real_op(node, [getattr(x, part) if isinstance(x, Pair) else x for x in inputs]) for part in ("re", "im")]
    return [Pair(re, im) if value.dtype.is_complex else re for value, re, im in zip(node.outputs, *parts)]


def _matrix_product(node: Node, *factors: Pair) -> list[Any]:
    if len(factors) == 1:
        return _linear(node, *factors)
    a, b = (cx.conjugate(z) if node.attrs.get(adjoint) else z for z, adjoint in zip(factors, ("adj_x", "adj_y")))
    return [cx.product(a, b, lambda x, y: _real_op(node, [x, y])[0])]


def _polar_product(node: Node, z: Pair, axes: tf.Tensor) -> list[Any]:
    (radius,) = _real_op(node, [cx.magnitude(z), axes])
    if node.type == "Prod":
        return [cx.polar(radius, tf.reduce_sum(cx.angle(z), axes, keepdims=node.attrs["keep_dims"]))]
    return [cx.polar(radius, tf.cumsum(cx.angle(z), axes, node.attrs["exclusive"], node.attrs["reverse"]))]


def _constant(node: Node) -> list[Any]:
    value = np.asarray(tf.get_static_value(node.outputs[0].tensor))
    return [Pair(tf.constant(value.real), tf.constant(value.imag))]


def _cast(node: Node, x: Any) -> list[Any]:
    dtype = node.outputs[0].dtype
    if not dtype.is_complex:
        return [~cx.is_zero(x) if dtype == tf.bool else tf.cast(x.re, dtype)]
    if isinstance(x, Pair):
        return [x.each(lambda part: tf.cast(part, dtype.real_dtype))]
    return [cx.of_real(tf.cast(x, dtype.real_dtype))]


def _bitcast(node: Node, x: Any) -> list[Any] | None:
    source, result = node.inputs[0].dtype, node.outputs[0].dtype
    if source.real_dtype != result.real_dtype or source == result:
        return None
    return [tf.stack([x.re, x.im], -1) if isinstance(x, Pair) else Pair(*unstacked(x, 2, -1))]


def _transform(node: Node, x: Any, fft_length: tf.Tensor | None = None) -> list[Any]:
    form = _TRANSFORM.fullmatch(node.type)
    assert form is not None
    rank = int(form["rank"] or 1)
    if fft_length is not None and not form["inverse"] and _runs_as_it_is(node, fft_length):
        return emit(node, [x, fft_length])
    note("a Fourier transform of an infinity can be NaN where TensorFlow's kernel gives an infinity")
    if fft_length is None:
        return [_fourier.fft(x, rank, inverse=bool(form["inverse"]))]
    # Shape inference knows the lengths that come from the fixed axes of a partly open shape.
    known = tf.fill(fft_length, 0).shape.with_rank(rank)
    lengths = [fft_length[i] if size is None else size for i, size in enumerate(known)]
    if any(size == 0 for size in known):
        raise Decline("a transform's length is zero")
    return [(_fourier.irfft if form["inverse"] else _fourier.rfft)(x, lengths)]


def _runs_as_it_is(node: Node, fft_length: tf.Tensor) -> bool:
    """TFLite has the sizes of a real transform whose lengths are powers of two."""
    lengths = tf.get_static_value(fft_length)
    if lengths is None or len(lengths) > 2 or any(n < 2 or n & (n - 1) for n in lengths):
        return False
    return {consumer.type for consumer in node.outputs[0].tensor.consumers()} == {"ComplexAbs"}


_OTHERS: dict[str, Callable[..., list[Any] | None]] = {
    **dict.fromkeys(_LINEAR, _linear),
    **dict.fromkeys(["MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"], _matrix_product),
    **dict.fromkeys([f"{i}{r}FFT{d}" for i in ("", "I") for r in ("", "R") for d in ("", "2D", "3D")], _transform),
    "Prod": _polar_product,
    "Cumprod": _polar_product,
    "Const": _constant,
    "Cast": _cast,
    "Bitcast": _bitcast,
    "ConjugateTranspose": lambda node, z, order: [cx.conjugate(z).each(lambda part: tf.transpose(part, order))],
}


def _is_complex(node: Node) -> bool:
    return any(value.dtype.is_complex for value in (*node.inputs, *node.outputs))


def _as_pairs(node: Node, inputs: list[Any]) -> list[Any]:
    return [cx.split(x) if value.dtype.is_complex else x for value, x in zip(node.inputs, inputs)]


def _low_pass(x: tf.Tensor, gain: tf.Tensor) -> tf.Tensor:
    return tf.signal.irfft(tf.signal.rfft(x) * tf.complex(gain, 0.0))


@lowering(
    when=lambda node: _is_complex(node) and (node.type in _ELEMENTWISE or node.type in _OTHERS),
    restore=cx.joined,
    enter=_as_pairs,
    targets="tflite",
    samples=[
        Sample(_low_pass, normal(2, 400), normal(201, seed=1), shapes=[[None, 400], [201]]),
        Sample(lambda x: tf.signal.fft(tf.cast(x, tf.complex64)), normal(2, 12)),
        Sample(partial(tf.signal.dct, norm="ortho"), normal(2, 11), shapes=[[2, None]]),
    ],
)
def complex_as_pairs(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Carries complex values as two real tensors. A Fourier transform becomes log n products with small matrices."""
    if not _is_complex(node) or (node.type == "ComplexAbs" and not isinstance(inputs[0], Pair)):
        return None
    inputs = _as_pairs(node, inputs)
    if node.type in _ELEMENTWISE:
        outputs = [_ELEMENTWISE[node.type](*inputs)]
    else:
        outputs = (_OTHERS[node.type](node, *inputs) if node.type in _OTHERS else None) or _whole(node, inputs)
    for value, output in zip(node.outputs, outputs):
        for part in tf.nest.flatten(output, expand_composites=True):
            part.set_shape(value.shape)
    return outputs


def _whole(node: Node, inputs: list[Any]) -> list[Any]:
    """Any other op keeps complex tensors around it, for the target to run, a rule to mend, or the report to name."""
    tensors = [cx.joined(x, value.dtype) if isinstance(x, Pair) else x for value, x in zip(node.inputs, inputs)]
    return [cx.split(y) if y.dtype.is_complex else y for y in emit(node, tensors)]

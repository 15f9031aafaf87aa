"""Floats that a target can't compute in, carried through the whole graph as float32."""

from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Node, Sample, emit, lowering, note
from tfrewrite_rules._casts import gather_as_cast
from tfrewrite_rules._samples import integers, normal

# Their results depend on the bits of the dtype, or come from Python code that expects it.
_BIT_FOR_BIT = ("Bitcast", "NextAfter", "PyFunc", "PyFuncStateless", "EagerPyFunc", "AsString", "DecodeRaw")
_SINGLE = np.finfo(np.float32)


class _Recast:
    """Replays a graph with some dtypes replaced by others. Its arguments, results and variables keep theirs."""

    def __init__(self, replacements: dict[tf.DType, tf.DType]) -> None:
        self._replacements = replacements

    def applies(self, node: Node) -> bool:
        recast = any(value.dtype in self._replacements for value in (*node.inputs, *node.outputs))
        return recast and not node.bodies and not _needs_own_dtypes(node)

    def enter(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        return [self._cast(x) for x in inputs]

    def op(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        if not any(value.dtype in self._replacements for value in (*node.inputs, *node.outputs)):
            return None
        if _needs_own_dtypes(node):
            own = [x if x.dtype == old.dtype else tf.cast(x, old.dtype) for x, old in zip(inputs, node.inputs)]
            return [self._cast(y) for y in emit(node, own)]
        if node.type == "Const":
            return [self._constant(tf.make_ndarray(node.attrs["value"]))]
        if node.type == "Cast":
            return [tf.cast(inputs[0], self._replaced(node.attrs["DstT"]))]
        if node.type == "ResourceGather":
            table = self._cast(tf.raw_ops.ReadVariableOp(resource=inputs[0], dtype=node.attrs["dtype"]))
            return [gather_as_cast(table, inputs[1], node.attrs["batch_dims"], node.attrs["batch_dims"])]
        if node.type == "GatherV2":
            return [gather_as_cast(self._cast(inputs[0]), inputs[1], inputs[2], node.attrs["batch_dims"])]
        changed = {name: new for name, old in node.attrs.items() if (new := self._replaced(old)) is not old}
        return emit(node, self.enter(node, inputs), **changed)

    def _replaced(self, attribute: Any) -> Any:
        if isinstance(attribute, list) and attribute and isinstance(attribute[0], tf.DType):
            return [self._replaced(dtype) for dtype in attribute]
        return self._replacements.get(attribute, attribute) if isinstance(attribute, tf.DType) else attribute

    def _cast(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x, self._replacements[x.dtype]) if x.dtype in self._replacements else x

    def _constant(self, value: np.ndarray) -> tf.Tensor:
        if value.dtype == np.float64:
            # A guard such as 1e-300 must stay above zero, and a limit such as 1e300 finite.
            clipped = np.copysign(np.clip(np.abs(value), _SINGLE.tiny, _SINGLE.max), value)
            value = np.where(np.isfinite(value) & (value != 0), clipped, value)
        return tf.constant(value.astype(self._replacements[tf.as_dtype(value.dtype)].as_numpy_dtype))


def _needs_own_dtypes(node: Node) -> bool:
    """Random ops are among them, because each dtype has a stream of its own."""
    if node.type == "ResourceGather":
        return False
    handles = any(value.dtype in (tf.resource, tf.variant) for value in (*node.inputs, *node.outputs))
    random = "Random" in node.type or "TruncatedNormal" in node.type
    return handles or random or node.type in _BIT_FOR_BIT


_FROM_DOUBLE = _Recast({tf.float64: tf.float32, tf.complex128: tf.complex64})
_FROM_HALF = _Recast({tf.float16: tf.float32, tf.bfloat16: tf.float32})


def _takes_doubles(node: Node) -> bool:
    """Whether it reads an argument in double precision. Whoever passes one may need its digits."""
    return any(value.node is None and value.dtype in (tf.float64, tf.complex128) for value in node.inputs)


def _has_complex128(node: Node) -> bool:
    return _FROM_DOUBLE.applies(node) and any(v.dtype == tf.complex128 for v in (*node.inputs, *node.outputs))


def _lacks_float64(node: Node) -> bool:
    """TFLite's ATAN2 has it, and is rewritten only so that it broadcasts."""
    return _FROM_DOUBLE.applies(node) and node.type != "Atan2"


@lowering(
    when=_lacks_float64,
    enter=_FROM_DOUBLE.enter,
    restore=tf.cast,
    targets="tflite",
    samples=[Sample(lambda a, b: a / b, integers(-9, 9, 6), integers(1, 9, 6), shapes=[[None], [None]])],
)
def float64_as_float32(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
    """Computes float64, such as the result of `/` on integers, as float32. Arguments and results keep their dtype."""
    note(
        "float64 is computed as float32, which holds 7 digits and whole numbers up to 16,777,216",
        matters=_takes_doubles(node),
    )
    return _FROM_DOUBLE.op(node, inputs)


@lowering(
    when=_FROM_HALF.applies,
    enter=_FROM_HALF.enter,
    restore=tf.cast,
    targets="tflite",
    samples=[Sample(lambda x: tf.cast(tf.nn.softmax(tf.cast(x, tf.bfloat16)), tf.float32), normal(2, 5))],
)
def half_as_float32(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
    """Computes the float16 and bfloat16 of mixed precision as float32. Arguments and results keep their dtype."""
    note("float16 and bfloat16 are computed as float32, without their rounding and overflow")
    return _FROM_HALF.op(node, inputs)


@lowering(
    when=_has_complex128,
    enter=_FROM_DOUBLE.enter,
    restore=tf.cast,
    targets="tpu",
    samples=[Sample(lambda x: tf.abs(tf.exp(tf.complex(x, x))), normal(5).astype("float64"))],
)
def complex128_as_complex64(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
    """Computes complex128 as complex64, and the float64 around it as float32."""
    note(
        "complex128 is computed as complex64 and float64 as float32, which hold 7 digits", matters=_takes_doubles(node)
    )
    return _FROM_DOUBLE.op(node, inputs)


@tfrewrite.rule(
    ["RandomUniform", "RandomStandardNormal"],
    targets="tflite",
    samples=[Sample(lambda x: x + tf.cast(tf.random.normal(tf.shape(x), dtype=tf.float64), x.dtype), normal(40))],
)
def random_via_float32(shape: tf.Tensor, *, dtype: tf.DType, node: Node) -> tf.Tensor:
    """Draws float64 and half-precision random numbers as float32."""
    if dtype == tf.float32:
        raise tfrewrite.Decline("it draws float32 already")
    note(f"{dtype.name} random numbers are drawn as float32, from another stream")
    (drawn,) = emit(node, [shape], dtype=tf.float32)
    if node.type == "RandomUniform" and dtype.size == 2:
        steps = 1024.0 if dtype == tf.float16 else 128.0  # Rounding to the nearest would reach 1.
        drawn = tf.floor(drawn * steps) / steps
    return tf.cast(drawn, dtype)

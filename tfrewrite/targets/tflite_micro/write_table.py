"""Run with `python -m`, this writes the table of TFLite Micro's kernels anew from the installed interpreter."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite._tf import flatbuffer, tflite_model
from tfrewrite._tf.tflite_model import Model, Op
from tfrewrite.targets.base import TargetError
from tfrewrite.targets.tflite.probe import Probe
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.targets.tflite_int8 import kinds, lowering, ranges, widths
from tfrewrite.targets.tflite_micro import runtime, table

_SHAPE = (1, 4, 4, 4)


def generated() -> dict[str, Any]:
    """Runs each op of many small models in the real interpreter: in float, in int8 and int16, and on plain integers."""
    probe = Probe(lambda model, sample: runtime.run(model.content, sample, len(model.outputs)))
    kernels: dict[str, set[str]] = {}

    def accepts(op: Op) -> bool:
        if probe.failure(op) is None:
            kernels.setdefault(op.name, set()).add(table.dtypes(op))
        return probe.failure(op) is None

    for dtype in (tf.float32, tf.int32, tf.int64, tf.bool, tf.uint8):
        for function in _functions():
            for op in _ops_of(function, dtype):
                accepts(op)
                _try_in_integers(op, accepts)
    return {"version": runtime.version(), "kernels": {name: sorted(kernels[name]) for name in sorted(kernels)}}


def _ops_of(function: Callable[..., Any], dtype: tf.DType) -> list[Op]:
    spec = tf.TensorSpec(_SHAPE, dtype)
    try:
        concrete = tf.function(function, autograph=False).get_concrete_function(spec, spec)
        return tflite_model.read(flatbuffer.in_micro_spelling(TFLite().convert_function(concrete))).ops
    except (TypeError, ValueError, NotImplementedError, TargetError):  # Not every op takes every dtype.
        return []


def _try_in_integers(op: Op, accepts: Callable[[Op], bool]) -> None:
    if op.name in ("EXP", "CAST") and op.inputs[0].is_float:
        op = Op(kinds.TABLE, op.inputs, op.outputs, [op])
    model = Model(b"", op.variable_inputs, op.outputs, [op])
    spans: dict[Any, ranges.Range] = dict.fromkeys(model.tensors, (-1.0, 1.0))
    for choice in (widths.none, widths.everywhere) if op.has_floats and op.name in kinds.BASIC else ():
        for edge in ("int8", "int16", "uint8", "float32"):
            try:
                for step in lowering.lowered(model, spans, choice([op]), (edge, edge), accepts).ops:
                    accepts(step)
            except TargetError:
                continue


def _functions() -> list[Callable[..., Any]]:
    weights, pads = np.linspace(-1, 1, 64, dtype="float32").reshape(2, 2, 4, 4), [[0, 0], [1, 1], [1, 1], [0, 0]]
    unary = [
        *(tf.abs, tf.math.ceil, tf.cos, tf.exp, tf.floor, tf.math.log, tf.logical_not, tf.negative, tf.round, tf.sin),
        *(tf.math.rsqrt, tf.sigmoid, tf.sign, tf.sqrt, tf.square, tf.tanh, tf.nn.elu, tf.nn.gelu, tf.nn.leaky_relu),
        *(tf.nn.log_softmax, tf.nn.relu, tf.nn.relu6, tf.nn.softmax, tf.nn.lrn, tf.transpose, tf.cumsum),
        *(functools.partial(tf.cast, dtype=name) for name in ("float32", "int32", "int64", "bool", "int8", "int16")),
        *(functools.partial(reduce, axis=3) for reduce in (tf.reduce_sum, tf.reduce_mean, tf.reduce_prod)),
        *(functools.partial(reduce, axis=3) for reduce in (tf.reduce_max, tf.reduce_min, tf.reduce_any, tf.reduce_all)),
        *(
            functools.partial(pick, axis=3, output_type=kind)
            for pick in (tf.argmax, tf.argmin)
            for kind in ("int32", "int64")
        ),
        *(
            functools.partial(pool, ksize=2, strides=2, padding="VALID")
            for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)
        ),
        *(functools.partial(tf.image.resize, size=[6, 6], method=method) for method in ("bilinear", "nearest")),
        *(functools.partial(tf.pad, paddings=pads, mode=mode) for mode in ("CONSTANT", "REFLECT")),
        *(functools.partial(move, block_size=2) for move in (tf.nn.space_to_depth, tf.nn.depth_to_space)),
        lambda x: tf.reshape(x, [4, 16]),
        lambda x: [tf.nn.space_to_depth(x, 2), tf.cumsum(x, 2), tf.fill([2, 2], x[0, 0, 0, 0])],
        lambda x: tf.pad(x, pads, constant_values=tf.ones([], x.dtype)),
        lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
        lambda x: tf.nn.relu(x) + tf.constant(-weights[0, 0, 0]) * tf.nn.relu(-x),
        lambda x: tf.nn.l2_normalize(x, -1),
        lambda x: tf.nn.conv2d(x, weights, 1, "SAME"),
        lambda x: tf.nn.depthwise_conv2d(x, weights, [1] * 4, "SAME"),
        lambda x: tf.nn.conv2d_transpose(x, weights, [1, 8, 8, 4], 2, "SAME"),
        lambda x: tf.matmul(tf.reshape(x, [16, 4]), weights[0, 0]),
        lambda x: tf.batch_to_space(tf.reverse(tf.space_to_batch(x, [2, 2], pads[1:3]), [1]), [2, 2], pads[1:3]),
        lambda x: [x[:, ::2], tf.slice(x, [0, 1, 0, 0], [1, 2, 4, 4]), tf.tile(x, [1, 2, 1, 1])],
        lambda x: [*tf.split(x, 2, 1), *tf.split(x, [1, 3], 2), *tf.unstack(x, axis=3)],
        lambda x: [tf.broadcast_to(x, [2, 4, 4, 4]), tf.gather(x, [3, 0], axis=1), tf.gather_nd(x, [[0, 3], [0, 1]])],
        lambda x: [tf.gather(weights, x), tf.math.top_k(x, 2).values],
    ]
    binary = [
        *(tf.add, tf.subtract, tf.multiply, tf.realdiv, tf.math.floordiv, tf.math.floormod, tf.pow, tf.atan2),
        *(tf.maximum, tf.minimum, tf.math.squared_difference, tf.matmul, tf.logical_and, tf.logical_or),
        *(tf.equal, tf.not_equal, tf.less, tf.less_equal, tf.greater, tf.greater_equal),
        lambda x, y: [tf.concat([x, y], 1), tf.stack([x[0], y[0]], 1), tf.add_n([x, y, x])],
        lambda x, y: [tf.where(tf.cast(x, tf.bool), x, y), tf.where(tf.cast(x[..., :1], tf.bool), x, y)],
    ]
    return [*(functools.partial(lambda f, x, y: f(x), function) for function in unary), *binary]


if __name__ == "__main__":
    found = generated()
    rows = ",\n".join(f"    {json.dumps(name)}: {json.dumps(dtypes)}" for name, dtypes in found["kernels"].items())
    table.FILE.write_text(f'{{\n  "version": {json.dumps(found["version"])},\n  "kernels": {{\n{rows}\n  }}\n}}\n')

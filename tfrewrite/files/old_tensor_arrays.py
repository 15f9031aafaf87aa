"""TensorFlow 1's TensorArray ops. A `tf.TensorArray` stands for the "flow" value, which orders them there."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite.report.errors import Error


def rebuilt(op: tf.Operation, inputs: list[Any]) -> list[Any]:
    if op.type == "TensorArrayV3":
        array = tf.TensorArray(
            op.get_attr("dtype"),
            inputs[0],
            dynamic_size=op.get_attr("dynamic_size"),
            infer_shape=op.get_attr("identical_element_shapes"),
            element_shape=tf.TensorShape(op.get_attr("element_shape")),
        )
        return [None, array]
    if op.type == "TensorArrayCloseV3":
        return []
    arguments, array = inputs[1:-1], inputs[-1]
    if op.type == "TensorArrayWriteV3":
        return [array.write(*arguments)]
    if op.type == "TensorArrayReadV3":
        return [array.read(*arguments)]
    if op.type == "TensorArraySizeV3":
        return [array.size()]
    if op.type == "TensorArrayScatterV3":
        return [array.unstack(arguments[1]) if _is_unstacking(op) else array.scatter(*arguments)]
    if op.type == "TensorArrayGatherV3":
        stacked = array.stack() if _counts_to(op.inputs[1], "TensorArraySizeV3") else array.gather(*arguments)
        stacked.set_shape(tf.TensorShape([None]).concatenate(op.get_attr("element_shape")))
        return [stacked]
    if op.type == "TensorArrayConcatV3" and not op.outputs[1].consumers():
        return [array.concat(), None]
    raise Error(f"{op.name} is a {op.type} of TensorFlow 1, which can't be rebuilt.")


def _is_unstacking(scatter: tf.Operation) -> bool:
    """The converter can fix the size of a list that is made from a tensor, but not of one that is scattered into."""
    return "TensorArrayUnstack" in scatter.name and _counts_to(scatter.inputs[1], "StridedSlice")


def _counts_to(indices: tf.Tensor, limit_type: str) -> bool:
    if indices.op.type != "Range":
        return False
    start, limit, step = indices.op.inputs
    return limit.op.type == limit_type and (tf.get_static_value(start), tf.get_static_value(step)) == (0, 1)

"""Prints, summaries and assertions, which a target has nowhere to send. Each is dropped with a note."""

from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample, note
from tfrewrite_rules._samples import uniform

_VALUES = uniform(0.1, 1, 2, 3)


def _printing(x: tf.Tensor) -> tf.Tensor:
    tf.print("total", tf.reduce_sum(x), x)
    return x * 2


def _asserting(x: tf.Tensor) -> tf.Tensor:
    tf.debugging.assert_non_negative(x)
    return x * 2


@tfrewrite.rule("PrintV2", samples=[Sample(_printing, _VALUES, targets=("tpu", "tflite"))])
def drop_print(text: tf.Tensor) -> None:
    """Drops `tf.print`."""
    note("tf.print is dropped, so nothing is printed")


@tfrewrite.rule("Print", samples=[Sample(lambda x: tf.raw_ops.Print(input=x, data=[-x]), _VALUES, targets="xla")])
def drop_print_v1(x: tf.Tensor, data: list[tf.Tensor]) -> tf.Tensor:
    """Passes the value of `tf.compat.v1.Print` on, and prints nothing."""
    note("tf.compat.v1.Print is dropped, so nothing is printed")
    return tf.identity(x)


@tfrewrite.rule("Assert", samples=[Sample(_asserting, _VALUES, targets=("xla", "tflite"))])
def drop_assert(condition: tf.Tensor, data: list[tf.Tensor]) -> None:
    """Drops an assertion."""
    note("an assertion is dropped, so input that it would refuse now raises no error")


@tfrewrite.rule(
    ("CheckNumerics", "CheckNumericsV2"),
    samples=[Sample(lambda x: tf.debugging.check_numerics(x, "x") * 2, _VALUES, targets=("xla", "tflite"))],
)
def drop_check_numerics(x: tf.Tensor) -> tf.Tensor:
    """Passes the value on unchecked."""
    note("check_numerics is dropped, so NaN and infinities now raise no error")
    return tf.identity(x)


def _summarising(x: tf.Tensor) -> tf.Tensor:
    with tf.init_scope():
        # The handle of a writer that was never opened, so that the sample touches no file.
        writer = tf.raw_ops.SummaryWriter(shared_name="sample")
    tf.raw_ops.WriteScalarSummary(writer=writer, step=0, tag="total", value=tf.reduce_sum(x))
    return x * 2


@tfrewrite.rule(
    (
        "WriteSummary",
        "WriteScalarSummary",
        "WriteHistogramSummary",
        "WriteImageSummary",
        "WriteAudioSummary",
        "WriteGraphSummary",
        "WriteRawProtoSummary",
        "FlushSummaryWriter",
    ),
    samples=[Sample(_summarising, _VALUES, targets="xla")],
)
def drop_summary(*inputs: Any) -> None:
    """Drops the writing of a summary."""
    note("a summary is dropped, so TensorBoard won't show it; return the value and write it outside", matters=True)


@tfrewrite.rule(
    "EnsureShape",
    targets="tflite",
    samples=[Sample(lambda x: tf.ensure_shape(x, [None, 3]), _VALUES.astype("int64"), shapes=[[None, None]])],
)
def declared_shape_via_reshape(x: tf.Tensor, *, shape: tf.TensorShape) -> tf.Tensor:
    """Reshapes to the declared sizes, which tells the converter of them."""
    note("ensure_shape now refuses only a tensor with another number of values")
    if shape.rank is None:
        return tf.identity(x)
    return tf.reshape(x, [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(shape)])


def _masked_sum(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.boolean_mask(x, tf.ensure_shape(x, [None, 3]) > 0))


@tfrewrite.rule("EnsureShape", targets="xla", samples=[Sample(_masked_sum, _VALUES, shapes=[[None, None]])])
def declared_shape_checked_aside(x: tf.Tensor, *, shape: tf.TensorShape) -> tf.Tensor:
    """Keeps the check of the shape, and passes the values around it. A gather cuts the padding off an axis."""
    with tf.control_dependencies([tf.ensure_shape(x, shape)]):
        same = tf.identity(x)
    for axis, size in enumerate(shape):
        if size is not None and x.shape.with_rank(shape.rank)[axis] is None:
            same = tf.gather(same, tf.range(size), axis=axis)
    same.set_shape(shape)
    return same

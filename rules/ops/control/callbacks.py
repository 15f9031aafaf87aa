"""`tf.py_function` and `tf.numpy_function`, translated into the graph."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample, note
from tfrewrite.extend.arrays import forward_callback, lift_callback
from tfrewrite_rules._samples import normal


@tfrewrite.rule(
    ["PyFunc", "PyFuncStateless", "EagerPyFunc"],
    companions=forward_callback,
    samples=[
        Sample(lambda x: tf.py_function(np.sinh, [x], tf.float32), normal(2, 3), shapes=[None], targets="xla"),
        Sample(lambda x: tf.numpy_function(lambda a: a[a > 0].sum(), [x], tf.float32), normal(5), targets="tflite"),
    ],
)
def callback_translated(
    inputs: list[tf.Tensor], *, earlier: list[tf.Tensor], node: Node, target: Capabilities
) -> list[tf.Tensor]:
    """Translates the body of a Python callback into TensorFlow ops."""
    outputs = lift_callback(node, inputs, earlier, target)
    return _on_a_share(inputs, outputs, node) if target.pads_batches else outputs


def _on_a_share(inputs: list[tf.Tensor], outputs: list[tf.Tensor], node: Node) -> list[tf.Tensor]:
    """A replica sees only its own rows of a batch, and of the last batch it may get none."""
    scores = [i for i, y in enumerate(outputs) if y.dtype.is_floating and y.shape.num_elements() == 1]
    if not scores or not any(x.shape.rank for x in inputs):
        return outputs
    note("under a TPUStrategy, a score of a batch is computed on each replica's share, not on the whole batch")
    batches = [x for x in inputs if x.shape.rank and x.shape[0] is None]
    if not batches or _is_selection(node):
        return outputs
    note("on an empty share it gives 0 in place of NaN, and a Keras metric leaves that share out")
    empty = tf.reduce_all([tf.equal(tf.shape(x)[0], 0) for x in batches])
    return [
        tf.where(empty & ~tf.math.is_finite(y), tf.zeros([], y.dtype), y) if i in scores else y
        for i, y in enumerate(outputs)
    ]


def _is_selection(node: Node) -> bool:
    """Whether a mask picks its rows. Then it can get none from a full batch too, and NaN is the original's answer."""
    seen, waiting = {node}, [node]
    while waiting:
        makers = {value.node for value in waiting.pop().inputs if value.node} - seen
        seen |= makers
        waiting += makers
    return any(other.type in ("Where", "DynamicPartition", "NonMaxSuppressionV3") for other in seen)

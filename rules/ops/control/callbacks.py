"""`tf.py_function` and `tf.numpy_function`, translated into the graph."""

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample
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
    return lift_callback(node, inputs, earlier, target)

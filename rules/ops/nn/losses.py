"""Cross-entropies, which the TFLite converter takes apart only at fixed sizes."""

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import dims


def _sparse(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


@tfrewrite.rule(
    "SparseSoftmaxCrossEntropyWithLogits",
    targets="tflite",
    samples=[Sample(_sparse, normal(3, 5), integers(0, 5, 3), shapes=[[None, 5], [None]])],
)
def sparse_cross_entropy_via_log_softmax(logits: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
    """Picks each label's value from the log-softmax."""
    logs = tf.nn.log_softmax(logits)
    is_label = tf.equal(tf.cast(labels, tf.int32)[:, None], tf.range(dims(logits)[1]))
    loss = -tf.reduce_sum(tf.where(is_label, logs, tf.zeros([], logs.dtype)), 1)
    return [loss, tf.exp(logs) - tf.cast(is_label, logs.dtype)]

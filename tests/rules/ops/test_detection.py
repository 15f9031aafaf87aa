"""What detectors do after their network, converted and run on inputs that tfrewrite has not seen."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, interpret, normal

import tfrewrite
from tfrewrite.targets.tflite.worker import interpreter_class, invoke


def _converted(function, *examples, shapes):
    specs = [tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes, examples)]
    return bytes(tfrewrite.to_tflite(tf.function(function, input_signature=specs), examples))


def test_a_box_stacked_from_predictions_is_cropped():
    def crop(x):
        c = tf.reduce_mean(tf.sigmoid(x), [1, 2]) * 0.2
        return tf.image.crop_and_resize(x, tf.stack([c[:, 0], c[:, 1], 1 - c[:, 2], 1 - c[:, 0]], 1), [0], [4, 4])

    content, x = _converted(crop, normal(1, 6, 6, 3), shapes=[[1, 6, 6, 3]]), normal(1, 6, 6, 3, seed=1)
    assert_close(interpret(content, x), crop(x), atol=1e-5)


@pytest.mark.parametrize("operation", [tf.sets.intersection, tf.sets.union])
def test_sets_of_any_size(operation):
    function = lambda a, b: tf.sparse.to_dense(operation(a, b))
    content = _converted(function, np.array([[1, 2]]), np.array([[2, 3]]), shapes=[[None, None]] * 2)
    for a, b in ([[4, 4, -(2**63)], [1, 2, 3]], [[-(2**63), 4], [7, 7]]), ([[1]], [[2]]), ([[]], [[5]]):
        a, b = np.array(a, "int64"), np.array(b, "int64")
        assert_close(invoke(interpreter_class()(model_content=content), [a, b]), function(a, b), 0, 0)


def test_int64_is_clipped_and_its_shape_declared():
    def function(x, limit):
        clipped = tf.clip_by_value(tf.ensure_shape(x, [3]), -1, 1), tf.clip_by_value(x, 0, limit)
        return *clipped, tf.clip_by_value(x, 0, 6), tf.maximum(x, 0)

    content, x = _converted(function, np.arange(3), np.array(1), shapes=[[None], []]), np.array([-(2**60), 3, 2**60])
    for got, want in zip(interpret(content, x, np.array(2**55 + 1)), function(x, np.array(2**55 + 1)), strict=True):
        np.testing.assert_array_equal(got, want)


def test_each_image_keeps_its_own_number_of_boxes():
    def function(boxes):
        spec = tf.RaggedTensorSpec([None, 4], ragged_rank=0)
        return tf.map_fn(lambda own: own[own[:, 0] > 0], boxes, fn_output_signature=spec).to_tensor()

    content, x = _converted(function, normal(2, 5, 4), shapes=[[None, 5, 4]]), normal(3, 5, 4, seed=1)
    x[1] = -1
    assert_close(interpret(content, x), function(x))


def test_random_integers_fill_their_range_evenly():
    content = _converted(lambda x: x + tf.random.uniform(tf.shape(x), -2, 3, tf.int64), np.arange(40), shapes=[[None]])
    values, counts = np.unique(interpret(content, np.zeros(5000, "int64")), return_counts=True)
    assert list(values) == [-2, -1, 0, 1, 2] and abs(counts - 1000).max() < 170

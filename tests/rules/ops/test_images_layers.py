"""Patches, pooling, convolutions and gradient ops against TensorFlow's own kernels, under XLA and in TFLite."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, interpret, normal
from image_cases import case, check, gradient, rewritten

import tfrewrite
from tfrewrite_rules.ops.image import morphology, patches
from tfrewrite_rules.ops.indexing import shape_gradients
from tfrewrite_rules.ops.nn import convolutions, fractional_pooling, normalization, pooling

IMAGES, VOLUMES = normal(2, 7, 8, 4), normal(2, 5, 6, 7, 2)
TIES = IMAGES.round()
EXPLICIT = [[0, 0], [1, 2], [2, 0], [0, 0]]


def image_patches(size, stride, rate, padding):
    return lambda x: tf.image.extract_patches(x, *([1, *pair, 1] for pair in (size, stride, rate)), padding)


def argmax_pool(size, stride, padding, **options):
    return lambda x: tf.nn.max_pool_with_argmax(x, size, stride, padding, **options)


def dilate(stride, rate, padding, op=tf.nn.dilation2d):
    return lambda x, k: op(x, k, [1, *stride, 1], padding, "NHWC", [1, *rate, 1])


def test_windows_and_their_gradients_under_xla():
    cases = [
        case(image_patches((3, 2), (2, 3), (2, 1), "SAME"), np.where(IMAGES > 2, np.float32("inf"), IMAGES)),
        case(argmax_pool([3, 2], [2, 1], "SAME"), TIES),
        case(lambda x: tf.nn.fractional_max_pool(x, [1, 1.4, 2.5, 1], True, True, seed=2)[0], TIES),
        case(lambda x: tf.nn.fractional_avg_pool(x, [1, 2.2, 1.3, 1], False, True, seed=2)[0], IMAGES),
    ]
    check([patches, pooling, fractional_pooling], "xla", cases, backward=1)
    flat = np.zeros((3, 2, 4), "float32")
    check([morphology], "xla", [case(dilate((2, 1), (1, 2), "SAME", tf.nn.erosion2d), TIES, flat)], backward=2)


def test_windows_in_tflite():
    whole = (9 * IMAGES).astype("int32")
    cases = [
        case(image_patches((3, 2), (2, 3), (1, 2), "SAME"), whole, open=(0, 1, 2)),
        case(image_patches((3, 3), (3, 3), (1, 1), "SAME"), IMAGES, open=(1,)),
        case(lambda x: tf.extract_volume_patches(x, [1, 2, 3, 1, 1], [1, 2, 1, 2, 1], "VALID"), VOLUMES, open=(0,)),
        case(lambda x: tf.nn.max_pool3d(x, [3, 1, 2], [2, 2, 1], "SAME"), VOLUMES, open=(0, 1)),
        case(lambda x: tf.nn.avg_pool3d(x, [1, 3, 2], [2, 2, 1], "VALID"), VOLUMES),
        case(lambda x: tf.nn.max_pool2d(x, 3, 2, EXPLICIT), whole - 50),
        case(lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"), IMAGES),
        case(lambda x: tf.raw_ops.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1] * 4, padding="SAME"), IMAGES),
        case(argmax_pool(2, 2, "SAME", include_batch_in_index=True), TIES, open=(0, 1, 2)),
        case(dilate((2, 1), (1, 2), "SAME"), whole, whole[0, :2, :3], open=(0, 1)),
        case(dilate((1, 1), (2, 1), "VALID"), IMAGES, normal(3, 1, 4)),
    ]
    check([patches, pooling, morphology], "tflite", cases)


def test_pooling_gradient_ops_in_tflite():
    cases = [
        case(gradient(lambda x: tf.nn.max_pool2d(x, 3, 2, EXPLICIT)), TIES, open=(1,)),
        case(gradient(argmax_pool(2, 1, "VALID")), TIES),
        case(gradient(gradient(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME") ** 2)), IMAGES),
        case(gradient(lambda x: tf.nn.avg_pool2d(x, [3, 2], [2, 3], "SAME")), IMAGES, open=(0, 1)),
        case(gradient(lambda x: tf.nn.avg_pool3d(x, 3, 2, "SAME")), VOLUMES),
    ]
    check([pooling, shape_gradients], "tflite", cases)


def test_convolution_gradient_ops_in_tflite():
    depthwise = lambda x, k: tf.nn.depthwise_conv2d(x, k, [1, 2, 2, 1], "VALID")
    cases = [
        case(gradient(lambda x, k: tf.nn.conv2d(x, k, [2, 3], EXPLICIT), 2), IMAGES, normal(3, 2, 4, 5), open=(0, 1)),
        case(gradient(lambda x, k: tf.nn.conv2d(x, k, 2, "SAME"), 2), IMAGES, normal(1, 1, 4, 1)),
        case(gradient(depthwise, 2), IMAGES, normal(2, 3, 4, 1), open=(0,)),
        case(gradient(lambda x, k: tf.nn.conv3d(x, k, [1, 2, 1, 2, 1], "SAME"), 2), VOLUMES, normal(2, 3, 2, 2, 3)),
    ]
    check([convolutions, shape_gradients], "tflite", cases)


def test_batch_norm_and_its_gradient_op_in_tflite():
    def normalize(**options):
        return lambda x, scale, offset: tf.compat.v1.nn.fused_batch_norm(x, scale, offset, offset, scale**2, **options)

    vectors = normal(4, seed=1), normal(4, seed=2)
    cases = [
        case(normalize(), IMAGES, *vectors, open=(0, 1)),
        case(gradient(normalize(), 3), IMAGES, *vectors, open=(0,)),
        case(gradient(normalize(is_training=False), 3), IMAGES, *vectors),
        case(gradient(normalize(data_format="NCHW"), 3), normal(2, 4, 3, 5), *vectors),
    ]
    check([normalization], "tflite", cases)


def test_shape_gradient_ops_in_tflite():
    x = normal(4, 5, 6)
    functions = [
        lambda x: x[1:, -2, ::4],
        lambda x: x[..., -2:0:-3],
        lambda x: x[None, ::-1, 7:],
        lambda x: x[tf.shape(x)[0] - 2 :, :-1],
        lambda x: tf.pad(x, [[1, 0], [5, 2], [0, 0]], "SYMMETRIC"),
        lambda x: x * x[0, :, :1] + x * x,
        lambda x: tf.concat([x, x * x, x[:, :, :2]], -1),
    ]
    check([shape_gradients], "tflite", [case(gradient(function), x, open=(0,)) for function in functions])


@pytest.mark.parametrize("pseudo_random", [False, True])
def test_unseeded_fractional_pooling_draws_the_same_windows_as_the_op(pseudo_random):
    def rows(x):
        return tf.nn.fractional_max_pool(x, [1, 2.4, 1, 1], pseudo_random)[1]

    x = tf.zeros([1, 13, 1, 1])
    new = tf.function(rewritten(rows, [fractional_pooling], "xla"), autograph=False)
    drawn = [{tuple(np.ravel(function(x))) for _ in range(300)} for function in (new, rows)]
    assert drawn[0] == drawn[1]


def test_a_keras_model_with_grouped_3d_convolutions_runs_in_tflite():
    layers = [keras.layers.Conv3D(4, 3, groups=2, padding="same"), keras.layers.Conv3D(4, 2, strides=2, groups=2)]
    model = keras.Sequential([keras.Input(VOLUMES.shape[1:]), *layers])
    assert_close(interpret(tfrewrite.to_tflite(model, inputs=VOLUMES), VOLUMES), model(VOLUMES), atol=1e-5)


def test_fractional_pooling_of_open_sizes_is_refused_with_the_remedy():
    pool = lambda x: tf.nn.fractional_max_pool(x, [1, 1.5, 1.5, 1], seed=1)[0]
    with pytest.raises(tfrewrite.UnsupportedError, match="height and width are open"):
        tfrewrite.fix(pool, "xla", inputs=(tf.TensorSpec([1, None, None, 3]),))

"""Resizes, warps, crops and colours against TensorFlow's own kernels, under XLA and in TFLite."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from helpers import normal
from image_cases import case, check, gradient

import tfrewrite
from tfrewrite import _tf
from tfrewrite_rules.ops.image import colours, crops, resize_filters, resize_nearest, warps

IMAGES = normal(2, 9, 12, 3)
CORNERS = [
    {"align_corners": False, "half_pixel_centers": False},
    {"align_corners": True, "half_pixel_centers": False},
    {"align_corners": False, "half_pixel_centers": True},
]


def nearest_rows(old, new, corners):
    rows = tf.reshape(tf.range(old), [1, old, 1, 1])
    return tf.raw_ops.ResizeNearestNeighbor(images=rows, size=[new, 1], **corners).numpy().ravel()


@pytest.mark.parametrize("corners", CORNERS, ids=str)
def test_nearest_reads_the_same_rows_as_the_op_for_many_sizes(corners):
    sizes = [*range(1, 24), 37, 41, 82, 224, 299, 512]
    for old, new in itertools.product(sizes, sizes):
        sources = resize_nearest.nearest_sources(old, new, **corners)
        np.testing.assert_array_equal(sources, nearest_rows(old, new, corners), f"{old} to {new}")


@pytest.mark.parametrize("open_axes", [(), (1, 2)], ids=["static", "open"])
def test_nearest_is_exact_under_xla(open_axes):
    """At these sizes a new row falls on the border of two old ones, where float32 decides."""
    pairs = [
        (2, 82),
        (14, 46),
        (26, 22),
        (3, 75),
        (2, 41),
        (6, 74),
        (30, 29),
        (1, 5),
        (7, 1),
        (8, 15),
        (512, 224),
        (4, 8),
    ]

    def resize(size, corners):
        return lambda x: tf.raw_ops.ResizeNearestNeighbor(images=x, size=size, **corners)

    cases = [
        case(resize([new_h, new_w], corners), normal(1, h, w, 1), open=open_axes)
        for corners in CORNERS
        for (h, new_h), (w, new_w) in zip(pairs[::2], pairs[1::2])
    ]
    check([resize_nearest], "xla", cases, tolerance=0)


def interpolate(op, size, corners):
    return lambda x: getattr(tf.raw_ops, op)(images=x, size=size, **corners)


def scale_and_translate(kernel, scale=(0.6, 1.4), antialias=True):
    return lambda x, scale=scale: tf.raw_ops.ScaleAndTranslate(
        images=x, size=[6, 15], scale=scale, translation=[0.7, -1.2], kernel_type=kernel, antialias=antialias
    )


def with_hole(images):
    images = images.copy()
    images[0, 4, 5, 1] = np.nan
    return images


def test_resizes_and_their_gradients_under_xla():
    cases = [
        case(interpolate("ResizeBicubic", [14, 5], CORNERS[1]), IMAGES),
        case(interpolate("ResizeBilinear", [1, 31], CORNERS[2]), IMAGES),
        case(scale_and_translate("lanczos1"), IMAGES),
        case(scale_and_translate("box"), with_hole(IMAGES)),
        case(scale_and_translate("gaussian"), IMAGES, np.array([0.4, 1.3], "float32")),
        case(lambda x: tf.image.resize(x, [3, 2], "lanczos5", antialias=True), normal(1, 40, 3, 1)),
    ]
    check([resize_filters], "xla", cases, backward=1)


def test_resizes_and_gradient_ops_in_tflite():
    cases = [
        case(interpolate("ResizeBicubic", [5, 17], CORNERS[2]), IMAGES, open=(1,)),
        case(interpolate("ResizeBicubic", [4, 20], CORNERS[0]), (40 * abs(IMAGES)).astype("uint8")),
        case(interpolate("ResizeArea", [4, 17], {"align_corners": False}), IMAGES, open=(0, 1)),
        case(interpolate("ResizeArea", [20, 5], {"align_corners": True}), IMAGES),
        case(lambda x: tf.image.resize(x, [4, 5], "bicubic", antialias=True), IMAGES, open=(1,)),
        case(gradient(scale_and_translate("mitchellcubic", antialias=False)), IMAGES, open=(0,)),
        case(gradient(scale_and_translate("triangle")), IMAGES),
        case(gradient(interpolate("ResizeBilinear", [14, 5], CORNERS[1])), IMAGES, open=(1,)),
    ]
    check([resize_filters], "tflite", cases)


def test_an_open_batch_leaves_the_filter_sparse():
    spec = tf.TensorSpec([None, 9, 12, 3])
    resize = tf.function(lambda x: tf.image.resize(x, [4, 5], antialias=True), input_signature=[spec])
    fixed = tfrewrite.fix(resize, "xla", verify=False, training=False)
    np.testing.assert_allclose(fixed(with_hole(IMAGES)), resize(with_hole(IMAGES)), atol=1e-6)


def warp(interpolation, fill_mode, size=(10, 11)):
    options = {"output_shape": size, "interpolation": interpolation, "fill_mode": fill_mode}
    return lambda x, t: tf.raw_ops.ImageProjectiveTransformV3(images=x, transforms=t, fill_value=3.0, **options)


# The first reaches several images away. The second puts points on the borders of pixels, and at infinity.
TRANSFORMS = np.array([[2.1, -3.3, 4.2, 2.7, 1.9, -21.3, 0.01, 0.02], [0.5, 0, -1.5, 0, 1.5, -2, 0, -0.25]], "float32")


def test_warps_and_their_gradients_under_xla():
    turn = np.array([[0.8, -0.6, 70.3, 0.6, 0.8, -40.1, 1e-4, 2e-4]], "float32")
    cases = [
        case(warp("BILINEAR", "REFLECT"), IMAGES, TRANSFORMS),
        # Among this many pixels, one rounding that differs reads another pixel.
        case(warp("NEAREST", "WRAP", (512, 512)), normal(1, 512, 512, 1), turn),
    ]
    check([warps], "xla", cases, backward=1)


def test_warps_in_tflite():
    def second_version(x, t):
        return tf.raw_ops.ImageProjectiveTransformV2(
            images=x, transforms=t, output_shape=tf.shape(x)[1:3], interpolation="BILINEAR", fill_mode="NEAREST"
        )

    cases = [
        case(warp("BILINEAR", "CONSTANT"), (40 * abs(IMAGES)).astype("uint8"), TRANSFORMS),
        case(warp("NEAREST", "CONSTANT"), (1e8 * IMAGES).astype("int32"), TRANSFORMS),
        case(warp("BILINEAR", "WRAP"), IMAGES[:, :1], TRANSFORMS),
        case(second_version, IMAGES, TRANSFORMS[:1], open=(0, 1, 2)),
    ]
    check([warps], "tflite", cases)


def boxes_to_the_edge(count):
    """Whether their last row is inside the image hangs on its last bit. The last two are flipped and outside."""
    corners = np.random.default_rng(0).uniform(0, 0.8, (count - 2, 2))
    rest = [[0.9, 0.7, 0.2, 0.1], [-0.3, 0.4, 0.5, 1.4]]
    return np.concatenate([np.concatenate([corners, np.ones_like(corners)], 1), rest]).astype("float32")


def crop(method, size):
    return lambda x, boxes: tf.image.crop_and_resize(x, boxes, np.arange(200) % 2, size, method, 7.0)


def test_crops_and_their_gradients_under_xla():
    with _tf.deterministic_ops():  # On several threads, the original gradient loses updates.
        check([crops], "xla", [case(crop("bilinear", [7, 4]), IMAGES, boxes_to_the_edge(200))], backward=2)


def test_crops_and_glimpses_in_tflite():
    def glimpse(op, centered, normalized):
        options = {"centered": centered, "normalized": normalized, "noise": "zero", "uniform_noise": False}
        offsets = np.array([[-0.7, 0.4], [0.8, 0.9]], "float32") * (1 if normalized else 6)
        return case(lambda x, o: op(input=x, size=[4, 5], offsets=o, **options), IMAGES, offsets)

    first, second = tf.raw_ops.ExtractGlimpse, tf.raw_ops.ExtractGlimpseV2
    cases = [
        case(crop("bilinear", [4, 7]), IMAGES, boxes_to_the_edge(200), open=(0, 1, 2)),
        case(gradient(crop("nearest", [1, 6]), 2), IMAGES, boxes_to_the_edge(200)),
        glimpse(first, True, False),
        glimpse(second, True, False),
        glimpse(second, False, True),
        glimpse(second, True, True),
    ]
    check([crops], "tflite", cases)


def test_colours_in_tflite():
    greys_and_ties = np.array(list(itertools.product([-1, 0, 0.5, 1], repeat=3)), "float32").reshape(1, 8, 8, 3)
    images = np.concatenate([greys_and_ties, normal(1, 8, 8, 3)])
    functions = [
        tf.image.rgb_to_hsv,
        tf.image.hsv_to_rgb,
        lambda x: tf.image.adjust_hue(x, 0.8),
        lambda x: tf.image.adjust_saturation(x, 0.4),
        lambda x: tf.image.adjust_saturation(x, 3.0),
        lambda x: tf.image.adjust_contrast(x, 1.7),
    ]
    check([colours], "tflite", [case(function, images, open=(0, 1, 2)) for function in functions])

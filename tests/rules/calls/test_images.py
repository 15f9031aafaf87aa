"""OpenCV's and Pillow's warps, filters and colour spaces, beside the libraries themselves."""

import cv2
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance

import tfrewrite
from tfrewrite.extend.arrays import host
from tfrewrite_rules.calls.images import opencv, opencv_filters, opencv_warps, pillow, pillow_enhance

MODULES = (opencv, opencv_filters, opencv_warps, pillow, pillow_enhance)
TRANSLATIONS = {call: t.function for m in MODULES for t in vars(m).values() for call in getattr(t, "calls", ())}
BYTES = np.random.default_rng(0).integers(0, 256, (37, 75, 4), np.uint8)
RGB, GREY = BYTES[..., :3].copy(), BYTES[..., 0].copy()
FLOATS = np.float32(RGB / 255)
TURN = cv2.getRotationMatrix2D((30, 20), 17, 0.6)
SLANT = np.vstack([TURN, [1e-3, -2e-3, 1]])
MAP_X, MAP_Y = np.float32(np.random.default_rng(1).uniform(-90, 150, (2, 20, 30)))


def tensors(values):
    return tf.nest.map_structure(lambda x: tf.constant(x) if isinstance(x, np.ndarray) else x, values)


def assert_close(got, want, levels=0):
    got = np.asarray(got)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    allowed = levels if want.dtype.kind in "iu" else 1e-4 * max(np.abs(want).max(), 1)
    np.testing.assert_allclose(np.float64(got), want, rtol=0, atol=allowed)
    if levels and want.dtype == np.uint8:
        assert abs(np.mean(np.float64(got) - want)) < 0.3


def same(name, *args, levels=0, **kwargs):
    with host():
        got = TRANSLATIONS[f"cv2.{name}"](*tensors(args), **tensors(kwargs))
    assert_close(got, getattr(cv2, name)(*args, **kwargs), levels)


@pytest.mark.parametrize("method", range(5))
@pytest.mark.parametrize("border", range(5))
def test_warps(method, border):
    options = dict(borderMode=border, borderValue=(9, 80), levels=min(method, 1))
    for image in (RGB, GREY, BYTES[..., :2].copy(), FLOATS, RGB / 255):
        same("warpAffine", image, TURN, (80, 40), flags=method, **options)
    same("warpAffine", BYTES, TURN, (0, 0), flags=method | cv2.WARP_INVERSE_MAP, **options)
    same("warpPerspective", RGB, SLANT, (60, 50), flags=method, **options)
    for image in (RGB, GREY / 255):
        same("remap", image, MAP_X, MAP_Y, method, **options)


def test_a_shift_by_half_a_pixel_takes_opencvs_side():
    for image in (GREY, RGB, np.int32(GREY), FLOATS):
        same("warpAffine", image, np.array([[1, 0, 2.5], [0, 1, -1.5]]), (75, 37), flags=cv2.INTER_NEAREST)


def test_matrices():
    corners = np.float32([[0, 0], [9, 1], [2, 8], [10, 10]])
    same("getRotationMatrix2D", (3.3, 4), 31.5, 1.2)
    same("invertAffineTransform", TURN)
    same("getAffineTransform", corners[:3], corners[1:])
    same("getPerspectiveTransform", corners, corners[::-1] * 2 + 1)


@pytest.mark.parametrize("border", range(5))
def test_borders(border):
    for image in (RGB, GREY, FLOATS[:2, :1]):
        same("copyMakeBorder", image, 3, 0, 90, 1, border, value=7.6)


@pytest.mark.parametrize("border", [0, 1, 2, 4])
def test_blurs(border):
    kernel = np.random.default_rng(2).normal(size=(3, 4)) / 4
    for image in (RGB, GREY, FLOATS):
        for size, sigma in (((3, 3), 0), ((9, 5), 0), ((11, 1), 0), ((7, 7), 1.3), ((0, 0), 2.1), ((41, 41), 9)):
            same("GaussianBlur", image, size, sigma, borderType=border)
        same("blur", image, (5, 3), borderType=border)
        same("blur", image, (4, 4), borderType=border, levels=1)
        same("filter2D", image, -1, kernel, borderType=border, levels=1)
        same("sepFilter2D", image, -1, kernel[0], kernel[:, 1].copy(), borderType=border, levels=1)


def test_pixel_arithmetic_and_histograms():
    for image in (RGB, GREY, FLOATS):
        same("medianBlur", image, 5)
        same("addWeighted", image, 4, image[::-1].copy(), -3.1, 0.5, levels=1)
    same("convertScaleAbs", RGB, alpha=1.3, beta=-40, levels=1)
    same("LUT", RGB, BYTES.ravel()[:256])
    same("merge", [GREY, RGB])
    for plane in (GREY, GREY // 9 + 30, GREY * 0 + 7, GREY[:32, :64].copy(), GREY[:32].copy()):
        same("equalizeHist", plane)
        for options in ((2.0, (8, 8)), (0, (3, 2)), (40, (4, 1))):
            got = TRANSLATIONS["cv2.createCLAHE"](*options).apply(tf.constant(plane))
            assert_close(got, cv2.createCLAHE(*options).apply(plane))


@pytest.mark.parametrize("space", ["HSV", "Lab", "YCrCb", "YUV"])
def test_colour_spaces(space):
    colours = np.random.default_rng(3).integers(0, 256, (300, 300, 3), np.uint8)
    colours[0] = colours[0, :, :1]
    for order in ("RGB", "BGR"):
        same("cvtColor", colours, getattr(cv2, f"COLOR_{order}2{space}"))
        same("cvtColor", colours, getattr(cv2, f"COLOR_{space}2{order}"), levels=int(space == "HSV"))


def test_hsv_of_floats():
    same("cvtColor", FLOATS, cv2.COLOR_RGB2HSV)
    same("cvtColor", cv2.cvtColor(FLOATS, cv2.COLOR_RGB2HSV), cv2.COLOR_HSV2RGB)
    with pytest.raises(tfrewrite.Decline, match="only for images of uint8"):
        same("cvtColor", FLOATS, cv2.COLOR_RGB2LAB)


def both_pictures(array):
    with host():
        return TRANSLATIONS["PIL.Image.fromarray"](tf.constant(array)), Image.fromarray(array)


@pytest.mark.parametrize("resample", [0, 2, 3])
def test_pillow_rotate(resample):
    for array, colour in ((RGB, "orange"), (GREY, 40)):
        ours, theirs = both_pictures(array)
        for angle in (13.7, -200, 45, 90, 0):
            for options in ({}, {"expand": True, "fillcolor": colour}, {"center": (3, 9), "translate": (2, -4)}):
                got = ours.rotate(tf.constant(angle, tf.float64), resample, **options)
                want = np.asarray(theirs.rotate(angle, resample, **options))
                assert_close(tf.convert_to_tensor(got), want, min(resample, 1))


@pytest.mark.parametrize("name", ["Brightness", "Color", "Contrast", "Sharpness"])
def test_pillow_enhancers(name):
    for array in (RGB, GREY, BYTES):
        ours, theirs = both_pictures(array)
        for factor in (0, 0.37, 1, 1.9):
            got = TRANSLATIONS[f"PIL.ImageEnhance.{name}"](ours).enhance(factor)
            assert_close(tf.convert_to_tensor(got), np.asarray(getattr(ImageEnhance, name)(theirs).enhance(factor)))


def test_in_a_dataset_with_sizes_and_arguments_that_vary():
    def body(image, n):
        image = image[: 20 + n, n:]
        height, width = image.shape[:2]
        turned = cv2.warpAffine(image, cv2.getRotationMatrix2D((width / 2, height / 2), n * 7.3, 1), (width, height))
        blurred = cv2.GaussianBlur(cv2.copyMakeBorder(image, n, 0, 1, n, cv2.BORDER_REFLECT), (2 * n + 1, 3), 0)
        light, a, b = cv2.split(cv2.cvtColor(blurred, cv2.COLOR_BGR2LAB))
        even = cv2.merge((cv2.createCLAHE(clipLimit=2.0, tileGridSize=(2, 2)).apply(light), a, b))
        picture = ImageEnhance.Contrast(Image.fromarray(image).rotate(n * 11.1, expand=True)).enhance(0.5 + n / 4)
        return turned, cv2.cvtColor(even, cv2.COLOR_LAB2BGR), np.array(picture)

    original = tf.data.Dataset.range(1, 4).map(lambda n: tf.numpy_function(body, [RGB, n], [tf.uint8] * 3))
    for got, want in zip(tfrewrite.fix(original, "tpu"), original, strict=True):
        for ours, theirs, levels in zip(got, want, (1, 0, 0)):
            assert_close(ours, theirs.numpy(), levels)

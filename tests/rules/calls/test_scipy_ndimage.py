"""Filters, transforms and morphology against scipy.ndimage."""

import numpy as np
import pytest
import tensorflow as tf
from library_calls import agree_under_xla, agrees, assert_same, traced, translation
from scipy import ndimage

import tfrewrite
from tfrewrite.extend.arrays import host

N = "scipy.ndimage."
MODES = ["reflect", "mirror", "nearest", "wrap", "grid-wrap", "constant", "grid-constant"]


def picture(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def levels(*shape):
    return np.random.default_rng(1).integers(0, 256, shape).astype("uint8")


def blobs(*shape, seed=0):
    return ndimage.gaussian_filter(picture(*shape, seed=seed), 0.8) > 0


@pytest.mark.parametrize("mode", MODES)
def test_splines_of_every_order(mode):
    # Quarters, so that some points lie on the border and some halfway between pixels, near and far outside.
    points = np.arange(-120, 440)[None] / 4
    for order in range(6):
        options = {"order": order, "mode": mode, "cval": 0.7}
        assert agrees(N + "map_coordinates", picture(70), points, **options)
        assert agrees(N + "shift", picture(5, 1, 3), (1.5, 0.25, -7.5), **options)
    for order in (0, 3):
        options = {"order": order, "mode": mode, "cval": -2}
        assert agrees(N + "rotate", picture(6, 7), 33, **options)
        assert agrees(N + "zoom", picture(6, 7), (1.7, 0.6), grid_mode=order == 3, **options)


def test_rotate():
    for angle in (0, 45, 90, -15, 180, np.array(20.5, "float32")):
        assert agrees(N + "rotate", picture(7, 7).astype("float32"), angle, reshape=False, order=1, atol=1e-6)
    assert agrees(N + "rotate", picture(2, 5, 6), 270, axes=(-1, 1))
    assert agrees(N + "rotate", levels(8, 9, 3), 10, reshape=False)
    assert agrees(N + "rotate", picture(5, 6), 10, prefilter=False, output=np.float32)


def test_zoom_shift_and_affine():
    for order in (0, 1, 3):
        assert agrees(N + "zoom", levels(6, 7, 3), (2, 1.5, 1), order=order)
    assert agrees(N + "zoom", picture(4, 5), 1)
    assert agrees(N + "zoom", picture(4, 5), 0.25)
    assert agrees(N + "shift", blobs(6, 6), np.array([1, -2]), order=0)
    assert agrees(N + "shift", np.where(np.arange(90) == 3, np.nan, 1), 2.5)
    turn = np.array([[0.9, 0.3, -1], [-0.2, 1.1, 0.5], [0, 0, 1]])
    for matrix in (turn, turn[:2], turn[:2, :2], np.array([0.5, 2])):
        assert agrees(N + "affine_transform", picture(6, 7), matrix, (0.4, 1), (5, 9), order=2)
    assert not agrees(N + "affine_transform", picture(6, 7), 2 * turn)


@pytest.mark.parametrize("mode", MODES)
def test_filters(mode):
    x, options = picture(6, 9), {"mode": mode, "cval": 1.5}
    assert agrees(N + "gaussian_filter", x, (2, 0.6), order=(0, 1), **options)
    assert agrees(N + "gaussian_filter1d", x, 7, order=3, **options)
    assert agrees(N + "uniform_filter", x, (4, 3), origin=(-1, 1), **options)
    for name in ("convolve", "correlate"):
        assert agrees(N + name, x, np.array([[1, 0, 2], [-1, 3, 0.5]]), origin=(0, 1), **options)
        assert agrees(N + name + "1d", x, [1, 2, 3, 5], axis=0, origin=-1, **options)
    for name in ("sobel", "prewitt", "laplace"):
        assert agrees(N + name, x, **options)
    if not mode.startswith("grid"):
        for name in ("maximum_filter", "minimum_filter", "median_filter"):
            assert agrees(N + name, x, (2, 3), **options)
            assert agrees(N + name, x, footprint=np.eye(3), origin=(1, 0), **options)


def test_filters_keep_the_dtype_and_spread_nan_as_scipy_does():
    holed = picture(7, 8).astype("float32")
    holed[2, 3] = np.nan
    for x in (levels(7, 8), np.full((7, 8), 100, "uint8"), holed):
        assert agrees(N + "gaussian_filter", x, (1.3, 0), truncate=2)
        assert agrees(N + "gaussian_filter", x, 1, radius=2, axes=(1,), output=float)
        assert agrees(N + "uniform_filter", x, atol=1e-6)
        assert agrees(N + "uniform_filter1d", x, 5, atol=1e-6)
        assert agrees(N + "sobel", x, 0)
        assert agrees(N + "laplace", x)
        assert agrees(N + "convolve", x, np.eye(3))
    assert agrees(N + "maximum_filter", blobs(7, 8), 3)


def test_distance_transform():
    for shape in [(9,), (7, 12), (8, 8, 1), (4, 5, 6)]:
        lone = np.ones(shape)
        lone.flat[-1] = 0
        for mask in (blobs(*shape), lone, np.ones(shape, "int32"), np.zeros(shape, "float32")):
            assert agrees(N + "distance_transform_edt", mask)
            assert agrees(N + "distance_transform_edt", mask, sampling=(2.5, 0.3, 1)[: len(shape)])


def test_morphology():
    mask = blobs(12, 13)
    for name in ("binary_dilation", "binary_erosion", "binary_opening", "binary_closing"):
        assert agrees(N + name, mask.astype("float32"))
        assert agrees(N + name, mask, np.array([[1, 1, 0], [0, 1, 1]]), 2, border_value=1, origin=(0, 1))
        assert agrees(N + name, mask, iterations=5, mask=blobs(12, 13, seed=1))
    for speckled in (picture(12, 13) > -0.3, mask, mask | True, mask & False):
        assert agrees(N + "binary_fill_holes", speckled)
        assert agrees(N + "label", speckled)
        assert agrees(N + "label", speckled, np.ones((3, 3)))
        assert agrees(N + "center_of_mass", speckled)
    assert agrees(N + "generate_binary_structure", 3, 2)


@pytest.mark.parametrize(
    ("name", "call", "why"),
    [
        ("rotate", lambda f, x: f(x, x[0, 0]), "reshape=False"),
        ("zoom", lambda f, x: f(x, x[0, 0]), "constant"),
        ("shift", lambda f, x: f(x, 1, output=x), "`output`"),
        ("shift", lambda f, x: f(x, (1, 2, 3)), "one entry for each"),
        ("gaussian_filter", lambda f, x: f(x, 1, mode="edge"), "`mode`"),
        ("median_filter", lambda f, x: f(x, 99), "window"),
        ("distance_transform_edt", lambda f, x: f(x, return_indices=True), "return_indices"),
    ],
)
def test_declines(name, call, why):
    with tf.Graph().as_default(), pytest.raises(tfrewrite.Decline, match=why):
        call(translation(N + name), tf.compat.v1.placeholder(tf.float32, [8, 8]))


def test_on_the_host_the_shape_may_depend_on_the_data():
    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.float64), tf.TensorSpec([], tf.float64)])
    def both(x, amount):
        with host():
            return traced(translation(N + "rotate"), x, amount), traced(translation(N + "zoom"), x, amount / 100)

    x = picture(9, 12)
    for amount in (70.0, 90.0, 200.0):
        turned, zoomed = both(x, amount)
        assert_same(turned, ndimage.rotate(x, amount))
        assert_same(zoomed, ndimage.zoom(x, amount / 100))


def test_under_xla_with_open_sizes_and_arguments_known_only_at_run_time():
    x = picture(11, 12, 2)
    agree_under_xla(
        [
            (N + "rotate", (x, np.array(-115)), {"reshape": False}),
            (N + "rotate", (x, np.array(90.0)), {"reshape": False, "order": 0}),
            (N + "shift", (x, np.array([1.5, -2, 0])), {"order": 1, "mode": "reflect"}),
            (N + "zoom", (x,), {"zoom": (1.5, 2, 1), "order": 1}),
            (N + "gaussian_filter", (x, np.array(1.2)), {}),
            (N + "gaussian_filter", (x, np.array(0.0)), {"axes": (0,)}),
            (N + "uniform_filter", (levels(30, 30),), {"size": 7}),
            (N + "median_filter", (levels(9, 9),), {"size": 3}),
            (N + "distance_transform_edt", (blobs(11, 12),), {}),
            (N + "binary_dilation", (blobs(11, 12),), {"iterations": 4}),
            (N + "label", (blobs(11, 12),), {}),
        ],
        open_axes=2,
    )


def test_under_xla_points_on_the_border_fall_as_in_scipy():
    x = picture(29, 29)
    calls = [(N + "rotate", (x,), {"angle": angle, "order": 0}) for angle in (30, 45)]
    calls += [(N + "zoom", (x,), {"zoom": length / 29, "order": 0}) for length in (26, 42, 57)]
    agree_under_xla(calls, open_axes=0)

"""Each fault that the fuzzer has found, on the input that showed it."""

import re

import numpy as np
import pytest
import tensorflow as tf
from fuzz.runtimes import compiled_with_gradients, on_target

import tfrewrite

pytestmark = pytest.mark.filterwarnings("ignore::tfrewrite.RewriteWarning")
FLOATS, IMAGES = np.float32([1.5, -2, 0.25]), np.linspace(0, 1, 144, dtype="f4").reshape(2, 4, 6, 3)


def fixed(function, target, example):
    signature = [tf.TensorSpec([None, *example.shape[1:]], example.dtype, "x")]
    return on_target(function, signature, target, (example,))


def calling(body, dtype=tf.float32):
    return lambda x: [tf.numpy_function(body, [x], dtype)]


def shifted(x):
    out = x.copy()
    out[1:] = x[:-1]
    return out


def merged(k):
    count = k.min() if k[0] > 0 else 1000 * k.prod()
    return np.int64(count * 3 % 127)


def saturated(x):
    return [tf.image.adjust_saturation(x, 1.3)]


def hsv(x):
    return [tf.image.rgb_to_hsv(x)]


def divided(x):
    return [tf.math.floordiv(x + 1, x)]


@pytest.mark.parametrize(
    ("function", "example", "trial"),
    [
        pytest.param(calling(shifted), FLOATS, FLOATS[:1], id="a write to an empty slice"),
        pytest.param(calling(merged, tf.int64), np.int32([2, 3]), np.int32([1, 1 - 2**31]), id="int32 or int64"),
        pytest.param(saturated, IMAGES, IMAGES[:0], id="saturation of an empty batch"),
        pytest.param(hsv, IMAGES, IMAGES[:0], id="HSV of an empty batch"),
        pytest.param(divided, FLOATS, np.float32([0, 2]), id="floor division by zero"),
    ],
)
def test_tflite_agrees(function, example, trial):
    run, _ = fixed(function, "tflite", example)
    (got,), (want,) = run(trial), function(tf.constant(trial))
    np.testing.assert_array_equal(got, np.array(want), strict=True)


def pooled(x):
    return [tf.nn.max_pool2d(tf.nn.local_response_normalization(x, 1), 2, 1, "SAME")]


def blurred(x):
    return [tf.image.rgb_to_hsv(tf.nn.avg_pool2d(x, 3, 1, "SAME"))]


def product_beside_a_hue(x):
    return [tf.image.adjust_hue(x, 0.1), tf.matmul(x[:, 0, 0], x[:, 1, 1], transpose_a=True)]


def patches(x):
    return [tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1] * 4, "VALID")]


@pytest.mark.parametrize("function", [pooled, blurred, patches, product_beside_a_hue])
def test_a_pooled_empty_batch_is_noted_or_keeps_its_shape(function):
    run, report = fixed(function, "tflite", IMAGES)
    assert any("an empty batch" in note for note in report.notes) or run(IMAGES[:0])[0].shape == IMAGES[:0].shape


def least(x):
    out = x.copy()
    out[x > 0] = x.min()
    return np.float32(out.sum())


def beside_a_quartile(x):
    np.percentile(x, 25)
    return np.float32(x.sum())


def counted(k):
    count = 1
    for value in k:
        count = count * 3 + int(value)
    return np.float32(count * 31 + k[0])


@pytest.mark.parametrize(
    ("body", "example", "trial", "error"),
    [
        (least, FLOATS, FLOATS[:0], ValueError),
        (beside_a_quartile, FLOATS, FLOATS[:0], IndexError),
        (counted, np.int16([1, 2]), np.int16([250] * 4), OverflowError),
    ],
)
def test_floats_are_nan_where_the_callback_raises(body, example, trial, error):
    with pytest.raises(error):
        body(trial)
    run, _ = fixed(calling(body), "xla", example)
    assert np.isnan(run(trial)[0])


def doubled(value):
    return value * 2


def test_a_file_names_the_function_that_it_has_fixed():
    converted = tfrewrite.to_tflite(calling(lambda x: doubled(x)), FLOATS)
    assert any(re.search(r"\bdoubled\b", note) for note in tfrewrite.explain(converted).notes)


def test_the_early_overflow_of_exp_is_noted():
    converted = tfrewrite.to_tflite(lambda x: tf.exp(x), FLOATS)
    assert any("exp overflows from 88.4" in note for note in tfrewrite.explain(converted).notes)


@pytest.mark.parametrize("function", [lambda x: list(tf.math.top_k(x, 4)), lambda x: [tf.argsort(x, stable=True)]])
def test_the_two_zeros_are_a_tie(function):
    x = np.float32([-0.0, 0, -0.0, 1, 0])
    run, report = fixed(function, "xla", np.arange(5, dtype="f4"))
    for got, want in zip(run(x), function(x), strict=True):
        assert np.array(got).tobytes() == want.numpy().tobytes()
    assert not any("-0" in note for note in report.notes)


def test_a_dataset_searches_an_empty_table():
    sizes, body = [3, 0, 1], lambda table: np.int64(np.searchsorted(np.sort(table), 1.5))
    tables = tf.data.Dataset.from_tensor_slices(sizes).map(lambda n: tf.range(n, dtype=tf.float32))
    dataset = tfrewrite.fix(tables.map(lambda table: tf.numpy_function(body, [table], tf.int64)))
    assert [int(place) for place in dataset] == [body(np.arange(size)) for size in sizes]


@pytest.mark.parametrize("function", [lambda x: [tf.nn.max_pool2d(x, 2, 1, "SAME")], lambda x: [7.0 % (x + 9)]])
def test_gradients_that_plain_xla_takes_otherwise_are_noted(function):
    _, report = fixed(function, "xla", IMAGES)
    assert any("under XLA, the gradient" in note for note in report.notes)


def test_a_convolution_that_is_resized_to_an_empty_batch_is_noted():
    _, report = fixed(lambda x: [tf.nn.conv2d(x, tf.ones([2, 2, 3, 3]), 1, "SAME")], "tflite", IMAGES)
    assert any("on an empty batch" in note for note in report.notes)


GAINS = {"out": 0.5}


def scaled_but_for_the_last(x):
    out = x * GAINS["out"]
    for _ in range(1, len(x)):
        out[-1] = out.sum()
    return out


def test_a_callback_that_follows_state_is_also_tried_on_an_empty_batch():
    _, report = fixed(calling(scaled_but_for_the_last), "xla", FLOATS)
    assert any("differs on an empty batch" in note for note in report.notes)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("body", [lambda x: (x > 0) * np.log(x), lambda x: np.log(x) * (x > 0).astype("float32")])
def test_false_times_nan_stays_nan_under_xla(body):
    run, _ = fixed(calling(body), "xla", np.abs(FLOATS))
    x = np.float32([2, 0, -1])
    np.testing.assert_allclose(run(x)[0], body(x), rtol=1e-6)


@pytest.mark.parametrize(
    "mask",
    [
        lambda x: tf.cast(x > 0, tf.float32),
        lambda x: tf.cast(tf.cast(x > 0, tf.int32), tf.float32)[:, None][:, 0],
        lambda x: tf.where(x > 0, 1.0, 0.0),
        lambda x: tf.one_hot(0, 3),
        lambda x: tf.one_hot(tf.argmax(x), 3),
        lambda x: tf.sequence_mask(tf.argmin(x), 3, tf.float32),
    ],
)
def test_a_mask_in_the_users_graph_keeps_nan(mask):
    function = lambda x: [mask(x) * tf.math.log(x)]
    run, report = fixed(function, "xla", np.abs(FLOATS))
    x = tf.constant([2.0, 0, -1])
    np.testing.assert_allclose(run(x)[0], function(x)[0], rtol=1e-6)
    assert not any("False times NaN" in note for note in report.notes)


@pytest.mark.parametrize("read", [lambda k: k[-1], lambda k: k[np.array([0, -1])].sum()])
def test_a_dataset_passes_a_branch_that_would_read_an_empty_array(read):
    sizes, body = [3, 0, 1], lambda k: np.int64(read(k) if (k > 0).any() else 7)
    arrays = tf.data.Dataset.from_tensor_slices(sizes).map(lambda n: tf.range(n) + 2)
    dataset = tfrewrite.fix(arrays.map(lambda k: tf.numpy_function(body, [k], tf.int64)))
    assert [int(value) for value in dataset] == [body(np.arange(size) + 2) for size in sizes]


def mirrored_if_positive(x):
    return [
        tf.cond(tf.reduce_sum(x) > 0, lambda: tf.pad(x, [[0, 0], [2, 0], [0, 0], [0, 0]], "REFLECT")[:, :4], lambda: x)
    ]


@pytest.mark.parametrize(
    ("function", "told"),
    [
        (mirrored_if_positive, "differs on an empty batch"),
        (lambda x: [tf.nn.local_response_normalization(x)], "may differ on an empty batch: no check"),
    ],
)
def test_plain_xla_is_asked_about_an_empty_batch(function, told):
    _, report = fixed(function, "xla", IMAGES)
    assert any(told in note for note in report.notes)


@pytest.mark.parametrize("body", [lambda x: x * GAINS.get("in", 2), lambda x: x * len(GAINS)])
def test_a_file_names_the_dict_whose_keys_it_has_fixed(body):
    _, report = fixed(calling(body), "tflite", FLOATS)
    assert any("now fixed: `GAINS" in note for note in report.notes)


def test_what_a_fourier_transform_makes_of_an_infinity_is_noted():
    spectrum = lambda x: [tf.abs(tf.signal.fft(tf.cast(x, tf.complex64)))]
    run, report = fixed(spectrum, "tflite", np.float32([[1, 2, 0, 3]]))
    x = np.float32([[1, 2, np.inf, 3]])
    assert np.isinf(spectrum(x)[0]).all() and not np.isfinite(run(x)[0]).any()
    assert any("Fourier transform of an infinity" in note for note in report.notes)


def test_atan2_of_zeros_under_xla():
    angles = lambda x, k: [tf.atan2(tf.cast(k, tf.float32), tf.concat([x[:, 2:], x[:, :2]], 1))]
    signature = [tf.TensorSpec([4, 4], tf.float32), tf.TensorSpec([4, 4], tf.int32)]
    x, k = np.ones((4, 4), "float32"), np.ones((4, 4), "int32")
    run, _ = on_target(angles, signature, "xla", (x, k))
    np.testing.assert_array_equal(compiled_with_gradients(run, signature)(0 * x, 0 * k)[0], 0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("angle", [tf.atan2, lambda y, x: tf.math.angle(tf.complex(x, y))], ids=["atan2", "angle"])
def test_angles_of_constant_zeros_under_xla(angle, dtype):
    if dtype == "float16" and angle is not tf.atan2:
        pytest.skip("no complex dtype has halves")
    values = np.array([0, -0.0, 1, -1, 1e-3, -300, np.inf, -np.inf, np.nan], dtype)
    points = np.stack(np.meshgrid(values, values), -1).reshape(-1, 2)
    function = lambda p: [angle(tf.pad(p[:, 0], [[1, 0]]), tf.pad(p[:, 1], [[1, 0]]))]
    run, _ = fixed(function, "xla", np.array([[1, 2], [-3, 1]], dtype))
    for trial in (points, points[:1]):
        np.testing.assert_allclose(run(trial)[0], function(trial)[0], rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("alpha", "channels", "declared"), [(1, 3, 3), (1e-4, 3, 3), (1e-4, 3, None), (1, 390, 390)])
def test_a_large_channel_does_not_swallow_the_small_ones_after_it(alpha, channels, declared):
    function = tf.function(lambda x: tf.nn.lrn(x, 1, 2.0, alpha, 0.75), [tf.TensorSpec([1, 1, 2, declared])])
    x = np.tile(np.float32([1, 90, 70]), (1, 1, 2, channels // 3))
    run = tf.lite.Interpreter(model_content=tfrewrite.to_tflite(function, inputs=x)).get_signature_runner()
    x[..., 0] = 1e6
    np.testing.assert_allclose(*run(x=x).values(), function(x), rtol=1e-5)


@pytest.mark.parametrize("total", [sum, lambda x: sum(e for e in x if e > 0)], ids=["all", "some"])
def test_the_sum_of_nothing_is_a_python_int(total):
    body = lambda x: np.float32(total(x) / int((x > 0).sum()))
    arrays = tf.data.Dataset.from_tensor_slices([3, 2, 0]).map(lambda n: tf.range(n, dtype=tf.float32))
    elements = iter(tfrewrite.fix(arrays.map(lambda x: tf.numpy_function(body, [x], tf.float32))))
    assert [float(next(elements)) for _ in range(2)] == [1.5, 1]
    with pytest.raises(tf.errors.OpError, match="The callback fails"):
        next(elements)


def test_xla_gives_the_true_mean_where_a_float16_sum_overflows():
    function, x = lambda x: [tf.reduce_mean(x, 1)], np.full((1, 4), 20000, "float16")
    run, report = fixed(function, "xla", np.ones((2, 4), "float16"))
    assert run(x)[0] == 20000
    assert any("float16 sum is taken in float32" in note for note in report.notes)


def test_the_gradient_of_top_k_goes_to_the_first_of_the_two_zeros():
    function, x = lambda x: [tf.math.top_k(x, 1).values], np.float32([[-0.0, 0, -1]])
    run, _ = fixed(function, "xla", FLOATS[None])
    _, gradient = compiled_with_gradients(run, [tf.TensorSpec([None, 3])])(x)
    np.testing.assert_array_equal(gradient, [[1, 0, 0]])


def stored(n):
    out = np.zeros(2, np.uint8)
    out[0] = n
    return out[0]


@pytest.mark.parametrize("narrow", [np.int32, np.uint8, lambda n: np.array(n, dtype="int16"), stored])
def test_a_python_int_that_a_dtype_cannot_hold_raises(narrow):
    body = lambda k: np.float32(narrow(int(k[0])))
    run, _ = fixed(calling(body), "xla", np.int64([3, 4]))
    with pytest.raises(OverflowError):
        body(np.int64([2**40 + 5]))
    assert np.isnan(run(np.int64([2**40 + 5]))[0]) and run(np.int64([200]))[0] == 200


@pytest.mark.parametrize("target", ["xla", "tflite"])
def test_a_red_pixel_stays_red_where_the_kernel_turns_it_black(target):
    run, report = fixed(saturated, target, IMAGES)
    x = np.tile(np.float32([90, 0, 1e-17]), (2, 4, 6, 1))
    np.testing.assert_allclose(run(x)[0], x, atol=1e-4)
    assert any("turns it black" in note for note in report.notes)

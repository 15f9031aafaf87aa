"""`ImageDataGenerator.flow`, beside the generator itself."""

import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite
from tfrewrite_rules.pipelines import _parameters, _pixels, _warp

AFFINE = dict(rotation_range=40, width_shift_range=0.3, height_shift_range=0.2, shear_range=15, zoom_range=0.4)


def images(count=10, shape=(12, 16, 3)):
    return np.random.default_rng(0).uniform(0, 255, (count, *shape)).astype("float32")


def generator_class(lib):
    """Keras 3 offers it only under `tf.keras`."""
    return (tf.keras if lib.__name__ == "keras" else lib).preprocessing.image.ImageDataGenerator


def generator(lib=tf.keras, **options):
    return generator_class(lib)(**options)


def epoch(dataset):
    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *dataset)


def test_gives_the_generators_batches(lib):
    x, y, weights, extra = images(), np.arange(10) % 2, np.linspace(0, 1, 10), np.array(list("abcdéfghij"))
    source = generator(
        lib, rescale=1 / 255, featurewise_center=True, featurewise_std_normalization=True, validation_split=0.3
    )
    source.fit(x)
    iterator = source.flow((x, [extra, 2 * y]), y, batch_size=4, shuffle=False, sample_weight=weights)
    fixed = tfrewrite.fix(iterator, "tpu")
    assert len(fixed) == len(iterator) == 3 and fixed.samples == 10
    assert fixed.element_spec[0][0].shape.as_list() == [None, 12, 16, 3]
    for i, ((pixels, text, doubled), labels, sample_weights) in enumerate(fixed.as_numpy_iterator()):
        (want_pixels, want_text, want_doubled), want_labels, want_weights = iterator[i]
        np.testing.assert_allclose(pixels, want_pixels, atol=1e-5)
        assert [item.decode() for item in text] == list(want_text)
        for got, want in ((doubled, want_doubled), (labels, want_labels), (sample_weights, want_weights)):
            np.testing.assert_array_equal(got, want, strict=True)
    subset = source.flow(x, y, shuffle=False, subset="validation")
    np.testing.assert_allclose(epoch(tfrewrite.fix(subset))[0], subset[0][0], atol=1e-5)


@pytest.mark.parametrize("fill_mode", ["constant", "nearest", "reflect", "wrap"])
def test_warp_is_the_generators(fill_mode):
    draws = np.random.default_rng(1)
    cases = [
        dict(tx=3, ty=-30),
        dict(tx=0.5, ty=-1.5),
        dict(zx=2, zy=0.5, flip_vertical=True),
        dict(tx=-22, ty=8),
        dict(tx=-14.5, ty=20.5),
    ]
    cases += [dict(zip(["theta", "tx", "ty", "shear", "zx", "zy"], draws.uniform(0.3, 3, 6) * [90, 9, -9, 9, 1, 1]))]
    x = images(1, (9, 12, 2))[0]
    for order, precise in [(1, False), (1, True), (0, True), (2, True), (3, True), (4, True), (5, True)]:
        source = generator(fill_mode=fill_mode, cval=7, interpolation_order=order)
        for case in cases:
            drawn = {name: tf.constant(value, None if value is True else tf.float64) for name, value in case.items()}
            got = _warp.warp(tf.constant(x), drawn, fill_mode, 7, order, precise=precise)
            np.testing.assert_allclose(got, source.apply_transform(x, case), atol=255e-4, err_msg=f"{order} {case}")


@pytest.mark.parametrize("side", [512, 1200])
def test_white_noise_stays_within_tolerance_at_any_size(side):
    iterator = generator(**AFFINE, fill_mode="reflect").flow(images(3, (side, side, 1)))
    (finding,) = tfrewrite.explain(tfrewrite.fix(iterator)).findings
    assert finding.max_error < finding.tolerance == 1e-4


@pytest.mark.parametrize(
    "options, x",
    [
        (dict(AFFINE, horizontal_flip=True, vertical_flip=True, fill_mode="constant", cval=9), images()),
        (dict(width_shift_range=4, height_shift_range=[1, 5], fill_mode="wrap", channel_shift_range=40), images()),
        (dict(width_shift_range=2.5, height_shift_range=[0.1, 0.3], samplewise_std_normalization=True), images()),
        (dict(AFFINE, brightness_range=(0.4, 1.8)), images(4, (9, 9, 4)).round()),
        (dict(brightness_range=(0.4, 1.8), channel_shift_range=0.2), images(4, (9, 9, 1)) / 100 - 1),
        (dict(AFFINE, data_format="channels_first", featurewise_center=True), images(4, (3, 8, 10))),
        (dict(AFFINE, zca_whitening=True), images(80, (4, 5, 3))),
        (dict(zca_whitening=True), images(6, (4, 5, 3))),
        (dict(AFFINE, samplewise_std_normalization=True, rescale=1 / 255), np.full((3, 9, 9, 3), 200.0)),
        (dict(AFFINE, dtype="uint8"), images().astype("uint8")),
        (dict(AFFINE, dtype="float64", interpolation_order=3), images()),
    ],
)
@pytest.mark.filterwarnings("ignore:This ImageDataGenerator specifies")
def test_options_pass_both_checks(options, x):
    source = generator(**options)
    source.fit(x)
    report = tfrewrite.explain(tfrewrite.fix(source.flow(x)))
    assert {"pixels for the same drawn parameters", "the distribution of the drawn parameters"} <= set(report.checks)


def test_epochs_differ_and_a_seed_repeats_them(lib):
    def two_epochs(seed):
        flow = generator(lib, rotation_range=30).flow(images(), np.arange(10), batch_size=4, seed=seed)
        fixed = tfrewrite.fix(flow, verify=False)
        return epoch(fixed), epoch(fixed)

    (first_x, first_y), (second_x, second_y) = two_epochs(0)
    assert sorted(first_y) == sorted(second_y) == list(range(10)) and list(first_y) != list(second_y)
    assert not np.allclose(first_x[np.argsort(first_y)], second_x[np.argsort(second_y)])
    np.testing.assert_equal(two_epochs(0), ((first_x, first_y), (second_x, second_y)))
    assert list(two_epochs(1)[0][1]) != list(first_y)


def test_images_and_masks_with_one_seed_stay_aligned():
    x = images()
    flows = [generator(**AFFINE, horizontal_flip=True).flow(part, batch_size=4, seed=3) for part in (x, x[..., :1])]
    fixed = tfrewrite.fix(zip(*flows))
    for _ in range(2):
        pictures, masks = epoch(fixed)
        assert len(masks) == 10
        np.testing.assert_array_equal(pictures[..., :1], masks)


def test_leaves_the_iterator_and_numpy_as_they_were(lib):
    x = images()
    source = generator(lib, rescale=0.5, **AFFINE)
    iterator, twin = (source.flow(x, batch_size=4, seed=5) for _ in range(2))
    before = pickle.dumps((vars(source), np.random.get_state(), x))
    tfrewrite.fix(iterator)
    assert pickle.dumps((vars(source), np.random.get_state(), x)) == before
    np.testing.assert_array_equal(next(iterator), next(twin))


def test_wrong_pixels_are_caught(monkeypatch):
    standardize = _pixels.standardize
    monkeypatch.setattr(_pixels, "standardize", lambda *arguments: standardize(*arguments) * 1.002)
    with pytest.raises(tfrewrite.MismatchError, match="pixels for the same drawn parameters"):
        tfrewrite.fix(generator().flow(images()))


def test_a_wrong_distribution_is_caught(monkeypatch):
    monkeypatch.setattr(_parameters, "_around_zero", lambda uniform, limit: (2 * uniform - 1) * 0.8 * limit)
    with pytest.raises(tfrewrite.MismatchError, match=r"distribution of the drawn parameters \(theta\)"):
        tfrewrite.fix(generator(rotation_range=20).flow(images()))


def test_declines_by_name(lib, tmp_path):
    class Noisy(generator_class(lib)):
        def standardize(self, x):
            return x + 1

    for iterator, name in [
        (generator(lib).flow(images(), save_to_dir=tmp_path), "save_to_dir"),
        (Noisy().flow(images()), "Noisy overrides standardize"),
        (generator(lib, zoom_range=0.1, fill_mode="grid-wrap").flow(images()), "grid-wrap"),
    ]:
        with pytest.raises(tfrewrite.UnsupportedError, match=f"(?s){name}.*tfrewrite.freeze"):
            tfrewrite.fix(iterator)
        assert not tfrewrite.check(iterator).ok
    assert not list(tmp_path.iterdir())


def test_bad_input_names_the_cause():
    for subject, message in [
        (generator(), "holds no images. Give"),
        (generator().flow(images(0)), "holds no images"),
        (generator(dtype="uint8", rescale=0.5).flow(images()), "itself fails on sample 0"),
    ]:
        with pytest.raises(tfrewrite.Error, match=message):
            tfrewrite.fix(subject)

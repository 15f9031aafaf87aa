"""`flow_from_directory` and `flow_from_dataframe`, beside the generator and Pillow."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from data_files import picture, untidy_folder
from PIL import Image

import tfrewrite
from tfrewrite_rules.pipelines import _resample

Generator = tf.keras.preprocessing.image.ImageDataGenerator


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    return untidy_folder(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def tidy(tmp_path):
    for i in range(12):
        (tmp_path / "abc"[i % 3]).mkdir(exist_ok=True)
        picture(seed=i).save(tmp_path / "abc"[i % 3] / f"{i}.png")
    return tmp_path


def assert_same_epoch(fixed, iterator, atol=0):
    assert len(fixed) == len(iterator)
    for i, batch in enumerate(fixed.as_numpy_iterator()):
        got, want = tf.nest.flatten(batch), tf.nest.flatten(iterator[i])
        assert len(got) == len(want)
        for a, b in zip(got, want):
            np.testing.assert_allclose(a, b, atol=atol, strict=True)


def test_a_tie_between_two_rows_takes_pillows(tmp_path):
    """From 420 rows to 75, the third one's centre is exactly on an edge."""
    (tmp_path / "a").mkdir()
    picture(420, 420).convert("L").save(tmp_path / "a" / "grey.jpg")
    iterator = Generator().flow_from_directory(tmp_path, (75, 60), shuffle=False)
    assert_same_epoch(tfrewrite.fix(iterator), iterator)


@pytest.mark.parametrize(
    "color_mode, interpolation, keep_aspect_ratio",
    [
        ("rgb", "nearest", False),
        ("rgba", "bicubic", True),
        ("grayscale", "nearest", True),
        ("grayscale", "lanczos", False),
    ],
)
def test_every_file_of_an_untidy_folder(untidy, color_mode, interpolation, keep_aspect_ratio):
    iterator = Generator().flow_from_directory(
        untidy, (20, 14), color_mode, shuffle=False, interpolation=interpolation, keep_aspect_ratio=keep_aspect_ratio
    )
    fixed = tfrewrite.fix(iterator, verify=False)
    got = np.concatenate([images for images, _ in fixed])
    want = np.concatenate([iterator[i][0] for i in range(len(iterator))])
    errors = dict(zip(fixed.filenames, np.abs(got - want).max((1, 2, 3))))
    assert len(errors) > 20
    # TensorFlow rounds CMYK down where Pillow rounds to the nearest level. All the others are exact.
    assert errors.pop("chats à poil/cmyk.jpg") <= (1 if interpolation == "nearest" else 2)
    assert {name: error for name, error in errors.items() if error} == {}


@pytest.mark.parametrize("method", _resample.METHODS)
def test_resize_is_pillows(method):
    resize = tf.function(lambda x, h, w: _resample.resize(x, h, w, method), autograph=False).get_concrete_function(
        tf.TensorSpec([None, None, None], tf.uint8), *[tf.TensorSpec([], tf.int32)] * 2
    )
    draws = np.random.default_rng(0)
    for channels, mode in enumerate(["L", "LA", "RGB", "RGBA"] * 10):
        (height, width), size = draws.integers(1, 60, (2, 2)).tolist()
        pixels = draws.integers(0, 256, (height, width, channels % 4 + 1), dtype=np.uint8)
        image = Image.frombytes(mode, (width, height), pixels.tobytes())
        want = np.atleast_3d(image.resize(size[::-1], Image.Resampling[method.upper()]))
        np.testing.assert_array_equal(resize(tf.constant(pixels), *map(tf.constant, size)), want)


def test_directory_with_split_and_augmentation(lib, tidy):
    generator = (Generator if lib.__name__ == "keras" else lib.preprocessing.image.ImageDataGenerator)(
        rescale=1 / 255, rotation_range=30, zoom_range=0.2, horizontal_flip=True, validation_split=0.25
    )
    iterator = generator.flow_from_directory(tidy, (16, 16), batch_size=4, subset="training")
    fixed = tfrewrite.fix(iterator)
    assert "decoded files" in tfrewrite.explain(fixed).checks
    assert (fixed.class_indices, fixed.filenames, fixed.samples) == (iterator.class_indices, iterator.filenames, 9)
    np.testing.assert_array_equal(fixed.classes, iterator.classes)
    assert [spec.shape.as_list() for spec in fixed.element_spec] == [[None, 16, 16, 3], [None, 3]]
    assert np.concatenate([labels for _, labels in fixed]).sum(0).tolist() == [3, 3, 3]
    assert tfrewrite.fix(fixed).class_indices == iterator.class_indices


@pytest.mark.parametrize(
    "options",
    [
        dict(class_mode="categorical", y_col="tags", weight_col="age"),
        dict(class_mode="binary", y_col="kind"),
        dict(class_mode="sparse", y_col="kind", classes=["dog"]),
        dict(class_mode="raw", y_col=["age", "legs"]),
        dict(class_mode="multi_output", y_col=["legs", "box"], weight_col="legs"),
        dict(class_mode="input"),
        dict(class_mode=None, weight_col="age"),
    ],
    ids=lambda options: str(options["class_mode"]),
)
def test_class_modes_of_a_data_frame(tidy, options):
    names = sorted(str(path.relative_to(tidy)) for path in tidy.glob("*/*"))[:6]
    frame = pd.DataFrame({"filename": names, "kind": ["cat", "dog"] * 3, "age": np.linspace(1, 2, 6), "legs": range(6)})
    frame["tags"], frame["box"] = [["a", "c"], "b", ("c",)] * 2, [[i, 2.0 * i] for i in range(6)]
    generator = Generator(data_format="channels_first")
    iterator = generator.flow_from_dataframe(frame, tidy, target_size=(8, 6), batch_size=4, shuffle=False, **options)
    assert_same_epoch(tfrewrite.fix(iterator, verify=options["class_mode"] in ("multi_output", "input")), iterator)


def test_files_are_read_lazily_and_a_bad_one_is_named(tidy):
    fixed = tfrewrite.fix(Generator().flow_from_directory(tidy, (8, 8)), verify=False)
    path = tidy / "b" / "4.png"
    whole = path.read_bytes()
    picture().save(tidy / "other.jpg")
    picture().save(tidy / "other.tif")
    picture().convert("P").save(tidy / "other.gif", transparency=0)
    others = [(tidy / f"other.{extension}").read_bytes() for extension in ("jpg", "tif", "gif")]
    for contents in [b"", b"<html>", whole[:200], whole[:100] + bytes(9) + whole[109:], others[0][:700], *others[1:]]:
        path.write_bytes(contents)
        with pytest.raises(tf.errors.InvalidArgumentError, match="4.png is damaged, or in a format"):
            list(fixed)
    path.write_bytes(whole)
    assert len(list(fixed)) == 1


def test_fix_names_a_file_that_it_finds_unreadable(tidy):
    picture().save(tidy / "b" / "scan.tif")
    with pytest.raises(tfrewrite.UnsupportedError, match="can't decode the format of .*scan.tif"):
        tfrewrite.fix(Generator().flow_from_directory(tidy))
    (tidy / "b" / "scan.tif").unlink()
    (tidy / "a" / "0.png").write_bytes(b"")
    with pytest.raises(tfrewrite.Error, match="0.png"):
        tfrewrite.fix(Generator().flow_from_directory(tidy))

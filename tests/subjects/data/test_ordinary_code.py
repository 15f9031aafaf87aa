"""Idioms of public dataset callbacks, against the callbacks themselves."""

import zlib

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close

import tfrewrite


def pad_or_crop(path):
    frames = np.load(path.decode("utf-8", "replace"))
    if frames.shape[0] < 4:
        return np.append(frames, np.zeros((4 - frames.shape[0], frames.shape[1])), axis=0)
    return frames[:4, :]


def none_on_failure(path):
    try:
        return np.load(path.decode()) * 2
    except Exception as error:
        print(f"cannot read {path}: {error}")
        return None


def branch_that_no_element_takes(path):
    if path.decode().endswith(".z"):
        return np.frombuffer(zlib.decompress(open(path, "rb").read())).reshape(-1, 2)
    return np.load(path)


def branches_of_different_lengths(path):
    frames = np.load(path)
    return np.concatenate([frames, frames]) if frames.sum() > 4 else frames[:1]


def with_tensorflow(path):
    frames = tf.convert_to_tensor(np.load(tf.get_static_value(tf.convert_to_tensor(path)).decode()), tf.float64)
    return tf.numpy_function(np.sort, [frames], tf.float64)


def parses_in_a_branch(path):
    name = path.decode()[-5]
    return np.load(path) * (int(name) if name != "x" else -1)


@pytest.fixture
def paths(tmp_path):
    found = [str(tmp_path / f"{name}.npy") for name in "12x4"]
    for path, length in zip(found, (3, 9, 4, 2)):
        np.save(path, np.random.default_rng(length).random((length, 2)))
    return tf.data.Dataset.from_tensor_slices(found)


@pytest.mark.parametrize(
    "body",
    [
        pad_or_crop,
        none_on_failure,
        branch_that_no_element_takes,
        branches_of_different_lengths,
        with_tensorflow,
        parses_in_a_branch,
    ],
)
def test_it_gives_the_same_elements(body, paths):
    dataset = paths.map(lambda path: tf.numpy_function(body, [path], tf.float64))
    assert_close(list(tfrewrite.fix(dataset)), list(dataset))


def test_a_constant_argument_turns_a_branch_off():
    def body(x, compress):
        return np.float32(len(zlib.compress(x))) if compress else x.sum()

    dataset = tf.data.Dataset.from_tensor_slices(np.eye(2, dtype="float32"))
    dataset = dataset.map(lambda x: tf.numpy_function(body, [x, False], tf.float32))
    assert_close(list(tfrewrite.fix(dataset)), list(dataset))


def test_cutmix_with_a_box_that_may_be_empty():
    def cutmix(x):
        x, order = x.copy(), np.random.permutation(len(x))
        half, centre = np.random.randint(2), np.random.randint(4)
        a, b = np.clip(centre - half, 0, 4), np.clip(centre + half, 0, 4)
        x[:, a:b, a:b] = x[order, a:b, a:b]
        return x

    images = np.arange(3, dtype="float32")[:, None, None] * np.ones((3, 4, 4), "float32")
    dataset = tf.data.Dataset.from_tensors(images).map(lambda x: tf.numpy_function(cutmix, [x], tf.float32))
    mixed = np.array(list(tfrewrite.fix(dataset).repeat(60)))
    assert np.all(mixed.sum(1) == 3) and 10 < np.all(mixed == images, (1, 2, 3)).sum() < 55

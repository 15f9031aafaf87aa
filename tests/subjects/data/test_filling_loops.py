"""A loop that fills a batch doesn't copy it at each pass, and gives what NumPy gives, also where it reads it back."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import normal

import tfrewrite


def filled(x):
    out = np.zeros((len(x) + 1, 2, 3), np.float32)
    for i, image in enumerate(x):
        out[i] = image[:, ::-1] * 2
    return out


def filled_twice_over_other_values(x):
    out = x + 1
    for i, image in enumerate(x):
        out[i] = image
        out[0] = -image
    return out


def appended(x):
    out = [np.ones((2, 3), np.float32)]
    for image in x:
        out.append(image * 2)
    return np.array(out)


def appended_if_bright(x):
    out = [np.ones((2, 3), np.float32)]
    for image in x:
        if image.sum() > 0:
            out.append(image)
    return np.array(out)


def read_back(x):
    out = np.ones((len(x) + 1, 2, 3), np.float32)
    for i, image in enumerate(x):
        out[i + 1] = out[i] + image
    return out


def summed_on_the_way(x):
    out, total = np.ones_like(x), np.float32(0)
    for i, image in enumerate(x):
        out[i] = image
        total += out.sum()
    return out + total


def counted_on_the_way(x):
    out = [np.ones((2, 3), np.float32)]
    for image in x:
        out.append(image * len(out))
    return np.array(out)


def sized_by_its_values(x):
    out = np.zeros_like(x)
    for i, image in enumerate(x):
        out[i] = image * (1 + len(np.flatnonzero(out > 0)))
    return out


_ONLY_WRITE = [filled, filled_twice_over_other_values, appended, appended_if_bright, counted_on_the_way]


@pytest.mark.parametrize("body", [*_ONLY_WRITE, read_back, summed_on_the_way, sized_by_its_values])
def test_batches_of_any_length(body):
    images, sizes = normal(9, 2, 3), [3, 9, 1, 0]
    batches = tf.data.Dataset.from_tensor_slices(sizes).map(lambda n: tf.gather(images, tf.range(n)))
    fixed = tfrewrite.fix(batches.map(lambda x: tf.numpy_function(body, [x], tf.float32)))
    for got, size in zip(fixed, sizes, strict=True):
        np.testing.assert_allclose(got, body(images[:size]), 1e-5, 1e-5, strict=True)
    assert (b"TensorList" in fixed._as_serialized_graph().numpy()) == (body in _ONLY_WRITE)

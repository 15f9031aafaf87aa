"""A translation that may round pixels otherwise excuses the image that comes of it, and nothing beside it."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

import tfrewrite

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(0, 256, [3, 20, 24, 3]).astype("uint8")
MASKS = RANDOM.integers(0, 5, [3, 20, 24]).astype("uint8")


def prepared(image, mask):
    image = cv2.resize(image, (13, 11), interpolation=cv2.INTER_CUBIC)
    return image / 255, np.flipud(mask)[: image.shape[0]]


def dataset():
    pairs = tf.data.Dataset.from_tensor_slices((IMAGES, MASKS))
    return pairs.map(lambda image, mask: tf.numpy_function(prepared, [image, mask], [tf.float64, tf.uint8]))


def test_the_image_may_differ_by_its_levels():
    fixed = tfrewrite.fix(dataset())
    assert "1 of 255 levels" in str(tfrewrite.explain(fixed))
    for (image, mask), (wanted_image, wanted_mask) in zip(fixed, dataset(), strict=True):
        np.testing.assert_allclose(image, wanted_image, atol=1.01 / 255)
        np.testing.assert_array_equal(mask, wanted_mask)


def test_the_mask_beside_it_may_not():
    @tfrewrite.translates("numpy.flipud")
    def loses_a_class(mask):
        return tf.minimum(mask[::-1], 3)

    with pytest.raises(tfrewrite.MismatchError, match="it gives 3 where the original gives 4"):
        tfrewrite.fix(dataset(), rules=[loses_a_class])

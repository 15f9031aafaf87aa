"""The `tf.data` stages that stand in for an iterator: order, load, augment, standardize, batch."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend.data import Translated
from tfrewrite_rules.pipelines import _parameters, _pixels
from tfrewrite_rules.pipelines._flows import Flow

# A function of these ops alone can't turn a rounding error into a jump, as a threshold or a cast to integers can.
_SMOOTH_OPS = frozenset(
    "Add AddV2 Sub Mul RealDiv Neg Maximum Minimum Const Identity Reshape ReverseV2 Transpose StridedSlice ConcatV2 "
    "Pack Unpack ExpandDims Squeeze GatherV2 EnsureShape".split()
)
_as_written = tf.autograph.experimental.do_not_convert


class Stages:
    def __init__(self, flow: Flow, preprocess: Translated | None = None) -> None:
        self.flow = flow
        self.generator = generator = flow.iterator.image_data_generator
        self.preprocess = preprocess
        matrix = _pixels.whitening_matrix(generator)
        self._whitening = None if matrix is None else tf.constant(matrix)
        #: Whether a later step would magnify the rounding errors of a warp in float32.
        self._precise = bool(
            flow.is_large
            or generator.brightness_range is not None
            or generator.samplewise_std_normalization
            or generator.zca_whitening
            or not tf.as_dtype(flow.iterator.dtype).is_floating
            or (preprocess and not preprocess.ops <= _SMOOTH_OPS)
        )

    def epochs(self) -> tf.data.Dataset:
        """Each pass has another order, if the iterator shuffles, and other parameters."""
        iterator = self.flow.iterator
        seeds = [None, None] if iterator.seed is None else [int(iterator.seed), int(iterator.seed) + 1]
        indices = tf.data.Dataset.range(iterator.n)
        if iterator.shuffle:
            indices = indices.shuffle(iterator.n, seeds[0])
        numbers = tf.data.Dataset.random(seeds[1], rerandomize_each_iteration=True)
        return self.batches(tf.data.Dataset.zip(indices, numbers), iterator.batch_size).prefetch(2)

    def batches(self, samples: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        """`samples` are pairs of an index and a random number."""
        images = samples.map(_as_written(self._sample), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
        return images.batch(batch_size).map(_as_written(self._batch))

    def draw(self, number: Any, shape: tuple[int, ...] = ()) -> _parameters.Parameters:
        seed = tf.stack([tf.cast(number, tf.int64), tf.constant(0, tf.int64)])
        return _parameters.draw(self.generator, *self.flow.shape[:2], seed, shape)

    def augmented(self, index: Any, number: Any) -> tf.Tensor:
        image = _pixels.augment(self.generator, self.flow.load(index), self.draw(number), precise=self._precise)
        return tf.transpose(image, [2, 0, 1]) if self.flow.channels_first else image

    def _sample(self, index: tf.Tensor, number: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = self.augmented(index, number)
        if self.preprocess:
            image = tf.ensure_shape(self.preprocess.function(image, number), image.shape)
        return _pixels.standardize(self.generator, image), index

    def _batch(self, images: tf.Tensor, indices: tf.Tensor) -> Any:
        if self._whitening is not None:  # One product a batch reads the large matrix once.
            flat = tf.reshape(tf.cast(images, self._whitening.dtype), [-1, np.prod(images.shape[1:])])
            images = tf.reshape(flat @ self._whitening, [-1, *images.shape[1:]])
        return self.flow.batch(tf.cast(images, self.flow.iterator.dtype), indices)

"""Where an iterator's images and labels come from: arrays, or files."""

from __future__ import annotations

import abc
import os
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite_rules.pipelines import _decode, _resample

# Up to these sizes, float32 coordinates keep a warp within its tolerance even on white noise.
_LARGEST_SIDE_IN_FLOAT32 = {"arrays": 512, "files": 16384}
_LARGEST_GRAPH = 2**31


class Flow(abc.ABC):
    """The samples of one iterator, by index."""

    #: Of one image as `load` gives it: (height, width, channels).
    shape: tuple[int, int, int]
    kind: str

    def __init__(self, iterator: Any) -> None:
        self.iterator = iterator
        self.channels_first = iterator.data_format == "channels_first"
        self._weights = None if iterator.sample_weight is None else _column(iterator.sample_weight, "sample_weight")

    @property
    def is_large(self) -> bool:
        return max(self.shape[:2]) > _LARGEST_SIDE_IN_FLOAT32[self.kind]

    @abc.abstractmethod
    def load(self, index: tf.Tensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def batch(self, images: tf.Tensor, indices: tf.Tensor) -> Any:
        """What the iterator returns for these finished images."""

    def describe(self, index: int) -> str:
        return f"sample {index}"

    def _with_labels(self, inputs: Any, labels: Any, indices: tf.Tensor) -> Any:
        return (inputs, labels) if self._weights is None else (inputs, labels, tf.gather(self._weights, indices))


class Arrays(Flow):
    kind = "arrays"

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        shape = iterator.x.shape[1:]
        self.shape = (*shape[1:], shape[0]) if self.channels_first else shape
        self._images = tf.constant(iterator.x)
        self._extra = [_column(extra, "an extra input") for extra in iterator.x_misc]
        self._labels = None if iterator.y is None else _column(iterator.y, "y")
        if iterator.x.nbytes >= _LARGEST_GRAPH:
            note(
                "arrays above 2 GB work in this process but can't be sent to a remote worker; for that, use files",
                matters=True,
            )

    def load(self, index: tf.Tensor) -> tf.Tensor:
        image = tf.gather(self._images, index)
        return tf.transpose(image, [1, 2, 0]) if self.channels_first else image

    def batch(self, images: tf.Tensor, indices: tf.Tensor) -> Any:
        inputs = (images, *(tf.gather(extra, indices) for extra in self._extra)) if self._extra else images
        return inputs if self._labels is None else self._with_labels(inputs, tf.gather(self._labels, indices), indices)


class Files(Flow):
    kind = "files"

    def __init__(self, iterator: Any) -> None:
        super().__init__(iterator)
        height, width = map(int, iterator.target_size)
        self.shape = (height, width, {"grayscale": 1, "rgb": 3, "rgba": 4}[iterator.color_mode])
        if iterator.interpolation not in _resample.METHODS:
            raise Decline(f"interpolation={iterator.interpolation!r} is not one of {', '.join(_resample.METHODS)}")
        _decode.require_known_formats(iterator.filepaths)
        self._paths = tf.constant([os.fsencode(os.path.abspath(path)) for path in iterator.filepaths])
        self._labels = self._label_columns()

    def load(self, index: tf.Tensor) -> tf.Tensor:
        height, width, channels = self.shape
        stored = _decode.read(tf.gather(self._paths, index), alpha=channels == 4)
        box = _resample.central_box(stored.pixels, height, width) if self.iterator.keep_aspect_ratio else None

        def resized(pixels: tf.Tensor) -> tf.Tensor:
            pixels = _resample.resize(pixels, height, width, self.iterator.interpolation, box)
            return tf.ensure_shape(tf.cast(pixels, tf.float32), self.shape)

        if channels == 1:  # Keras keeps all 16 bits of a grey image, if it is asked for grey.
            deep = stored.kind == _decode.DEEP_GREY
            return tf.cond(deep, lambda: resized(stored.deep_grey()), lambda: resized(stored.converted(1)))
        return resized(stored.converted(channels))

    def batch(self, images: tf.Tensor, indices: tf.Tensor) -> Any:
        mode = self.iterator.class_mode
        if mode is None:
            return images
        labels = images if mode == "input" else tf.nest.map_structure(lambda x: tf.gather(x, indices), self._labels)
        if mode == "categorical":
            labels = tf.cast(tf.reduce_max(tf.one_hot(labels, len(self.iterator.class_indices)), 1), images.dtype)
        return self._with_labels(images, labels, indices)

    def describe(self, index: int) -> str:
        return str(self.iterator.filepaths[index])

    def _label_columns(self) -> Any:
        iterator = self.iterator
        if iterator.class_mode in ("binary", "sparse"):
            return tf.constant(np.asarray(iterator.classes, iterator.dtype))
        if iterator.class_mode == "categorical":  # A sample may have several classes; -1 fills up its row.
            rows = [np.atleast_1d(classes) for classes in iterator.classes]
            padded = np.full([len(rows), max(1, *map(len, rows))], -1, np.int32)
            for row, classes in zip(padded, rows):
                row[: len(classes)] = classes
            return tf.constant(padded)
        if iterator.class_mode == "multi_output":
            return tuple(_column(column, "y_col") for column in iterator.labels)
        return _column(iterator.labels, "y_col") if iterator.class_mode == "raw" else None


def plain_array(values: Any) -> np.ndarray:
    """Text as bytes, and Python objects, such as lists in a data frame's cells, as the numbers that they hold."""
    array = np.asarray(values)
    if array.dtype == object:
        if len({isinstance(item, str | bytes) for item in array.flat}) > 1:
            raise ValueError("it mixes text with other values")
        array = np.array(array.tolist())
    if array.dtype.kind == "U":
        array = np.char.encode(array, "utf-8")
    return array.astype(object) if array.dtype.kind == "S" else array


def _column(values: Any, name: str) -> tf.Tensor:
    try:
        return tf.constant(plain_array(values))
    except (TypeError, ValueError) as error:
        raise Decline(f"{name} is not an array of one dtype and shape: {error}") from None

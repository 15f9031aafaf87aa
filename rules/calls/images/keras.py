"""The helpers of both Keras versions that input pipelines call on NumPy arrays and files."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend.arrays import asarray, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images._picture import Picture
from tfrewrite_rules.calls.images.pillow import pillow_open
from tfrewrite_rules.calls.numpy._common import Function, define, known, only, sizes
from tfrewrite_rules.pipelines import _decode, _resample

_MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
_PILLOW_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4, "hamming": 5}


def _load_img(
    path: Any,
    *,
    color_mode: str = "rgb",
    target_size: Any = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
) -> Picture:
    """Opens, converts and resizes an image, in an input pipeline."""
    only(color_mode, "color_mode", *_MODES)
    only(interpolation, "interpolation", *_PILLOW_FILTERS)
    opened = pillow_open(path)
    if color_mode == "grayscale" and opened._origin.examples == {"I;16"}:  # Keras keeps all 16 bits.
        image = opened
    else:
        image = opened.convert(_MODES[color_mode])
        if color_mode == "grayscale":
            shallow = opened._stored.kind != _decode.DEEP_GREY
            image = image._mapped(lambda pixels: opened._assert(shallow, pixels, "has 16 bits, unlike other files"))
    if target_size is None:
        return image
    height, width = sizes(target_size)[:2]
    box = _resample.central_box(image._stored.pixels, height, width) if keep_aspect_ratio else None
    return image.resize((width, height), _PILLOW_FILTERS[interpolation], box)


def _img_to_array(package: str) -> Function:
    def img_to_array(img: Any, data_format: str | None = None, dtype: Any = None) -> tf.Tensor:
        backend = sys.modules[package].backend
        x = asarray(img, dtype or backend.floatx())
        x = x[..., None] if len(dims(x)) == 2 else x
        return tf.transpose(x, [2, 0, 1]) if (data_format or backend.image_data_format()) == "channels_first" else x

    return img_to_array


def _one_hot(labels: Any, num_classes: Any, dtype: Any) -> tf.Tensor:
    labels, count = asarray(labels, np.int64), known(num_classes, "num_classes")
    raises(tf.reduce_any((labels >= count) | (labels < -count)), IndexError, "a label is out of bounds")
    shape = dims(labels)
    labels = labels[..., 0] if len(shape) > 1 and isinstance(shape[-1], int) and shape[-1] == 1 else labels
    return tf.one_hot(labels % count, count, dtype=tf.as_dtype(dtype))


define(globals(), ["keras.utils.load_img", "tf_keras.utils.load_img"], _load_img)
define(globals(), "keras.utils.to_categorical", lambda x, num_classes: _one_hot(x, num_classes, "float64"))
define(
    globals(), "tf_keras.utils.to_categorical", lambda y, num_classes, dtype="float32": _one_hot(y, num_classes, dtype)
)
for _package in ("keras", "tf_keras"):
    define(globals(), f"{_package}.utils.img_to_array", _img_to_array(_package))

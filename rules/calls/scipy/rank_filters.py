"""`scipy.ndimage`'s maximum, minimum and median filters."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import note
from tfrewrite_rules.calls._arguments import double, known, rejected
from tfrewrite_rules.calls.scipy._ndimage import box, image, neighbours, per_axis, stored


def _ranked(
    pick: Callable[[list[tf.Tensor]], tf.Tensor], separable: bool, input: Any, size: Any, footprint: Any, *options: Any
) -> tf.Tensor:
    output, mode, cval, origin = options
    x, dtype = image(input, output)
    axes = list(range(x.shape.rank))
    if x.dtype.is_floating:
        note("SciPy leaves the result of a rank filter undefined around a NaN, so it may differ there.")
    x = x if x.dtype == tf.float32 else double(x)
    if footprint is not None:
        footprint = np.asarray(known(footprint, "footprint"), bool)
        windows = [(footprint & box(footprint.shape), axes, origin, mode)]
    elif size is None:
        rejected("it needs a `size` or a `footprint`")
    elif separable:
        each = (per_axis(v, len(axes)) for v in (known(size, "size"), known(origin, "origin"), mode))
        windows = [(box(int(width)), [axis], shift, edge) for axis, width, shift, edge in zip(axes, *each)]
    else:
        windows = [(box(per_axis(known(size, "size"), len(axes))), axes, origin, mode)]
    for window in windows:
        x = pick(neighbours(x, *window, cval))
    return stored(x, dtype)


def _median(views: list[tf.Tensor]) -> tf.Tensor:
    return tf.math.top_k(tf.stack(views, -1), (len(views) + 1) // 2).values[..., -1]


def _filter(name: str, pick: Callable[[list[tf.Tensor]], tf.Tensor], *, separable: bool) -> Any:
    def apply(
        input: Any,
        size: Any = None,
        footprint: Any = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
    ) -> tf.Tensor:
        """Over a box or a constant footprint."""
        return _ranked(pick, separable, input, size, footprint, output, mode, cval, origin)

    apply.__name__ = name
    return tfrewrite.translates(f"scipy.ndimage.{name}")(apply)


maximum_filter = _filter("maximum_filter", functools.partial(functools.reduce, tf.maximum), separable=True)
minimum_filter = _filter("minimum_filter", functools.partial(functools.reduce, tf.minimum), separable=True)
median_filter = _filter("median_filter", _median, separable=False)

"""What `scipy.ndimage` derives from its filters, and its sums over labels."""

from typing import Any

import numpy as np

from tfrewrite_rules.calls._in_numpy import in_numpy, require


def _by_label(values: Any, labels: Any, index: Any) -> Any:
    if labels is None or index is None:
        return np.sum(values, where=True if labels is None else np.asarray(labels) > 0)
    ranked = np.argsort(np.ravel(labels), kind="stable")
    sums = np.append(0.0, np.cumsum(np.ravel(values)[ranked], dtype=float))
    order, index = np.ravel(labels)[ranked], np.asarray(index)
    return sums[np.searchsorted(order, index, "right")] - sums[np.searchsorted(order, index, "left")]


@in_numpy("scipy.ndimage.sum_labels", "scipy.ndimage.sum")
def ndimage_sum(input: Any, labels: Any = None, index: Any = None) -> Any:
    return _by_label(np.asarray(input), labels, index)


@in_numpy("scipy.ndimage.mean")
def ndimage_mean(input: Any, labels: Any = None, index: Any = None) -> Any:
    return _by_label(np.asarray(input), labels, index) / _by_label(np.ones_like(input, int), labels, index)


def _require_odd(size: Any) -> None:
    require(np.all(np.asarray(size) % 2 == 1), "odd sizes")


@in_numpy("scipy.ndimage.grey_dilation")
def ndimage_grey_dilation(input: Any, size: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    from scipy import ndimage

    _require_odd(size)
    return ndimage.maximum_filter(input, size, mode=mode, cval=cval)


@in_numpy("scipy.ndimage.grey_erosion")
def ndimage_grey_erosion(input: Any, size: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    from scipy import ndimage

    return ndimage.minimum_filter(input, size, mode=mode, cval=cval)


def _derivatives(input: Any, sigma: Any, order: int, mode: str) -> list[Any]:
    from scipy import ndimage

    require(input.dtype.kind == "f", "floats")
    orders = [[order * (i == axis) for i in range(input.ndim)] for axis in range(input.ndim)]
    return [ndimage.gaussian_filter(input, sigma, each, mode=mode) for each in orders]


@in_numpy("scipy.ndimage.gaussian_gradient_magnitude")
def ndimage_gaussian_gradient_magnitude(input: Any, sigma: Any, *, mode: str = "reflect") -> Any:
    return np.sqrt(np.sum(np.square(_derivatives(input, sigma, 1, mode)), 0))


@in_numpy("scipy.ndimage.gaussian_laplace")
def ndimage_gaussian_laplace(input: Any, sigma: Any, *, mode: str = "reflect") -> Any:
    return np.sum(_derivatives(input, sigma, 2, mode), 0)

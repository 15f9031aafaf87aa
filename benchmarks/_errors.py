"""How far results are from the same results in float64."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

HEADER = ["absolute", "relative", "ULP"]


class Errors(NamedTuple):
    absolute: float = 0.0
    relative: float = 0.0
    #: In units of the last place of the value, or of the tensor's median size where that is larger. A float64
    #: counts as a float32, since most come from one.
    ulp: float = 0.0

    def worst(self, other: "Errors") -> "Errors":
        return Errors(*map(max, self, other))


def errors(got: Sequence[np.ndarray], exact: Sequence[np.ndarray]) -> Errors:
    """Another shape, string or kind of non-number is an infinite error."""
    found = Errors()
    for a, b in zip(got, exact, strict=True):
        found = found.worst(_errors(np.asarray(a), np.asarray(b)))
    return found


def cells(ours: Errors, original: Errors) -> list[str]:
    return [f"{number(a)} ({number(b)})" for a, b in zip(ours, original)]


def number(x: float) -> str:
    return f"{x:.0f}" if 10 <= x < 1e4 else f"{x:.2g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def _errors(got: np.ndarray, exact: np.ndarray) -> Errors:
    if got.shape != exact.shape or got.dtype.kind in "SUO":
        return Errors() if np.array_equal(got, exact) else Errors(np.inf, np.inf, np.inf)
    dtype = tf.as_dtype(got.dtype).real_dtype
    a, b = got.astype("complex128"), exact.astype("complex128")
    same = (a == b) | (np.isnan(a) & np.isnan(b)) | (np.isinf(a) & (got == exact.astype(got.dtype)))
    if same.all():
        return Errors()
    sizes = np.abs(b[np.isfinite(b) & (b != 0)])
    gap, size = np.nan_to_num(np.abs(a - b)[~same], nan=np.inf, posinf=np.inf), np.nan_to_num(np.abs(b)[~same])
    floor = np.maximum(size, np.median(sizes) if sizes.size else 1.0)
    eps = 2.0**-7 if dtype == tf.bfloat16 else np.finfo(dtype.as_numpy_dtype).eps if dtype.is_floating else None
    units = gap if eps is None else gap / (2 ** np.floor(np.log2(floor)) * max(float(eps), 2.0**-23))
    return Errors(float(gap.max()), float((gap / np.where(size > 0, size, floor)).max()), float(units.max()))

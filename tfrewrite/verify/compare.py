"""Decides whether two results are the same numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfrewrite.engine.graph import Graph

_RTOL = {tf.bfloat16: 5e-2, tf.float16: 1e-2, tf.float32: 1e-4, tf.complex64: 1e-4}
_DOUBLE_RTOL = 1e-8
# A result may be this many times as far from the exact value as the original's own rounding puts it.
_ROUNDING_ALLOWANCE = 4
# Up to this many times, a runtime that sums in another order explains it, and the user is warned.
_DRIFT_ALLOWANCE = 32
_LEAST_PIXELS = 64


class Disagreement(Exception):
    """Says how two results differ. `position` is the flat index of the worst value, if values are what differs."""

    def __init__(self, message: str, position: int | None = None) -> None:
        super().__init__(message)
        self.position = position

    @property
    def in_numbers(self) -> bool:
        """Whether finite floats are all that differ, here or in the one that this restates. A tolerance can help."""
        return isinstance(self.__context__, Disagreement) and self.__context__.in_numbers


class _TooFarApart(Disagreement):
    in_numbers = True


@dataclass(frozen=True)
class Tolerance:
    """Two floats agree if |new - old| <= rtol * |old| + atol. Without an `atol`, it follows the tensor's size."""

    rtol: float
    atol: float | None = None
    #: For each output, by how many levels of 255 it may differ as an image. For those left out, by none.
    levels: Sequence[int] = ()
    #: How many times the original's own rounding error is allowed besides.
    rounding: float = _ROUNDING_ALLOWANCE

    @classmethod
    def of(
        cls, graphs: Sequence[Graph], rtol: float | None, atol: float | None, levels: Sequence[int] = ()
    ) -> Tolerance:
        """Unless given, `rtol` follows the coarsest float that any of the graphs computes in."""
        if rtol is None:
            dtypes = {v.dtype for g in graphs for node in g.walk() for v in (*node.inputs, *node.outputs)}
            rtol = max(_RTOL.get(dtype, _DOUBLE_RTOL) for dtype in dtypes or {tf.float32})
        return cls(rtol, atol, levels)

    def with_drift(self) -> Tolerance:
        """For a result that comes with a `Drift` note."""
        return replace(self, rounding=_DRIFT_ALLOWANCE)


def typical_size(array: np.ndarray) -> float:
    """The scale against which a value near zero is judged: its error comes from the values around it."""
    sizes = _finite_sizes(array)
    return float(np.median(sizes)) if sizes.size else 0.0


def largest_size(array: np.ndarray) -> float:
    return float(_finite_sizes(array).max(initial=0.0))


def same_form(new: np.ndarray, old: np.ndarray) -> None:
    if new.shape != old.shape:
        raise Disagreement(f"the shape is {new.shape}, not {old.shape}")
    if new.dtype != old.dtype:
        raise Disagreement(f"the dtype is {new.dtype}, not {old.dtype}")


def error(
    new: np.ndarray,
    old: np.ndarray,
    tolerance: Tolerance,
    scale: float | np.ndarray,
    exact: np.ndarray | None = None,
    elementwise: bool = False,
    levels: int = 0,
) -> float:
    """The largest error, relative to `|old| + scale`. Raises `Disagreement` if it is beyond the tolerance.

    `exact` is the original computed in float64. With it, `new` may also be about as near to that as `old` is.
    """
    same_form(new, old)
    if levels and _is_image(old):
        return _pixel_error(widened(new), widened(old), levels)
    if not is_inexact(old):
        _require(np.asarray(new == old), new, old)
        return 0.0
    smallest = float(np.finfo(np.float16 if old.dtype == np.float16 else np.float32).tiny)
    new, old, rtol = widened(new), widened(old), max(tolerance.rtol, 1e-30)
    # Runtimes differ on whether they flush subnormal numbers to zero.
    floor = (scale if tolerance.atol is None else tolerance.atol / rtol) + smallest / rtol
    with np.errstate(all="ignore"):
        errors = _relative(new, old, floor)
        if exact is not None and exact.shape == old.shape:
            exact = widened(exact)
            own = np.nan_to_num(np.abs(old - exact), posinf=0.0)
            allowance = tolerance.rounding * (own if elementwise else own.max(initial=0.0))
            errors = np.minimum(errors, _relative(new, exact, floor + allowance / rtol))
    _require(errors <= rtol, new, old, errors)
    return float(errors.max(initial=0.0))


def same_distribution(new: Sequence[np.ndarray], old: Sequence[np.ndarray]) -> None:
    """Compares repeated draws by their level and spread, within six standard errors."""
    if not all(array.size and (is_inexact(array) or array.dtype.kind in "biu") for array in (*new, *old)):
        return
    if len({x.tobytes() for x in new}) == 1 and len({x.tobytes() for x in old}) > len(old) / 2:
        raise Disagreement("it draws the same numbers in every call")
    for name, statistic in (("mean", np.mean), ("spread", np.std)):
        with np.errstate(all="ignore"):
            a, b = (np.array([statistic(np.real(widened(x))) for x in draws]) for draws in (new, old))
            if np.ptp(a) == 0 and np.ptp(b) == 0 and not np.array_equal(new[0], old[0]) and _repeats(new, old):
                return  # Seeded by an input: one draw each says nothing of the distribution.
            bound = 6 * np.sqrt(a.var() / len(a) + b.var() / len(b)) + 1e-3 * (abs(b.mean()) + b.std())
            if abs(a.mean() - b.mean()) > bound + 1e-6:
                raise Disagreement(f"over {len(a)} draws the {name} is {a.mean():.4g}, not {b.mean():.4g}")


def is_inexact(array: np.ndarray) -> bool:
    return array.dtype.kind in "fc" or array.dtype == tf.bfloat16.as_numpy_dtype


def widened(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, np.complex128 if array.dtype.kind == "c" else np.float64)


def _is_image(array: np.ndarray) -> bool:
    return array.ndim >= 2 and array.size >= _LEAST_PIXELS and array.dtype.kind in "uif" and np.isfinite(array).all()


def _pixel_error(new: np.ndarray, old: np.ndarray, levels: int) -> float:
    """As a share of 255 levels. The callback may have rescaled the pixels, so their own spacing gives a level."""
    gaps = np.diff(np.unique(old))
    level = max(float(np.ptp(old)) / 255, float(gaps.min()) if gaps.size else 0.0, 1e-30)
    errors = np.abs(new - old) / level
    _require(errors <= levels * 1.01, new, old, errors)
    return float(errors.max()) / 255


def _repeats(*series: Sequence[np.ndarray]) -> bool:
    return all(np.array_equal(draws[0], draws[-1]) for draws in series)


def _finite_sizes(array: np.ndarray) -> np.ndarray:
    sizes = np.abs(widened(array)) if is_inexact(array) else np.zeros(0)
    return sizes[np.isfinite(sizes) & (sizes > 0)]


def _relative(new: np.ndarray, old: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
    identical = (new == old) | (np.isnan(new) & np.isnan(old))
    return np.where(identical, 0.0, np.nan_to_num(np.abs(new - old) / (np.abs(old) + floor), nan=np.inf, posinf=np.inf))


def _require(fine: np.ndarray, new: np.ndarray, old: np.ndarray, errors: np.ndarray | None = None) -> None:
    if not fine.all():
        worst = int(np.argmax(~fine if errors is None else errors))
        given, wanted = (format(x.flat[worst], "" if errors is None else ".7g") for x in (new, old))
        kind = _TooFarApart if errors is not None and np.isfinite(errors.flat[worst]) else Disagreement
        raise kind(f"it gives {given} where the original gives {wanted}", worst)

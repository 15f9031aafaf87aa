"""NumPy's reductions and running totals, with their forms that skip NaN."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.extend.arrays import Masked, asarray, elementwise, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls import _padded
from tfrewrite_rules.calls.numpy._common import (
    Function,
    along,
    axes_of,
    axis_of,
    count,
    define,
    flat,
    floating,
    is_nan,
    kept,
    moved,
    number,
    numpy,
    promoted,
    rank_of,
    rowwise,
    values_of,
    widened,
    without_nan,
)
from tfrewrite_rules.calls.numpy.ufuncs import apply


def _for_totals(a: Any, dtype: Any) -> Any:
    a = asarray(a)
    return asarray(a, tf.int64 if dtype is None and (a.dtype.is_integer or a.dtype == tf.bool) else dtype)


def _limit(dtype: tf.DType, high: bool) -> Any:
    return (np.inf if high else -np.inf) if dtype.is_floating else dtype.max if high else dtype.min


def _total(reduce: Function, neutral: int, skip_nan: bool) -> Function:
    def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
        def core(x: tf.Tensor, keep: Any) -> tf.Tensor:
            if x.dtype == tf.bool:  # Counted in 32 bits, which every target has.
                return tf.cast(reduce(kept(tf.cast(x, tf.int32), keep, neutral), -1), tf.int64)
            y = kept(tf.cast(x, widened(x.dtype)), without_nan(x, keep) if skip_nan else keep, neutral)
            return tf.cast(reduce(y, -1), x.dtype)

        a = asarray(a)
        found = along(a if a.dtype == tf.bool and dtype is None else _for_totals(a, dtype), axis, keepdims, core, where)
        # NumPy's is a uint64, which few kernels take. Only a negative difference can tell.
        values_of(found).tfrewrite_unsigned = a.dtype.is_unsigned and dtype is None
        return found

    return total


def _mean_of(x: tf.Tensor, keep: Any) -> tf.Tensor:
    return tf.reduce_sum(kept(x, keep, 0), -1) / tf.cast(count(x, keep), x.dtype)


def _mean(skip_nan: bool) -> Function:
    def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
        def core(x: tf.Tensor, keep: Any) -> tf.Tensor:
            return tf.cast(_mean_of(tf.cast(x, widened(x.dtype)), without_nan(x, keep) if skip_nan else keep), x.dtype)

        return rowwise(lambda y: asarray(y, dtype), along(floating(asarray(a, dtype)), axis, keepdims, core, where))

    return mean


def _spread(root: bool, skip_nan: bool) -> Function:
    def spread(
        a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, where: Any = True
    ) -> Any:
        def core(x: tf.Tensor, keep: Any) -> tf.Tensor:
            keep, y = without_nan(x, keep) if skip_nan else keep, tf.cast(x, widened(x.dtype))
            squares = tf.square(tf.abs(y - _mean_of(y, keep)[..., None]))
            freedom = tf.maximum(tf.cast(count(x, keep), squares.dtype) - number(ddof, squares), 0)
            variance = tf.reduce_sum(kept(squares, keep, 0), -1) / freedom
            if skip_nan:
                variance = tf.where(freedom > 0, variance, number(np.nan, variance))
            return tf.cast(tf.sqrt(variance) if root else variance, x.dtype.real_dtype)

        return along(floating(asarray(a, dtype)), axis, keepdims, core, where)

    return spread


def _must_have_values(x: tf.Tensor, keep: Any) -> None:
    empty = dims(x)[-1] == 0 if keep is None or x.shape[-1] == 0 else tf.reduce_any(~tf.reduce_any(keep, -1))
    raises(empty, ValueError, "a reduction of an empty array has no value")


def _extreme_of(x: tf.Tensor, keep: Any, high: bool) -> tf.Tensor:
    y = tf.cast(x, widened(x.dtype))
    return (tf.reduce_max if high else tf.reduce_min)(kept(y, keep, _limit(y.dtype, not high)), -1)


def _extreme(high: bool, skip_nan: bool) -> Function:
    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
        def core(x: tf.Tensor, keep: Any) -> tf.Tensor:
            if initial is None:
                _must_have_values(x, keep)
            numbers = without_nan(x, keep)
            result = _extreme_of(x, numbers, high)
            if initial is not None:
                result = (tf.maximum if high else tf.minimum)(result, number(initial, result))
            if x.dtype.is_floating and not (skip_nan and initial is not None):
                nan = ~tf.reduce_any(numbers, -1) if skip_nan else tf.reduce_any(kept(is_nan(x), keep, False), -1)
                result = tf.where(nan, number(np.nan, result), result)
            return asarray(result, x.dtype)

        return along(a, axis, keepdims, core, where)

    return extreme


def _position(high: bool, skip_nan: bool) -> Function:
    def position(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        def core(x: tf.Tensor, keep: Any) -> tf.Tensor:
            numbers = without_nan(x, keep)
            _must_have_values(x, numbers if skip_nan else keep)
            best = kept(tf.cast(x, widened(x.dtype)) == _extreme_of(x, numbers, high)[..., None], keep, False)
            score = tf.cast(best, tf.int32)
            if x.dtype.is_floating and not skip_nan:
                score += 2 * tf.cast(kept(is_nan(x), keep, False), tf.int32)
            if x.shape[-1] is None:  # The op would fail on an empty axis, where a `try` may expect it.
                score = tf.pad(score, [[0, 0]] * (rank_of(x) - 1) + [[0, 1]]) if x.shape.rank else score
            return tf.argmax(score, -1)

        a = asarray(a)
        return along(
            a.compacted() if isinstance(a, Masked) and 0 in axes_of(axis, rank_of(a)) else a, axis, keepdims, core
        )

    return position


def _truth(reduce: Function, neutral: bool) -> Function:
    def truth(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
        return along(asarray(a, tf.bool), axis, keepdims, lambda x, keep: reduce(kept(x, keep, neutral), -1), where)

    return truth


def _running(scan: Function, neutral: Any, skip_nan: bool = False) -> Function:
    def running(a: Any, axis: Any = None, dtype: Any = None) -> Any:
        a = _for_totals(flat(a) if axis is None else a, dtype)
        axis = axis_of(axis or 0, rank_of(a))
        x = a.filled(neutral) if isinstance(a, Masked) else a
        y = scan(tf.cast(kept(x, without_nan(x, None), neutral) if skip_nan else x, widened(x.dtype)), axis)
        return rowwise(lambda _: tf.cast(y, x.dtype), a)

    return running


def _running_extreme(high: bool) -> Function:
    def accumulate(array: Any, axis: int = 0) -> Any:
        a = asarray(array)
        axis, x = axis_of(axis, rank_of(a)), asarray(a, widened(a.dtype))
        x = moved(x.filled(_limit(x.dtype, not high)) if isinstance(x, Masked) else x, axis, 0)
        rows = tf.range(dims(x)[0])

        def double(y: tf.Tensor, reach: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            earlier = tf.gather(y, tf.maximum(rows - reach, 0))
            return tf.ensure_shape((tf.maximum if high else tf.minimum)(y, earlier), x.shape), reach * 2

        y = tf.while_loop(lambda _, reach: reach < dims(x)[0], double, [x, 1])[0]
        return rowwise(lambda _: asarray(moved(y, 0, axis), a.dtype), a)

    return accumulate


def _on_first_axis(function: Function) -> Function:
    """A ufunc's `reduce`, whose axis is 0 unless given."""
    return lambda array, axis=0, *, keepdims=False: function(array, axis, keepdims=keepdims)


REDUCTIONS: dict[str, Function] = {"all": _truth(tf.reduce_all, True), "any": _truth(tf.reduce_any, False)}
for _prefix, _skip in (("", False), ("nan", True)):
    _family = {
        "sum": _total(tf.reduce_sum, 0, _skip),
        "prod": _total(tf.reduce_prod, 1, _skip),
        "mean": _mean(_skip),
        "var": _spread(False, _skip),
        "std": _spread(True, _skip),
        "max": _extreme(True, _skip),
        "min": _extreme(False, _skip),
        "argmax": _position(True, _skip),
        "argmin": _position(False, _skip),
        "cumsum": _running(tf.cumsum, 0, _skip),
        "cumprod": _running(tf.math.cumprod, 1, _skip),
    }
    REDUCTIONS.update({_prefix + _name: _function for _name, _function in _family.items()})
_PADDED: dict[str, Function] = {
    **dict.fromkeys("sum prod mean var std max min amax amin any all".split(), _padded.reduced),
    **dict.fromkeys("nansum nanmean nanstd nanmax nanmin".split(), _padded.reduced),
    **dict.fromkeys(("argmax", "argmin"), _padded.position),
}
for _name, _function in {**REDUCTIONS, "amax": REDUCTIONS["max"], "amin": REDUCTIONS["min"]}.items():
    define(globals(), f"numpy.{_name}", _function, masked=True, padded=_PADDED.get(_name))
for _name, _same in dict(
    add="sum", multiply="prod", maximum="max", minimum="min", logical_and="all", logical_or="any"
).items():
    define(globals(), f"numpy.{_name}.reduce", _on_first_axis(REDUCTIONS[_same]), masked=True)
_OTHERS: dict[str, Function] = {
    "numpy.maximum.accumulate": _running_extreme(True),
    "numpy.minimum.accumulate": _running_extreme(False),
    "numpy.add.accumulate": lambda array, axis=0: REDUCTIONS["cumsum"](array, axis),
    "numpy.multiply.accumulate": lambda array, axis=0: REDUCTIONS["cumprod"](array, axis),
    "math.fsum": lambda seq: REDUCTIONS["sum"](seq, dtype=tf.float64),
    "statistics.mean": lambda data: REDUCTIONS["mean"](data),
    "statistics.fmean": lambda data: REDUCTIONS["mean"](data, dtype=tf.float64),
    "statistics.stdev": lambda data: REDUCTIONS["std"](data, ddof=1),
    "statistics.pstdev": lambda data: REDUCTIONS["std"](data),
    "statistics.variance": lambda data: REDUCTIONS["var"](data, ddof=1),
}
for _name, _function in _OTHERS.items():
    define(globals(), _name, _function, masked=True)


@numpy("count_nonzero", masked=True, padded=_padded.counted)
def numpy_count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return REDUCTIONS["sum"](asarray(a, tf.bool), axis, keepdims=keepdims)


@numpy("ptp", masked=True, padded=_padded.flattened())
def numpy_ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    ends = (REDUCTIONS[name](a, axis, keepdims=keepdims) for name in ("max", "min"))
    return elementwise(functools.partial(apply, "subtract"), *ends)


@numpy("average", masked=True)
def numpy_average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return REDUCTIONS["mean"](a, axis, keepdims=keepdims)
    a, weights = promoted(floating(a), asarray(weights))
    if rank_of(weights) != rank_of(a):
        weights = rowwise(lambda w: w[(..., *[None] * (rank_of(a) - 1 - axis_of(axis, rank_of(a))))], weights)
    parts = elementwise(lambda x, w: (x * w, tf.broadcast_to(w, tf.shape(x))), a, weights)
    top, bottom = (REDUCTIONS["sum"](part, axis, keepdims=keepdims) for part in parts)
    raises(tf.reduce_any(values_of(bottom) == 0), ZeroDivisionError, "the weights sum to zero")
    return elementwise(tf.truediv, top, bottom)

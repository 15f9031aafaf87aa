"""Compares a translation with the library call that it stands for."""

import functools
import pkgutil
import warnings

import numpy as np
import tensorflow as tf
from helpers import op_types

from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Translation
from tfrewrite.extend.arrays import Masked
from tfrewrite.lift.context import collected_raises
from tfrewrite.targets.tpu.target import table


@functools.cache
def translation(name):
    (found,) = [d for d in installed() if isinstance(d, Translation) and name in d.calls]
    return found


def expected(function, *args, **kwargs):
    """What the library returns, or the ValueError that it raises."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*args, **kwargs)
        except ValueError as error:
            return error
        except IndexError as error:  # What some releases raise for an empty array, where others say so.
            return ValueError(error)


def traced(function, *args, **kwargs):
    """The function's results as (values, mask) pairs, and whether it says that the library raises."""
    with collected_raises() as found:
        results = function(*args, **kwargs)
    results = [x for x in (results if isinstance(results, tuple | list) else [results]) if x is not None]
    pairs = [(x.values, x.mask) if isinstance(x, Masked) else (tf.convert_to_tensor(x),) for x in results]
    return pairs, tf.reduce_any([False, *(condition for condition, _, _ in found)])


def assert_same(got, want, label="", rtol=1e-6, atol=1e-9):
    pairs, raised = got
    assert bool(raised) == isinstance(want, ValueError), f"{label}: the library gave {want!r}"
    if raised:
        return
    want = [np.asarray(x) for x in (want if isinstance(want, tuple | list) else [want]) if x is not None]
    assert len(pairs) == len(want), label
    for (values, *mask), w in zip(pairs, want):
        g = values.numpy()[mask[0].numpy()] if mask else np.asarray(values)
        assert (g.shape, g.dtype) == (w.shape, w.dtype), label
        np.testing.assert_allclose(g, w, rtol=rtol, atol=atol, err_msg=label)


def _tensors(tree):
    return tf.nest.map_structure(lambda x: tf.constant(x) if isinstance(x, np.ndarray) else x, tree)


def agrees(name, *args, rtol=1e-6, atol=1e-9, library=None, **kwargs):
    """Values, dtypes, shapes and errors, op by op. Returns whether the library gave a value."""
    want = expected(library or pkgutil.resolve_name(name), *args, **kwargs)
    got = traced(translation(name), *_tensors(args), **_tensors(kwargs))
    assert_same(got, want, f"{name}{args} {kwargs}", rtol, atol)
    return not isinstance(want, ValueError)


def agrees_masked(name, keep, *args, rtol=1e-6, atol=1e-9, **kwargs):
    """The same for `x[keep]` of every array, where the other rows hold rubbish."""
    mask = tf.constant(keep)

    def hide(x):
        if not isinstance(x, np.ndarray):
            return x
        x = x.copy()
        x[~keep] = np.nan if x.dtype.kind == "f" else 77
        return Masked(tf.constant(x), mask)

    def pick(x):
        return x[keep] if isinstance(x, np.ndarray) else x

    want = expected(pkgutil.resolve_name(name), *map(pick, args), **{k: pick(x) for k, x in kwargs.items()})
    got = traced(translation(name), *map(hide, args), **{k: hide(x) for k, x in kwargs.items()})
    assert_same(got, want, f"{name}{args} {kwargs} where {keep}", rtol, atol)


def agree_under_xla(calls, open_axes=1, rtol=1e-6, atol=1e-9):
    """Compiles `(name, arrays, kwargs)` calls as one function of TPU ops, with the leading dimensions open."""
    arrays = [list(arrays) for _, arrays, _ in calls]
    specs = tf.nest.map_structure(
        lambda x: tf.TensorSpec([None if axis < open_axes else size for axis, size in enumerate(x.shape)], x.dtype),
        arrays,
    )

    def run(inputs):
        return [traced(translation(name), *xs, **kwargs) for (name, _, kwargs), xs in zip(calls, inputs)]

    concrete = tf.function(run, jit_compile=True, autograph=False).get_concrete_function(specs)
    assert op_types(concrete) - {"Placeholder"} <= set(table()["ops"])
    for (name, xs, kwargs), got in zip(calls, concrete(_tensors(arrays))):
        assert_same(got, expected(pkgutil.resolve_name(name), *xs, **kwargs), f"{name} {kwargs}", rtol, atol)

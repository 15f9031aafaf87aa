"""Calls a translation: converts its arguments, and gives its result NumPy's rules on sharing memory."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.registry import BUILTIN
from tfrewrite.engine.rule import Translation, note
from tfrewrite.lift import hosting
from tfrewrite.lift.arrays import bounds, float_errors, indexing, padded_calls
from tfrewrite.lift.arrays.masked import Masked, Padded, aligned, asarray, elementwise
from tfrewrite.lift.interpreter import calls
from tfrewrite.lift.library import dotted_name
from tfrewrite.lift.values import subscripts
from tfrewrite.lift.values.branching import branch, checked, fail
from tfrewrite.lift.values.kinds import (
    NUMBERS,
    Array,
    Data,
    Dict,
    Kind,
    List,
    StandIn,
    View,
    common_dtype,
    data_of,
    detached,
    kind_of,
    settled,
    static_shape,
    unmasked,
)
from tfrewrite.lift.values.state import Limit, Refusal, run
from tfrewrite.report.errors import Bug, Decline, as_bug, cause_of_bug, gist, is_bug

# These return their first argument's memory. The reshaping ones do so only if it is contiguous.
_RESHAPING = {f"numpy.{name}" for name in "reshape ravel ascontiguousarray".split()}
_KEEPING = {
    f"numpy.{name}" for name in "asarray asanyarray squeeze expand_dims atleast_1d atleast_2d atleast_3d".split()
}
_REORDERING = {f"numpy.{name}" for name in "transpose swapaxes moveaxis rollaxis flip fliplr flipud rot90".split()}
_PICKING = {f"numpy.{name}" for name in "diagonal diag broadcast_to lib.stride_tricks.sliding_window_view".split()}
_SPLITTING = {f"numpy.{name}" for name in "split array_split hsplit vsplit dsplit".split()}
# These change their first argument. Their translations return its new value.
_IN_PLACE = frozenset("fill_diagonal put putmask place copyto put_along_axis shuffle at".split())
# The numbers that these return are Python's, and so take the precision of the arrays that they meet.
_PYTHON_NUMBERS = ("math.", "random.", "statistics.", "builtins.", "os.", "numpy.random.", "sklearn.metrics.")
_EXACT_WITH_INTS = frozenset("divide equal not_equal less less_equal greater greater_equal".split())
_GIVING_INTS = ("math.floor", "math.ceil", "math.trunc")
_MAX_CASES = 8


def writes(function: Any, kwargs: dict[str, Any]) -> bool:
    return getattr(function, "__name__", "") in _IN_PLACE or kwargs.get("out") is not None


def call_on_constants(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if function in (np.empty, np.empty_like):
        function = np.zeros if function is np.empty else np.zeros_like
    given = calls.to_python(tuple(args)), calls.to_python(Dict(kwargs))
    result = calls.lifted(float_errors.on_constants(function, *given[0], **given[1]))
    return _sharing(dotted_name(function), function, args, kwargs, result)


def call(
    function: Any,
    translations: Sequence[Translation],
    first: Sequence[Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    name = translations[0].calls[0] if len(translations[0].calls) == 1 else dotted_name(function)
    if name == "numpy.squeeze" and len(args) == 1 and kwargs.get("axis") is None and isinstance(args[0], Array):
        _note_squeeze(args[0].read())
    result = float_errors.watched(
        name, function, args, lambda: _call(name, function, translations, first, args, kwargs)
    )
    return calls.call(int, result) if name in _GIVING_INTS else result


def _note_squeeze(data: Data) -> None:
    """A graph has one rank for each tensor. A vector that should be a scalar changes only the shapes of results."""
    sizes = [None if isinstance(data, Masked) and not i else n for i, n in enumerate(static_shape(data) or ())]
    text = "np.squeeze keeps a dimension whose size varies, even where that is 1; give it an `axis`"
    if None in sizes and len(sizes) - sizes.count(1) > 1:
        note(text, matters=True)
    elif None in sizes:
        run().notes_on_shapes.append(text)


def _call(
    name: str,
    function: Any,
    translations: Sequence[Translation],
    first: Sequence[Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    numpy = name.startswith("numpy.") or isinstance(function, np.ufunc)
    if numpy and kwargs.get("out", ...) is not ...:
        return _into(function, args, kwargs)
    if isinstance(function, np.ufunc) and "dtype" in kwargs:
        dtype = kwargs.pop("dtype")
        return calls.call(function, *(calls.call(np.asarray, arg, dtype) for arg in args), **kwargs)
    if isinstance(function, np.ufunc) or name in ("numpy.where", "numpy.clip"):
        args = _promoted(function, args)
    if args and isinstance(args[0], StandIn) and getattr(function, "__name__", "") in _own_functions(args[0]):
        return call_own(getattr(args[0].value, _own_functions(args[0])[function.__name__]), args[1:], kwargs)
    args = [as_array(arg) if isinstance(arg, StandIn) and hasattr(arg.value, "as_array") else arg for arg in args]
    attempts: list[Callable[[], Any]] = [
        functools.partial(_translated, name, function, each, first, args, kwargs) for each in translations
    ]
    if not run().dynamic_shapes and (handler := padded_calls.handler(name, function)):
        with_padding = lambda: _sharing(name, function, args, kwargs, handler(function, *args, **kwargs))
        if padded_calls.is_needed(name, args):
            attempts = [with_padding]
        elif _has_masked(args):
            attempts.append(with_padding)
    failures: list[Exception] = []
    for attempt in attempts:
        try:
            return attempt()
        except (Refusal, Limit, Bug):
            raise
        except Exception as error:  # A translation may be anyone's code.
            failures.append(error)
    if (cases := _case_by_case(function, args, kwargs)) is not None:
        return cases()
    ours = all(str(each.function.__module__).startswith(f"{BUILTIN}.") for each in translations)
    reasons = dict.fromkeys(_reason(error, name, ours) for error in failures)
    raise Decline(f"{name}: {'; '.join(reasons)}") from next(filter(None, map(cause_of_bug, failures)), None)


def _reason(error: Exception, name: str, ours: bool) -> str:
    if is_bug(error):
        return f"its translation {as_bug(error, 'tfrewrite' if ours else f'the translation of {name}', ours=ours)}"
    return str(error) if isinstance(error, Decline) else f"its translation fails: {gist(error)}"


def as_array(stand_in: StandIn) -> Any:
    return call_own(stand_in.value.as_array, (), {})


def _own_functions(stand_in: StandIn) -> dict[str, str]:
    return getattr(stand_in.value, "numpy_functions", {})


def _has_masked(values: Sequence[Any]) -> bool:
    inner = (_has_masked(x.get() if isinstance(x, List) else x) for x in values if isinstance(x, List | tuple))
    return any(isinstance(x, Array) and isinstance(x.read(), Masked) for x in values) or any(inner)


def _translated(
    name: str,
    function: Any,
    translation: Translation,
    first: Sequence[Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    if translation.numpy:
        return _in_numpy(translation.function, [*first, *args], kwargs)
    result = _apply(function, translation, first, args, kwargs)
    value = calls.lifted(result, Kind.PYTHON if translation.calls[0].startswith(_PYTHON_NUMBERS) else Kind.NUMPY)
    if getattr(function, "__name__", "") in _IN_PLACE and translation.calls[0].startswith(("numpy.", "random.")):
        return subscripts.replace(args[0], value)
    return _sharing(name, function, args, kwargs, value)


def call_own(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls a method of an object that a translation returned."""
    return calls.lifted(_run(function, getattr(function, "__qualname__", "it"), (), args, kwargs, masked=False))


def _in_numpy(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A translation that is NumPy code is translated in turn. If it declines, it leaves no trace."""
    _require_fit(function, "its translation", args, kwargs)
    state = run()
    start, since = state.path(), len(state.exits)
    as_numpy = lambda x: calls.call(np.asarray, x) if kind_of(x) == Kind.TENSOR else x
    state.in_library += 1
    try:
        return calls.call(function, *map(as_numpy, args), **{name: as_numpy(x) for name, x in kwargs.items()})
    except Decline:
        state.resume(start)
        del state.exits[since:]
        raise
    finally:
        state.in_library -= 1


def _require_fit(function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Decline(f"{name} doesn't implement these arguments ({error})") from None


def _apply(
    function: Any, translation: Translation, first: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    if isinstance(function, np.ufunc) and function.signature is None and not translation.masked and not kwargs:
        each = functools.partial(elementwise, translation.function)
        return _run(each if len(args) == function.nin else translation.function, "", first, args, kwargs, masked=True)
    return _run(translation.function, "its translation", first, args, kwargs, masked=translation.masked)


def _run(
    function: Callable[..., Any],
    name: str,
    first: Sequence[Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    *,
    masked: bool,
) -> Any:
    def argument(array: Array) -> Any:
        known = settled(array) if array.kind == Kind.PYTHON else array
        if known is not array:
            return known
        data = detached(array)
        return data if masked and not isinstance(data, Padded) else unmasked(data, "it can't take")

    given = [*calls.to_python(tuple(args), argument)], calls.to_python(Dict(kwargs), argument)
    top = aligned([*given[0], *given[1].values()])
    positional, keywords = [*first, *top[: len(args)]], dict(zip(kwargs, top[len(args) :]))
    _require_fit(function, name, positional, keywords)
    with hosting.translating():
        return checked(lambda: function(*positional, **keywords))


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


def _promoted(function: Any, args: Sequence[Any]) -> Sequence[Any]:
    """Gives Python numbers that depend on the data the dtype of the arrays beside them, as they would take."""
    skipped = int(function is np.where)
    operands = [arg for arg in args[skipped:] if isinstance(arg, (Array, *NUMBERS))]
    weak = [arg for arg in operands if isinstance(arg, Array) and arg.kind == Kind.PYTHON and arg.dtype != tf.string]
    if not weak or all(kind_of(arg) == Kind.PYTHON for arg in operands):
        return args
    dtype = common_dtype([(tf.as_dtype(data_of(arg).dtype), kind_of(arg)) for arg in operands])
    if dtype.is_integer and function.__name__ in _EXACT_WITH_INTS:
        return args

    def converted(number: Array) -> Array:
        data = number.read()
        if dtype.is_integer and dtype.size < 8 and number.dtype.is_integer and not skipped:
            low, high = bounds.interval(data)
            if function is np.clip:
                data = tf.maximum(tf.minimum(data, dtype.max), dtype.min) if dtype.size < 4 else data
            elif (low < dtype.min or high > dtype.max) and (dtype.size < 4 or bounds.magnitude(data) > 2**31):
                outside = (data < dtype.min) | (data > dtype.max)
                fail(outside, OverflowError(f"a Python int is out of bounds for {dtype.name}"), rare=True)
        return Array(asarray(data, dtype))

    return [converted(arg) if any(arg is other for other in weak) else arg for arg in args]


def _into(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A call with `out=`, and perhaps `where=`."""
    out = kwargs.pop("out")
    where = kwargs.pop("where", True) if isinstance(function, np.ufunc) and out is not None else True
    result = calls.call(function, *args, **kwargs)
    if out is None:
        return result
    subscripts.put(out, ..., result if where is True else calls.call(np.where, where, result, out))
    return out


def _case_by_case(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[[], Any] | None:
    """Where a translation needs a constant, and the argument has few possible values, one call for each."""
    given: dict[int | str, Any] = dict((*enumerate(args), *kwargs.items()))
    for place, value in given.items():
        if isinstance(value, Array) and value.rank == 0 and (value.dtype.is_integer or value.dtype == tf.bool):
            low, high = bounds.interval(asarray(value.read()))
            if high - low < _MAX_CASES:
                return functools.partial(_cases, function, args, kwargs, place, range(int(low), int(high) + 1))
    return None


def _cases(function: Any, args: Sequence[Any], kwargs: dict[str, Any], place: int | str, possible: range) -> Any:
    given = dict((*enumerate(args), *kwargs.items()))
    number, known = asarray(given[place].read()), possible[0]
    given[place] = bool(known) if number.dtype == tf.bool else known
    this = lambda: calls.call(function, *(given[i] for i in range(len(args))), **{name: given[name] for name in kwargs})
    others = lambda: _cases(function, args, kwargs, place, possible[1:])
    return branch(tf.cast(number, tf.int64) == known, this, others) if possible[1:] else this()


def flat(array: Array) -> View:
    """`array.flat`, which shares memory even where `ravel` copies."""
    return _view(array, lambda data: calls.call(np.ravel, Array(data)).read(), in_order=True)


def _sharing(name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Any:
    """The result as a view of the first argument, where NumPy's is one."""
    base = args[0] if args else None
    if not isinstance(base, Array) or base.kind != Kind.NUMPY or static_shape(base.read()) == ():
        return result
    again = lambda data: calls.call(function, Array(data), *args[1:], **kwargs)
    if name in _SPLITTING:
        part = lambda i, data: again(data).get()[i].read()
        return List(_view(base, functools.partial(part, i), first=x.read()) for i, x in enumerate(result.get()))
    if not isinstance(result, Array) or result.dtype != base.dtype:
        return result
    if name in ("numpy.asarray", "numpy.asanyarray", "numpy.real") or (
        name in _REORDERING and base.rank == 1 and "flip" not in name
    ):
        return base
    view = functools.partial(_view, base, lambda data: again(data).read(), first=result.read())
    if name in _REORDERING or (name in _PICKING and (name != "numpy.diag" or base.rank == 2)):
        return view()
    by_columns = any(isinstance(x, str) and x == "F" for x in (*args[1:], *kwargs.values()))
    if name in _RESHAPING and (by_columns or not base.contiguous):
        return _ambiguous(base, result) if name == "numpy.reshape" else result
    if name == "numpy.ascontiguousarray":
        return base
    return view(in_order=True, contiguous=base.contiguous) if name in _RESHAPING | _KEEPING else result


def _view(
    base: Array, of: Callable[[Data], Data], *, in_order: bool = False, contiguous: bool = False, first: Data = None
) -> View:
    """`of` picks its values from the base's. With `in_order`, it picks them all and only changes the shape."""

    def write(new: Data) -> None:
        old = asarray(base.read())
        if isinstance(old, Padded):
            raise Decline("it writes through a view of an array whose sizes depend on the data")
        if in_order and not isinstance(old, Masked):
            return base.write(tf.ensure_shape(tf.reshape(asarray(new), tf.shape(old)), old.shape))
        return base.write(indexing.put_at(old, of(indexing.positions(old)), asarray(new)))

    return View([base], lambda: of(base.read()), write, contiguous=contiguous, data=first)


def _ambiguous(base: Array, result: Array) -> View:
    def refuse(*_: Data) -> None:
        raise Decline(
            "it changes a reshaped slice or its base, which NumPy may or may not have copied; call .copy() first"
        )

    return View([base], refuse, refuse, data=result.read())

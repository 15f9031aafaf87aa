"""Calls a translation: converts its arguments, and gives its result the library's rules on sharing memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from tfrewrite.engine.registry import BUILTIN
from tfrewrite.engine.rule import Translation, note
from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import (
    Bounded,
    Data,
    Masked,
    Padded,
    asarray,
    elementwise,
    rows_and_mask,
    static_shape,
)
from tfrewrite.lift.context import dynamic_shapes
from tfrewrite.lift.library import Known, dotted_name
from tfrewrite.lift.model.array import Array, Kind, View, common_dtype, data_of, is_numeric, kind_of, unwrapped
from tfrewrite.lift.model.branching import branch
from tfrewrite.lift.model.operations import (
    are_constant,
    attribute,
    call,
    entries_of,
    is_key,
    require_signature,
    set_item,
    to_python,
)
from tfrewrite.lift.model.state import Args, Kwargs, Limit, Refusal, current
from tfrewrite.lift.model.value import of
from tfrewrite.lift.values import float_errors, mixed, numbers
from tfrewrite.lift.values.dicts import Dict
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.ndarrays import view_of
from tfrewrite.lift.values.stand_ins import StandIn, returned, run_translation
from tfrewrite.report.errors import Bug, Decline, as_bug, cause_of_bug, gist, is_bug

# The numbers that these return are Python's, and so take the precision of the arrays that they meet.
_PYTHON_NUMBERS = ("math.", "random.", "statistics.", "builtins.", "os.", "numpy.random.", "sklearn.metrics.")
_EXACT_WITH_INTS = frozenset("divide equal not_equal less less_equal greater greater_equal".split())
_GIVING_INTS = ("math.floor", "math.ceil", "math.trunc")
_MAX_CASES = 8


class LibraryCall:
    """One call of a library's function."""

    def __init__(self, function: Any, known: Known, args: Args, kwargs: Kwargs) -> None:
        self.function, self.known, self.args, self.kwargs = function, known, args, dict(kwargs)
        self.is_ufunc = isinstance(function, np.ufunc)
        #: Whether it gives its operands one dtype, as a ufunc does.
        self.promotes = self.is_ufunc or function is np.where or function is np.clip

    @functools.cached_property
    def name(self) -> str:
        calls = self.known.translations[0].calls
        return calls[0] if len(calls) == 1 else dotted_name(self.function)

    def on_constants(self) -> Any:
        """Calls the library itself, on copies. None if it may be called for what it does to its arguments."""
        if self.known.in_place or self.kwargs.get("out") is not None:
            return None
        function: Any = {id(np.empty): np.zeros, id(np.empty_like): np.zeros_like}.get(id(self.function), self.function)
        args, kwargs = to_python((tuple(self.args), Dict(self.kwargs)))
        return self._sharing(returned(float_errors.on_constants(function, *args, **kwargs)))

    def translated(self) -> Any:
        if self.promotes and mixed.are_narrow(self.args):
            each = lambda *args: LibraryCall(self.function, self.known, args, self.kwargs).translated()
            return mixed.for_each_side(each)(*mixed.absorbed(self.args))
        if self.name == "numpy.squeeze" and len(self.args) == 1 and self.kwargs.get("axis") is None:
            _note_squeeze(self.args[0])
        result = float_errors.watched(self.name, self.function, self.args, self._result)
        return call(int, result) if self.name in _GIVING_INTS else result

    def _integers_asked_for(self) -> tf.DType | None:
        """Of `np.int8(x)`, and of `np.array(x, np.int8)`."""
        asked: Any = self.function
        if asked is np.array or asked is np.asarray:
            asked = self.args[1] if len(self.args) > 1 else self.kwargs.get("dtype")
            asked = to_python(asked) if are_constant(asked) else None
            asked = np.dtype(asked).type if isinstance(asked, str | np.dtype) else asked
        return tf.as_dtype(np.dtype(asked)) if isinstance(asked, type) and issubclass(asked, np.integer) else None

    def _result(self) -> Any:
        if (self.is_ufunc or self.name.startswith("numpy.")) and "out" in self.kwargs:
            return self._into(self.kwargs.pop("out"))
        if self.is_ufunc and "dtype" in self.kwargs:
            dtype = self.kwargs.pop("dtype")
            return call(self.function, *(call(np.asarray, arg, dtype) for arg in self.args), **self.kwargs)
        if self.args and not current().in_library and (dtype := self._integers_asked_for()) is not None:
            numbers.require_within(self.args[0], dtype)
        args = list(_promoted(self.function, self.args) if self.promotes else self.args)
        for i, arg in enumerate(args):
            if isinstance(arg, StandIn):
                own = getattr(arg.value, "numpy_functions", {}).get(getattr(self.function, "__name__", ""))
                if own and not i:
                    return call(attribute(arg, own), *args[1:], **self.kwargs)
                args[i] = arg.as_array() if hasattr(arg.value, "as_array") else arg
        self.args = args
        failures: list[Exception] = []
        for attempt in self._attempts():
            try:
                return attempt()
            except (Refusal, Limit, Bug):
                raise
            except Exception as error:  # A translation may be anyone's code.
                failures.append(error)
        given: dict[int | str, Any] = dict((*enumerate(self.args), *self.kwargs.items()))
        for place, value in given.items():
            if possible := _possible_values(value):
                return self._case_by_case(given, place, possible)
        reasons = dict.fromkeys(map(self._reason, failures))
        raise Decline(f"{self.name}: {'; '.join(reasons)}") from next(filter(None, map(cause_of_bug, failures)), None)

    def _attempts(self) -> list[Callable[[], Any]]:
        plain: list[Callable[[], Any]] = [functools.partial(self._by, each) for each in self.known.translations]
        form = Padded.elementwise if self.is_ufunc and self.function.signature is None else self.known.padded
        if dynamic_shapes() or form is None:
            return plain
        with_padding = functools.partial(self._with_padding, form)
        if any(isinstance(unwrapped(arg), Padded) for arg in self.args):
            return [with_padding]
        return [*plain, with_padding] if _has_masked(self.args) else plain

    def _by(self, translation: Translation) -> Any:
        function, first, takes = translation.function, self.known.first, Masked if translation.masked else None
        if translation.numpy:
            return _in_numpy(function, [*first, *self.args], self.kwargs)
        if self.is_ufunc and self.function.signature is None and not translation.masked and not self.kwargs:
            function = functools.partial(elementwise, function) if len(self.args) == self.function.nin else function
            takes = Masked
        result = run_translation(function, "its translation", self.args, self.kwargs, first, takes)
        in_python = translation.calls[0].startswith(_PYTHON_NUMBERS) and self.function is not str.encode
        value = returned(result, Kind.PYTHON if in_python else Kind.NUMPY)
        return of(self.args[0]).overwrite(value) if self.known.in_place else self._sharing(value)

    def _with_padding(self, form: Callable[..., Any]) -> Any:
        def on_whole(*args: object, **kwargs: object) -> Any:
            result = call(self.function, *returned(args), **returned(kwargs).get())
            return to_python(result, lambda array: asarray(array.read()))

        return self._sharing(returned(run_translation(form, "it", self.args, self.kwargs, [on_whole], Bounded)))

    def _into(self, out: object) -> Any:
        """A call with `out=`, and perhaps `where=`."""
        where = self.kwargs.pop("where", True) if self.is_ufunc and out is not None else True
        result = call(self.function, *self.args, **self.kwargs)
        if out is None:
            return result
        set_item(out, ..., result if where is True else call(np.where, where, result, out))
        return out

    def _case_by_case(self, given: dict[int | str, Any], place: int | str, possible: range) -> Any:
        """Where a translation needs a constant, and the argument has few possible values, one call for each."""
        number, known = asarray(given[place].read()), possible[0]
        case = {**given, place: bool(known) if number.dtype == tf.bool else known}
        this = lambda: call(self.function, *map(case.get, range(len(self.args))), **{k: case[k] for k in self.kwargs})
        others = lambda: self._case_by_case(given, place, possible[1:])
        return branch(tf.cast(number, tf.int64) == known, this, others) if possible[1:] else this()

    def _sharing(self, result: Any) -> Any:
        """The result as a view of the first argument, where the library's is one."""
        (base, *rest), kwargs, how = self.args or [0], self.kwargs, self.known.view
        if how is None or kind_of(base) != Kind.NUMPY or static_shape(data_of(base)) == ():
            return result
        how = how(base.rank, base.contiguous, *rest, **kwargs) if callable(how) else how
        again = lambda data: call(self.function, Array(data), *rest, **kwargs)
        if how == "parts":
            part = lambda i, data: again(data).get()[i].read()
            return List(view_of(base, functools.partial(part, i), first=x.read()) for i, x in enumerate(result.get()))
        if how is None or not isinstance(result, Array) or result.dtype != base.dtype:
            return result
        if how == "unknown":
            return View([base], _refuse_ambiguous, _refuse_ambiguous, data=result.read())
        in_order = how == "reshaped"
        options = {"in_order": in_order, "contiguous": in_order and base.contiguous, "first": result.read()}
        return base if how == "same" else view_of(base, lambda data: again(data).read(), **options)

    def _reason(self, error: Exception) -> str:
        if is_bug(error):
            ours = all(str(each.function.__module__).startswith(f"{BUILTIN}.") for each in self.known.translations)
            culprit = "tfrewrite" if ours else f"the translation of {self.name}"
            return f"its translation {as_bug(error, culprit, ours=ours)}"
        return str(error) if isinstance(error, Decline) else f"its translation fails: {gist(error)}"


def _note_squeeze(value: object) -> None:
    """A graph has one rank for each tensor. A vector that should be a scalar changes only the shapes of results."""
    data = data_of(value if is_numeric(value) else 0)
    sizes = [n if i or rows_and_mask(data)[1] is None else None for i, n in enumerate(static_shape(data) or ())]
    text = "np.squeeze keeps a dimension whose size varies, even where that is 1; give it an `axis`"
    if None in sizes and len(sizes) - sizes.count(1) > 1:
        note(text, matters=True)
    elif None in sizes:
        current().notes_on_shapes.append(text)


def _has_masked(values: Iterable[object]) -> bool:
    inner = (_has_masked(entries_of(x)) for x in values if isinstance(x, List | tuple))
    return any(isinstance(unwrapped(x), Masked) for x in values) or any(inner)


def _in_numpy(function: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """A translation that is NumPy code is translated in turn. If it declines, it leaves no trace."""
    require_signature(function, "its translation", args, kwargs)
    state = current()
    undo = state.checkpoint()
    as_numpy = lambda x: call(np.asarray, x) if kind_of(x) == Kind.TENSOR else x
    state.in_library += 1
    try:
        return call(function, *map(as_numpy, args), **{name: as_numpy(x) for name, x in kwargs.items()})
    except Decline:
        undo()
        raise
    finally:
        state.in_library -= 1


def _promoted(function: Any, args: Args) -> Args:
    """Gives Python numbers that depend on the data the dtype of the arrays beside them, as they would take."""
    skipped = int(function is np.where)
    operands = list(filter(is_numeric, args[skipped:]))
    weak = [arg for arg in operands if not is_key(arg) and arg.kind == Kind.PYTHON and arg.dtype != tf.string]
    if not weak or all(kind_of(arg) == Kind.PYTHON for arg in operands):
        return args
    dtype = common_dtype([(tf.as_dtype(data_of(arg).dtype), kind_of(arg)) for arg in operands])
    if dtype.is_integer and function.__name__ in _EXACT_WITH_INTS:
        return args

    def converted(number: Array) -> Array:
        data = number.read()
        if dtype.is_integer and dtype.size < 8 and number.dtype.is_integer and not skipped:
            if function is np.clip:
                data = tf.maximum(tf.minimum(data, dtype.max), dtype.min) if dtype.size < 4 else data
            else:
                numbers.require_within(number, dtype)
        return Array(asarray(data, dtype))

    return [converted(arg) if any(arg is other for other in weak) else arg for arg in args]


def _possible_values(value: object) -> range | None:
    """Of a whole number that depends on the data, if they are few."""
    if not isinstance(value, Array) or value.rank != 0 or not (value.dtype.is_integer or value.dtype == tf.bool):
        return None
    low, high = bounds.interval(asarray(value.read()))
    return range(int(low), int(high) + 1) if high - low < _MAX_CASES else None


def _refuse_ambiguous(*_: Data) -> NoReturn:
    raise Decline("it changes a reshaped slice or its base, which NumPy may or may not have copied; call .copy() first")

"""NumPy's floating-point errors, which `np.errstate` and a warning filter can turn into exceptions."""

from __future__ import annotations

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift import effects
from tfrewrite.lift.model.array import Array, is_numeric
from tfrewrite.lift.model.branching import natively, raise_where
from tfrewrite.lift.model.operations import call, truth
from tfrewrite.lift.model.state import Test, current, throw
from tfrewrite.lift.model.value import Value
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.stand_ins import StandIn
from tfrewrite.report.errors import Decline

_DROPPED = "what the callback prints, logs or warns of is dropped"
_MESSAGES = {"divide": "divide by zero", "over": "overflow", "under": "underflow", "invalid": "invalid value"}
# Where these give an infinity for finite numbers, the operand at this position is at a pole. Else it is an overflow.
_POLES = {"divide": 1, "floor_divide": 1, "remainder": 1, "fmod": 1, "power": 0, "float_power": 0, "reciprocal": 0}
_LOGARITHMS = frozenset("log log2 log10 log1p arctanh".split())
_SHRINKING = frozenset("multiply divide power float_power square exp exp2 reciprocal".split())
_WRAPPING = frozenset("add subtract multiply".split())
_TOTALS = frozenset("sum prod cumsum cumprod mean var std dot matmul norm".split())
_AVERAGES = frozenset("mean var std median".split())
# These compute no float, and warn of nothing.
_SILENT = re.compile(
    r"numpy\.(random\..*|a?(arg)?(max|min|sort|where)|(as)?array|(zeros|ones|empty|full)(_like)?|.?stack|all|any|clip"
    r"|(count_|flat)?nonzero|reshape|ravel|transpose|squeeze|expand_dims|concatenate|unique|copy|arange|nan_to_num)"
    r"|(math|random|statistics|builtins|os|str|bytes)\..*"
)


@dataclass(frozen=True)
class Context(Value):
    """A context manager that changes no value."""

    #: For `np.errstate`, the modes that it sets.
    modes: dict[str, str] = field(default_factory=dict)
    #: Whether it is a `warnings.catch_warnings`, and the filter that it adds, if any.
    restores_filters: bool = False
    filter: tuple[Any, ...] = ()

    def enter(self, stack: contextlib.ExitStack) -> StandIn | None:
        state = current()
        for name in ("float_errors", "filters_since", *["filters"] * self.restores_filters):
            stack.callback(setattr, state, name, getattr(state, name))
        state.float_errors, state.filters_since = {**state.float_errors, **self.modes}, state.facts
        if self.filter:
            add_filter(*self.filter)
        return StandIn(_Recorded()) if self.restores_filters else None


class _Recorded:
    def __len__(self) -> int:
        raise Decline("warnings are dropped, so the list of those that were recorded can't be used")


def errstate(*, all: str | None = None, **given: Any) -> Context:
    modes = {kind: mode for kind in _MESSAGES if (mode := given.get(kind) or all)}
    if "call" in given or {"call", "log"} & set(modes.values()):
        raise Decline("a function that np.errstate calls on an error can't be translated")
    return Context(modes)


def catch_warnings(*, record: bool = False, action: str | None = None, category: type = Warning) -> Context:
    return Context(restores_filters=True, filter=() if action is None else (action, "", category))


def add_filter(action: str, message: str = "", category: type = Warning, *, append: bool = False) -> None:
    state = current()
    if action == "error" and state.facts != state.filters_since:
        note("the callback turns warnings into errors under a condition, which is taken to hold", matters=True)
    new = ((action, message, category),)
    state.filters = state.filters + new if append else new + state.filters


def warn(message: object, category: type = UserWarning, stacklevel: int = 1) -> None:
    category = type(message) if isinstance(message, Warning) else category
    if _is_error(category, message if isinstance(message, str) else ""):
        throw(category())
    note(_DROPPED)


def are_warnings_errors() -> bool:
    return any(action == "error" for action, _, _ in current().filters)


def on_constants(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    """Like `natively`, under the callback's own settings."""
    exceptions = _exceptions()

    def attempt() -> Any:
        def report(message: str, _: int) -> None:
            raise next(error for kind, error in exceptions.items() if _MESSAGES[kind] in message)(message)

        with np.errstate(call=report, **dict.fromkeys(exceptions, "call")):  # type: ignore[arg-type]
            return function(*args, **kwargs)

    return natively(attempt)


def watched(name: str, function: Any, args: Sequence[Any], code: Callable[[], Any]) -> Any:
    """The result of a library call. The callback raises where its settings would make that call raise."""
    exceptions = _exceptions()
    if not exceptions and not are_warnings_errors():
        return code()
    empty_is_error = _is_error(RuntimeWarning, "Mean of empty slice")
    with muted():
        result = code()
        short = getattr(function, "__name__", "")
        inputs = [call(np.asarray, x) for x in args if is_numeric(x) or isinstance(x, List)]
        is_ufunc, is_array = isinstance(function, np.ufunc), isinstance(result, Array)
        if _SILENT.fullmatch(name) or (is_ufunc and getattr(result, "dtype", None) == tf.bool):
            return result
        if is_ufunc and function.signature is None and is_array:
            tests = _of_ufunc(short, args, result, exceptions)
        elif name.startswith("numpy.") and short in _TOTALS | _AVERAGES and is_array:
            if short in _AVERAGES and empty_is_error:
                raise_where(_any(_np("equal", call(np.size, inputs[0]), 0)), RuntimeWarning("Mean of empty slice"))
            tests = _of_total(inputs, result, exceptions)
        else:
            note(f"the callback would raise on a warning or a floating-point error in {name}: it doesn't", matters=True)
            return result
    for kind, test in tests.items():
        raise_where(test, exceptions[kind](f"{_MESSAGES[kind]} encountered in {short}"))
    return result


def only_reports(function: object) -> bool:
    """Whether a call of it can be dropped."""
    if (
        not callable(function)
        or not effects.only_reports(function)
        or (function is warnings.warn and are_warnings_errors())
    ):
        return False
    note(_DROPPED)
    return True


@contextlib.contextmanager
def muted() -> Iterator[None]:
    state = current()
    before = state.float_errors, state.filters
    state.float_errors, state.filters = {}, ()
    try:
        yield
    finally:
        state.float_errors, state.filters = before


def _exceptions() -> dict[str, type[BaseException]]:
    """For each kind of error that now raises, in the order in which NumPy looks at them, what it raises."""
    found: dict[str, type[BaseException]] = {}
    for kind, message in _MESSAGES.items():
        mode = current().float_errors.get(kind, "ignore" if kind == "under" else "warn")
        if mode == "raise" or (mode == "warn" and _is_error(RuntimeWarning, f"{message} encountered in")):
            found[kind] = FloatingPointError if mode == "raise" else RuntimeWarning
    return found


def _is_error(category: type, text: str) -> bool:
    def matches(pattern: str) -> bool:
        # Of NumPy's messages only the start is known here.
        return bool(re.match(pattern, text, re.IGNORECASE) or (text and pattern.startswith(text)))

    actions = (action for action, pattern, kind in current().filters if issubclass(category, kind) and matches(pattern))
    return next(actions, "") == "error"


def _of_ufunc(name: str, operands: Sequence[object], result: Array, wanted: Mapping[str, type]) -> dict[str, Test]:
    each = lambda test: functools.reduce(functools.partial(_np, "logical_and"), map(test, operands))
    pole = _np("equal", operands[_POLES[name]], 0) if name in _POLES else name in _LOGARITHMS
    tests: dict[str, Callable[[], Any]] = {}
    if result.dtype.is_integer:
        if _POLES.get(name) == 1:
            tests["divide"] = lambda: pole
        if name in _WRAPPING and result.rank == 0:  # Arrays wrap around in silence.
            wide = lambda: _np(name, *(call(float, x) for x in operands))
            tests["over"] = lambda: _np("greater", _np("abs", _np("subtract", wide(), result)), result.dtype.max / 2)
    else:
        finite = each(functools.partial(_np, "isfinite"))
        infinite = lambda: _np("logical_and", finite, _np("isinf", result))
        tests["divide"] = lambda: _np("logical_and", infinite(), pole)
        tests["over"] = lambda: _np("logical_and", infinite(), _np("logical_not", pole))
        if name in _SHRINKING:
            tiny = lambda: _np("less", _np("abs", result), np.finfo(result.dtype.as_numpy_dtype).tiny)
            tests["under"] = lambda: _np(
                "logical_and", _np("logical_and", finite, tiny()), each(lambda x: _np("not_equal", x, 0))
            )
        tests["invalid"] = lambda: _np("logical_and", _np("isnan", result), each(lambda x: _np("equal", x, x)))
    return {kind: _any(test()) for kind, test in tests.items() if kind in wanted}


def _of_total(inputs: Sequence[object], result: Array, wanted: Mapping[str, type]) -> dict[str, Test]:
    def arises(test: str, excuses: Sequence[str]) -> Any:
        had = List(_np("any", _np(excuse, x)) for x in inputs for excuse in excuses)
        return _any(_np("logical_and", _np(test, result), _np("logical_not", _np("any", had))))

    tests = {"over": ("isinf", ("isinf", "isnan")), "invalid": ("isnan", ("isnan",))}
    return {kind: arises(*test) for kind, test in tests.items() if kind in wanted and result.dtype.is_floating}


def _np(name: str, *args: object) -> Any:
    return call(getattr(np, name), *args)


def _any(flags: object) -> Test:
    return truth(_np("any", flags))


#: The functions that this module stands in for.
NATIVES: dict[Any, Callable[..., Any]] = {
    np.errstate: errstate,
    warnings.catch_warnings: catch_warnings,
    warnings.simplefilter: lambda action, category=Warning, append=False: add_filter(
        action, "", category, append=append
    ),
    warnings.filterwarnings: lambda action, message="", category=Warning, module="", append=False: add_filter(
        action, message, category, append=append
    ),
    warnings.warn: warn,
}

"""Traces a function whose source is not to be had, by running it on proxies. It can't branch on data."""

from __future__ import annotations

import builtins
import dis
import functools
from collections.abc import Iterator, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

import tensorflow as tf

from tfrewrite.lift.interpreter import calls
from tfrewrite.lift.python_state import outside
from tfrewrite.lift.values import attributes, containers, numbers, operators, subscripts
from tfrewrite.lift.values.kinds import NUMBERS, Dict, List, Native, rebuilt, settled
from tfrewrite.lift.values.state import run
from tfrewrite.report.errors import Decline

_NO_SOURCE = "its source can't be found; define it in a file or a notebook cell"
_UNTRACEABLE = {
    "STORE_GLOBAL": "it changes a global variable",
    "DELETE_GLOBAL": "it changes a global variable",
    "PUSH_EXC_INFO": "it catches exceptions",
}


class Proxy:
    """Hands all that is done to it to the translator."""

    __slots__ = ("_value",)
    __array_ufunc__ = None

    def __init__(self, value: Any) -> None:
        object.__setattr__(self, "_value", value)

    def __getattr__(self, name: str) -> Any:
        return _out(attributes.get(self._value, name))

    def __setattr__(self, name: str, value: Any) -> None:
        attributes.put(self._value, name, _in(value), label=name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _out(calls.call(self._value, *_in(args), **_in(kwargs).get()))

    def __getitem__(self, key: Any) -> Any:
        return _out(subscripts.get(self._value, _in(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        subscripts.put(self._value, _in(key), _in(value))

    def __iter__(self) -> Iterator[Any]:
        return map(_out, containers.unpacked(self._value))

    def __contains__(self, item: Any) -> bool:
        return bool(Proxy(containers.contains(self._value, _in(item))))

    def __bool__(self) -> bool:
        run().step()
        test = operators.truth(self._value)
        if isinstance(test, tf.Tensor):
            raise Decline(f"it branches on data, and {_NO_SOURCE}")
        return test

    def __format__(self, spec: str) -> str:
        raise Decline(f"it formats a value, and {_NO_SOURCE}")

    def _operate(self, name: str, how: str, *other: Any) -> Any:
        operands = [self._value, *map(_in, other)]
        function = operators.in_place if how == "i" else operators.binary if other else operators.unary
        return _out(function(*(operands[::-1] if how == "r" else operands), name=name))


def call(function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    _add_operators()
    code = function.__code__
    _refuse_effects(code, set(code.co_freevars))
    names = {op.argval for part in _nested(code) for op in dis.get_instructions(part) if op.opname == "LOAD_GLOBAL"}
    scope = {name: _out(outside.load(function, name)) for name in sorted(names)}
    scope["__builtins__"] = {
        "__import__": lambda name, _, __, *rest: Proxy(builtins.__import__(name, None, None, *rest))
    }
    cells = tuple(CellType(_out(outside.load(function, name))) for name in code.co_freevars)
    defaults, keywords = outside.defaults(function)
    copy = FunctionType(code, scope, function.__name__, tuple(map(_out, defaults)), cells)
    copy.__kwdefaults__ = {name: _out(value) for name, value in keywords.items()}
    return _in(copy(*map(_out, args), **{name: _out(value) for name, value in kwargs.items()}))


def _refuse_effects(code: CodeType, outer: set[str]) -> None:
    for part in _nested(code):
        for op in dis.get_instructions(part):
            if op.opname == "STORE_DEREF" and op.argval in outer:
                raise Decline(f"it changes `{op.argval}`, which is Python state that outlives the call")
            if op.opname in _UNTRACEABLE:
                raise Decline(f"{_UNTRACEABLE[op.opname]}, and {_NO_SOURCE}")
        jumps = [op for op in dis.get_instructions(part) if "BACKWARD" in op.opname]
        starts = {op.offset for op in dis.get_instructions(part) if op.opname in ("FOR_ITER", "EXTENDED_ARG")}
        if any(op.argval not in starts for op in jumps):
            raise Decline(f"it has a `while` loop, and {_NO_SOURCE}")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.cache
def _add_operators() -> None:
    for node, (name, _) in operators.OPERATORS.items():
        for how in ("", "r", "i"):
            setattr(Proxy, f"__{how}{name}__", functools.partialmethod(Proxy._operate, node, how))


def _out(value: Any) -> Any:
    """What the function's own bytecode gets to hold."""
    value = settled(numbers.exact(value))
    if isinstance(value, tuple) and type(value) is tuple:
        return tuple(map(_out, value))
    return value if value is None or type(value) in (*NUMBERS, str, bytes) else Proxy(value)


def _in(value: Any) -> Any:
    if isinstance(value, Proxy):
        return value._value
    if isinstance(value, tuple):
        return rebuilt(value, map(_in, value))
    if isinstance(value, slice):
        return slice(*map(_in, (value.start, value.stop, value.step)))
    if isinstance(value, dict):
        return Dict({key: _in(item) for key, item in value.items()})
    if isinstance(value, FunctionType):
        return Native(lambda *args: _in(value(*map(_out, args))))
    return List([_in(item) for item in value]) if isinstance(value, list | set | Iterator) else value

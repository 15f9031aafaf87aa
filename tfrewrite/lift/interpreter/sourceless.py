"""Traces a function whose source is not to be had, by running it on proxies. It can't branch on data."""

from __future__ import annotations

import builtins
import dis
import functools
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

import tensorflow as tf

from tfrewrite.lift.model.operations import (
    OPERATORS,
    Native,
    attribute,
    binary,
    call,
    contains,
    get_item,
    in_place,
    set_attribute,
    set_item,
    truth,
    unary,
    unpacked,
)
from tfrewrite.lift.model.state import Args, Kwargs, current
from tfrewrite.lift.model.value import NUMBERS, of
from tfrewrite.lift.values import numbers, outside
from tfrewrite.lift.values.constants import map_slice
from tfrewrite.lift.values.lists import List
from tfrewrite.lift.values.stand_ins import from_python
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
        return _out(attribute(self._value, name))

    def __setattr__(self, name: str, value: object) -> None:
        set_attribute(self._value, name, _in(value), label=name)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return _out(call(self._value, *_in(args), **_in(kwargs).get()))

    def __getitem__(self, key: object) -> Any:
        return _out(get_item(self._value, _in(key)))

    def __setitem__(self, key: object, value: Any) -> None:
        set_item(self._value, _in(key), _in(value))

    def __iter__(self) -> Iterator[Any]:
        return map(_out, unpacked(self._value))

    def __contains__(self, item: object) -> bool:
        return bool(Proxy(contains(self._value, _in(item))))

    def __bool__(self) -> bool:
        current().step()
        test = truth(self._value)
        if isinstance(test, tf.Tensor):
            raise Decline(f"it branches on data, and {_NO_SOURCE}")
        return test

    def __format__(self, spec: str) -> str:
        raise Decline(f"it formats a value, and {_NO_SOURCE}")

    def _operate(self, name: str, how: str, *other: object) -> Any:
        operands = [self._value, *map(_in, other)]
        function = in_place if how == "i" else binary if other else unary
        return _out(function(*(operands[::-1] if how == "r" else operands), name=name))


for _node, (_name, _) in OPERATORS.items():
    for _how in ("", "r", "i"):
        setattr(Proxy, f"__{_how}{_name}__", functools.partialmethod(Proxy._operate, _node, _how))


def call_on_proxies(function: FunctionType, args: Args, kwargs: Kwargs) -> Any:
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


def _out(value: Any) -> Any:
    """What the function's own bytecode gets to hold."""
    value = of(numbers.exact(value)).folded()
    if type(value) is tuple:
        return tuple(map(_out, value))
    return value if value is None or type(value) in (*NUMBERS, str, bytes) else Proxy(value)


def _in(thing: object) -> Any:
    """The value for what that bytecode hands over."""
    return from_python(thing, _leaf)


@functools.singledispatch
def _leaf(thing: object) -> Any:
    return List(map(_in, thing)) if isinstance(thing, set | Iterator) else thing


_leaf.register(Proxy, lambda proxy: proxy._value)
_leaf.register(slice, functools.partial(map_slice, _in))
_leaf.register(FunctionType, lambda function: Native(lambda *args: _in(function(*map(_out, args)))))

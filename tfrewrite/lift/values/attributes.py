"""Attributes: of arrays, of the user's objects, and of modules."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift import effects
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, dims
from tfrewrite.lift.builtins import text
from tfrewrite.lift.interpreter import calls, translated
from tfrewrite.lift.packages import is_installed
from tfrewrite.lift.python_state import outside
from tfrewrite.lift.python_state.guards import MISSING, Place
from tfrewrite.lift.values import methods, mixed, operators, subscripts, variables
from tfrewrite.lift.values.branching import fail, for_each_choice, natively, throw
from tfrewrite.lift.values.kinds import (
    PLAIN,
    UNBOUND,
    Array,
    Dict,
    Instance,
    Kind,
    List,
    Native,
    Shape,
    StandIn,
    data_of,
    describe,
    detached,
    integer,
    is_constant,
    kind_of,
    wrap,
)
from tfrewrite.report.errors import Decline

# `x.name(...)` is `np.name(x, ...)`.
_AS_FUNCTIONS = frozenset(
    "all any argmax argmin argsort argpartition choose clip conj conjugate cumprod cumsum diagonal dot max mean min "
    "nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var".split()
)


@dataclass(frozen=True)
class Super:
    """What `super()` gives."""

    after: type
    instance: Any


@for_each_choice
def get(owner: Any, name: str, label: str = "") -> Any:
    if isinstance(owner, np.generic) and not isinstance(owner, str | bytes):
        owner = Array(np.asarray(owner))
    if isinstance(owner, mixed.Mixed) and name in ("dtype", "item", "tolist"):
        return mixed.for_each_side(get)(owner, name)
    if isinstance(owner, Array):
        return _of_array(owner, name)
    if isinstance(owner, BaseException) and name != "__class__":
        raise Decline("an exception's message and attributes can't be used")
    if isinstance(owner, List | Dict) or (isinstance(owner, tuple) and name in methods.OF_TUPLES):
        return methods.find(owner, name)
    if isinstance(owner, Shape):
        return _of_shape(owner, name)
    if isinstance(owner, StandIn):
        if not hasattr(type(owner.value), name) and not hasattr(owner.value, name):
            if hasattr(owner.value, "as_array"):
                return get(translated.as_array(owner), name)
            raise Decline(f"`.{name}` of this object has no translation")
        return calls.lifted(getattr(owner.value, name))
    if isinstance(owner, str) and name == "format":
        return Native(functools.partial(text.filled, owner))
    if isinstance(owner, str | bytes) and hasattr(owner, name):
        return _method(getattr(type(owner), name), owner)
    if isinstance(owner, ModuleType):
        value, own = natively(getattr, owner, name), not is_installed(getattr(owner, "__file__", None))
        if callable(value) and not own:
            return value
        return outside.read(value, Place.attribute(owner, name, label or name, is_own=own))
    if isinstance(owner, (*PLAIN, tuple, slice, np.finfo, np.iinfo)) and (
        not isinstance(owner, type) or effects.is_opaque(owner)
    ):
        return natively(getattr, owner, name)
    return _of_object(owner, name, label or name)


@for_each_choice
def put(owner: Any, name: str, value: Any, label: str = "") -> None:
    if not isinstance(owner, Instance):
        what = "an array's attribute" if isinstance(owner, Array) else "Python state that outlives the call"
        raise Decline(f"it changes `{label}`, which is {what}")
    owner.attributes.put(name, value)


def instantiate(kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Instance:
    if any(effects.is_opaque(base) and base.__name__ not in ("object", "ABC", "Generic") for base in kind.__mro__):
        raise Decline(effects.why_not(kind))
    instance = Instance(kind, Dict({}))
    if dataclasses.is_dataclass(kind):
        bound = natively(inspect.signature(kind).bind, *args, **kwargs)
        for field in dataclasses.fields(kind):
            make = field.default_factory
            default = outside.copied(field.default, field.name) if make is dataclasses.MISSING else calls.call(make)
            put(instance, field.name, bound.arguments.get(field.name, default))
        if hasattr(kind, "__post_init__"):
            calls.call(kind.__post_init__, instance)
    elif kind.__init__ is not object.__init__:  # type: ignore[misc]
        calls.call(kind.__init__, instance, *args, **kwargs)  # type: ignore[misc]
    return instance


def shape(array: Array) -> tuple[Any, ...]:
    data = array.read()
    if is_constant(data):
        return tuple(data.shape)
    if isinstance(data, Padded):
        return tuple(map(integer, data.shape))
    sizes = [data.count(), *dims(data.values)[1:]] if isinstance(data, Masked) else dims(data)
    return tuple(map(integer, sizes))


def size(array: Array) -> Any:
    if array.rank is None:
        return integer(tf.size(array.read()))
    sizes = shape(array)
    known = math.prod(n for n in sizes if isinstance(n, int))
    return functools.reduce(
        functools.partial(operators.binary, name="Mult"), [n for n in sizes if isinstance(n, Array)], known
    )


def _method(function: Any, owner: Any) -> Native:
    call = lambda *args, **kwargs: calls.call(function, owner, *args, **kwargs)
    return Native(call, passes_on=not calls.is_library_call(function))


def _of_array(array: Array, name: str) -> Any:
    tensor = array.kind == Kind.TENSOR
    if name == "shape":
        return Shape(shape(array)) if tensor else shape(array)
    if name == "ndim":
        return integer(tf.rank(array.read())) if array.rank is None else array.rank
    if name == "dtype":
        return array.dtype if tensor else np.dtype(array.dtype.as_numpy_dtype)
    if tensor:
        return _of_tensor(array, name)
    if array.dtype == tf.string and array.rank == 0 and (hasattr(str, name) or hasattr(bytes, name)):
        return _method(getattr(str, name, None) or getattr(bytes, name), array)
    if name == "size":
        return size(array)
    if name in ("T", "real", "imag"):
        return calls.call(np.transpose if name == "T" else getattr(np, name), array)
    if name == "flat":
        return calls.call(np.ravel, array) if array.contiguous else translated.flat(array)
    if name in _AS_FUNCTIONS:
        return _method(getattr(np, name), array)
    if name in _OF_ARRAYS:
        return Native(functools.partial(_OF_ARRAYS[name], array), f"ndarray.{name}")
    if name == "is_integer" and array.rank == 0:
        return Native(lambda: calls.call(bool, calls.call(np.equal, calls.call(np.remainder, array, 1), 0)))
    if not hasattr(np.ndarray, name):
        if array.rank == 0 and any(hasattr(kind, name) for kind in (int, float)):
            raise Decline(f"`.{name}` of a number has no translation")
        throw(AttributeError(f"a {describe(array)} has no attribute {name!r}"))
    if not callable(getattr(np.ndarray, name)):
        raise Decline(f"the attribute `.{name}` of an array has no translation")
    return _method(getattr(np.ndarray, name), array)


def _of_tensor(tensor: Array, name: str) -> Any:
    if name == "numpy":
        return Native(lambda: Array(detached(tensor)))
    if name == "get_shape":
        return Native(lambda: Shape(shape(tensor)))
    if name == "set_shape":
        return Native(lambda _: None)
    if isinstance(tensor, variables.Stored) and name in ("assign", "assign_add", "assign_sub"):
        return Native(functools.partial(_assigned, tensor, name))
    if name in ("read_value", "value") and (tensor.buffers[0].frozen or isinstance(tensor, variables.Stored)):
        if isinstance(getattr(type(getattr(tensor, "variable", None)), name, None), property):
            return tensor
        return Native(lambda: tensor)
    if name.startswith(("assign", "scatter")):
        raise Decline("it changes a variable; move that out of the callback")
    if hasattr(tf.Tensor, name) or name in ("device", "cpu", "gpu"):
        raise Decline(f"`.{name}` of a tensor has no translation")
    return throw(AttributeError(f"a tensor has no attribute {name!r}"))


def _assigned(stored: variables.Stored, method: str, value: Any) -> Array:
    if kind_of(value) != Kind.TENSOR:
        value = calls.call(np.asarray, value, stored.dtype.as_numpy_dtype)
    calls.call_with_variables(getattr(stored.variable, method), [value], {})
    return stored


def _of_shape(sizes: Shape, name: str) -> Any:
    if name in ("rank", "ndims"):
        return len(sizes)
    if name not in ("as_list", "num_elements"):
        raise Decline(f"`.{name}` of a tensor's shape has no translation")
    return Native(lambda: List(sizes) if name == "as_list" else calls.call(math.prod, sizes))


def _of_object(owner: Any, name: str, label: str) -> Any:
    """Follows Python's own look-up, but translates the user's properties where Python would run them."""
    instance = owner.instance if isinstance(owner, Super) else owner
    kind = instance.of if isinstance(instance, Instance) else instance if isinstance(instance, type) else type(instance)
    classes = kind.__mro__[kind.__mro__.index(owner.after) + 1 :] if isinstance(owner, Super) else kind.__mro__
    found = next((vars(base)[name] for base in classes if name in vars(base)), UNBOUND)
    own = owner.attributes.get() if isinstance(owner, Instance) else {}
    if not isinstance(owner, Instance | Super | type):
        own = getattr(owner, "__dict__", {})
    if isinstance(found, property) and not effects.is_opaque(found.fget):
        return calls.call(found.fget, instance)
    if name in own and not isinstance(found, property):
        return (
            own[name] if isinstance(owner, Instance) else outside.read(own[name], Place.attribute(owner, name, label))
        )
    if isinstance(found, functools.cached_property):
        return calls.call(found.func, instance)
    if isinstance(found, staticmethod | classmethod) and not effects.is_opaque(found.__func__):
        return found.__func__ if isinstance(found, staticmethod) else _method(found.__func__, kind)
    if isinstance(owner, Instance | Super):
        if found is object.__init__:
            return Native(lambda: None)
        if found is UNBOUND or isinstance(found, MemberDescriptorType):
            throw(AttributeError(f"{kind.__name__} has no attribute {name!r}"))
        if isinstance(found, FunctionType):
            return _method(found, instance)
        return outside.read(found, Place.attribute(next(base for base in classes if name in vars(base)), name, label))
    fallback = getattr(kind, "__getattr__", None)
    if found is UNBOUND and fallback is not None and not effects.is_opaque(fallback):
        return calls.call(fallback, owner, name)
    place = Place.attribute(owner, name, label, is_own=not effects.is_opaque(kind) or name in own)
    if found is UNBOUND and place.read() is MISSING:
        outside.absent(place)
    return outside.read(natively(getattr, owner, name), place)


def _sizes(given: Sequence[Any]) -> Any:
    """For the methods that take either a tuple or its items."""
    return given[0] if len(given) == 1 else tuple(given)


def _astype(array: Array, dtype: Any, copy: bool = True) -> Any:
    return calls.call(np.array if copy else np.asarray, array, dtype)


def _item(array: Array, *position: Any) -> Any:
    flat = calls.call(np.ravel, array) if len(position) < 2 else array
    if not position:
        fail(operators.truth(operators.compare(size(array), 1, name="NotEq")), ValueError("not one element"))
    return _in_python(data_of(subscripts.get(flat, position or 0)))


def _in_python(data: Any) -> Any:
    """Python has one int and one float."""
    if not is_constant(data) and (data.dtype.is_integer or data.dtype.is_floating):
        data = asarray(data, tf.int64 if data.dtype.is_integer else tf.float64)
    return wrap(data, Kind.PYTHON)


def _tolist(array: Array) -> Any:
    return calls.lifted(array.read().tolist()) if is_constant(array.read()) else _in_python(array.read())


_OF_ARRAYS: dict[str, Any] = {
    "astype": _astype,
    "copy": lambda array: calls.call(np.array, array),
    "fill": lambda array, value: subscripts.put(array, ..., value),
    "flatten": lambda array, order="C": calls.call(np.array, calls.call(np.ravel, array, order)),
    "item": _item,
    "reshape": lambda array, *shape, order="C": calls.call(np.reshape, array, _sizes(shape), order=order),
    "sort": lambda array, *args, **kwargs: calls.overwrite(array, calls.call(np.sort, array, *args, **kwargs)),
    "tolist": _tolist,
    "transpose": lambda array, *axes: calls.call(np.transpose, array, _sizes(axes) if axes else None),
}

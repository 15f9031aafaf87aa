"""Control flow on data. Both sides of a branch are translated, and what they leave behind is merged by selects."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from tfrewrite.engine.rule import note
from tfrewrite.lift.arrays import bounds
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, dims
from tfrewrite.lift.context import collected_raises
from tfrewrite.lift.values import keys, mixed, numbers
from tfrewrite.lift.values.kinds import (
    PLAIN,
    UNBOUND,
    Array,
    Block,
    Buffer,
    Choice,
    Column,
    Data,
    Dict,
    Kind,
    List,
    Lost,
    Maybe,
    StandIn,
    View,
    common_dtype,
    data_of,
    is_numeric,
    kind_of,
    rebuilt,
    static_shape,
)
from tfrewrite.lift.values.state import Cell, Path, PathEnded, all_of, as_fact, is_caught, known, run
from tfrewrite.report.errors import Decline

Thunk = Callable[[], Any]


def branch(test: bool | tf.Tensor, yes: Thunk, no: Thunk = lambda: None) -> Any:
    settled = known(test) if isinstance(test, tf.Tensor) else bool(test)
    if settled is not None:
        return yes() if settled else no()
    state, (tensor, holds) = run(), as_fact(test)
    start, paths = state.path(), []
    for value, side in ((holds, yes), (not holds, no)):
        state.resume(start)
        state.facts += ((tensor, value),)
        paths += followed(side)
    return join(paths)


def followed(code: Thunk) -> list[Path]:
    """The path on which the code runs to its end, if there is one."""
    try:
        return [run().path(code())]
    except PathEnded:
        return []


def leave(exit: str, value: Any = None) -> NoReturn:
    run().exits.append(run().path(value, exit))
    raise PathEnded


def throw(error: BaseException) -> NoReturn:
    leave("raise", error)


def taken(since: int, *exits: str) -> list[Path]:
    """Removes from the run, and returns, the later paths that left in one of these ways."""
    recent = run().exits[since:]
    run().exits[since:] = [path for path in recent if path.exit not in exits]
    return [path for path in recent if path.exit in exits]


def catching(exit: str, code: Thunk) -> Any:
    """Runs the code, and joins to its end the paths that leave it by `exit`."""
    state = run()
    since, facts = len(state.exits), state.facts
    try:
        value = code()
        if len(state.exits) == since:
            return value
        ended = [state.path(value)]
    except PathEnded:
        ended = []
    value = join(taken(since, exit) + ended)
    if len(state.exits) == since:
        state.facts = facts
    return value


def fail(test: Any, error: BaseException, *, rare: bool = False) -> None:
    """Raises `error` in the callback where the test is true. One that is `rare` is noted only if no NaN can show it."""
    state = run()
    if isinstance(test, tf.Tensor) and (static := tf.get_static_value(test)) is not None:
        test = static
    test = test if isinstance(test, tf.Tensor) else bool(test)
    if test is False:
        return
    if test is True and isinstance(error, Decline):
        raise error
    if not isinstance(error, Decline) and (is_caught(type(error)) or (test is True and not (rare and state.facts))):
        return branch(test, lambda: throw(error))
    if rare or (not isinstance(error, Decline) and bounds.is_about_emptiness(test)):
        state.rare_failures.append(str(error) if isinstance(error, Decline) else f"it raises {type(error).__name__}")
    elif isinstance(error, Decline):
        note(f"where {error}, the float results are NaN and the others are meaningless", matters=True)
    else:
        state.failures.append(type(error).__name__)
    state.failed.set(select(tf.convert_to_tensor(test), True, state.failed.get()))


def checked(code: Thunk) -> Any:
    """Runs TensorFlow code that may call `raises`."""
    run().operation()
    with collected_raises() as found:
        try:
            result = code()
        except Exception:
            if not any(test is True for test, _, _ in found):
                raise
            result = None
    for test, exception, message in found:
        fail(test, exception(message))
    return result


def natively(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a function without effects. What it raises, the callback raises."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except Decline:
        raise
    except Exception as error:
        throw(error)


def for_each_choice(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function of values take a `Choice` for any of its positional arguments."""

    @functools.wraps(function)
    def forking(*args: Any, **kwargs: Any) -> Any:
        for i, arg in enumerate(args):
            if isinstance(arg, Choice):
                side = functools.partial(_with, forking, args, kwargs, i)
                return branch(arg.test, functools.partial(side, arg.yes), functools.partial(side, arg.no))
        return function(*args, **kwargs)

    return forking


def _with(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], i: int, value: Any) -> Any:
    return function(*args[:i], value, *args[i + 1 :], **kwargs)


def join(paths: Sequence[Path]) -> Any:
    """Goes on from all these paths at once, which exclude each other. Returns their value."""
    if not paths:
        raise PathEnded
    state = run()
    state.resume(paths[-1])
    value = paths[-1].value
    for path in reversed(paths[:-1]):
        same = itertools.takewhile(lambda f: f[0][0] is f[1][0] and f[0][1] == f[1][1], zip(path.facts, state.facts))
        shared = len(list(same))
        own, other = path.facts[shared:], state.facts[shared:]
        test = all_of(own)
        opposite = len(own) == len(other) == 1 and own[0][0] is other[0][0]
        state.facts = path.facts[:shared] + (() if opposite else ((tf.logical_or(test, all_of(other)), True),))
        # A cell that one path lacks was made on the other, and only that path's values lead to it.
        changed = [cell for cell, held in path.store.items() if state.store.setdefault(cell, held) is not held]
        for cell in sorted(changed, key=lambda cell: cell.order):
            state.store[cell] = _merged(cell, test, path.store[cell], state.store[cell])
        value = select(test, path.value, value)
    return value


def select(test: tf.Tensor, yes: Any, no: Any) -> Any:
    """The value that is `yes` where the test is true, and `no` elsewhere."""
    if yes is UNBOUND or isinstance(no, Lost):
        return no
    if no is UNBOUND or isinstance(yes, Lost) or _same(yes, no):
        return yes
    if type(yes) is type(no) is bool:
        return Array(test if yes else tf.logical_not(test), Kind.PYTHON)
    if _alike(yes, no):
        if isinstance(yes, tuple):
            return rebuilt(yes, (select(test, a, b) for a, b in zip(yes, no)))
        return _selected_array(test, yes, no)
    if isinstance(yes, StandIn) and isinstance(no, StandIn) and type(yes.value) is type(no.value):
        both = yes.value.selected(test, no.value) if hasattr(yes.value, "selected") else None
        if both is not None:
            return StandIn(both)
    # Keep one alternative for each kind of value, or a chain of branches would double them each time.
    if isinstance(yes, Choice) and isinstance(no, Choice):
        return select(test & yes.test, yes.yes, select(test, yes.no, no))
    if isinstance(yes, Choice):
        test, yes, no = tf.logical_not(test), no, yes
    if isinstance(no, Choice) and _alike(yes, no.yes):
        return Choice(test | no.test, select(test, yes, no.yes), no.no)
    if isinstance(no, Choice) and _alike(yes, no.no):
        return Choice(~test & no.test, no.yes, select(test, yes, no.no))
    return Choice(test, yes, no)


def select_data(test: tf.Tensor, yes: Data, no: Data) -> Data:
    yes, no = asarray(yes), asarray(no)
    if isinstance(yes, Padded) or isinstance(no, Padded):
        yes, no = Padded.of(yes), Padded.of(no)
        sizes = zip(yes.sizes, no.sizes, yes.shape, no.shape)
        return Padded(
            select_data(test, yes.values, no.values),
            tuple(a if a is b else tf.where(test, m, n) for a, b, m, n in sizes),
        )
    if isinstance(yes, Masked) or isinstance(no, Masked):
        yes, no = (x if isinstance(x, Masked) else Masked(x, tf.ones(dims(x)[:1], tf.bool)) for x in (yes, no))
        mask = yes.mask if yes.mask is no.mask else select_data(test, yes.mask, no.mask)
        return Masked(select_data(test, yes.values, no.values), mask)
    if run().dynamic_shapes and not (yes.shape.is_fully_defined() and yes.shape == no.shape):
        return tf.cond(test, lambda: yes, lambda: no)
    if yes.dtype == tf.bool:
        return (test & yes) | (~test & no)
    return tf.where(test, yes, no)


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, PLAIN) and bool(a == b))


def _alike(a: Any, b: Any) -> bool:
    """Whether one value, without a `Choice` at its top, can stand for both."""
    if isinstance(a, tuple) and type(a) is type(b):
        return len(a) == len(b)
    if not (is_numeric(a) and is_numeric(b)):
        return _same(a, b)
    x, y = data_of(a), data_of(b)
    first, second = static_shape(x), static_shape(y)
    dtypes = [value.dtype if isinstance(value, Array) else tf.as_dtype(np.asarray(value).dtype) for value in (a, b)]
    if dtypes[0] != dtypes[1] and (tf.string in dtypes or (first != () and not all(d.is_floating for d in dtypes))):
        return False
    whole = not isinstance(x, Masked) and not isinstance(y, Masked)
    return first == second or bool(run().dynamic_shapes and whole and first and second and len(first) == len(second))


def _selected_array(test: tf.Tensor, yes: Any, no: Any) -> Array:
    if mixed.is_number(yes) and mixed.is_number(no):
        if mixed.differ([*mixed.sides_of(yes), *mixed.sides_of(no)]):
            return mixed.selected(test, yes, no)
        if mixed.type_of(yes) == mixed.type_of(no) and numbers.Big in (type(yes), type(no)):
            return numbers.selected(test, yes, no)
    kind = max(kind_of(yes), kind_of(no))
    sides = [asarray(data_of(value)) for value in (yes, no)]
    dtype = common_dtype([(data.dtype, kind_of(value)) for data, value in zip(sides, (yes, no))])
    data = select_data(test, asarray(sides[0], dtype), asarray(sides[1], dtype))
    if kind != Kind.NUMPY or static_shape(data) == ():
        return Array(data, kind)

    def write(new: Data) -> None:
        branch(test, lambda: yes.write(asarray(new, yes.dtype)), lambda: no.write(asarray(new, no.dtype)))

    def compute() -> Data:
        return select_data(test, asarray(yes.read(), dtype), asarray(no.read(), dtype))

    view = View([yes, no], compute, write, contiguous=yes.contiguous and no.contiguous, data=data)
    view.either = Choice(test, yes, no)
    return view


def _merged(cell: Cell, test: tf.Tensor, yes: Any, no: Any) -> Any:
    if isinstance(cell, Buffer):
        return select_data(test, yes, no)
    if isinstance(cell, List):
        return _merged_entries(test, yes, no)
    if isinstance(cell, Dict):
        return keys.merged(test, yes, no)
    return select(test, yes, no)


def _merged_entries(test: tf.Tensor, yes: tuple[Any, ...], no: tuple[Any, ...]) -> tuple[Any, ...]:
    merged = []
    yes, no = _like_block(yes, no), _like_block(no, yes)
    for a, b in zip(yes, no):
        if a is b:
            merged.append(a)
        elif isinstance(a, Block) and isinstance(b, Block) and _block_form(a) == _block_form(b):
            pick = lambda x, y: Column(select_data(test, x.rows, y.rows), max(x.kind, y.kind))
            mask = a.mask if a.mask is b.mask else select_data(test, full_mask(a), full_mask(b))
            merged.append(Block(tf.nest.map_structure(pick, a.columns, b.columns), mask))
        elif isinstance(a, Block) or isinstance(b, Block):
            break
        elif isinstance(a, Maybe) or isinstance(b, Maybe):
            a, b = (x if isinstance(x, Maybe) else Maybe(tf.constant(True), x) for x in (a, b))
            merged.append(Maybe(select_data(test, a.present, b.present), select(test, a.value, b.value)))
        else:
            merged.append(select(test, a, b))
    done = len(merged)
    return (*merged, *(_gated(test, x) for x in yes[done:]), *(_gated(tf.logical_not(test), x) for x in no[done:]))


def _like_block(entries: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numbers as one block, if the other list is one of their length, as after `other[i] = x`."""
    block = other[0] if len(other) == 1 else None
    if (
        not isinstance(block, Block)
        or not isinstance(block.columns, Column)
        or block.columns.rows.shape != [len(entries)]
    ):
        return entries
    if not all(is_numeric(item) and static_shape(data_of(item)) == () for item in entries):
        return entries
    rows = asarray(list(map(data_of, entries)))
    dtype = common_dtype([(x.dtype, Kind.NUMPY) for x in (rows, block.columns.rows)])
    return (Block(Column(asarray(rows, dtype), block.columns.kind)),) if dtype == block.columns.rows.dtype else entries


def full_mask(block: Block) -> tf.Tensor:
    return tf.ones([block.size], tf.bool) if block.mask is None else block.mask


def _block_form(block: Block) -> Any:
    return tf.nest.map_structure(lambda column: f"{column.rows.dtype}{column.rows.shape}", block.columns)


def _gated(test: tf.Tensor, entry: Any) -> Any:
    if isinstance(entry, Block):
        return Block(entry.columns, full_mask(entry) & test)
    return Maybe(entry.present & test, entry.value) if isinstance(entry, Maybe) else Maybe(test, entry)

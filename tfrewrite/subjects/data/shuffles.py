"""Finds what a source does between two epochs, by running that on a copy. Only a uniform shuffle is recognised.

With every generator seeded, the new order must be exactly the one that a library's own shuffle gives for that seed.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import io
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfrewrite.lift.effects import is_opaque
from tfrewrite.lift.packages import is_from_library
from tfrewrite.report.errors import Decline, ForeignError, foreign_code
from tfrewrite.subjects.data.cache.identity import Identity
from tfrewrite.subjects.python_state import fingerprint

_LARGE = 1 << 26
#: The hooks are run this many more times, to see a change that they make only now and then.
_MORE_RUNS = 24
Order = Callable[[int, int], np.ndarray]


def _by_python_shuffle(seed: int, count: int) -> np.ndarray:
    order = list(range(count))
    random.Random(seed).shuffle(order)
    return np.array(order)


def _by_random_keys(seed: int, count: int) -> np.ndarray:
    generator = random.Random(seed)
    return np.argsort([generator.random() for _ in range(count)])


_ORDERS: tuple[Order, ...] = (
    lambda seed, count: np.random.RandomState(seed).permutation(count),
    lambda seed, count: np.random.default_rng(seed).permutation(count),
    _by_python_shuffle,
    _by_random_keys,
    lambda seed, count: np.argsort(np.random.RandomState(seed).rand(count)),
    lambda seed, count: np.array(random.Random(seed).sample(range(count), count)),
)


class Shuffled(NamedTuple):
    """An attribute that holds these items in each epoch's order."""

    items: Any
    #: Whether a data frame's rows are numbered afresh.
    renumbered: bool = False

    def in_order(self, order: np.ndarray) -> Any:
        if hasattr(self.items, "iloc"):
            rows = self.items.iloc[order]
            return rows.reset_index(drop=True) if self.renumbered else rows
        return (
            self.items[order] if isinstance(self.items, np.ndarray) else type(self.items)(self.items[i] for i in order)
        )


def between_epochs(source: Any, hooks: Sequence[Callable[[Any], Any]]) -> dict[str, Shuffled]:
    """The attributes that the hooks shuffle, all in one order. Raises `Decline` if they change anything else."""
    if not hooks:
        return {}
    outside, before = Identity(hooks), fingerprint(source)
    after = functools.partial(_after, hooks, outside.constants)
    first, second = after(source, 1), after(source, 2)
    runs = [_attributes(one) for one in (source, first, second, after(first, 3))]
    if Identity(hooks).digest != outside.digest or fingerprint(source) != before:
        raise Decline("between epochs it changes another object's state")
    differing = lambda run: [name for name in run if not _same(runs[0].get(name), run[name])]
    changed = list(dict.fromkeys(name for run in runs[1:] for name in differing(run)))
    for seed in range(4, 4 + _MORE_RUNS):
        run = _attributes(after(source, seed))
        for name in differing({name: value for name, value in run.items() if name not in changed}):
            raise Decline(f"between epochs it changes `{name}` now and then")
    if not changed:
        return {}
    _require_no_views(runs[0], changed)
    for order in _ORDERS:
        found = {name: _shuffled([run.get(name) for run in runs], order) for name in changed}
        shuffled = {name: one for name, one in found.items() if one is not None}
        if len(shuffled) == len(changed) and len({len(one.items) for one in shuffled.values()}) == 1:
            return shuffled
    names = ", ".join(f"`{name}`" for name in changed)
    raise Decline(f"between epochs it changes {names} in another way than by one plain shuffle")


def require_no_changes(sequence: Any, indices: Sequence[int]) -> None:
    """Reads batches of a copy. It may open a file at its first use, and remember results in a dict."""
    twin, before = _twin(sequence, False, {}), _attributes(sequence)
    vars(twin)["on_epoch_end"] = lambda: None
    try:
        with foreign_code():
            for index in indices:
                twin[index]
    except ForeignError as failed:
        raise Decline(f"reading a batch fails: {failed}") from failed.error
    for name, value in _attributes(twin).items():
        if not isinstance(before.get(name), dict | None) and name != "on_epoch_end" and not _same(before[name], value):
            raise Decline(f"reading a batch changes `{name}`")


def _shuffled(values: list[Any], order_for: Order) -> Shuffled | None:
    before, first, second, third = values
    is_frame = hasattr(first, "iloc")
    if not (is_frame or isinstance(first, list | tuple) or (isinstance(first, np.ndarray) and first.ndim)):
        return None
    count = len(first)
    if before is not None and len(before) != count:
        return None
    for renumbered in (False, True) if is_frame else (False,):
        found = Shuffled(Shuffled(first, renumbered).in_order(np.argsort(order_for(1, count))), renumbered)
        # It shuffles either the same items each time, or the last epoch's.
        starts = (found, Shuffled(first, renumbered))
        if _same(found.in_order(order_for(2, count)), second):
            if any(_same(start.in_order(order_for(3, count)), third) for start in starts):
                return found
    return None


def _require_no_views(attributes: dict[str, Any], changed: list[str]) -> None:
    """A shuffle in place also reorders the arrays that share its memory, and a copy doesn't show that."""
    arrays = {name: value for name, value in attributes.items() if isinstance(value, np.ndarray)}
    for name, other in itertools.product(arrays.keys() & changed, arrays):
        if arrays[name] is not arrays[other] and np.shares_memory(arrays[name], arrays[other]) and other not in changed:
            raise Decline(f"between epochs it shuffles `{name}`, which shares its memory with `{other}`")


def _after(
    hooks: Sequence[Callable[[Any], Any]], constants: Any, source: Any, seed: int, copies_large: bool = False
) -> Any:
    """A large array is copied only once a hook has tried to write to it."""
    twin = _twin(source, copies_large, {})
    try:
        with _seeded([*_attributes(source).values(), *constants], seed), contextlib.redirect_stdout(io.StringIO()):
            with foreign_code():
                for hook in hooks:
                    hook(twin)
    except ForeignError as failed:
        if not copies_large and isinstance(failed.error, ValueError):
            return _after(hooks, constants, source, seed, True)
        raise Decline(f"what it does between epochs fails: {failed}") from failed.error
    return twin


def _is_inner(value: Any) -> bool:
    """Whether it is an object of the user's own class, such as a Sequence that another wraps."""
    is_own = not (is_opaque(type(value)) or is_from_library(type(value)))
    return is_own and hasattr(value, "__dict__") and not callable(value) and not isinstance(value, enum.Enum | tuple)


def _attributes(thing: Any, owners: tuple[int, ...] = ()) -> dict[str, Any]:
    """With those of its inner objects, whose names have dots."""
    found, owners = {}, (*owners, id(thing))
    for name, value in vars(thing).items():
        if not _is_inner(value):
            found[name] = value
        elif id(value) not in owners:
            found[f"{name}.__class__"] = type(value)
            found.update({f"{name}.{inner}": item for inner, item in _attributes(value, owners).items()})
    return found


def _twin(thing: Any, copies_large: bool, copies: dict[int, Any]) -> Any:
    """Two names for one list are two names for its copy."""

    def copied(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if _is_inner(value):
            return _twin(value, copies_large, copies)
        if isinstance(value, np.ndarray) and value.nbytes > _LARGE and not copies_large:
            new = value.view()
            new.flags.writeable = False
        elif type(value) is dict:
            new = {key: item if _is_inner(item) else copied(item) for key, item in value.items()}  # type: ignore[assignment]
        else:
            new = value.copy() if isinstance(value, list | set | np.ndarray) or hasattr(value, "iloc") else value
        return copies.setdefault(id(value), new)

    twin = copies[id(thing)] = copy.copy(thing)
    vars(twin).update({name: copied(value) for name, value in vars(thing).items()})
    return twin


@contextlib.contextmanager
def _seeded(things: list[Any], seed: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for thing in (random, np.random, *things):
            if thing is random or type(thing) is random.Random:
                stack.callback(thing.setstate, thing.getstate())
                thing.seed(seed)
            elif thing is np.random or isinstance(thing, np.random.RandomState):
                stack.callback(thing.set_state, thing.get_state())
                thing.seed(seed)
            elif isinstance(thing, np.random.Generator):
                stack.callback(setattr, thing.bit_generator, "state", thing.bit_generator.state)
                thing.bit_generator.state = type(thing.bit_generator)(seed).state
        yield


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if hasattr(first, "iloc"):
        return bool(first.equals(second))
    if isinstance(first, np.ndarray) and not first.dtype.hasobject:
        if first.nbytes > _LARGE and not second.flags.writeable and np.may_share_memory(first, second):
            return first.strides == second.strides and first.shape == second.shape
        return first.dtype == second.dtype and np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")
    if isinstance(first, dict):
        return list(first) == list(second) and _same(list(first.values()), list(second.values()))
    if isinstance(first, list | tuple | np.ndarray):
        return len(first) == len(second) and all(map(_same, first, second))
    return isinstance(first, int | float | str | bytes | set | range | np.generic) and bool(first == second)

"""Finds what a source does between two epochs, by running that on a copy. Only a uniform shuffle is recognised.

With every generator seeded, the new order must be exactly the one that a library's own shuffle gives for that seed.
"""

from __future__ import annotations

import contextlib
import copy
import io
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfrewrite.report.errors import Decline, ForeignError, foreign_code
from tfrewrite.subjects.data.cache.identity import Identity
from tfrewrite.subjects.python_state import fingerprint

_LARGE = 1 << 26
Order = Callable[[int, int], np.ndarray]


def _by_python_shuffle(seed: int, count: int) -> np.ndarray:
    order = list(range(count))
    random.Random(seed).shuffle(order)
    return np.array(order)


_ORDERS: tuple[Order, ...] = (
    lambda seed, count: np.random.RandomState(seed).permutation(count),
    lambda seed, count: np.random.default_rng(seed).permutation(count),
    _by_python_shuffle,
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
    first, second = (_after(source, hooks, seed) for seed in (1, 2))
    third = _after(first, hooks, 3)
    runs = [vars(one) for one in (source, first, second, third)]
    changed = [name for name in runs[3] if not all(_same(runs[0].get(name), run.get(name)) for run in runs[1:])]
    if not changed:
        return {}
    for order in _ORDERS:
        found = {name: _shuffled([run.get(name) for run in runs], order) for name in changed}
        shuffled = {name: one for name, one in found.items() if one is not None}
        if len(shuffled) == len(changed) and len({len(one.items) for one in shuffled.values()}) == 1:
            return shuffled
    names = ", ".join(f"`{name}`" for name in changed)
    raise Decline(f"between epochs it changes {names} in another way than by one plain shuffle")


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


def _after(source: Any, hooks: Sequence[Callable[[Any], Any]], seed: int, copies_large: bool = False) -> Any:
    """A large array is copied only once a hook has tried to write to it."""
    outside, before = Identity(hooks), fingerprint(source)
    twin = copy.copy(source)
    vars(twin).update({name: _copied(value, copies_large) for name, value in vars(source).items()})
    try:
        with _seeded([*vars(source).values(), *outside.constants], seed), contextlib.redirect_stdout(io.StringIO()):
            with foreign_code():
                for hook in hooks:
                    hook(twin)
    except ForeignError as failed:
        if not copies_large and isinstance(failed.error, ValueError):
            return _after(source, hooks, seed, True)
        raise Decline(f"what it does between epochs fails: {failed}") from failed.error
    if Identity(hooks).digest != outside.digest or fingerprint(source) != before:
        raise Decline("between epochs it changes another object's state")
    return twin


def _copied(value: Any, copies_large: bool) -> Any:
    if isinstance(value, np.ndarray) and value.nbytes > _LARGE and not copies_large:
        view = value.view()
        view.flags.writeable = False
        return view
    if type(value) is dict:
        return {key: _copied(item, copies_large) for key, item in value.items()}
    return value.copy() if isinstance(value, list | set | np.ndarray) or hasattr(value, "iloc") else value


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
        return first.dtype == second.dtype and np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")
    if isinstance(first, dict):
        return list(first) == list(second) and _same(list(first.values()), list(second.values()))
    if isinstance(first, list | tuple | np.ndarray):
        return len(first) == len(second) and all(map(_same, first, second))
    return isinstance(first, int | float | str | bytes | set | range | np.generic) and bool(first == second)

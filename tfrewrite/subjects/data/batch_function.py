"""A Sequence as a callback of a batch's number and the epoch's order. Most of this file is translated, not run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrewrite.lift.pipelines.overlay import translated_as, with_attributes
from tfrewrite.subjects.data.shuffles import Shuffled


def batch_function(
    source: Any, shuffled: dict[str, Shuffled], count: int, length: Callable[[Any], int] | None = None
) -> Callable[..., Any]:
    """With `length`, the pipeline stops once a later change has given the source another number of batches."""

    views = tuple((name, one, _view_of(one.items)) for name, one in shuffled.items())

    @translated_as(lambda order: {name: view(one, order) for name, one, view in views})
    def reordered(order: np.ndarray) -> dict[str, Any]:
        return {name: one.in_order(order) for name, one in shuffled.items()}

    def batch(index: Any, order: Any = None) -> Any:
        def ends_epoch() -> None:
            """Some Sequences call `on_epoch_end` themselves. Each pass has a new order already."""
            if 0 < index < count - 1:
                raise NotImplementedError("it calls `on_epoch_end` in the middle of an epoch")

        sequence = with_attributes(source, {**reordered(order), "on_epoch_end": ends_epoch})
        if index < 0 or index >= count or (length is not None and length(sequence) != count):
            raise IndexError
        return sequence[int(index)]

    return batch


def flattened(batch: Callable[..., Any], leaves: tuple[tuple[Any, Any], ...]) -> Callable[..., Any]:
    """`leaves` has the path to each array of a batch, and its dtype."""

    def flat(*arguments: Any) -> list[np.ndarray]:
        whole = batch(*arguments)
        return [_leaf(whole, path, dtype) for path, dtype in leaves]

    return flat


def _leaf(value: Any, path: tuple[Any, ...], dtype: Any) -> np.ndarray:
    for key in path:
        value = value[key]
    return _text(value) if dtype is None else np.asarray(value, dtype)


@translated_as(np.asarray)
def _text(value: Any) -> np.ndarray:
    return np.asarray(value, object)  # TensorFlow takes an array of `str_` only if it is ASCII.


def _view_of(items: Any) -> Callable[[Shuffled, np.ndarray], Any]:
    if hasattr(items, "iloc"):
        return _rows_in_order
    return _ArrayInOrder if isinstance(items, np.ndarray) else _ListInOrder


def _rows_in_order(shuffled: Shuffled, order: np.ndarray) -> Any:
    rows = shuffled.items.iloc[order]
    return rows.reset_index(drop=True) if shuffled.renumbered else rows


class _InOrder:
    """Picks only the items that a batch takes, where reordering them all would cost an epoch's work for each."""

    def __init__(self, shuffled: Shuffled, order: np.ndarray) -> None:
        self.items, self.order = shuffled.items, order

    def __len__(self) -> int:
        return len(self.items)


class _ListInOrder(_InOrder):
    def __getitem__(self, key: Any) -> Any:
        return [self.items[i] for i in self.order[key]] if isinstance(key, slice) else self.items[self.order[key]]


class _ArrayInOrder(_InOrder):
    @property
    def shape(self) -> tuple[int, ...]:
        return self.items.shape  # type: ignore[no-any-return]

    def __array__(self) -> np.ndarray:
        return self.items[self.order]  # type: ignore[no-any-return]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return self.items[self.order[key]]
        if isinstance(key[0], slice):
            return self.items[self.order[key[0]]][(slice(None), *key[1:])]
        return self.items[(self.order[key[0]], *key[1:])]

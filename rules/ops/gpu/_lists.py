"""TensorLists in an unrolled loop, where each index is known: they are held as the tensors that were written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node
from tfrewrite_rules.ops.gpu._blocks import joined, picked, shaped, sizes


@dataclass(frozen=True, eq=False)
class Elements:
    #: None for one that was never written.
    items: tuple[tf.Tensor | None, ...]


def list_op(node: Node, inputs: list[Any], known: Callable[[Any], Any]) -> list[Any]:
    def numbers(position: int) -> Any:
        value = known(inputs[position])
        if value is None:
            raise Decline(f"an index or a size of its {node.type} depends on the data")
        return value.tolist()

    op = node.type.removeprefix("TensorList")
    if op == "Reserve":
        return [Elements((None,) * numbers(1))]
    if op == "FromTensor":
        return [Elements(_rows(inputs[0]))]
    if op in ("Scatter", "ScatterV2"):
        empty = (None,) * (max(numbers(3), 0) if op == "ScatterV2" else 0)
        return [_written(empty, numbers(1), _rows(inputs[0]))]
    if not isinstance(inputs[0], Elements) and op != "PushBack":
        raise Decline(f"it doesn't cover {node.type} on this list")
    # A list that is not ours came from `EmptyTensorList`.
    items = inputs[0].items if isinstance(inputs[0], Elements) else ()
    if op == "SetItem":
        return [_written(items, [numbers(1)], [inputs[2]])]
    if op == "ScatterIntoExistingList":
        return [_written(items, numbers(2), _rows(inputs[1]))]
    if op == "PushBack":
        return [Elements((*items, inputs[1]))]
    if op == "Resize":
        return [Elements((*items, *(None,) * numbers(1))[: numbers(1)])]
    if op == "Length":
        return [tf.constant(len(items))]
    if op == "GetItem":
        return [_filled(items)[numbers(1)]]
    if op == "PopBack":
        return [Elements(items[:-1]), _filled(items)[-1]]
    if op in ("Stack", "Gather"):
        filled = _filled(items)
        rows = filled if op == "Stack" else [filled[i] for i in numbers(1)]
        return [joined([shaped(row, [1, *sizes(row)]) for row in rows], 0)]
    raise Decline(f"it doesn't cover {node.type}")


def _rows(x: tf.Tensor) -> tuple[tf.Tensor, ...]:
    count, *rest = sizes(x)
    return tuple(shaped(picked(x, 0, range(i, i + 1)), rest) for i in range(count))


def _written(items: tuple[Any, ...], indices: list[int], rows: Any) -> Elements:
    new = [*items, *[None] * (max(indices, default=-1) + 1 - len(items))]
    for index, row in zip(indices, rows):
        new[index] = row
    return Elements(tuple(new))


def _filled(items: tuple[tf.Tensor | None, ...]) -> list[tf.Tensor]:
    written = next((item for item in items if item is not None), None)
    if written is None:
        raise Decline("it reads a TensorList before anything is written to it")
    return [tf.zeros(sizes(written), written.dtype) if item is None else item for item in items]

"""What the index of a strided slice takes of each axis."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfrewrite_rules._pixels import entries
from tfrewrite_rules._shapes import constant


class Cut(NamedTuple):
    """Each is a Python number where the graph knows it."""

    first: Any
    step: int
    #: None where the axis is dropped.
    count: Any
    is_whole: bool = False
    #: At least the count, where XLA can't work out how large that may be.
    most: Any = None


def cuts(
    sizes: list[Any], begin: tf.Tensor, end: tf.Tensor, strides: tf.Tensor, masks: dict[str, Any]
) -> list[Cut | None]:
    """One for each axis, in order, and None for each new axis."""
    steps = constant(strides, "strides").tolist()
    starts, stops = (entries(tf.cast(bound, tf.int32), len(steps)) for bound in (begin, end))

    def marked(name: str, i: int) -> bool:
        return bool(masks[f"{name}_mask"] >> i & 1)

    named = sum(not marked("new_axis", i) and not marked("ellipsis", i) for i in range(len(steps)))
    remaining, found = iter(sizes), list[Cut | None]()
    for i, step in enumerate(steps):
        if marked("ellipsis", i):
            found += [Cut(0, 1, next(remaining), True) for _ in range(len(sizes) - named)]
        elif marked("new_axis", i):
            found.append(None)
        elif marked("shrink_axis", i):
            found.append(Cut(_from_front(starts[i], next(remaining)), 1, None))
        else:
            start, stop = None if marked("begin", i) else starts[i], None if marked("end", i) else stops[i]
            found.append(_cut(next(remaining), start, stop, step))
    return found + [Cut(0, 1, size, True) for size in remaining]


def positions(cut: Cut) -> Any:
    if cut.count is None:
        return cut.first
    return cut.first + cut.step * (tf.range(cut.count) if cut.most is None else tf.range(cut.most)[: cut.count])


def _cut(size: Any, start: Any, stop: Any, step: int) -> Cut:
    if start is None and stop is None and step == 1:
        return Cut(0, 1, size, True)
    if not any(map(tf.is_tensor, (size, start, stop))):
        rows = range(size)[start:stop:step]
        return Cut(rows.start, step, len(rows))
    if step < 0:
        start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
        mirrored = _cut(size, start, stop, -step)
        return mirrored._replace(first=size - 1 - mirrored.first, step=step, is_whole=False)
    first, last = (tf.clip_by_value(_from_front(b, size), 0, size) for b in (_or(start, 0), _or(stop, size)))
    # XLA pads to the largest value that it can work out, which must be the same as for the slice itself.
    if isinstance(start, int) and start < 0 and not tf.is_tensor(stop) and _or(stop, -1) < 0:
        length = tf.minimum(size, -start) + _or(stop, 0)
    elif not any(map(tf.is_tensor, (start, stop))) and _or(start, 0) >= 0:
        length = (size if stop is None else size + stop if stop < 0 else tf.minimum(size, stop)) - _or(start, 0)
    else:
        return Cut(first, step, _steps_in(last - first, step), most=size)
    return Cut(first, step, _steps_in(length, step))


def _steps_in(length: tf.Tensor, step: int) -> tf.Tensor:
    length = tf.maximum(length, 0)
    return length if step == 1 else (length + step - 1) // step


def _from_front(index: Any, size: Any) -> Any:
    if tf.is_tensor(index):
        return tf.where(index < 0, index + size, index)
    return index + size if index < 0 else index


def _or(bound: Any, default: Any) -> Any:
    return default if bound is None else bound

"""TensorArrays with `dynamic_size=True` under XLA, which keeps each at its first size. They are made large in time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import Node, Sample, emit, lowering, note
from tfrewrite_rules._counting import LOOPS, Counter, Scope, counter, loop_counters, passes, source
from tfrewrite_rules._samples import normal

_GROWS = "resize_if_index_out_of_bounds"
_REMEDY = "give the TensorArray its full `size` and dynamic_size=False"


class Roomy(NamedTuple):
    """A list with room to spare, for one whose length is known only at run time."""

    handle: tf.Tensor
    length: tf.Tensor


class _Write(NamedTuple):
    node: Node
    #: None for a write at the list's end.
    position: Counter | None
    always: bool


def _grows(node: Node) -> bool:
    return node.type == "TensorListSetItem" and bool(node.attrs.get(_GROWS))


def _with_room(node: Node, inputs: list[Any]) -> list[Any]:
    """Enlarges the lists that a loop or a conditional writes to."""
    inputs, is_loop = list(inputs), node.type in LOOPS
    # One that comes from further out has been enlarged there.
    own = [i for i, value in enumerate(node.inputs) if value.dtype == tf.variant and _first(value).node is not None]
    own = [i for i in own if any(_writes_within(node, i, [None] * len(inputs)))]
    if not own:
        return inputs
    counters = loop_counters(node, inputs) if is_loop else [_fixed(value) for value in inputs]
    most, exact = passes(node, counters) if is_loop else (1, False)
    if most is None:
        raise Decline(f"nothing bounds its loop; pass `maximum_iterations` to tf.while_loop, or {_REMEDY}")
    for i in own:
        writes = [_placed(*found) for found in _writes_within(node, i, counters)]
        held = _roomy(inputs[i])
        ends = [at.start + max(at.step, 0) * (most - 1) + 1 for _, at, _ in writes if at is not None]
        size = tf.reduce_max([_capacity(held.handle), *(tf.where(most > 0, end, 0) for end in ends)])
        larger = _enlarged(held.handle, size + most * (len(writes) - len(ends)), writes[0].node)
        filled = exact and all(write.always and write.position for write in writes) and not _is_measured(node, i)
        inputs[i] = larger if filled and not isinstance(inputs[i], Roomy) else Roomy(larger, held.length)
    return inputs


def _appended_in_a_loop(x: tf.Tensor) -> tf.Tensor:
    rows = tf.TensorArray(x.dtype, size=0, dynamic_size=True)
    return tf.while_loop(lambda i, *_: i < 4, lambda i, x, a: (i + 1, x * x, a.write(i, x)), (0, x, rows))[2].stack()


@lowering(when=_grows, enter=_with_room, targets="xla", samples=[Sample(_appended_in_a_loop, normal(3))])
def growing_lists_sized_in_advance(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Gives a growing TensorArray the size that its loop's trip count calls for."""
    if _grows(node):
        held, index, item = inputs
        handle = held.handle if isinstance(held, Roomy) else held
        if _first(node.inputs[0]).node is not None:
            handle = _enlarged(handle, tf.maximum(_capacity(handle), index + 1), node)
        (handle,) = emit(node, [handle, index, item], **{_GROWS: False})
        return [Roomy(handle, tf.maximum(held.length, index + 1)) if isinstance(held, Roomy) else handle]
    if node.type == "Identity" and node.inputs[0].dtype == tf.variant:
        return inputs
    if not any(isinstance(value, Roomy) for value in inputs):
        return None
    held, *rest = inputs
    if node.type == "TensorListLength":
        return [held.length]
    if node.type in ("TensorListGetItem", "TensorListGather", "TensorListElementShape"):
        return emit(node, [held.handle, *rest])
    if node.type != "TensorListStack":
        raise Decline(f"it doesn't cover {node.type} on a TensorArray of unknown length; {_REMEDY}")
    note("the TensorArray's length is known only at run time, so its stack has one of XLA's dynamic sizes")
    (rows,) = emit(node, [held.handle, *rest], num_elements=-1)
    # For a slice, XLA would compile again for each value of all that the length depends on.
    return [tf.boolean_mask(rows, tf.range(tf.shape(rows)[0]) < held.length)]


def _first(value: Any) -> Any:
    """The list as it was made, or as it came into this body, before any write."""
    while (node := value.node) is not None:
        position = node.outputs.index(value)
        if node.type in ("Identity", "TensorListSetItem", *LOOPS):
            value = node.inputs[position]
        elif node.bodies and (inner := _first(node.bodies[0].outputs[position])) in node.bodies[0].inputs:
            value = node.inputs[node.bodies[0].inputs.index(inner) + _skipped(node)]
        else:
            break
    return value


def _skipped(node: Node) -> int:
    """A conditional's first input chooses the branch, and is not passed to it."""
    return len(node.inputs) - len(node.bodies[0].inputs)


def _writes_within(node: Node, i: int, counters: list[Counter | None]) -> Iterator[tuple[Node, Scope, bool]]:
    """The growing writes to the node's input `i`, each with its scope and whether every pass makes it."""
    for body in node.bodies:
        scope = dict(zip(body.inputs, counters[_skipped(node) :]))
        for inner in body.nodes:
            for j, value in enumerate(inner.inputs):
                if value.dtype != tf.variant or _first(value) is not body.inputs[i - _skipped(node)]:
                    continue
                if _grows(inner):
                    yield inner, scope, node.type in LOOPS
                for write, within, _ in _writes_within(inner, j, [counter(v, scope) for v in inner.inputs]):
                    if inner.type in LOOPS:
                        raise Decline(f"it grows in a loop within a loop or a branch; {_REMEDY}")
                    yield write, within, False


def _placed(write: Node, scope: Scope, always: bool) -> _Write:
    index = source(write.inputs[1])
    if index.node and index.node.type == "TensorListLength" and _first(index.node.inputs[0]) is _first(write.inputs[0]):
        return _Write(write, None, always)
    position = counter(index, scope)
    if position is None:
        raise Decline(f"its index is neither a counter of the loop nor the array's size(); {_REMEDY}")
    return _Write(write, position, always)


def _is_measured(loop: Node, i: int) -> bool:
    """Whether the loop does anything with its list that would show the spare room."""
    return any(
        value.dtype == tf.variant and _first(value) is body.inputs[i]
        for body in loop.bodies
        for node in body.nodes
        for value in node.inputs
        if node.type not in ("Identity", "TensorListSetItem", "TensorListGetItem")
    )


def _fixed(value: Any) -> Counter | None:
    is_index = isinstance(value, tf.Tensor) and value.dtype == tf.int32 and value.shape.rank == 0
    return Counter(value, 0) if is_index else None


def _roomy(held: Any) -> Roomy:
    return held if isinstance(held, Roomy) else Roomy(held, _capacity(held))


def _capacity(handle: tf.Tensor) -> tf.Tensor:
    fresh = handle.op.type == "TensorListReserve"
    return handle.op.inputs[1] if fresh else tf.raw_ops.TensorListLength(input_handle=handle)


def _enlarged(handle: tf.Tensor, size: tf.Tensor, write: Node) -> tf.Tensor:
    dtype, shape = write.attrs["element_dtype"], write.inputs[2].shape
    if shape.rank is None:
        raise Decline("the rank of its elements is unknown; give the TensorArray an `element_shape`")
    element_shape = tf.constant([-1 if n is None else n for n in shape], tf.int32)
    if handle.op.type == "TensorListReserve":
        return tf.raw_ops.TensorListReserve(element_shape=element_shape, num_elements=size, element_dtype=dtype)
    rows = tf.raw_ops.TensorListStack(input_handle=handle, element_shape=element_shape, element_dtype=dtype)
    padded = tf.pad(rows, [[0, size - tf.shape(rows)[0]]] + [[0, 0]] * shape.rank)
    return tf.raw_ops.TensorListFromTensor(tensor=padded, element_shape=element_shape)

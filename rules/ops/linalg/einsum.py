"""Einsum, for the forms that a target has no lowering for."""

import math
from functools import partial
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules import _matrices as mx
from tfrewrite_rules._samples import normal
from tfrewrite_rules._shapes import dims

#: A tensor, and a label for each of its axes. The axes of an ellipsis are numbered from its end.
Labelled = tuple[tf.Tensor, list[str]]
_X = normal(2, 4, 4)


@tfrewrite.rule(
    "Einsum",
    samples=[
        Sample(partial(tf.einsum, "bii->bi"), _X, targets="tflite"),
        Sample(
            partial(tf.einsum, "...ij,...jk->..."), _X, _X[:1], shapes=[[None, None, 4], [1, 4, 4]], targets="tflite"
        ),
    ],
)
def einsum_via_matmul(inputs: list[tf.Tensor], *, equation: str) -> tf.Tensor:
    """Takes diagonals and sums of each operand, then one batched matrix product."""
    terms, result = equation.split("->")
    operands = [(x, _labels(term, len(dims(x)))) for x, term in zip(inputs, terms.split(","))]
    spread = max(sum(label.isdigit() for label in labels) for _, labels in operands)
    wanted = _labels(result, len(result.replace("...", "")) + spread)
    needs = [wanted + labels for _, labels in operands][::-1] if len(operands) == 2 else [wanted]
    operands = [_summed(_without_repeats(operand), needed) for operand, needed in zip(operands, needs)]
    return _with_repeats(_product(operands[0], operands[1], wanted) if len(operands) == 2 else operands[0], wanted)


def _labels(term: str, rank: int) -> list[str]:
    before, ellipsis, after = term.partition("...")
    count = rank - len(before) - len(after) if ellipsis else 0
    return [*before, *map(str, reversed(range(count))), *after]


def _without_repeats(operand: Labelled) -> Labelled:
    x, labels = operand
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            axes = [i for i, other in enumerate(labels) if other == label][:2]
            others = [i for i in range(len(labels)) if i not in axes]
            *outer, _, n = dims(x := tf.transpose(x, others + axes))
            x = tf.gather(tf.reshape(x, [*outer, n * n]), tf.range(n) * (n + 1), axis=len(outer))
            labels = [labels[i] for i in others] + [label]
    return x, labels


def _summed(operand: Labelled, needed: list[str]) -> Labelled:
    x, labels = operand
    axes = [i for i, label in enumerate(labels) if label not in needed]
    return tf.reduce_sum(x, axes) if axes else x, [label for label in labels if label in needed]


def _product(left: Labelled, right: Labelled, wanted: list[str]) -> Labelled:
    shared = [label for label in left[1] if label in right[1]]
    # Only the axes of an ellipsis broadcast, so the other shared axes can be one.
    spread = [label for label in shared if label.isdigit()]
    batch = [label for label in shared if label in wanted and label not in spread]
    inner = [label for label in shared if label not in wanted]
    own = [[label for label in labels if label not in shared] for _, labels in (left, right)]
    outer = [[label] for label in spread] + ([batch] if batch else [])
    a, b = _grouped(left, [*outer, own[0], inner]), _grouped(right, [*outer, inner, own[1]])
    if not inner:
        product = a * b
    elif a.dtype.is_integer:
        product = tf.reduce_sum(tf.expand_dims(a, -1) * tf.expand_dims(b, -3), -2)
    else:
        product = tf.matmul(a, b)
    sizes = {**_sizes(left), **_sizes(right), **dict(zip(spread, dims(product)))}
    labels = spread + batch + own[0] + own[1]
    return tf.reshape(product, _shape([sizes[label] for label in labels])), labels


def _with_repeats(operand: Labelled, wanted: list[str]) -> tf.Tensor:
    """A label that the result repeats, as in the gradient of a trace, puts the values on a diagonal."""
    sizes, firsts = _sizes(operand), [wanted.index(label) for label in wanted]
    x = _grouped(operand, [[label] if firsts[i] == i else [] for i, label in enumerate(wanted)])
    for i, first in enumerate(firsts):
        if first != i:
            n = sizes[wanted[i]]
            shape = [n if axis in (first, i) else 1 for axis in range(len(wanted))]
            x = mx.only(tf.reshape(tf.equal(mx.offsets(n, n), 0), shape), x)
    return x


def _grouped(operand: Labelled, groups: list[list[str]]) -> tf.Tensor:
    """With one axis for each group of labels."""
    (x, labels), sizes = operand, _sizes(operand)
    order = [labels.index(label) for group in groups for label in group]
    x = x if order == sorted(order) else tf.transpose(x, order)
    if all(len(group) == 1 for group in groups):
        return x
    return tf.reshape(x, _shape([math.prod(sizes[label] for label in group) for group in groups]))


def _sizes(operand: Labelled) -> dict[str, Any]:
    return dict(zip(operand[1], dims(operand[0])))


def _shape(sizes: list[Any]) -> tf.Tensor:
    return tf.convert_to_tensor(sizes, tf.int32)

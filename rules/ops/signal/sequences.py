"""Connectionist temporal classification and edit distance: loops over time, with the whole batch in each step."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Capabilities, Node, Sample
from tfrewrite_rules._samples import integers, normal
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.ops.math._real import infinity, number
from tfrewrite_rules.ops.reductions._segments import product, sizes_of
from tfrewrite_rules.ops.sparse._positions import as_sparse, flat_places, packed, sizes_in

# Stands for log(0), since the difference of two infinities is NaN.
_NEVER = -1e30
_LOGITS, _LABELS = normal(6, 2, 4), integers(0, 3, 2, 3, seed=3)


def _before(x: tf.Tensor, places: int, fill: Any) -> tf.Tensor:
    """Each row of a matrix, moved to the right."""
    return tf.pad(x, [[0, 0], [places, 0]], constant_values=tf.constant(fill, x.dtype))[:, :-places]


class _Lattice:
    """The paths through each label with blanks around its symbols. `scores` are log-probabilities, batch first."""

    def __init__(self, scores: tf.Tensor, labels: tf.Tensor, lengths: tf.Tensor, merge: bool) -> None:
        batch, _, classes = dims(scores)
        width = dims(labels)[1]
        self.scores, self.lengths, self._places = scores, lengths, tf.range(2 * width + 1)
        is_symbol = tf.equal(self._places % 2, 1)
        self.symbols = tf.where(
            is_symbol, tf.gather(tf.pad(labels, [[0, 0], [0, 1]]), self._places // 2, axis=1), classes - 1
        )
        repeats = tf.equal(self.symbols, _before(self.symbols, 2, -1))
        self._may_skip = is_symbol & ~repeats if merge else is_symbol
        self._may_stay = tf.ones_like(is_symbol) if merge else ~is_symbol
        self._never = number(_NEVER, scores)
        self.start = tf.where(self._places > 0, self._never, tf.zeros([batch, 2 * width + 1], scores.dtype))

    def arrivals(self, alpha: tf.Tensor) -> tf.Tensor:
        """The log-probability of reaching each place in the next step, before what is emitted there."""
        ways = [
            tf.where(self._may_stay, alpha, self._never),
            _before(alpha, 1, _NEVER),
            tf.where(self._may_skip, _before(alpha, 2, _NEVER), self._never),
        ]
        best = tf.maximum(tf.maximum(ways[0], ways[1]), ways[2])
        return best + tf.math.log(tf.exp(ways[0] - best) + tf.exp(ways[1] - best) + tf.exp(ways[2] - best))

    def after(self, arrivals: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        emitted = tf.gather(tf.gather(self.scores, time, axis=1), self.symbols, batch_dims=1)
        return tf.reshape(tf.maximum(arrivals + emitted, self._never), dims(self.start))

    def log_likelihood(self, steps: tf.Tensor) -> tf.Tensor:
        def step(time: tf.Tensor, alpha: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            new = tf.where(time < steps[:, None], self.after(self.arrivals(alpha), time), alpha)
            return time + 1, tf.ensure_shape(new, alpha.shape)

        last = tf.reduce_max(steps)
        alpha = tf.while_loop(lambda time, _: time < last, step, (tf.constant(0), self.start))[1]
        return tf.gather(self.arrivals(alpha), 2 * self.lengths[:, None], batch_dims=1)[:, 0]

    def history(self) -> tf.Tensor:
        """[batch, time, places]: the arrivals of every step."""

        def step(arrivals: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(self.arrivals(self.after(arrivals, time)), arrivals.shape)

        first = self.arrivals(self.start)
        later = tf.scan(step, tf.range(dims(self.scores)[1]), first)
        return tf.transpose(tf.concat([first[None], later], 0)[:-1], [1, 0, 2])


def _reversed(x: tf.Tensor, lengths: tf.Tensor, axis: int) -> tf.Tensor:
    """Past its length, each sequence repeats its first value."""
    return tf.gather(x, tf.maximum(lengths[:, None] - 1 - tf.range(dims(x)[axis]), 0), axis=axis, batch_dims=1)


def _ctc_gradient(lattice: _Lattice, labels: tf.Tensor, steps: tf.Tensor, total: tf.Tensor, merge: bool) -> tf.Tensor:
    """Batch first: the probability of each class, less the share of the label's paths that emit it."""
    scores, lengths = lattice.scores, lattice.lengths
    batch, time, classes = dims(scores)
    backward = _Lattice(_reversed(scores, steps, 1), _reversed(labels, lengths, 1), lengths, merge)
    beta = _reversed(_reversed(backward.history(), steps, 1), 2 * lengths + 1, 2)
    through = lattice.history() + beta + tf.gather(scores, lattice.symbols, axis=2, batch_dims=1)
    shares = tf.transpose(tf.exp(tf.minimum(through - total[:, None, None], 0)), [0, 2, 1])
    counts = (tf.range(dims(beta)[2]) <= 2 * lengths[:, None]) & (total[:, None] > _NEVER / 2)
    ids = tf.where(counts, tf.range(batch)[:, None] * classes + lattice.symbols, -1)
    emitted = tf.reshape(tf.math.unsorted_segment_sum(shares, ids, batch * classes), [batch, classes, time])
    gradient = tf.exp(scores) - tf.transpose(emitted, [0, 2, 1])
    return tf.where((tf.range(time) < steps[:, None])[:, :, None], gradient, number(0, scores))


def _ctc_loss(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.compat.v1.nn.ctc_loss(tf.sparse.from_dense(labels), logits, [6, 5])


@tfrewrite.rule("CTCLoss", samples=[Sample(_ctc_loss, _LOGITS, _LABELS, targets="xla")])
def ctc_loss_via_lattice(
    logits: tf.Tensor,
    indices: tf.Tensor,
    symbols: tf.Tensor,
    steps: tf.Tensor,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
    node: Node,
    target: Capabilities,
) -> list[Any]:
    """Runs the forward algorithm in logarithms, and for the gradient the backward one too."""
    logits, steps = tf.ensure_shape(logits, [None] * 3), tf.ensure_shape(steps, [None])
    time, batch, classes = dims(logits)
    rows = tf.cast(indices[:, 0], tf.int32)
    if ignore_longer_outputs_than_inputs:
        steps = tf.where(sizes_of(rows, batch) > steps, 0, steps)
    kept = symbols < classes - 1
    if preprocess_collapse_repeated:
        previous = tf.maximum(tf.cumsum(tf.ones_like(rows)) - 2, 0)
        same = tf.equal(tf.gather(rows, previous), rows) & tf.equal(tf.gather(symbols, previous), symbols)
        kept &= ~same | tf.equal(tf.cumsum(tf.ones_like(rows)), 1)
    # No label that has a path is longer than the input.
    width = min(time, symbols.shape[0] or time) if isinstance(time, int) else time
    if target.dynamic_shapes:
        width = tf.maximum(tf.reduce_max(sizes_of(rows, batch)), 1)
    labels, lengths = packed(tf.where(kept, rows, -1), symbols, batch, width)
    fits, lengths = lengths <= width, tf.minimum(lengths, width)

    def forward(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[], tf.Tensor]]:
        scores = tf.maximum(tf.nn.log_softmax(tf.transpose(logits, [1, 0, 2])), _NEVER)
        lattice = _Lattice(scores, labels, lengths, ctc_merge_repeated)
        total = tf.where(fits, lattice.log_likelihood(steps), number(_NEVER, logits))
        loss = tf.where(steps > 0, tf.where(total < _NEVER / 2, infinity(total), -total), number(0, logits))
        return loss, lambda: tf.transpose(_ctc_gradient(lattice, labels, steps, total, ctc_merge_repeated), [1, 0, 2])

    @tf.custom_gradient
    def differentiable(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        loss, gradient = forward(logits)
        return loss, lambda upstream: upstream[None, :, None] * gradient()

    return [differentiable(logits), forward(tf.stop_gradient(logits))[1]() if node.outputs[1].used else None]


def _greedy(logits: tf.Tensor) -> list[tf.Tensor]:
    (decoded,), scores = tf.nn.ctc_greedy_decoder(logits, [6, 4])
    return [decoded.indices, decoded.values, decoded.dense_shape, scores]


@tfrewrite.rule("CTCGreedyDecoder", samples=[Sample(_greedy, _LOGITS, targets=("xla", "tflite"))])
def ctc_greedy_via_argmax(
    logits: tf.Tensor, steps: tf.Tensor, *, merge_repeated: bool, blank_index: int
) -> list[tf.Tensor]:
    """Takes the best class of each step, and drops blanks and repeats."""
    logits, steps = tf.stop_gradient(tf.ensure_shape(logits, [None] * 3)), tf.ensure_shape(steps, [None])
    time, _, classes = dims(logits)
    best, within = tf.transpose(tf.argmax(logits, 2, tf.int32)), tf.range(time) < steps[:, None]
    kept = within & tf.not_equal(best, blank_index + classes if blank_index < 0 else blank_index)
    if merge_repeated:
        kept &= tf.not_equal(best, _before(best, 1, -1))
    scores = tf.where(within, tf.transpose(tf.reduce_max(logits, 2)), number(0, logits))
    return [*as_sparse(best, kept), -tf.reduce_sum(scores, 1, keepdims=True)]


def _known_sizes(shape: tf.Tensor, node: Node, position: int) -> list[Any]:
    """A decoder's result has a length that depends on the data, which would make XLA forget its batch size too."""
    sizes, maker = sizes_in(shape), node.inputs[position].node
    if maker is not None and maker.type.startswith("CTC") and maker.inputs[0].shape.rank:
        time, batch, _ = maker.inputs[0].shape
        return [batch or sizes[0], time or sizes[1]]
    return sizes


def _distance(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.edit_distance(tf.sparse.from_dense(a), tf.sparse.from_dense(b))


@tfrewrite.rule("EditDistance", samples=[Sample(_distance, _LABELS, integers(0, 3, 2, 5), targets=("xla", "tflite"))])
def edit_distance_via_diagonals(*inputs: tf.Tensor, normalize: bool, node: Node) -> tf.Tensor:
    """Fills Levenshtein's table one antidiagonal at a time."""
    (a_indices, a_values, a_shape), (b_indices, b_values, b_shape) = inputs[:3], inputs[3:]
    if not (a_values.dtype.is_integer or a_values.dtype.is_floating):
        raise tfrewrite.Decline(f"it compares numbers, not {a_values.dtype.name}; turn the symbols into ids")
    a_sizes, b_sizes = _known_sizes(a_shape, node, 2), _known_sizes(b_shape, node, 5)
    shape = [tf.maximum(a, b) if tf.is_tensor(a + b) else max(a, b) for a, b in zip(a_sizes[:-1], b_sizes)]
    count, leading = product(shape), range(len(shape))
    # One more column, so that even empty sequences have something to gather.
    a, a_lengths = packed(flat_places(a_indices, [*shape, 1], leading), a_values, count, a_sizes[-1] + 1)
    b, b_lengths = packed(flat_places(b_indices, [*shape, 1], leading), b_values, count, b_sizes[-1] + 1)
    b, columns, ends, far = _before(b, 1, 0), tf.range(b_sizes[-1] + 1), a_lengths + b_lengths, 2**30

    def step(k: tf.Tensor, older: tf.Tensor, old: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Column j of diagonal k is the distance between the first k - j symbols of a and the first j of b."""
        differs = tf.not_equal(tf.gather(a, tf.clip_by_value(k - columns - 1, 0, a_sizes[-1]), axis=1), b)
        new = tf.minimum(tf.minimum(old, _before(old, 1, far)) + 1, _before(older, 1, far) + tf.cast(differs, tf.int32))
        return k + 1, old, tf.ensure_shape(tf.where(k <= ends[:, None], new, old), old.shape)

    first, last = tf.where(columns > 0, far, tf.zeros_like(b, tf.int32)), tf.reduce_max(ends)
    table = tf.while_loop(lambda k, *_: k <= last, step, (tf.constant(1), tf.zeros_like(first) + far, first))[2]
    distances = tf.cast(tf.gather(table, b_lengths[:, None], batch_dims=1)[:, 0], tf.float32)
    if normalize:
        distances = tf.where(ends > 0, distances / tf.cast(b_lengths, tf.float32), 0.0)
    return tf.reshape(distances, shape)

"""Non-maximum suppression: plain, soft, by given overlaps, and over several classes at once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample
from tfrewrite_rules._pixels import clamped, floats, with_rank
from tfrewrite_rules._samples import uniform
from tfrewrite_rules._shapes import constant, dims, unstacked

#: Tells, for candidates [batch, m] and better ones [batch, n], which of the better ones rule out each: [batch, m, n].
Clashes = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

# Not -inf, which the TFLite converter would turn into this in some places only.
_GONE = float(np.finfo("float32").min)
_CORNERS = uniform(0, 0.5, 12, 2)
_BOXES = np.concatenate([_CORNERS, _CORNERS + uniform(0.3, 0.5, 12, 2, seed=1)], 1)
_SCORES = uniform(0, 1, 12, seed=2)


@tfrewrite.rule(
    ["NonMaxSuppression", *(f"NonMaxSuppressionV{n}" for n in range(2, 6))],
    samples=[
        Sample(lambda b, s: tf.image.non_max_suppression(b, s, 20, 0.3), _BOXES, _SCORES.round(), targets="tpu"),
    ],
)
def suppression_via_loop(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    max_output_size: tf.Tensor,
    iou_threshold: Any,
    score_threshold: Any = _GONE,
    soft_nms_sigma: Any = None,
    *,
    pad_to_max_output_size: bool = False,
    node: Any,
) -> list[tf.Tensor]:
    """Visits the boxes from the best down, until enough are kept. Equal scores go in the order of the boxes."""
    boxes, candidates = floats(with_rank(boxes, 2))[None], _candidates(with_rank(scores, 1), score_threshold)
    limit = _limit(max_output_size, None if pad_to_max_output_size else dims(candidates)[0])
    sigma = 0.0 if soft_nms_sigma is None else float(constant(soft_nms_sigma, "soft_nms_sigma"))
    if sigma > 0:
        kept, kept_scores = _softly(boxes, candidates, limit, floats(score_threshold), sigma)
    else:
        clashes = lambda a, b: _overlaps(_boxes_at(boxes, a), _boxes_at(boxes, b)) > floats(iou_threshold)
        kept, kept_scores = (x[0] for x in _greedily(candidates[None, :, None], clashes, limit))
    kept, kept_scores, count = _results(kept, kept_scores, pad_to_max_output_size)
    return [[kept], [kept, count], [kept, tf.cast(kept_scores, scores.dtype), count]][len(node.outputs) - 1]


def _by_overlaps(overlaps: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.image.non_max_suppression_overlaps(overlaps, scores, 5, 0.7, 0.1)


@tfrewrite.rule(
    "NonMaxSuppressionWithOverlaps", samples=[Sample(_by_overlaps, uniform(0, 1, 12, 12), _SCORES, targets="tflite")]
)
def overlap_suppression_via_loop(
    overlaps: tf.Tensor,
    scores: tf.Tensor,
    max_output_size: tf.Tensor,
    overlap_threshold: tf.Tensor,
    score_threshold: tf.Tensor,
) -> tf.Tensor:
    """Visits the rows of a matrix of overlaps from the best down, until enough are kept."""
    candidates = _candidates(with_rank(scores, 1), score_threshold)
    count = dims(candidates)[0]
    overlaps = tf.pad(with_rank(overlaps, 2), [[0, 1], [0, 1]])

    def clashes(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        rows = tf.gather(overlaps, tf.minimum(a, count))
        return tf.gather(rows, tf.minimum(b[0], count), axis=2) > overlap_threshold

    kept, kept_scores = _greedily(candidates[None, :, None], clashes, _limit(max_output_size, count))
    return _results(kept[0], kept_scores[0], padded=False)[0]


def _combined(boxes: tf.Tensor, scores: tf.Tensor) -> Any:
    return tuple(tf.image.combined_non_max_suppression(boxes, scores, 2, 5, 0.3, 0.2))


@tfrewrite.rule(
    "CombinedNonMaxSuppression",
    samples=[Sample(_combined, _BOXES.reshape(2, 6, 1, 4), uniform(0, 1, 2, 6, 3), targets="tflite")],
)
def combined_suppression_via_loop(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    max_output_size_per_class: tf.Tensor,
    max_total_size: tf.Tensor,
    iou_threshold: tf.Tensor,
    score_threshold: tf.Tensor,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[tf.Tensor]:
    """Visits the boxes of all classes together from the best down, until enough are kept."""
    boxes, candidates = with_rank(boxes, 4), _candidates(with_rank(scores, 3), score_threshold)
    (batch, count, variants, _), classes = dims(boxes), dims(candidates)[2]
    boxes = tf.reshape(boxes, [batch, count * variants, 4])
    per_class = _limit(max_output_size_per_class, None)
    limit = _limit(max_total_size, per_class * classes if pad_per_class else None)

    def boxes_of(ids: tf.Tensor) -> tf.Tensor:
        return _boxes_at(boxes, ids // (classes // variants))

    def clashes(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return _overlaps(boxes_of(a), boxes_of(b)) * _same_class(a, b, classes) > iou_threshold

    ample = isinstance(per_class, int) and isinstance(limit, int) and per_class >= limit
    kept, kept_scores = _greedily(candidates, clashes, limit, None if ample else per_class)
    real, kept_boxes = kept_scores > _GONE, boxes_of(kept)
    outputs = [
        tf.where(tf.expand_dims(real, 2), clamped(kept_boxes, 0.0, 1.0) if clip_boxes else kept_boxes, 0.0),
        tf.where(real, kept_scores, 0.0),
        tf.where(real, floats(kept % classes), 0.0),
        tf.reduce_sum(tf.cast(real, tf.int32), 1),
    ]
    return [tf.stop_gradient(output) for output in outputs]


def _candidates(scores: tf.Tensor, threshold: Any) -> tf.Tensor:
    scores = floats(scores)
    return tf.where(scores > floats(threshold), scores, _GONE)


def _limit(size: tf.Tensor, at_most: Any) -> Any:
    known = tf.get_static_value(size)
    size = size if known is None else int(known)
    if at_most is None:
        return size
    return tf.minimum(size, at_most) if tf.is_tensor(size) or tf.is_tensor(at_most) else min(size, at_most)


def _results(kept: tf.Tensor, scores: tf.Tensor, padded: bool) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    real, scores = scores > _GONE, tf.stop_gradient(scores)
    count = tf.reduce_sum(tf.cast(real, tf.int32))
    if padded:
        return tf.where(real, kept, 0), tf.where(real, scores, 0.0), count
    # Unlike a slice to `count`, this has a bound that XLA can see, so it compiles once for all inputs.
    places = tf.reshape(tf.where(real), [-1])
    return tf.gather(kept, places), tf.gather(scores, places), count


def _boxes_at(boxes: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """An id past the end gives an empty box."""
    return tf.gather(tf.pad(boxes, [[0, 0], [0, 1], [0, 0]]), tf.minimum(ids, dims(boxes)[1]), batch_dims=1)


def _overlaps(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Intersection over union, [batch, m, n]. Either pair of opposite corners may be given."""

    def sides(boxes: tf.Tensor, axis: int) -> tuple[tf.Tensor, ...]:
        y0, x0, y1, x1 = (tf.expand_dims(side, axis) for side in unstacked(boxes, 4, 2))
        area = tf.abs((y1 - y0) * (x1 - x0))
        return tf.minimum(y0, y1), tf.minimum(x0, x1), tf.maximum(y0, y1), tf.maximum(x0, x1), area

    a, b = sides(a, 2), sides(b, 1)
    height, width = (tf.nn.relu(tf.minimum(a[i + 2], b[i + 2]) - tf.maximum(a[i], b[i])) for i in (0, 1))
    shared = height * width
    return shared / tf.maximum(a[4] + b[4] - shared, 1e-37)


def _same_class(a: tf.Tensor, b: tf.Tensor, classes: Any) -> tf.Tensor:
    return tf.nn.relu(1 - tf.abs(tf.expand_dims(floats(a % classes), 2) - tf.expand_dims(floats(b % classes), 1)))


def _greedily(scores: tf.Tensor, clashes: Clashes, limit: Any, per_class: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
    """The ids and scores [batch, limit] of what is kept of scores [batch, boxes, classes], a tile at a time."""
    batch, _, classes = dims(scores)
    # A round costs a pass over all the scores, and the square of the tile.
    tile = min(max(math.isqrt(scores.shape[1:].num_elements() or 1 << 16) // 2, 32), 512)
    scores = tf.pad(scores, [[0, 0], [0, tile // classes + 1], [0, 0]], constant_values=_GONE)
    shape = dims(scores)
    total = shape[1] * classes
    earlier = floats(tf.range(tile)[:, None] > tf.range(tile))

    def visit(_: tf.Tensor, left: tf.Tensor, kept: tf.Tensor, kept_scores: tf.Tensor) -> tuple[tf.Tensor, ...]:
        best, ids = tf.math.top_k(left, tile)
        real = floats(kept_scores > _GONE)
        free = floats((best > _GONE) & (_count(floats(clashes(ids, kept)), real) < 1))
        keep = _survivors(free, floats(clashes(ids, ids)) * earlier)
        if per_class is not None:
            ahead = _count(_same_class(ids, kept, classes), real)
            keep *= floats(ahead + _count(_same_class(ids, ids, classes) * earlier, keep) < floats(per_class))
        kept_scores, order = tf.math.top_k(tf.concat([kept_scores, tf.where(keep > 0, best, _GONE)], 1), room)
        kept = tf.gather(tf.concat([kept, ids], 1), order, batch_dims=1)
        done = _marks(ids, tf.ones_like(best), total)
        if per_class is not None:
            full = floats(_marks(kept % classes, floats(kept_scores > _GONE), classes) >= floats(per_class))
            done = tf.reshape(tf.reshape(done, shape) + tf.expand_dims(full, 1), [batch, total])
        more = tf.reduce_any((best[:, -1] > _GONE) & tf.equal(kept_scores[:, -1], _GONE))
        return more, tf.where(done > 0, _GONE, left), kept, kept_scores

    room = _at_least_one(limit)
    empty = tf.zeros([batch, room], tf.int32), tf.fill([batch, room], _GONE)
    _, _, kept, kept_scores = _repeat(visit, tf.reshape(scores, [batch, total]), *empty)
    return (kept, kept_scores) if room is limit else (kept[:, :limit], kept_scores[:, :limit])


def _survivors(free: tf.Tensor, clashes: tf.Tensor) -> tf.Tensor:
    """A box stays unless an earlier one that stays clashes with it. Each round settles at least one more."""

    def settle(_: tf.Tensor, alive: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        now = free * floats(_count(clashes, alive) < 1)
        return tf.reduce_any(tf.not_equal(now, alive)), now

    return _repeat(settle, free)[1]


def _softly(
    boxes: tf.Tensor, scores: tf.Tensor, limit: Any, threshold: tf.Tensor, sigma: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Keeps the best box and lowers the scores of those that it overlaps, again and again."""
    boxes, scores = tf.pad(boxes, [[0, 0], [0, 1], [0, 0]]), tf.pad(scores, [[0, 1]], constant_values=_GONE)
    room = _at_least_one(limit)
    ids, slots = tf.range(dims(scores)[0]), tf.range(room)

    def pick(_: tf.Tensor, slot: tf.Tensor, left: tf.Tensor, kept: tf.Tensor, kept_scores: tf.Tensor) -> Any:
        # Overlap raises a negative score, but TensorFlow finds that out only when the box's turn comes.
        best = tf.argmax(tf.minimum(left, scores), output_type=tf.int32)
        score, here = tf.gather(left, best), tf.equal(slots, slot)
        overlap = _overlaps(tf.gather(boxes, best[None], axis=1), boxes)[0, 0]
        lowered = left * tf.exp(-0.5 / sigma * overlap * overlap)
        left = tf.where((left > _GONE) & (lowered > threshold) & tf.not_equal(ids, best), lowered, _GONE)
        more = (score > _GONE) & (slot + 1 < room)
        return more, slot + 1, left, tf.where(here, best, kept), tf.where(here, score, kept_scores)

    *_, kept, kept_scores = _repeat(pick, tf.constant(0), scores, tf.zeros_like(slots), tf.fill([room], _GONE))
    return (kept, kept_scores) if room is limit else (kept[:limit], kept_scores[:limit])


def _at_least_one(limit: Any) -> Any:
    return tf.maximum(limit, 1) if tf.is_tensor(limit) else limit or 1


def _count(relation: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    """For each row of a 0/1 matrix [batch, m, n], how many of the chosen columns [batch, n] it has."""
    return tf.reduce_sum(relation * tf.expand_dims(chosen, 1), 2)


def _marks(ids: tf.Tensor, values: tf.Tensor, length: Any) -> tf.Tensor:
    """Adds each row of values into a row of zeros."""
    batch = dims(ids)[0]
    places = tf.reshape(ids + tf.range(batch)[:, None] * length, [-1, 1])
    return tf.reshape(tf.scatter_nd(places, tf.reshape(values, [-1]), [batch * length]), [batch, length])


def _repeat(step: Callable[..., Any], *state: tf.Tensor) -> Any:
    """Runs a step at least once, and for as long as the first thing that it returns is true."""
    first = (tf.constant(True), *state)

    def body(*before: tf.Tensor) -> tuple[tf.Tensor, ...]:
        after = tuple(step(*before))
        for new, old in zip(after, first):
            new.set_shape(old.shape)
        return after

    return tf.while_loop(lambda more, *_: more, body, first)

"""Non-maximum suppression against TensorFlow's own kernels, under XLA and in TFLite."""

import numpy as np
import tensorflow as tf
from helpers import assert_close, convert, interpret
from image_cases import case, check, rewritten

from tfrewrite_rules.ops.image import suppression


def boxes(*shape):
    random = np.random.default_rng(0)
    corners = random.uniform(-0.1, 0.8, (*shape, 2))
    return np.concatenate([corners, corners + random.uniform(0.1, 0.4, (*shape, 2))], -1).astype("float32")


def scores(*shape):
    return np.random.default_rng(1).random(shape, "float32")


def awkward_boxes(count):
    """On a grid, so that some overlaps equal the threshold; some are flipped and some are empty."""
    return np.random.default_rng(2).integers(0, 7, (count, 4)).astype("float32")


def fifth_version(limit, score_threshold, sigma, padded):
    return lambda b, s: tf.raw_ops.NonMaxSuppressionV5(
        boxes=b,
        scores=s,
        max_output_size=limit,
        iou_threshold=0.5,
        score_threshold=score_threshold,
        soft_nms_sigma=sigma,
        pad_to_max_output_size=padded,
    )


def combined(*limits, **options):
    return lambda b, s: tf.image.combined_non_max_suppression(b, s, *limits, 0.3, **options)


def test_suppression_under_xla():
    cases = [
        case(fifth_version(150, 0.1, 0.0, True), awkward_boxes(200), scores(200).round(1)),
        case(fifth_version(60, -np.inf, 0.3, False), boxes(50), scores(50) - 0.5),
        # The last class scores so low that the others are full long before its turn.
        case(combined(4, 20), boxes(2, 90, 3), scores(2, 90, 3) * np.float32([1, 1, 0.01])),
    ]
    check([suppression], "xla", cases)


def test_suppression_in_tflite():
    def first_version(b, s):
        return tf.raw_ops.NonMaxSuppression(boxes=b, scores=s, max_output_size=500, iou_threshold=0.25)

    options = {"score_threshold": 0.6, "pad_per_class": True, "clip_boxes": False}
    cases = [
        case(first_version, awkward_boxes(200), scores(200).round(1)),
        case(fifth_version(40, 0.3, 0.3, True), boxes(50), scores(50)),
        case(combined(30, 100, **options), boxes(2, 90, 1), scores(2, 90, 3), open=(0,)),
    ]
    check([suppression], "tflite", cases)


def test_one_tflite_file_takes_any_number_of_boxes_and_any_limit():
    def suppress(b, s, limit):
        return tf.image.non_max_suppression_with_scores(b, s, limit, 0.4, 0.2)

    specs = tf.TensorSpec([None, 4]), tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)
    content = convert(rewritten(suppress, [suppression], "tflite"), *specs)
    for count, limit in [(0, 5), (1, 5), (30, 0), (700, 10), (700, 1000)]:
        inputs = boxes(count), scores(count), np.int32(limit)
        assert_close(interpret(content, *inputs), suppress(*inputs))

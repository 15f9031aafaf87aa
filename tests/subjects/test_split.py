"""`split` takes a string front end off, and what is left runs on the target."""

import pytest
import tensorflow as tf
from helpers import assert_close, interpret, normal, under_xla
from text_models import COLOURS, COLUMNS, TEXTS, Y, sequential, subclassed

import tfrewrite


@pytest.mark.parametrize("build", [sequential, subclassed])
def test_the_core_runs_in_tflite(lib, build):
    model, x = build(lib)
    front, core = tfrewrite.split(model, "tflite", inputs=x)
    assert_close(interpret(tfrewrite.to_tflite(core), front(x[:3])), model(x[:3]), 1e-4)


def test_a_function_with_a_table():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["red", "blue"], [1, 2]), 0)
    weights = tf.Variable(normal(3, 2))

    def score(colour, size):
        return tf.gather(weights, table.lookup(colour[:, 0])) * size

    front, core = tfrewrite.split(score, "xla", inputs=(COLOURS, COLUMNS["size"]))
    weights.assign_add(tf.ones([3, 2]))
    (features,) = tf.data.Dataset.from_tensors((COLOURS[:4], COLUMNS["size"][:4])).map(front)
    got = under_xla(lambda *x: core(dict(zip(features, x))), *features.values())
    assert_close(got, score(tf.constant(COLOURS[:4]), COLUMNS["size"][:4]))


def test_with_nothing_to_take_off_the_front_is_the_identity(lib):
    model, x = lib.Sequential([lib.Input((2,)), lib.layers.Dense(1)]), normal(3, 2)
    front, core = tfrewrite.split(model, "xla", verify=False)
    assert front(x) is x and front(x, Y)[1] is Y
    assert_close(core(x), model(x))


WEIGHT = tf.Variable(2.0)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda s: tf.strings.lower(s), "returns strings"),
        (lambda s: tf.strings.length(tf.as_string(WEIGHT * tf.cast(tf.strings.length(s), tf.float32))), "after it"),
        (lambda s: tf.reduce_sum(WEIGHT * tf.cast(tf.strings.length(tf.strings.split(s)), tf.float32), 1), "to_tensor"),
    ],
)
def test_what_cannot_come_off_is_refused(function, words):
    with pytest.raises(tfrewrite.UnsupportedError, match=words):
        tfrewrite.split(function, "xla", inputs=TEXTS)


@pytest.mark.parametrize("target", ["tpu", "tflite"])
def test_a_refusal_names_split(target):
    report = tfrewrite.check(lambda s: tf.strings.to_hash_bucket_fast(s, 4), target, inputs=TEXTS)
    assert report.findings and all("tfrewrite.split" in finding.remedy for finding in report.findings)

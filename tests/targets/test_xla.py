"""What a list of ops misses under XLA, each claim held against the real compiler."""

import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, under_xla

import tfrewrite
from tfrewrite import _tf
from tfrewrite.engine.reading import trace
from tfrewrite.targets import resolve
from tfrewrite.targets.xla import constants

X = np.array([1, -2, 3, 4, -5, 6], "float32")
OTHER = np.array([1, 2, 3, -4, 5, 2], "float32")


def survey(function, *args, target="xla"):
    graph = trace(function, [tf.TensorSpec.from_tensor(tf.constant(x)) for x in args], xla=True, user_code=True)
    return {node.type: why for node, why in resolve(target).survey(graph).items() if not why.gradient}


def count(x):
    return tf.reduce_sum(tf.cast(x > 0, tf.int32))


def draw():
    return tf.random.uniform([], 2, 5, tf.int32)


def in_loop(step):
    return lambda x: tf.while_loop(lambda i, _: i < 4, lambda i, a: (i + 1, a + tf.reduce_sum(step(i, x))), [1, 0.0])[1]


def program(function, x):
    text = tf.function(function, jit_compile=True, autograph=False).experimental_get_compiler_ir(tf.constant(x))("hlo")
    return re.sub(r"[._]+\d+", "", text)


def test_the_table_of_constant_inputs_names_real_inputs():
    for op, names in constants._CONSTANT_INPUTS.items():
        assert set(names) <= {argument.name for argument in _tf.op_def(op).input_arg}, op


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Range", lambda x: tf.range(draw())),
        ("Pad", lambda x: tf.pad(x, [[0, draw()]])),
        ("OneHot", lambda x: tf.one_hot([0, 1], draw())),
        ("Tile", in_loop(lambda i, x: tf.tile(x, [i]))),
        ("Fill", in_loop(lambda i, x: tf.fill([i], 1.0))),
    ],
)
def test_a_size_that_is_no_constant_is_rejected_as_xla_does(op, function):
    with pytest.raises(tf.errors.InvalidArgumentError, match="compile-time constant"):
        under_xla(function, X)
    for target in ("xla", "tpu"):
        assert "compile-time constant" in survey(function, X, target=target)[op].reason


def test_what_xla_accepts_is_not_rejected():
    def function(x):
        masked = tf.boolean_mask(x, x > 0)
        return [
            tf.slice(x, [draw()], [2]),
            x[draw()],
            tf.roll(x, draw(), 0),
            tf.fill([tf.stack([draw(), 3])[1]], 1.0),
            tf.zeros(tf.shape(tf.random.normal([3]))),
            tf.range(tf.size(masked)),
            tf.tile(x[None], [tf.size(masked), 1]),
            in_loop(lambda i, x: x[:i])(x),
            in_loop(lambda i, x: tf.tile(x, [count(x)]))(x),
            x * tf.math.special.dawsn(tf.constant(0.5)),
            x + tf.cast(tf.strings.length("folded before XLA sees it"), tf.float32),
        ]

    under_xla(function, X)
    assert survey(function, X) == survey(function, X, target="tpu") == {}


def test_layers_that_xla_trains_are_not_rejected(lib):
    layers = lib.layers
    tokens = lib.Input([6], dtype="int32")
    x = layers.Embedding(9, 4)(tokens)
    x = layers.GRU(2, return_sequences=True)(x)
    x = layers.LayerNormalization()(layers.MultiHeadAttention(2, 2, dropout=0.1)(x, x, use_causal_mask=True))
    x = layers.BatchNormalization()(layers.Conv1D(3, 3, padding="causal")(layers.Dropout(0.1)(x)))
    model = lib.Model(tokens, layers.Dense(3)(layers.GlobalAveragePooling1D()(x)))

    def step(tokens, labels):
        with tf.GradientTape() as tape:
            loss = lib.losses.sparse_categorical_crossentropy(labels, model(tokens, training=True), from_logits=True)
        return [tf.convert_to_tensor(g) for g in tape.gradient(loss, model.trainable_variables)]

    batch = np.array([[1, 2, 3, 4, 0, 0], [5, 6, 7, 8, 1, 0]], "int32"), np.array([0, 2], "int32")
    tf.function(step, jit_compile=True, autograph=False).experimental_get_compiler_ir(*map(tf.constant, batch))("hlo")
    assert survey(step, *batch) == survey(step, *batch, target="tpu") == {}


def test_a_tile_that_xla_gets_wrong_is_rejected():
    def function(x):
        return tf.tile(x, [tf.size(tf.boolean_mask(x, x > 0))])

    assert under_xla(function, X).shape != function(X).shape
    assert "wrong size" in survey(function, X)["Tile"].reason


def test_the_compiler_finds_a_constant_that_the_graph_does_not_show():
    report = tfrewrite.check(lambda x: tf.range(tf.size(tf.boolean_mask(x, x > 0)) % 3), "xla", inputs=X)
    (finding,) = report.findings
    assert (finding.op, finding.status) == ("Range", "unsupported")
    assert "compile-time constant" in finding.reason and "tf.data" in finding.reason


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.repeat(x, tf.cast(x > 0, tf.int32)),
        lambda x: tf.sequence_mask(tf.cast(tf.abs(x), tf.int32)),
        lambda x: x[: count(x)],
    ],
)
def test_a_size_that_xla_bakes_in_is_noted(function):
    assert program(function, X) != program(function, OTHER)
    fixed = tfrewrite.fix(function, "tpu", inputs=X)
    assert any("recompiles whenever" in note for note in tfrewrite.explain(fixed).notes)
    assert_close(under_xla(fixed, OTHER), function(OTHER))


def test_a_padded_size_is_noted_without_a_claim_that_it_recompiles():
    def function(x):
        return tf.reduce_mean(tf.boolean_mask(x, x > 0))

    assert program(function, X) == program(function, OTHER)
    (note,) = tfrewrite.check(function, "xla", inputs=X).notes
    assert re.match(r"test_xla.py:\d+: the size of what Where gives", note)


def test_sizes_from_shapes_get_no_note():
    function = tf.function(lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), [tf.TensorSpec([None, 2, 3])])
    assert tfrewrite.check(function, "xla", inputs=normal(4, 2, 3)).notes == ()


def test_an_op_on_strings_is_sent_to_the_dataset():
    assert "dataset.map" in survey(tf.strings.length, np.array([b"a"], object))["StringLength"].remedy


@pytest.mark.parametrize(("used", "advice"), [(True, "hash"), (False, "drop it")])
def test_a_string_input_is_sent_to_the_dataset(used, advice):
    def function(x, names):
        return x * tf.cast(tf.strings.length(names), tf.float32) if used else x

    findings = tfrewrite.check(function, "tpu", inputs=(X, np.array([b"a"], object))).findings
    (finding,) = [finding for finding in findings if finding.op == "(string input)"]
    assert "input 1" in finding.reason and advice in finding.remedy and "dataset.map" in finding.remedy

"""TensorFlow 1's loops and conditionals, against a session that runs the very graph."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from helpers import assert_close, interpret, normal

import tfrewrite
from tfrewrite import cli

v1 = tf.compat.v1


def _detector(x, scale):
    def per_image(row):
        grown = v1.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, tf.tanh(y) * scale), [0, row])[1]
        return v1.cond(row[0] > 0, lambda: (tf.cosh(grown), row), lambda: (-grown, row * 2))

    with tf.control_dependencies([v1.assert_less(x, 1e9)]):
        first, second = v1.map_fn(per_image, tf.identity(x), (tf.float32, tf.float32))
    flat = tf.reshape(first + second, [-1])
    longer = lambda i, y: (i + 1, tf.concat([y, flat[i : i + 1]], 0))
    return v1.while_loop(
        lambda i, y: i < 2, longer, [0, flat[:1] + tf.reduce_sum(flat)], [tf.TensorShape([]), tf.TensorShape([None])]
    )[1]


@pytest.mark.parametrize("form", ["frozen graph", "SavedModel"])
def test_loops_and_conditionals_convert(form, tmp_path):
    samples, path = [normal(3, 2), -normal(2, 2, seed=1)], tmp_path / "model.pb"
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, v1.Session() as session:
            x = v1.placeholder(tf.float32, [None, 2], "x")
            y = tf.identity(_detector(x, v1.get_variable("scale", initializer=np.float32([2, 3]))), "y")
            assert {"Enter", "Switch", "TensorArrayV3"} <= {op.type for op in graph.get_operations()}
            session.run(v1.global_variables_initializer())
            expected = [session.run(y, {x: sample}) for sample in samples]
            if form == "SavedModel":
                v1.saved_model.simple_save(session, str(path), {"x": x}, {"y": y})
            else:
                frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
                path.write_bytes(frozen.SerializeToString())
    finally:
        v1.enable_control_flow_v2()
    content = bytes(tfrewrite.to_tflite(path, samples[0]))
    for sample, want in zip(samples, expected):
        assert_close(interpret(content, sample), want, atol=1e-5)


def test_a_graph_that_was_trained_on_a_feedable_iterator_takes_the_batch(tmp_path):
    old = tf.compat.v1
    with tf.Graph().as_default() as graph:
        iterator = old.data.Iterator.from_string_handle(old.placeholder(tf.string, []), (tf.float32, tf.int32))
        images, labels = iterator.get_next()
        old.placeholder_with_default(labels, [None], name="labels")
        tf.cosh(old.placeholder_with_default(images, [None, 3], name="images"), name="scores")
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    runner = Interpreter(model_content=bytes(tfrewrite.to_tflite(tmp_path / "graph.pb"))).get_signature_runner()
    x = np.float32([[-1, 0, 2]])
    assert list(runner(images=x)) == ["scores"]
    np.testing.assert_allclose(runner(images=x)["scores"], np.cosh(x), 1e-5)


@pytest.fixture
def trained_with_dropout(tmp_path):
    """Its path, and what a session gives for a feed."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x, training = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder_with_default(True, [], "training")
            shift = v1.placeholder_with_default(tf.zeros([3]) + 1, [3], "shift")
            tf.add(v1.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: tf.cosh(x)), shift, "y")
    finally:
        v1.enable_control_flow_v2()
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return tmp_path / "graph.pb", lambda feed: v1.Session(graph=graph).run("y:0", feed)


def test_defaults_are_fed_by_name(trained_with_dropout):
    (path, session), x, shift = trained_with_dropout, normal(2, 3), normal(3, seed=1)
    fixed = tfrewrite.to_tflite(path, {"training:0": False, "x:0": normal(4, 3, seed=2)})
    assert_close(interpret(fixed, x), session({"x:0": x, "training:0": False}))
    assert tfrewrite.explain(fixed).verified
    fixed = tfrewrite.to_tflite(path, {"training": False, "x": x, "shift": np.ones(3, "float32")})
    got = Interpreter(model_content=bytes(fixed)).get_signature_runner()(x=x, shift=shift)
    assert_close(got, {"y": session({"x:0": x, "training:0": False, "shift:0": shift})})


def test_the_command_line_feeds_them_too(trained_with_dropout, tmp_path):
    (path, session), x = trained_with_dropout, normal(2, 3)
    np.savez(tmp_path / "inputs.npz", x=x, training=False)
    options = ["--target", "tflite", "--inputs", tmp_path / "inputs.npz", "-o", tmp_path / "out.tflite"]
    assert cli.main(list(map(str, ["fix", path, *options]))) == 0
    assert_close(interpret((tmp_path / "out.tflite").read_bytes(), x), session({"x:0": x, "training:0": False}))


def test_a_graph_that_is_left_in_training_is_warned_of(trained_with_dropout):
    with pytest.warns(tfrewrite.RewriteWarning, match="training keeps its default, True"):
        tfrewrite.to_tflite(trained_with_dropout[0], normal(2, 3))


@pytest.mark.parametrize(
    ("feed", "cause"),
    [({"trainig": False}, "names x, trainig, but"), ({"training": 0.5}, "the value 0.5, but it takes bool")],
)
def test_a_bad_feed_is_named(trained_with_dropout, feed, cause):
    with pytest.raises(tfrewrite.Error, match=cause):
        tfrewrite.to_tflite(trained_with_dropout[0], {"x": normal(2, 3), **feed})


def test_inputs_keep_the_order_of_the_placeholders(tmp_path):
    with tf.Graph().as_default() as graph:
        tf.subtract(v1.placeholder(tf.float32, [2, 3], "x"), v1.placeholder(tf.float32, [3], "a"))
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    x, a = normal(2, 3), normal(3, seed=1)
    assert_close(interpret(tfrewrite.to_tflite(tmp_path / "graph.pb", (x, a)), x, a), x - a)

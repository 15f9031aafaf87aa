"""Models that write variables, and files with several signatures."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from helpers import assert_close, interpret, normal

import tfrewrite
from tfrewrite import cli
from tfrewrite.targets.tflite import variables


def _call(runner, **inputs):
    return list(runner(**inputs).values())


def test_a_stateful_layer_streams(lib):
    layer = lib.layers.GRU if lib is not tf_keras else lib.layers.LSTM
    model = lib.Sequential([lib.Input((2, 3), batch_size=1, name="x"), layer(4, stateful=True)])
    content = tfrewrite.to_tflite(model, normal(1, 2, 3))
    assert "a sequence of 3 calls of the converted file" in tfrewrite.explain(content).checks
    runner = Interpreter(model_content=bytes(content)).get_signature_runner()
    for x in normal(5, 1, 2, 3):
        assert_close(_call(runner, x=x), model(x), atol=1e-5)


class Trainer(tf.Module):
    def __init__(self):
        # Variables of one name must stay apart.
        self.first, self.second = tf.Variable(normal(3, 4), name="w"), tf.Variable(normal(4, 1, seed=1), name="w")
        self.optimizer = tf_keras.optimizers.legacy.SGD(0.05)

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def infer(self, x):
        return tf.nn.relu(x @ self.first) @ self.second

    @tf.function(input_signature=[tf.TensorSpec([8, 3], name="x"), tf.TensorSpec([8, 1], name="y")])
    def train(self, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(self.infer(x) - y))
        self.optimizer.minimize(loss, [self.first, self.second], tape=tape)
        return loss

    @tf.function(input_signature=[])
    def reset(self):
        self.second.assign(tf.ones([4, 1]))


def test_signatures_share_the_weights_that_one_of_them_trains():
    model, x, y = Trainer(), normal(8, 3), normal(8, 1)
    content = tfrewrite.to_tflite(model)
    assert tfrewrite.explain(content).verified
    np.testing.assert_array_equal(model.first, normal(3, 4))
    interpreter = Interpreter(model_content=bytes(content))
    train, infer, reset = map(interpreter.get_signature_runner, ("train", "infer", "reset"))
    for step in range(6):
        assert_close(_call(train, x=x, y=y), model.train(x, y), atol=1e-5)
        assert_close(_call(infer, x=x[:2]), model.infer(x[:2]), atol=1e-5)
        if step == 3:
            reset(), model.reset()


def test_only_the_chosen_signatures_are_converted():
    model = Trainer()
    content = tfrewrite.to_tflite(model, signatures=["infer"])
    assert list(Interpreter(model_content=bytes(content)).get_signature_list()) == ["infer"]
    with pytest.raises(tfrewrite.Error, match="no signature 'predict'.*'infer', 'reset', 'train'"):
        tfrewrite.to_tflite(model, signatures=["predict"])


def _ring_buffer():
    rows, position = tf.Variable(tf.zeros([3, 2])), tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([2], name="x"), tf.TensorSpec([], name="gain")])
    def push(x, gain):
        rows[position % 3].assign(x)
        position.assign_add(1)
        return tf.reduce_sum(rows, 0) * gain, position + 0

    return push


def test_a_ring_buffer_keeps_its_rows_and_the_order_of_its_arguments():
    push = _ring_buffer()
    content = bytes(tfrewrite.to_tflite(push))
    runner = Interpreter(model_content=content).get_signature_runner()
    assert_close(interpret(content, np.float32([1, 2]), np.float32(3)), [np.float32([3, 6]), 1])
    for x in normal(5, 2):
        got = runner(x=x, gain=np.float32(2))
        assert_close([got["output_0"], got["output_1"]], push(x, 2.0))


def test_signatures_that_stop_sharing_their_variables_are_caught(monkeypatch):
    class Counter(tf.Module):
        total = tf.Variable(0.0)
        add = tf.function(lambda self, x: self.total.assign_add(x) + 0, input_signature=[tf.TensorSpec([])])
        read = tf.function(lambda self, x: self.total * x, input_signature=[tf.TensorSpec([])])

    add = variables.Signatures.add

    def with_own_copies(self, key, graph, *names):
        own = variables.Signatures([graph])
        add(own, key, graph, *names)
        setattr(self.root, key, own.root)
        self.functions.update(own.functions)
        self.names.update(own.names)

    monkeypatch.setattr(variables.Signatures, "add", with_own_copies)
    with pytest.raises(tfrewrite.MismatchError, match="over a sequence of calls"):
        tfrewrite.to_tflite(Counter())


def test_the_gpu_delegate_has_no_variables():
    total = tf.Variable(tf.zeros(2))
    report = tfrewrite.check(lambda x: total.assign_add(x) * 2, "tflite-gpu", inputs=normal(2))
    assert [finding.reason for finding in report.findings] == ["the GPU delegate has no variables"]


def test_a_saved_model_is_judged_by_its_signatures(tmp_path):
    layers, x = tf_keras.layers, normal(2, 4)
    model = tf_keras.Sequential([tf_keras.Input((4,)), layers.BatchNormalization(), layers.Dropout(0.5)])
    text = tf.function(tf.strings.upper).get_concrete_function(tf.TensorSpec([], tf.string))
    serve = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec([None, 4]))
    model.save(tmp_path / "m", signatures={"serve": serve, "text": text})
    arguments = ["fix", str(tmp_path / "m"), "--target", "tflite", "-o", str(tmp_path / "m.tflite")]
    assert cli.main([*arguments, "--signature", "serve"]) == 0
    assert_close(interpret((tmp_path / "m.tflite").read_bytes(), x), model(x))
    assert [finding.op for finding in tfrewrite.check(tmp_path / "m", "tflite").findings] == ["StringUpper"]


def test_a_model_with_fake_quantization_becomes_integers():
    class Wrapped(tf_keras.layers.Layer):
        """Keeps tuples of variables in a list, as tensorflow-model-optimization's wrapper does."""

        def build(self, shape):
            self.pairs = [(self.add_weight("kernel", (4, 3)), (tf.Variable(-3.0), tf.Variable(3.0)))]

        def call(self, x):
            ((kernel, limits),) = self.pairs
            rounded = lambda x, **kwargs: tf.quantization.fake_quant_with_min_max_vars(x, *limits, **kwargs)
            return rounded(rounded(x) @ rounded(kernel, narrow_range=True))

    tf_keras.utils.set_random_seed(0)
    model, x = tf_keras.Sequential([tf_keras.Input((4,)), Wrapped()]), normal(2, 4)
    tf.random.set_seed(None)
    content = bytes(tfrewrite.to_tflite(model, x, optimizations=[tf.lite.Optimize.DEFAULT]))
    assert np.int8 in {detail["dtype"] for detail in Interpreter(model_content=content).get_tensor_details()}
    assert_close(interpret(content, x), model(x), atol=6 / 255)


def test_a_classifier_trains_on_batches_of_any_size():
    def classifier():
        module = tf.Module()
        module.kernel = tf.Variable(normal(4, 3))

        @tf.function(input_signature=[tf.TensorSpec([None, 4], name="x"), tf.TensorSpec([None], tf.int32, "y")])
        def train(x, y):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, x @ module.kernel))
            module.kernel.assign_sub(0.5 * tape.gradient(loss, module.kernel))
            return {"loss": loss}

        module.train = train
        return module

    original, converted = classifier(), tfrewrite.to_tflite(classifier(), (normal(2, 4), np.int32([0, 2])))
    train = Interpreter(model_content=bytes(converted)).get_signature_runner("train")
    for size in (5, 1, 3):
        x, y = normal(size, 4, seed=size), np.arange(size, dtype="int32") % 3
        assert_close(train(x=x, y=y), original.train(x, y), 1e-4)

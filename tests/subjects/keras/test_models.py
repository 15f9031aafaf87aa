"""Models of both Keras versions: each kind keeps its structure, its variables and its training."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, in_tflite, normal, op_types, under_xla
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

import tfrewrite

pytestmark = pytest.mark.slow

X, Y = normal(8, 4, 4, 1), normal(8, 2, seed=1)
BAD_OP = "ResizeNearestNeighbor"


def upsample(x):
    return tf.image.resize(x, [8, 8], "nearest")


def upsampler(lib, name="up"):
    return lib.layers.Resizing(8, 8, interpolation="nearest", name=name)


def head(lib):
    return [lib.layers.Conv2D(2, 3), lib.layers.GlobalAveragePooling2D()]


def sequential(lib):
    layers = [lib.layers.Conv2D(2, 1), lib.layers.BatchNormalization(), upsampler(lib), *head(lib)]
    return lib.Sequential([lib.Input((4, 4, 1)), *layers])


def nested_with_shared_layers(lib):
    inner = lib.Sequential([lib.Input((4, 4, 1)), lib.layers.Conv2D(1, 1), upsampler(lib)], name="inner")
    x = lib.Input((4, 4, 1))
    y = lib.layers.Add()([inner(x), inner(lib.layers.Activation("tanh")(x))])
    return lib.Model(x, lib.Sequential(head(lib))(y))


def subclassed(lib):
    class Net(lib.Model):
        def __init__(self):
            super().__init__()
            self.stages = [lib.layers.Conv2D(2, 1), upsampler(lib)]
            self.ends = dict(zip("ab", head(lib)))

        def call(self, x):
            for stage in self.stages:
                x = stage(x)
            return self.ends["b"](self.ends["a"](x))

        def train_step(self, data):
            x, y = data
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.abs(self(x, training=True) - y))
            self.optimizer.apply_gradients(zip(tape.gradient(loss, self.trainable_weights), self.trainable_weights))
            return {"own_loss": loss}

    model = Net()
    model(X)
    return model


def compiled(build, lib, **options):
    lib.utils.set_random_seed(0)
    model = build(lib)
    metrics = None if build is subclassed else ["mae"]  # Its own train step updates none.
    model.compile(lib.optimizers.SGD(0.1), "mse", metrics=metrics, jit_compile=False, **options)
    return model


def history(model, x=X, y=Y, **options):
    return model.fit(x, y, batch_size=4, epochs=2, shuffle=False, verbose=0, **options).history


def call_ops(model, x=X):
    return op_types(tf.function(lambda x: model(x, training=True)).get_concrete_function(x))


@pytest.mark.parametrize("build", [sequential, nested_with_shared_layers, subclassed])
def test_trains_under_xla_as_the_original_does_without(lib, build):
    model, reference = compiled(build, lib), compiled(build, lib)
    fixed = tfrewrite.fix(model, "xla", verify=build is subclassed)

    assert [(f.op, f.location, f.status) for f in tfrewrite.explain(fixed).findings] == [(BAD_OP, "up", "fixed")]
    assert isinstance(fixed, type(model)) and fixed.jit_compile and fixed.optimizer is model.optimizer
    assert [layer.name for layer in fixed.layers] == [layer.name for layer in model.layers]
    assert [id(w) for w in fixed.weights] == [id(w) for w in model.weights]
    assert_close(model.get_weights(), reference.get_weights(), 0, 0)
    assert BAD_OP in call_ops(model) and not model.jit_compile
    model.set_weights(reference.get_weights())

    got, want = history(fixed), history(reference)
    assert list(got) == list(want)
    assert_close(got, want, rtol=1e-4)
    assert_close(model.get_weights(), reference.get_weights(), rtol=1e-3, atol=1e-5)
    assert_close(fixed.predict(X, verbose=0), reference.predict(X, verbose=0), rtol=1e-3, atol=1e-5)
    assert_close(fixed.evaluate(X, Y, verbose=0), reference.evaluate(X, Y, verbose=0), rtol=1e-3)


def test_trains_under_a_strategy_with_callbacks(lib, strategy):
    with strategy.scope():
        model, reference = compiled(sequential, lib), compiled(sequential, lib)
    fixed = tfrewrite.fix(model, "tpu")
    assert not tfrewrite.explain(fixed).notes
    epochs = []
    got = history(fixed, callbacks=[lib.callbacks.LambdaCallback(on_epoch_end=lambda e, logs: epochs.append(e))])
    assert epochs == [0, 1]
    assert_close(got, history(reference))
    assert_close(fixed.predict(X, verbose=0), reference.predict(X, verbose=0))
    assert_close(fixed.evaluate(X, Y, verbose=0), reference.evaluate(X, Y, verbose=0))
    with strategy.scope():
        step = tf.function(lambda x: strategy.run(lambda x: fixed(x, training=True), (x,)))
        assert BAD_OP not in op_types(step.get_concrete_function(X))


def test_a_python_metric_becomes_the_exact_auc(lib):
    def auroc(y_true, y_pred):
        return tf.py_function(roc_auc_score, (y_true, y_pred), tf.float32)

    x, y = load_breast_cancer(return_X_y=True)
    # Two rounded features give many ties, and the bias bunches the scores near zero.
    x, y = np.round((x - x.mean(0)) / x.std(0))[:, :2].astype("float32"), y.astype("float32")[:, None]
    dense = lib.layers.Dense(1, activation="sigmoid", bias_initializer=lib.initializers.Constant(-9))
    model = lib.Sequential([lib.Input((2,)), dense])
    model.compile("sgd", "binary_crossentropy", metrics=[auroc])
    fixed = tfrewrite.fix(model, target="tpu")

    got = fixed.evaluate(x, y, batch_size=len(x), return_dict=True, verbose=0)["auroc"]
    assert_close(got, roc_auc_score(y, model(x)), rtol=0, atol=1e-6)
    assert list(fixed.fit(x, y, batch_size=200, verbose=0).history).count("auroc") == 1
    assert not any("PyFunc" in op for op in op_types(tf.function(fixed.train_step).get_concrete_function((x, y))))


def test_several_inputs_and_outputs(lib):
    def build(lib):
        image, side = lib.Input((4, 4, 1), name="image"), lib.Input((2,), name="side")
        features = lib.Sequential([lib.layers.Conv2D(1, 1), upsampler(lib), *head(lib)])(image)
        outputs = {"a": lib.layers.Add(name="a")([features, side]), "b": lib.layers.Dense(2, name="b")(features)}
        model = lib.Model([image, side], outputs)
        model.compile("sgd", {"a": "mse", "b": "mae"}, loss_weights={"a": 2.0, "b": 0.5}, metrics={"b": ["mse"]})
        return model

    model, reference = build(lib), build(lib)
    reference.set_weights(model.get_weights())
    fixed = tfrewrite.fix(model, "xla", inputs=(X, Y))
    assert_close(history(fixed, [X, Y], {"a": Y, "b": Y}), history(reference, [X, Y], {"a": Y, "b": Y}), rtol=1e-4)


def test_keeps_training_masks_and_added_losses(lib):
    class Odd(lib.layers.Layer):
        def __init__(self):
            super().__init__()
            self.supports_masking = True

        def call(self, x, mask=None, training=None):
            self.add_loss(tf.reduce_mean(tf.cosh(x)))
            return tf.cosh(x) * (2.0 if training else 1.0) + tf.cast(mask, x.dtype)[..., None]

    layers = [lib.layers.Embedding(5, 2, mask_zero=True), Odd(), lib.layers.GlobalAveragePooling1D()]
    model = lib.Sequential([lib.Input((3,), dtype="int32"), *layers])
    ids = np.array([[1, 2, 0], [3, 0, 0]], "int32")
    fixed = tfrewrite.fix(model, "tflite", inputs=ids)
    assert "Cosh" not in call_ops(fixed, ids)
    for training in (False, True):
        got, want = (tf.function(lambda x, m=m, t=training: (m(x, training=t), m.losses))(ids) for m in (fixed, model))
        assert len(want[1]) == 1
        assert_close(got, want)


def test_a_model_with_only_a_train_step(lib):
    class Autoencoder(lib.Model):
        def __init__(self):
            super().__init__()
            self.encoder = lib.Sequential([lib.Input((4, 4, 1)), lib.layers.Conv2D(1, 1), upsampler(lib)])

        def train_step(self, x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(self.encoder(x) - upsample(x)))
            self.optimizer.apply_gradients(zip(tape.gradient(loss, self.trainable_weights), self.trainable_weights))
            return {"error": loss}

    model, reference = Autoencoder(), Autoencoder()
    reference.encoder.set_weights(model.encoder.get_weights())
    for one in (model, reference):
        one.compile("sgd", jit_compile=True if one is model else False)
    fixed = tfrewrite.fix(model, "tpu", inputs=X)
    own_line = f"test_models.py:{upsample.__code__.co_firstlineno + 1}"
    assert {f.location for f in tfrewrite.explain(fixed).findings} == {"up", own_line}
    assert_close(history(fixed, X, None), history(reference, X, None), rtol=1e-4)
    assert BAD_OP not in op_types(tf.function(fixed.train_step).get_concrete_function(X))


def test_the_result_is_an_ordinary_model(lib, tmp_path):
    model = nested_with_shared_layers(lib)
    nodes = [len(layer._inbound_nodes) for layer in model.layers]
    fixed = tfrewrite.fix(model, "tpu", training=False, verify=False)
    assert [len(layer._inbound_nodes) for layer in model.layers] == nodes
    assert fixed.count_params() == model.count_params()
    fixed.summary(print_fn=lambda *args, **kwargs: None)
    features = lib.Model(fixed.input, fixed.layers[-2].output)
    assert BAD_OP not in call_ops(features)
    assert_close(under_xla(features, X), lib.Model(model.input, model.layers[-2].output)(X))
    fixed.save_weights(str(tmp_path / "w.weights.h5"))
    other = nested_with_shared_layers(lib)
    other.load_weights(str(tmp_path / "w.weights.h5"))
    assert_close(other(X), model(X))


def test_fixing_twice_changes_nothing_more(lib):
    once = tfrewrite.fix(compiled(sequential, lib), "tpu", verify=False)
    twice = tfrewrite.fix(once, "tpu", verify=False)
    assert not tfrewrite.explain(twice).findings
    assert call_ops(twice) == call_ops(once) and BAD_OP not in call_ops(twice)


def test_keras_ops_in_a_functional_model():
    import keras

    x = keras.Input((3,))
    model = keras.Model(x, keras.ops.cosh(keras.layers.Dense(2)(x)))
    assert_close(in_tflite(tfrewrite.fix(model, "tflite"), normal(5, 3)), model(normal(5, 3)))


def test_a_layer(lib):
    layer = upsampler(lib)
    layer(X)
    fixed = tfrewrite.fix(layer, "tpu", inputs=X)
    assert isinstance(fixed, type(layer)) and fixed.name == "up" and BAD_OP not in call_ops(fixed)
    assert_close(under_xla(fixed, X), layer(X))


def test_a_loss(lib):
    class Coarse(lib.losses.Loss):
        def call(self, y_true, y_pred):
            return tf.square(upsample(y_pred) - upsample(y_true))

    for inputs in (None, (X, -X)):
        fixed = tfrewrite.fix(Coarse(name="coarse"), "tpu", inputs=inputs)
        assert isinstance(fixed, Coarse) and fixed.name == "coarse"
        assert BAD_OP not in op_types(tf.function(fixed).get_concrete_function(X, X))
        assert_close(fixed(X, 2 * X), Coarse()(X, 2 * X))


def test_a_metric_with_state(lib):
    class Peak(lib.metrics.Metric):
        def __init__(self):
            super().__init__(name="peak")
            self.total = self.add_weight(name="total", shape=(), initializer="zeros")

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.total.assign_add(tf.reduce_sum(upsample(y_pred - y_true)))

        def result(self):
            return tf.reduce_sum(upsample(tf.reshape(self.total, [1, 1, 1, 1])))

    metric = Peak()
    fixed = tfrewrite.fix(metric, "tpu", inputs=(X, 2 * X))
    assert metric.total.numpy() == 0 and len(tfrewrite.explain(fixed).findings) == 1
    both = tf.function(lambda a, b: fixed(a, b))
    assert BAD_OP not in op_types(both.get_concrete_function(X, X))
    assert_close(both(X, 2 * X), 256 * X.sum(), rtol=1e-4)
    assert_close(metric.total.numpy(), 4 * X.sum(), rtol=1e-4)

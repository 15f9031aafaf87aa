"""What the user changes after `fix`, through the original or through the result, acts as it does in plain Keras."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, op_types

import tfrewrite

X, Y = normal(8, 4, 4, 1), normal(8, 2, seed=1)
FLAT, CLASSES = normal(8, 2), np.eye(2, dtype="float32")[[0, 1, 1, 0, 1, 0, 0, 0]]


def quickly(subject, **options):
    return tfrewrite.fix(subject, "tflite", verify=False, **options)


def traced(function, *arguments):
    return tf.function(lambda *x: function(*x))(*arguments)


def scaler(lib):
    class Scale(lib.layers.Layer):
        shift = 0.0

        def __init__(self, **options):
            super().__init__(**options)
            self.alpha, self.extras = 1.0, {"gain": 1.0}

        def call(self, x):
            return tf.cosh(x) * self.alpha * self.extras["gain"] + self.shift + getattr(self, "late", 0.0)

    return Scale(name="scale")


def test_two_phases_of_fine_tuning_end_as_in_plain_keras(lib, tmp_path):
    def job(prepare, path):
        lib.utils.set_random_seed(0)
        layers = lib.layers
        base = lib.Sequential([lib.Input((4, 4, 1)), layers.Conv2D(2, 2), layers.BatchNormalization()], name="base")
        base.trainable = False
        head = [layers.Resizing(6, 6, "nearest"), layers.GlobalAveragePooling2D(), layers.Dense(2)]
        model = lib.Sequential([lib.Input((4, 4, 1)), base, *head])
        model.compile(lib.optimizers.SGD(0.1), "mse", jit_compile=False)
        model = prepare(model)
        fit = lambda: model.fit(X, Y, batch_size=4, epochs=3, shuffle=False, verbose=0).history["loss"]
        losses = fit()
        base.trainable = True
        model.compile(lib.optimizers.Adam(0.01), "mse", jit_compile=False)
        losses += fit()
        model.save(str(path))
        loaded = lib.models.load_model(str(path))
        return losses, base.get_weights(), len(loaded.trainable_weights), loaded(X)

    got = job(lambda model: tfrewrite.fix(model, "tpu", verify=False), tmp_path / "fixed.keras")
    assert_close(got, job(lambda model: model, tmp_path / "plain.keras"), rtol=1e-4, atol=1e-5)


def test_attributes_are_shared_and_the_last_write_wins(lib):
    layer, dropout = scaler(lib), lib.layers.Dropout(1e-9, name="drop")
    model = lib.Sequential([lib.Input((2,)), lib.layers.Dense(2, name="dense"), layer, dropout])
    fixed = quickly(model)
    twin = fixed.get_layer("scale")
    plain = np.cosh(model.layers[0](FLAT))

    layer.alpha, layer.shift, layer.late, layer.extras["gain"] = 2.0, 1.0, 0.5, 3.0
    assert_close(traced(fixed, FLAT), 6 * plain + 1.5)
    twin.alpha = 4.0
    del layer.late
    assert_close(traced(fixed, FLAT), 12 * plain + 1)
    layer.alpha = 2.0
    assert twin.alpha == vars(twin)["alpha"] == 2.0
    dropout.rate = 0.5
    assert (fixed(FLAT, training=True).numpy() == 0).any()
    assert "Cosh" not in op_types(tf.function(fixed).get_concrete_function(FLAT))

    again = quickly(fixed)
    for writer, trainable in [(model, False), (fixed, True), (model, False), (again, True), (fixed, False)]:
        writer.get_layer("dense").trainable = trainable
        assert [len(one.trainable_weights) for one in (again, fixed, model)] == [2 * trainable] * 3


def test_a_layer_that_is_swapped_in_is_used_trained_and_saved(lib, tmp_path):
    class Net(lib.Model):
        def __init__(self):
            super().__init__()
            self.stages, self.head = [scaler(lib)], lib.layers.Activation("relu")

        def call(self, x):
            for stage in self.stages:
                x = stage(x)
            return self.head(x)

    model = Net()
    model(FLAT)
    fixed = quickly(model, inputs=FLAT)
    model.stages.append(model.stages[0])
    if lib.__name__ == "tf_keras":  # Keras 3 takes no new layer once a model is built.
        model.head = lib.layers.Dense(3)
    assert_close(traced(fixed, FLAT), model(FLAT))
    assert list(map(id, fixed.trainable_weights)) == list(map(id, model.trainable_weights))
    weights = model.get_weights()
    path = tf.train.Checkpoint(fixed).write(str(tmp_path / "checkpoint"))
    model.set_weights([weight + 1 for weight in weights])
    tf.train.Checkpoint(model).read(path).expect_partial()
    assert_close(model.get_weights(), weights)


def test_a_stateful_layer_is_reset_through_the_original(lib):
    layer, steps = lib.layers.GRU(2, dropout=0.2, stateful=True), X.reshape(8, 8, 2)
    model = lib.Sequential([lib.Input((8, 2), batch_size=8), layer])
    fixed = tfrewrite.fix(model, "tpu", training=False, verify=False)
    first = fixed(steps)
    assert not np.allclose(fixed(steps), first)
    layer.reset_states()
    assert_close(fixed(steps), first)


def test_lora_that_is_enabled_later_is_trained():
    import keras

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    fixed = quickly(model)
    model.layers[0].enable_lora(1)
    model.layers[0].lora_kernel_b.assign([[1.0, 2.0]])
    assert_close(fixed(FLAT), model(FLAT))
    assert list(map(id, fixed.trainable_weights)) == list(map(id, model.trainable_weights))


def test_a_layer_that_is_added_to_the_original_later_brings_a_warning(lib):
    model = lib.Sequential([lib.Input((2,)), lib.layers.Dense(2)])
    fixed = quickly(model)
    assert_close(pickle.loads(pickle.dumps(fixed))(FLAT), model(FLAT))
    model.add(lib.layers.Dense(1))
    with pytest.warns(tfrewrite.RewriteWarning, match="fix the model again"):
        fixed.predict_on_batch(FLAT)


def test_a_loss_follows_its_original(lib):
    class Weighted(lib.losses.Loss):
        alpha = 1.0

        def call(self, y_true, y_pred):
            return self.alpha * tf.cosh(y_pred - y_true)

    loss = Weighted()
    fixed = quickly(loss)
    before = fixed(FLAT, Y)
    loss.alpha = 3.0
    assert_close([fixed(FLAT, Y), traced(fixed, FLAT, Y)], [3 * before] * 2)
    wrapper = lib.losses.Huber()
    fixed = quickly(wrapper)
    fixed(FLAT, Y)
    wrapper.reduction = "sum"
    assert_close(fixed(FLAT, Y), wrapper(FLAT, Y))


def test_a_metric_that_builds_itself_can_be_read_and_reset_through_the_original(lib):
    metric = lib.metrics.F1Score(average="macro", name="f1")
    model = lib.Sequential([lib.Input((2,)), lib.layers.Dense(2, activation="softmax")])
    model.compile("sgd", "mse", metrics=[metric], jit_compile=False)
    fixed = tfrewrite.fix(model, "tpu", verify=False)
    assert not metric.variables
    score = fixed.evaluate(FLAT, CLASSES, verbose=0)[1]
    assert score > 0
    assert_close(metric.result(), score)
    metric.reset_state()
    assert fixed.get_metrics_result()["f1"] == 0


def test_compiling_the_original_counts_until_the_result_is_compiled_by_itself(lib):
    model = lib.Sequential([lib.Input((2,)), lib.layers.Dense(2)])
    model.compile("sgd", "mse", jit_compile=False)
    fixed = quickly(model)
    model.compile("adam", "mae", jit_compile=False)
    assert_close(fixed.evaluate(FLAT, Y, verbose=0), np.abs(model(FLAT) - Y).mean())
    assert fixed.optimizer is model.optimizer
    fixed.compile("sgd", "mse", jit_compile=False)
    model.compile("adam", "mae", jit_compile=False)
    assert_close(fixed.evaluate(FLAT, Y, verbose=0), np.square(model(FLAT) - Y).mean())
    assert_close(model.evaluate(FLAT, Y, verbose=0), np.abs(model(FLAT) - Y).mean())
    assert len(fixed.metrics) == len(model.metrics) == 1


def test_using_the_result_leaves_the_originals_own_training_alone(lib, tmp_path):
    model = lib.Sequential([lib.Input((2,)), lib.layers.Dense(2)])
    model.compile("sgd", "mse", jit_compile=False)
    fixed = quickly(model)
    before = dict(vars(model))
    fixed.compile("adam", "mae", metrics=["mse"], jit_compile=False)
    stop = lib.callbacks.LambdaCallback(on_epoch_end=lambda *_: setattr(model, "stop_training", True))
    assert fixed.fit(FLAT, Y, validation_data=(FLAT, Y), epochs=3, callbacks=[stop], verbose=0).epoch == [0]
    fixed.predict(FLAT, verbose=0)
    fixed.save(str(tmp_path / "m.keras"))
    assert {name for name, value in vars(model).items() if value is not before.get(name)} <= {
        "_called",
        "history",
        "stop_training",
    }


def test_fix_leaves_the_original_as_it_was_and_copies_stand_alone(lib):
    class Counting(lib.layers.Layer):
        def __init__(self):
            super().__init__()
            self.calls, self.shapes = 0, []

        def call(self, x):
            self.calls += 1
            self.shapes.append(x.shape.rank)
            return x

    layer, dense = Counting(), lib.layers.Dense(2)
    model = lib.Sequential([lib.Input((2,)), layer, dense])
    before = layer.calls, list(layer.shapes), [set(vars(one)) for one in (model, layer, dense)]
    fixed = quickly(model)
    quickly(fixed)
    assert (layer.calls, list(layer.shapes), [set(vars(one)) for one in (model, layer, dense)]) == before
    assert fixed.layers[1].__class__ is type(dense) and fixed.layers[0].calls == layer.calls
    alone = copy.deepcopy(fixed.layers[1])
    alone.trainable = False
    assert dense.trainable


@pytest.mark.parametrize("decorate", [lambda call: call, tf.function])
def test_a_module_follows_its_original(decorate):
    class Scale(tf.Module):
        alpha = 1.0

        @decorate
        def __call__(self, x):
            return tf.cosh(x) * self.alpha

    def job(prepare):
        module = Scale()
        result = prepare(module)
        module.alpha = 2.0
        first = result(tf.constant(FLAT))
        result.alpha = 3.0
        return first, result(tf.constant(FLAT)), result(tf.constant(FLAT[:1])), module.alpha

    assert_close(job(lambda module: quickly(module, inputs=FLAT)), job(lambda module: module))

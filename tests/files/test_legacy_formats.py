"""A fixed model never comes back unfixed from one of Keras's legacy formats."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import assert_close, normal, op_types

import tfrewrite

pytestmark = pytest.mark.filterwarnings("ignore")
X = normal(2, 4, 4, 1)


def resizing(lib):
    return lib.layers.Resizing(8, 8, interpolation="nearest")


def around(lib, layer):
    x = lib.Input((4, 4, 1))
    return lib.Model(x, layer(lib.layers.Conv2D(1, 1)(x)))


def fix(subject, **arguments):
    return tfrewrite.fix(subject, "tpu", verify=False, **arguments)


BUILDS = {
    "sequential": lambda lib: fix(lib.Sequential([lib.Input((4, 4, 1)), lib.layers.Conv2D(1, 1), resizing(lib)])),
    "functional": lambda lib: fix(around(lib, resizing(lib))),
    "twice": lambda lib: fix(fix(around(lib, resizing(lib)))),
    "inner model": lambda lib: around(lib, fix(around(lib, resizing(lib)))),
    "inner layer": lambda lib: around(lib, fix(resizing(lib), inputs=X)),
}


def assert_still_fixed(loaded, fixed):
    assert "ResizeNearestNeighbor" not in op_types(tf.function(lambda x: loaded(x)).get_concrete_function(X))
    assert_close(loaded(X), fixed(X))


@pytest.mark.parametrize("name", BUILDS)
def test_save_model_writes_an_h5_file_that_loads_fixed(lib, name, tmp_path):
    fixed = BUILDS[name](lib)
    lib.saving.save_model(fixed, str(tmp_path / "m.h5"))
    assert_still_fixed(lib.saving.load_model(str(tmp_path / "m.h5")), fixed)
    assert type(fixed).__name__ in ("Sequential", "Functional")


def test_such_a_file_keeps_its_optimizer_and_its_code_stays_behind_safe_mode(lib, tmp_path):
    model = lib.Sequential(
        [lib.Input((4, 4, 1)), lib.layers.Conv2D(1, 1), lib.layers.Lambda(lambda x: x + 1), resizing(lib)]
    )
    model.compile("adam", lib.losses.MeanSquaredError())
    fixed = fix(model)
    fixed.fit(X, np.zeros((2, 8, 8, 1)), verbose=0)
    lib.saving.save_model(fixed, str(tmp_path / "m.h5"))
    loaded = lib.saving.load_model(str(tmp_path / "m.h5"), safe_mode=False)
    assert_still_fixed(loaded, fixed)
    assert int(loaded.optimizer.iterations.numpy()) == 1
    with pytest.raises(tfrewrite.Error, match="--unsafe"):
        tfrewrite.check(tmp_path / "m.h5")


def test_a_checkpoint_to_h5_is_refused_and_leaves_the_file(lib, tmp_path):
    fixed = BUILDS["functional"](lib)
    fixed.compile("sgd", "mse")
    (tmp_path / "m.h5").write_text("earlier")
    checkpoint = lib.callbacks.ModelCheckpoint(str(tmp_path / "m.h5"))
    with pytest.raises(tfrewrite.Error, match=r"\.keras"):
        fixed.fit(X, np.zeros((2, 8, 8, 1)), callbacks=[checkpoint], verbose=0)
    assert (tmp_path / "m.h5").read_text() == "earlier"


def test_tf_keras_json_and_saved_model(tmp_path):
    fixed = BUILDS["functional"](tf_keras)
    rebuilt = tf_keras.models.model_from_json(fixed.to_json())
    rebuilt.set_weights(fixed.get_weights())
    assert_still_fixed(rebuilt, fixed)
    fixed.save(str(tmp_path / "m"))
    assert_still_fixed(tf_keras.models.load_model(str(tmp_path / "m")), fixed)

"""No code in a Keras file is loaded without `--unsafe`. Each lambda here is harmless."""

import json
import marshal

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from helpers import assert_close, normal
from tf_keras.src.layers.rnn import cell_wrappers

import tfrewrite
from tfrewrite.files import models

pytestmark = pytest.mark.filterwarnings("ignore")
X = normal(2, 3, 4)


def stack(lib, *layers):
    return lib.Sequential([lib.Input((3, 4)), *layers])


def compiled(lib, **arguments):
    model = stack(lib, lib.layers.Dense(4))
    model.compile("sgd", **{"loss": "mse", **arguments})
    return model


def wrapped(wrapper, **arguments):
    return lambda lib: stack(lib, lib.layers.RNN(wrapper(lib.layers.SimpleRNNCell(4), **arguments)))


IN_LAYERS = {
    "layer": lambda lib: stack(lib, lib.layers.Lambda(lambda x: x + 1)),
    "nested": lambda lib: stack(lib, stack(lib, lib.layers.TimeDistributed(lib.layers.Lambda(lambda x: x + 1)))),
}
IN_CELLS = {
    "residual": wrapped(cell_wrappers.ResidualWrapper, residual_fn=lambda a, b: a + b),
    "dropout": wrapped(cell_wrappers.DropoutWrapper, dropout_state_filter_visitor=lambda state: True),
}
ELSEWHERE = {
    "activation": lambda lib: stack(lib, lib.layers.Dense(4, activation=lambda x: x + 1)),
    "loss": lambda lib: compiled(lib, loss=lambda a, b: (a - b) ** 2),
    "metric": lambda lib: compiled(lib, metrics=[lambda a, b: a - b]),
}
CASES = [
    pytest.param(lib, build, suffix, id=f"{lib.__name__}-{name}{suffix}")
    for lib, builds in ((keras, IN_LAYERS | ELSEWHERE), (tf_keras, IN_LAYERS | IN_CELLS | ELSEWHERE))
    for name, build in builds.items()
    for suffix in (".h5", ".keras")
    if (lib, suffix) != (keras, ".h5") or name not in ("loss", "metric")  # These are stored by name alone.
]


@pytest.fixture
def loaded_code(monkeypatch):
    """The lambdas that are unmarshalled."""
    found, loads = [], marshal.loads

    def recording(data):
        code = loads(data)
        found.extend([code] if code.co_name == "<lambda>" else [])
        return code

    monkeypatch.setattr(marshal, "loads", recording)
    return found


@pytest.mark.parametrize("lib, build, suffix", CASES)
def test_a_stored_lambda_is_never_loaded_unasked(lib, build, suffix, tmp_path, loaded_code):
    build(lib).save(str(tmp_path / f"m{suffix}"))
    # Some of the others are written in a way that Keras can't read back at all.
    cause = "--unsafe|custom <lambda>|can't load" if build in ELSEWHERE.values() else "--unsafe"
    with pytest.raises(tfrewrite.Error, match=cause):
        tfrewrite.check(tmp_path / f"m{suffix}", "xla")
    assert not loaded_code


@pytest.mark.parametrize("lib, build", [(keras, IN_LAYERS["layer"]), (tf_keras, IN_CELLS["residual"])])
def test_unsafe_loads_it_and_does_not_last(lib, build, tmp_path, loaded_code):
    model = build(lib)
    model.save(str(tmp_path / "m.h5"))
    assert_close(models.load(tmp_path / "m.h5", unsafe=True)(X), model(X))
    assert loaded_code
    with pytest.raises(tfrewrite.Error, match="--unsafe"):
        models.load(tmp_path / "m.h5")


def test_code_in_the_training_configuration_of_an_h5_file(lib, tmp_path, loaded_code):
    compiled(lib).save(str(tmp_path / "m.h5"))
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        loss = lib.saving.serialize_keras_object(lambda a, b: (a - b) ** 2)
        file.attrs["training_config"] = json.dumps({**json.loads(file.attrs["training_config"]), "loss": loss})
    with pytest.raises(tfrewrite.Error):
        models.load(tmp_path / "m.h5")
    assert not loaded_code


def test_a_layer_that_is_only_named_lambda_loads(lib, tmp_path):
    stack(lib, lib.layers.Activation("relu", name="lambda")).save(str(tmp_path / "m.h5"))
    assert_close(models.load(tmp_path / "m.h5")(X), np.maximum(X, 0))

"""The core of a split model is trained, saved and resumed beside the whole."""

import pytest
import tensorflow as tf
from helpers import assert_close
from text_models import Y, columns, sequential, subclassed

import tfrewrite


def compiled(build, lib):
    lib.utils.set_random_seed(0)
    model, x = build(lib)
    model.compile(lib.optimizers.Adam(0.05), "mse", metrics=["mae"])
    return model, x


@pytest.mark.parametrize("build", [sequential, columns, subclassed])
def test_the_core_trains_as_the_whole_and_is_saved(lib, build, tmp_path):
    (model, x), (reference, _) = compiled(build, lib), compiled(build, lib)
    nodes = [len(layer._inbound_nodes) + len(layer._outbound_nodes) for layer in model.layers]
    front, core = tfrewrite.split(model, "xla", inputs=x)
    assert nodes == [len(layer._inbound_nodes) + len(layer._outbound_nodes) for layer in model.layers]
    assert tfrewrite.explain(core).verified and core.jit_compile and not front.trainable_weights
    assert {id(w) for w in core.trainable_weights} == {id(w) for w in model.trainable_weights}

    data = tf.data.Dataset.from_tensor_slices((x, Y)).batch(4)
    got, want = (m.fit(d, epochs=2, verbose=0).history for m, d in ((core, data.map(front)), (reference, data)))
    assert got.keys() == want.keys()
    assert_close(got, want, 1e-4)
    assert_close([core(front(x)), model(x)], [reference(x)] * 2, 1e-4)

    core.save(tmp_path / "core.keras")
    loaded = lib.saving.load_model(tmp_path / "core.keras")
    assert_close(*(m.fit(data.map(front), verbose=0).history for m in (loaded, core)), 1e-4)

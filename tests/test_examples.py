"""Each example fails as it stands, is fixed, and checks its own result."""

import runpy
from pathlib import Path

import pytest
import tensorflow as tf

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    "name, failure",
    [
        ("python_metric", "EagerPyFunc"),
        ("numpy_under_xla", "EagerPyFunc"),
        ("image_data_generator", "callback"),
        ("unet_upsampling", "ResizeNearestNeighbor"),
        ("cosh_in_tflite", "Cosh"),
    ],
)
def test_example(name, failure, capsys):
    try:
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    finally:
        tf.random.set_seed(None)
    before, _, after = capsys.readouterr().out.partition("\n")
    assert before.startswith("Before:") and failure in before
    assert "[fixed]" in after and "After:" in after

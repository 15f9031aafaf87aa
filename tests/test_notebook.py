"""Progress in a real Jupyter kernel."""

import pytest
from jupyter_client.manager import run_kernel

_CELL = """
import time, numpy as np, tensorflow as tf, tfrewrite
fixed = tfrewrite.fix(lambda x: time.sleep(3.5) or tf.cosh(x), "tflite", inputs=np.ones(2, "float32"), verify=False)
"""


@pytest.mark.slow
def test_a_slow_fix_shows_a_line_and_wipes_it():
    messages = []
    with run_kernel() as client:
        reply = client.execute_interactive(_CELL, output_hook=messages.append, timeout=300)
    assert reply["content"]["status"] == "ok"
    streams = [message["content"] for message in messages if message["msg_type"] == "stream"]
    shown = "".join(stream["text"] for stream in streams if stream["name"] == "stdout")
    assert "\rtfrewrite, 3 s: tracing" in shown and shown.endswith(" \r") and "\n" not in shown

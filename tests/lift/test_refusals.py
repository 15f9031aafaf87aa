"""What can change is never baked in, and translating runs no effect."""

import collections
import time
import zlib

import numpy as np
import pytest
import tensorflow as tf
from helpers import normal

import tfrewrite

CALLS = []
count = 0


def appends(x):
    CALLS.append(1)
    return x


def counts(x):
    global count
    count += 1
    return x


def reads_the_clock(x):
    return x * time.time()


def loads(x):
    return x * np.load("weights.npy")


def compiled_code(x):
    return x * zlib.crc32(x)


def unknown_argument(x):
    return np.percentile(x, 50, method="normal_unbiased", weights=x)


def seeds(x):
    np.random.seed(0)
    return x


def endless(x):
    n = 0
    while True:
        n += 1
    return x


def recursive(x):
    return recursive(x + 1)


def mixes_keys(x):
    counts = collections.Counter(np.int32(x).tolist())
    return x * counts["total"]


@pytest.mark.parametrize(
    "function, line, why",
    [
        (appends, 1, "changes `CALLS`"),
        (counts, 2, "changes `count`"),
        (reads_the_clock, 1, 'reads the clock.*translates\\("time.time"\\)'),
        (loads, 1, "files"),
        (compiled_code, 1, "zlib.crc32 has no translation.*translates"),
        (unknown_argument, 1, "percentile"),
        (seeds, 1, "changes global state"),
        (endless, None, "limit|never ends"),
        (recursive, 1, "limit"),
        (mixes_keys, 2, "can't mix strings and numbers"),
    ],
)
def test_refused_with_the_line_and_the_cause(function, line, why):
    where = rf"test_refusals.py:{function.__code__.co_firstlineno + line if line else ''}"
    with pytest.raises(tfrewrite.UnsupportedError, match=f"{where}.*({why})"):
        tfrewrite.fix(lambda x: tf.numpy_function(function, [x], tf.float32), "xla", inputs=normal(3))
    assert not CALLS and not count


def test_a_refused_callback_is_not_called_to_check_another_fix(tmp_path):
    def logged(x):
        (tmp_path / "log").write_text("called")
        return x

    def function(x):
        return tf.numpy_function(np.sinh, [tf.numpy_function(logged, [x], tf.float32)], tf.float32)

    report = tfrewrite.check(function, "xla", inputs=normal(3))
    assert not report.ok and not list(tmp_path.iterdir())

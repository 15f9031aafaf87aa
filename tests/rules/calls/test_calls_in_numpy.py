"""The translations that are written in NumPy, against their libraries. `numpy_calls` says what the letters are."""

import re

import pytest
from call_lines import compare
from numpy_calls import COMPOSED

from tfrewrite.engine.registry import installed

IMPORTS = """
from scipy import fft, fftpack, integrate, interpolate, linalg, ndimage, signal, spatial, special, stats
from sklearn import metrics, preprocessing
from sklearn.utils import class_weight
"""


@pytest.mark.parametrize("group", COMPOSED)
def test_values_under_xla(group):
    compare(COMPOSED[group], open_rows=group != "signal", imports=IMPORTS)


NESTED = [
    "tf.py_function(metrics.roc_auc_score, [u > 0, v], tf.float64)",
    "tf.py_function(lambda x, k: (x * 2, k.numpy().max()), [a, i], [tf.float32, tf.int32])",
    "tf.numpy_function(np.median, [a], tf.float32)",
]
TRANSPORT = ["ot.wasserstein_1d(u, v[:5]), ot.wasserstein_1d(a[0], b[0], p[0] / p[0].sum(), p[1] / p[1].sum(), p=2)"]


def test_callbacks_in_a_callback():
    compare(NESTED, open_rows=True, imports=IMPORTS)


def test_transport():
    pytest.importorskip("ot")
    compare(TRANSPORT, open_rows=False, imports="import ot")


MISSING = ["pd.isna(np.sqrt(a)), pd.notna(np.sqrt(a)), pd.isnull(np.log(u)), pd.notnull(i)"]


def test_missing_values():
    compare(MISSING, open_rows=True, imports="import pandas as pd")


def test_each_is_called_here():
    called = set(re.findall(r"\.(\w+)\(", " ".join(sum(COMPOSED.values(), NESTED + TRANSPORT + MISSING))))
    assert {call.rpartition(".")[2] for d in installed() if getattr(d, "numpy", False) for call in d.calls} <= called

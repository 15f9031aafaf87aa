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


def test_each_is_called_here():
    called = set(re.findall(r"\.(\w+)\(", " ".join(sum(COMPOSED.values(), []))))
    assert {call.rpartition(".")[2] for d in installed() if getattr(d, "numpy", False) for call in d.calls} <= called

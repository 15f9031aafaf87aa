"""The translations of NumPy against NumPy: values, shapes and dtypes."""

import re

import numpy as np
import pytest
import tensorflow as tf
from call_lines import arguments, callback, compare, expected
from numpy_calls import CALLS

from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Translation
from tfrewrite.extend.arrays import lift

pytestmark = pytest.mark.skipif(np.__version__ < "2.1", reason="the translations follow NumPy 2")


@pytest.mark.parametrize("group", CALLS)
def test_values_under_xla_with_open_rows(group):
    compare(CALLS[group], open_rows=True)


@pytest.mark.parametrize("group", CALLS)
def test_dtypes(group):
    body, given = callback(CALLS[group]), arguments(0)
    found = []
    tf.function(lambda *x: found.extend(lift(body, *x)), autograph=False)(*given)
    assert [x.dtype.name for x in found] == [x.dtype.name for x in expected(body, given)]


def test_every_translation_is_called_here():
    names = {call for d in installed() if isinstance(d, Translation) and not d.numpy for call in d.calls}
    names = {name for name in names if re.fullmatch(r"numpy(\.linalg|\.fft)?\.\w+", name)}
    called = {"numpy" + name for lines in CALLS.values() for name in re.findall(r"np(\.[\w.]+)", " ".join(lines))}
    of_files, removed = {"numpy.load", "numpy.frombuffer", "numpy.fromfile"}, {"numpy.trapz", "numpy.in1d"}
    assert len(names) > 200 and names - called == of_files | removed

"""Each op that TFLite's converter takes is right in the interpreter: as it is, or else after tfrewrite, with no check.

What is neither is in `_LIMITS`, and in docs/targets.md. The sweep takes every form of each op in float32 and int32,
and one form in the other dtypes. With TFREWRITE_FULL_SWEEP=1 it takes every form in each.
"""

import os
import re

import builtin_sweep as sweep
import builtin_table as table
import numpy as np
import pytest
import tensorflow as tf
from helpers import convert
from interpreter_worker import Worker

_FULL = os.environ.get("TFREWRITE_FULL_SWEEP") == "1"
_MAIN_DTYPES = ("float32", "int32")
_CASES_IN_A_MODEL = 40
_USES_LOG = "Log|Xlogy|log and exp"
_USES_ROOTS = "Sqrt|Rsqrt|roots|over a root|root of a square"

# Patterns for the op, the dtype and the kind of values; and, where it is narrower, for the text of the difference.
_LIMITS = [
    (".*", "float.*", "empty", "XNNPack|too big|overflowed|is float32\\(0, "),
    ("Unpack|stack of an unstack", ".*", "empty", ""),
    (f"{_USES_LOG}|{_USES_ROOTS}|Exp|Sin|Cos|FakeQuant.*|hard swish", "float32", "far|limits|infinite", ""),
    ("Rsqrt|roots|over a root", "float32", ".*", "nan for -?3.4"),
    ("Sigmoid|silu", "float32", "far|limits", "wrong: nan for"),  # With AVX-512.
    ("Softmax|softmax of columns|log of softmax|argmax of softmax", "float32", "infinite", ""),
    ("TruncateDiv", "float32", "far|limits", ""),  # x / c becomes x * (1 / c), as it does in a tf.function.
    ("cast through .*|ComplexAbs", "float32", "infinite", ""),
    ("resize_bilinear.*|softmax by hand|reduce_m(ax|in).*|Conv.*|depthwise.*", "float32", "infinite", ""),
    ("FakeQuant of 4 bits", "float32", "ordinary", "has 1 wrong: 0.0 for 1.0 at \\(0.49999997\\)"),
    ("negated comparison|select of the larger", "float32", "NaN", ""),
    ("Pow", "int32", ".*", "wrong: -2147483648 for"),
    ("OneHot of the values", "int64", "limits", ""),
    ("StridedSlice by int64", ".*", ".*", ""),
    ("one-hot of rows, then tensordot", "int32", ".*", "out of bounds"),
]
_XLA_LIMITS = [
    ("Softmax", "float32", "infinite", "nan for 0.0"),  # With AVX-512, the CPU's own kernel gives zeros beside +inf.
    ("Maximum|Minimum|Bucketize", "float.*", "NaN", ""),
    ("LeftShift", "int.*", ".*", "wrong: 0 for -"),  # By the width or more, which TensorFlow leaves undefined.
    ("reduce_prod.*", "float16", ".*", "for nan"),  # A partial product overflows.
]


@pytest.fixture(scope="module")
def worker():
    worker = Worker()
    yield worker
    worker.close()


def _beyond(limits, differences):
    def is_listed(found):
        names = found.case.op, found.case.dtype, found.kind
        return any(all(map(re.fullmatch, limit, names)) and re.search(limit[3], found.text) for limit in limits)

    return [found for found in differences if not is_listed(found)]


def _models(cases, fixed=False):
    groups = (cases[i : i + _CASES_IN_A_MODEL] for i in range(0, len(cases), _CASES_IN_A_MODEL))
    return {case: model for group in groups for case, model in sweep.models(group, fixed=fixed).items()}


def _wrong(models, worker):
    return _beyond(_LIMITS, [d for case, model in models.items() for d in sweep.in_interpreter(case, model, worker)])


def _sweeps():
    narrowed = {"high ranks": ("float32",), "simplified": _MAIN_DTYPES, "fusions": _MAIN_DTYPES}
    for family in table.FAMILIES:
        for dtype in table.DTYPES:
            if _FULL or dtype in narrowed.get(family, table.DTYPES):
                yield family, dtype


@pytest.mark.parametrize(("family", "dtype"), _sweeps())
def test_builtins_are_right_or_mended(family, dtype, worker):
    cases = table.cases(family, dtype)
    if not _FULL and dtype not in _MAIN_DTYPES:
        cases = [case for case in cases if case.form == "dynamic"]
    models = _models([case for case in cases if case.expected])
    assert models or dtype not in _MAIN_DTYPES
    faulty = list(dict.fromkeys(difference.case for difference in _wrong(models, worker)))
    mended = _models(faulty, fixed=True)
    assert not [(case.op, case.form) for case in faulty if case not in mended]
    assert not (left := _wrong(mended, worker)), "\n".join(map(str, left))


@pytest.mark.parametrize("dtype", table.DTYPES if _FULL else _MAIN_DTYPES)
@pytest.mark.parametrize("family", ["unary", "binary", "casts", "reductions"])
def test_xla_is_right_or_mended(family, dtype):
    cases = [case for case in table.cases(family, dtype) if case.form == "static" and case.expected]
    faulty = list(dict.fromkeys(difference.case for difference in _beyond(_XLA_LIMITS, sweep.under_xla(cases))))
    assert not (left := _beyond(_XLA_LIMITS, sweep.under_xla(faulty, fixed=True))), "\n".join(map(str, left))


def test_sweep_survives_a_kernel_that_ends_the_process(worker):
    spec, sample = tf.TensorSpec([2], tf.uint8), [np.ones(2, "uint8")] * 2
    assert worker.run(convert(tf.equal, spec, spec), [sample]) == ["ends the process"]
    joined = convert(lambda x, y: tf.concat([x, y], 0), spec, spec)
    np.testing.assert_array_equal(worker.run(joined, [sample]), [[[1, 1, 1, 1]]])

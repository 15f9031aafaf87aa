"""Equivalence of the translations: XLA.

Each library call is wrapped in `tf.numpy_function`, fixed, and run under XLA. Its float32 arguments are the first of a
few general sets that the library accepts, so this shows each call's default options only; the tests cover the others.
A cell holds the largest error of the result, and in brackets that of the library, both against the library in float64.
"""

from benchmarks import _calls


def measure(pattern: str) -> str:
    return _calls.call_tables("xla", pattern)

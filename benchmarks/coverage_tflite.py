"""Coverage: TFLite.

Judged in the same way, by the converter with builtin ops only and by the interpreter. Cases of gradients are left out.
"""

from benchmarks import _coverage


def measure(pattern: str) -> str:
    return _coverage.tables("tflite", ("ops", "tflite_reports"), pattern)

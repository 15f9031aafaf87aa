"""Coverage: XLA.

The cases in `benchmarks/cases/` are model-written, after public bug reports, and were in view while the rules were
written. Each is compiled without and with `fix`, run on its example and on inputs that `fix` never saw, and compared
with TensorFlow's own kernels to 2e-4 (2e-2 in float16). *Refused* means that `fix` raised its error and said why;
*fails*, that it crashed or that the target rejected its result; *wrong*, that the result ran and disagreed.
"""

from benchmarks import _coverage


def measure(pattern: str) -> str:
    return _coverage.tables("xla", ("ops", "xla_reports", "callbacks"), pattern)

"""Equivalence of the rules: XLA and TPU.

Each rule's own samples are fixed, compiled by XLA and run on the CPU. A cell holds the largest error of the result, and
in brackets that of the original, both against the original computed in float64. An op with no float64 kernel stays in
float32 there, so its own error shows as 0. ULP are units in the last place of the value, or of the tensor's median size
where that is larger; the relative error has no such floor, so it is large beside a zero crossing. For float64 they
are those of float32.
"""

from benchmarks import _equivalence


def measure(pattern: str) -> str:
    return _equivalence.rule_tables(("xla", "tpu"), pattern)

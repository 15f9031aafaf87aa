"""Timing on a machine that others use too."""

import time
from collections.abc import Callable


def least_times(*calls: Callable[[], object], seconds: float = 0.3, rounds: int = 3) -> list[float]:
    """The least time of each call. They take turns, for `rounds` at least, after one call each to warm up."""
    for call in calls:
        call()
    least = [float("inf")] * len(calls)
    deadline = time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < deadline:
        rounds -= 1
        for i, call in enumerate(calls):
            start = time.perf_counter()
            call()
            least[i] = min(least[i], time.perf_counter() - start)
    return least


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"

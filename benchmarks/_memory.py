"""The memory of this process, as Linux reports it."""

import re
from collections.abc import Callable
from pathlib import Path

_STATUS = Path("/proc/self/status")


def is_known() -> bool:
    return _STATUS.exists()


def size_and_peak(run: Callable[[], object]) -> tuple[float, float]:
    """In megabytes: the size before the call, and the largest during it."""
    Path("/proc/self/clear_refs").write_text("5")  # Sets the peak back to the present size.
    size = _megabytes("VmRSS")
    run()
    return size, _megabytes("VmHWM")


def rise(run: Callable[[], object]) -> str:
    """How far the call raises the size at most."""
    if not is_known():
        run()
        return "not measured"
    size, peak = size_and_peak(run)
    return f"{peak - size:.0f} MB"


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", _STATUS.read_text())
    return int(kilobytes) / 1024

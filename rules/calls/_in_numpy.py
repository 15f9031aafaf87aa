"""For translations that are written in NumPy, and so are translated like the body of a callback.

They import SciPy and scikit-learn inside their bodies, which only a callback that uses those reaches.
"""

from collections.abc import Callable
from typing import Any

import tfrewrite
from tfrewrite.extend.arrays import raises


def in_numpy(*calls: str) -> Callable[[Callable[..., Any]], Any]:
    return tfrewrite.translates(*calls, numpy=True)


def require(condition: Any, what: str) -> None:
    """`what` completes "it covers only"."""
    raises(not condition, tfrewrite.Decline, f"it covers only {what}")

"""Guards Python's and NumPy's global generators, which running the user's code could change.

All threads draw from them, and a draw doesn't say who made it. So they are seeded only where a check needs that, and
are not put back where that would make another thread repeat its draws.
"""

from __future__ import annotations

import contextlib
import pickle
import random
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tfrewrite.engine.runtime import generators as own_generators
from tfrewrite.overlap import shared


@dataclass
class Generators:
    """What has happened to them since they were last left alone."""

    #: The threads that have run the user's code.
    threads: set[int] = field(default_factory=set)
    seeded: bool = False
    used_by_others: bool = False

    def seed(self) -> None:
        """Before a check that runs the user's callbacks or iterators, so that it repeats."""
        if not self.seeded:
            self.seeded = True
            random.seed(0)
            np.random.seed(0)

    @contextlib.contextmanager
    def not_ours(self) -> Iterator[None]:
        """Around work that draws nothing, so that a change can only come from another thread."""
        if self.seeded or self.used_by_others or threading.active_count() == 1:
            yield
            return
        before = _fingerprint()
        yield
        self.used_by_others = len(self.threads) == 1 and _fingerprint() != before


@contextlib.contextmanager
def random_state_kept() -> Iterator[Generators]:
    with _saved() as generators, own_generators.restored():
        generators.threads.add(threading.get_ident())
        yield generators


@shared
def _saved() -> Iterator[Generators]:
    python_state, numpy_state, generators = random.getstate(), np.random.get_state(legacy=False), Generators()
    try:
        yield generators
    finally:
        if generators.seeded or not generators.used_by_others:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _fingerprint() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))

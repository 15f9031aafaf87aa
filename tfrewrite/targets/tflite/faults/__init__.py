"""Ops that convert, and then crash or go wrong in TFLite for some values. One module a family."""

from tfrewrite.targets.known_faults import OF_COMPILERS, KnownFaults
from tfrewrite.targets.tflite.faults import (
    dtypes,
    elementwise,
    images,
    indexing,
    linalg,
    loops,
    ranks,
    signals,
    simplifications,
    transposes,
)
from tfrewrite.targets.tflite.faults._surroundings import keeping_variables

__all__ = ["keeping_variables", "known_fault"]
_FAMILIES = (dtypes, elementwise, images, indexing, linalg, loops, ranks, signals, simplifications, transposes)
known_fault = KnownFaults("it converts, but in TFLite it", OF_COMPILERS, *(family.FAULTS for family in _FAMILIES))

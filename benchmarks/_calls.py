"""Measures each translation on the first few sets of arguments that its library call accepts."""

import functools
import itertools
import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from benchmarks import _isolation, _runtimes
from benchmarks._equivalence import Row, tables
from benchmarks._errors import errors
from benchmarks._workloads import integers, normal, positive_definite, uniform
from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Translation

_ATTEMPTS = 3
_A, _B, _C = (uniform(0.1, 0.9, 3, 8, 6)[i] for i in range(3))
_U, _V, _SQUARE = uniform(0.1, 0.9, 2, 48)[0], uniform(0.1, 0.9, 2, 48)[1], positive_definite(1, 6)[0]
_LABELS, _GUESSES, _INDICES = integers(2, 48), integers(2, 48, seed=1), integers(6, 5)
_MATRICES = [(_A,), (_A + 1,), (_A, _B), (_A, _B, _C), (_SQUARE,), (_SQUARE, _B.T), (_A, 1), (_A, 0.5), (_A, 0, 1)]
_VECTORS = [(_U,), (_U, _V), (np.sort(_U), _V), (_U, np.sort(_V), _U), (_U, _INDICES), (_U, (6, 8)), (_A, (2, 8, 6))]
_WHOLE = [(_INDICES,), (_INDICES, _INDICES + 1), (_LABELS, _GUESSES), (_INDICES, (2, 3))]
#: By the start of the call's name. Arrays come first, and become tensors.
_ARGUMENTS: dict[str, list[tuple[Any, ...]]] = {
    "numpy.searchsorted": [(np.sort(_U), _V)],
    "numpy.linalg.svd": [(_SQUARE,)],  # A tall matrix leaves some of the vectors arbitrary.
    "math.fsum": [(_U,)],
    "math": [(_U[0, ...],), ((_U + 1)[0, ...],), (_U[0, ...], _V[0, ...])],
    "sklearn": [(_LABELS, _V), (_LABELS, _GUESSES), (_U, _V), (_A, _B), (np.sort(_U), _V), (_A,)],
    "scipy.ndimage": [(normal(12, 12), *rest) for rest in [(), (3,), (1.5,), (_V[:3],), (_A[:3, :3],), (_A[:2, :2],)]],
    "scipy.stats": [(_U,), (_U, _V)],
    "scipy.spatial": [(_U, _V), (_A, _B), (_A,)],
    "": [*_MATRICES, *_VECTORS, *_WHOLE],
}


def call_tables(target: str, pattern: str) -> str:
    def cases() -> list[tuple[str, Callable[[], Row | str]]]:
        names = [each.calls[0] for each in installed() if isinstance(each, Translation)]
        return [(name, functools.partial(_measured, name, target)) for name in names if re.search(pattern, name)]

    return tables(dict(_isolation.results(cases)), "calls", target)


def _measured(name: str, target: str) -> Row | str:
    """Or why it was not."""
    if re.search(r"random|empty", name):
        return "Not measured, because the result is random or arbitrary"
    if name.startswith(("cv2.", "PIL.", "os.")):
        return "Not measured, because they are for datasets, on the host"
    why = "Not measured, because none of these arguments fits"
    for call, arguments, narrow in itertools.islice(_accepted(name), _ATTEMPTS):
        arrays = [x for x in arguments if isinstance(x, np.ndarray)]
        specs = _runtimes.specs_of(arrays)
        try:
            fixed = tfrewrite.fix(_wrapped(call, arguments[len(arrays) :], narrow), target, inputs=arrays, verify=False)
            got = _runtimes.runner(target, fixed, specs, arrays)(*arrays)
        except tfrewrite.Error:
            why = "Refused for this target with these arguments"
            continue
        exact = _results(call, [x.astype("d") if getattr(x, "dtype", None) == "float32" else x for x in arguments])
        if name.endswith((".eigh", ".svd")):  # The sign of each vector is arbitrary.
            got, narrow, exact = ([*map(np.abs, results)] for results in (got, narrow, exact))
        return Row(name, target, errors(got, exact), errors(narrow, exact))
    return why


def _accepted(name: str) -> Iterator[tuple[Callable[..., Any], tuple[Any, ...], list[np.ndarray]]]:
    for arguments in next(sets for start, sets in _ARGUMENTS.items() if name.startswith(start)):
        try:
            call = pkgutil.resolve_name(name)
            results = _results(call, arguments)
        except Exception:
            continue
        if results and all(y.size and y.dtype.kind in "biufc" and np.isfinite(y).all() for y in results):
            yield call, arguments, results


def _results(call: Callable[..., Any], arguments: Sequence[Any]) -> list[np.ndarray]:
    result = call(*(x.copy() if isinstance(x, np.ndarray) else x for x in arguments))
    return [np.asarray(y) for y in (result if isinstance(result, tuple | list) else [result]) if y is not None]


def _wrapped(call: Callable[..., Any], constants: Sequence[Any], results: list[np.ndarray]) -> Callable[..., Any]:
    """The call as a user would have it in a model."""
    count = len(results)

    def callback(*arrays: np.ndarray) -> Any:
        result = call(*arrays, *constants)
        if isinstance(result, (tuple, list)):
            return [np.asarray(result[i]) for i in range(count)]
        return np.asarray(result)

    return lambda *tensors: tf.numpy_function(callback, tensors, [y.dtype for y in results])

"""Optimal transport on a line, from POT."""

from typing import Any

import numpy as np

from tfrewrite_rules.calls._in_numpy import in_numpy, require


def _steps(values: Any, weights: Any) -> tuple[Any, Any]:
    """The values in order, and the weight up to each."""
    values = np.asarray(values)
    require(values.ndim == 1, "vectors")
    weights = np.full(len(values), 1 / len(values), values.dtype) if weights is None else np.asarray(weights)
    require(np.all(weights >= 0), "weights that are not negative")
    order = np.argsort(values, kind="stable")
    return values[order], np.cumsum(weights[order])


@in_numpy("ot.wasserstein_1d")
def wasserstein_1d(u_values: Any, v_values: Any, u_weights: Any = None, v_weights: Any = None, p: Any = 1) -> Any:
    """The integral of the distance between the two quantile functions, to the power `p`."""
    assert p >= 1
    sides = [_steps(u_values, u_weights), _steps(v_values, v_weights)]
    levels = np.sort(np.concatenate([reached for _, reached in sides]))
    u, v = [values[np.minimum(np.searchsorted(reached, levels), len(values) - 1)] for values, reached in sides]
    return np.sum(np.diff(np.pad(levels, (1, 0))) * np.abs(u - v) ** p)

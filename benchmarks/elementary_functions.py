"""Elementary functions over their range.

The largest relative error against SciPy in float64, at 4,000 points from 1e-30 to where the function leaves float32.
tfrewrite's form and the usual formula by hand both run in the TFLite interpreter. For `lgamma` and `digamma`, which
cross zero, the error is absolute where the value is below 1.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from scipy import special

import tfrewrite
from benchmarks import _isolation, _runtimes
from benchmarks._errors import number
from benchmarks._page import DOCS, table

M = tf.math
_PLOT = DOCS / "error_over_range.png"
_POINTS = 4000
_FLOAT = np.finfo("float32")
_LINES = {"by hand": "tab:red", "TensorFlow's kernel": "silver", "tfrewrite": "tab:blue"}


class Function(NamedTuple):
    op: Callable[..., Any]
    exact: Callable[..., Any]
    high: float
    formula: str = ""
    by_hand: Callable[..., Any] | None = None
    low: float = 1e-30
    floor: float = 0.0


_FUNCTIONS = {
    "cosh": Function(M.cosh, np.cosh, 89.4, "(exp(x) + exp(-x)) / 2", lambda x: (tf.exp(x) + tf.exp(-x)) / 2),
    "sinh": Function(M.sinh, np.sinh, 89.4, "(exp(x) - exp(-x)) / 2", lambda x: (tf.exp(x) - tf.exp(-x)) / 2),
    "asinh": Function(M.asinh, np.arcsinh, 3e38, "log(x + sqrt(x² + 1))", lambda x: M.log(x + tf.sqrt(x * x + 1))),
    "acosh": Function(M.acosh, np.arccosh, 3e38, "log(x + sqrt(x² - 1))", lambda x: M.log(x + tf.sqrt(x * x - 1)), 1),
    "atanh": Function(M.atanh, np.arctanh, 1, "log((1 + x) / (1 - x)) / 2", lambda x: M.log((1 + x) / (1 - x)) / 2),
    "expm1": Function(M.expm1, np.expm1, 88.7, "exp(x) - 1", lambda x: tf.exp(x) - 1),
    "log1p": Function(M.log1p, np.log1p, 3e38, "log(1 + x)", lambda x: M.log(1 + x)),
    "softplus": Function(
        M.softplus, lambda x: np.logaddexp(0, x), 3e38, "log(1 + exp(x))", lambda x: M.log(1 + tf.exp(x))
    ),
    "erf": Function(
        M.erf, special.erf, 10, "tanh(1.1284 x + 0.1009 x³)", lambda x: tf.tanh(1.128379 * x + 0.100911 * x * x * x)
    ),
    "erfc": Function(M.erfc, special.erfc, 9),
    "erfinv": Function(M.erfinv, special.erfinv, 1),
    "asin": Function(M.asin, np.arcsin, 1),
    "atan": Function(M.atan, np.arctan, 3e38),
    "lgamma": Function(M.lgamma, special.gammaln, 4e36, floor=1),
    "digamma": Function(M.digamma, special.digamma, 3e38, floor=1),
    "bessel_i0": Function(M.bessel_i0, special.i0, 91.8),
}


def measure(pattern: str) -> str:
    cases = [(name, functools.partial(_curves, each)) for name, each in _FUNCTIONS.items() if re.search(pattern, name)]
    results = dict(_isolation.results(lambda: cases))
    curves = {name: result for name, result in results.items() if not isinstance(result, _isolation.Failure)}
    rows = []
    for name, (_, lines) in curves.items():
        worst = {label: number(error.max()) for label, error in lines.items()}
        formula = _FUNCTIONS[name].formula and f"`{_FUNCTIONS[name].formula}`"
        rows.append([name, *(worst.get(label, "") for label in reversed(_LINES)), formula])
    if not pattern:
        _plot(curves)
    text = table(["function", *reversed(_LINES), "formula by hand"], rows)
    picture = f"![The relative error of each function over its range]({_PLOT.name})"
    return "\n\n".join([text, picture, _isolation.failures(results)])


def _curves(function: Function) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    # Half of the points are spread over all sizes, and half over the ordinary ones and the end of the range.
    spans = [(function.low, function.high), (max(function.low, 0.01), min(function.high, 100))]
    x = np.unique(np.concatenate([np.geomspace(*span, _POINTS // 2) for span in spans]).astype("float32"))
    exact = function.exact(x.astype("float64"))
    usable = (np.abs(exact) >= _FLOAT.tiny) & (np.abs(exact) <= _FLOAT.max)
    x, exact = x[usable], exact[usable]
    specs = _runtimes.specs_of([x])
    fixed = tfrewrite.fix(lambda x: function.op(x), "tflite", inputs=x, verify=False)
    forms = zip(_LINES, ("tflite", None, "tflite"), (function.by_hand, function.op, fixed))
    results = {label: _runtimes.runner(target, form, specs, [x])(x)[0] for label, target, form in forms if form}
    scale = np.maximum(np.abs(exact), function.floor)
    return x, {
        label: np.nan_to_num(np.abs(y - exact) / scale, nan=np.inf, posinf=np.inf) for label, y in results.items()
    }


def _plot(curves: dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 8), layout="constrained")
    panels = figure.subplots(-(-len(curves) // 4), 4, sharey=True).ravel()
    for panel, (name, (x, lines)) in zip(panels, curves.items()):
        starts = np.arange(0, len(x), 20)
        for label, error in lines.items():
            largest = np.clip(np.maximum.reduceat(error, starts), 1e-9, 1)
            panel.loglog(np.maximum.reduceat(x, starts).astype("d"), largest, _LINES[label], label=label, linewidth=1)
        panel.axhline(1e-5, color="black", linestyle=":", linewidth=0.6)
        panel.set_title(name)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(_LINES))
    figure.supylabel("largest relative error near x, cut off at 1")
    figure.savefig(_PLOT, dpi=80)

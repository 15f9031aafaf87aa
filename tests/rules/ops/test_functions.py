"""Elementary and special functions in the real runtimes, against SciPy in double precision."""

import numpy as np
import op_cases
import pytest
import tensorflow as tf
from helpers import interpret, normal, under_xla, with_gradient
from scipy import special

import tfrewrite

M, S = tf.math, tf.math.special
LIMIT = 1e-5
_SIZES = np.concatenate(
    [np.logspace(-30, 38.5, 700), np.linspace(0.01, 12, 1200), np.linspace(12, 95, 333), 1 - np.logspace(-7, -1, 50)]
)
POSITIVE = np.concatenate([_SIZES, 1 + np.logspace(-7, -1, 50), [1, 2, 3]]).astype("float32")
REAL = np.concatenate([POSITIVE, -POSITIVE, np.zeros(1, "float32")])
UNIT = REAL[np.abs(REAL) < 1]
EDGES = np.array([0, 1, -1, 2, -2, 0.5, -1.5, np.inf, -np.inf, np.nan], "float32")


def grid(*axes):
    return [axis.ravel().astype("float32") for axis in np.meshgrid(*axes)]


def hankel(order, part):
    """SciPy's j0 and y0 reduce a large angle inexactly, so beyond 1e7 the asymptote is the reference."""

    def function(x):
        size = np.abs(x)
        far = np.sqrt(2 / np.pi / size) * np.exp(1j * size) * np.exp(-1j * np.pi * (order / 2 + 0.25))
        return (
            part(np.where(size > 1e7, far, special.jv(order, size) + 1j * special.yv(order, size)))
            * np.sign(x) ** order
        )

    return function


def amplitude(x):
    return np.where(np.abs(x) > 0.8, np.abs(x) ** -0.5, 0)


def between(low, high):
    return lambda x: 0.1 * ((low < x) & (x < high))


def far_tail(reference):
    """Below 1e-28 the value is exp(-64) or less, and one unit in the last place of that exponent is 7.6e-6 of it."""
    return lambda *x: np.where(reference(*x) < 1e-28, reference(*x), 0)


def wide_polygamma(n, x):
    """SciPy's own sums each term below zero; this reflects nothing either, so it is for small |x| there."""
    return special.polygamma(n.astype(int), x)


_SHAPES = [1e-20, 1e-6, 1e-3, 0.1, 0.5, 0.99, 1, 2.5, 3, 7, 19, 21, 60, 1e3, 1e5]
_A, _SPREAD = grid(_SHAPES, np.linspace(-6, 6, 49))
GAMMA = [
    np.concatenate(pair) for pair in zip((_A, np.abs(_A + _SPREAD * np.sqrt(_A))), grid(_SHAPES, POSITIVE[:700:5]))
]
BETA = grid(*[[0.05, 0.5, 1, 2.5, 8, 30, 200]] * 2, [1e-30, 1e-6, *np.linspace(0, 1, 41), 0.999, 0.99999])

# The op, its reference, its inputs, and where it crosses zero, the size against which the error is absolute.
ELEMENTARY = {
    "cosh": (tf.cosh, np.cosh, [REAL]),
    "sinh": (tf.sinh, np.sinh, [REAL]),
    "asinh": (tf.asinh, np.arcsinh, [REAL]),
    "acosh": (tf.acosh, np.arccosh, [POSITIVE[POSITIVE >= 1]]),
    "atanh": (tf.atanh, np.arctanh, [UNIT]),
    "tan": (tf.tan, np.tan, [REAL]),
    "atan": (tf.atan, np.arctan, [REAL]),
    "asin": (tf.asin, np.arcsin, [UNIT]),
    "acos": (tf.acos, np.arccos, [UNIT]),
    "expm1": (M.expm1, np.expm1, [REAL]),
    "log1p": (M.log1p, np.log1p, [REAL[REAL > -1]]),
    "xlog1py": (M.xlog1py, special.xlog1py, grid([0, -2.5], UNIT)),
    "softplus": (M.softplus, lambda x: np.logaddexp(0, x), [REAL]),
    "erf": (M.erf, special.erf, [REAL]),
    "erfc": (M.erfc, special.erfc, [REAL]),
    "erfinv": (M.erfinv, special.erfinv, [UNIT]),
}
GAMMAS = {
    "lgamma": (M.lgamma, special.gammaln, [REAL], lambda x: (-20 < x) & (x < -2)),
    "digamma": (M.digamma, special.psi, [REAL[(REAL > 0) | (REAL % 1 != 0)]], lambda x: (x < 0) + between(1, 2)(x)),
    "zeta": (M.zeta, special.zeta, grid([1.0001, 1.1, 2, 3.5, 9, 30, 1e3], POSITIVE[:1000:3])),
    "zeta below zero": (M.zeta, special.zeta, grid([2, 3, 6], [-0.3, -1.9, -7.25, -40.1, 0.5])),
    "trigamma": (lambda x: M.polygamma(1.0, x), lambda x: special.polygamma(1, x), [POSITIVE]),
    "polygamma": (M.polygamma, wide_polygamma, grid([0, 1, 2, 5, 12], [-3.3, -0.4, 0.01, 0.7, 3, 20, 400])),
    "igamma": (M.igamma, special.gammainc, GAMMA, far_tail(special.gammainc)),
    "igammac": (M.igammac, special.gammaincc, GAMMA, far_tail(special.gammaincc)),
    "betainc": (M.betainc, special.betainc, BETA),
}
MODIFIED_BESSELS = {
    name: (getattr(S, f"bessel_{name}"), reference, [REAL])
    for name, reference in {"i0": special.i0, "i1": special.i1, "i0e": special.i0e, "i1e": special.i1e}.items()
}
NOT_IN_XLA = {
    **{n: (getattr(S, f"bessel_{n}"), getattr(special, n), [POSITIVE]) for n in ("k0", "k1", "k0e", "k1e")},
    "j0": (S.bessel_j0, hankel(0, np.real), [REAL[:-1]], amplitude),
    "j1": (S.bessel_j1, hankel(1, np.real), [REAL[:-1]], amplitude),
    "y0": (S.bessel_y0, hankel(0, np.imag), [POSITIVE], amplitude),
    "y1": (S.bessel_y1, lambda x: np.where(x == 0, special.y1(x), hankel(1, np.imag)(x)), [POSITIVE], amplitude),
    "dawsn": (S.dawsn, special.dawsn, [REAL]),
    "expint": (S.expint, special.expi, [POSITIVE], between(0.3, 0.45)),
    "fresnel_sin": (S.fresnel_sin, lambda x: special.fresnel(x)[0], [REAL]),
    "fresnel_cos": (S.fresnel_cos, lambda x: special.fresnel(x)[1], [REAL]),
    "spence": (S.spence, special.spence, [POSITIVE]),
    "ndtri": (M.ndtri, special.ndtri, [POSITIVE[POSITIVE < 1]]),
}


def worst_error(got, reference, inputs, scale=lambda *x: 0):
    inputs = [x.astype("float64") for x in inputs]
    with np.errstate(all="ignore"):
        want = reference(*inputs)
        errors = np.abs(got - want) / (np.abs(want) + scale(*inputs) + 1e-32)
        errors = np.where(got == want.astype(got.dtype), 0, np.nan_to_num(errors, nan=np.inf))
    worst = errors.argmax()
    return errors[worst], f"{errors[worst]:.2g} at {[x[worst] for x in inputs]}: {got[worst]}, not {want[worst]}"


def check_range(functions, target, *, dtype="float32", limit=LIMIT):
    """Each function gets the edges after its range. There it must give what TensorFlow's kernel or SciPy gives."""
    cases, edges = {}, {}
    for name, (function, _, inputs, *_) in functions.items():
        edges[name] = (function, *[x.astype(dtype) for x in grid(*[EDGES] * len(inputs))])
        cases[name] = (function, *[np.concatenate([x.astype(dtype), e]) for x, e in zip(inputs, edges[name][1:])])
    at_edges, faults = op_cases.as_written(edges), []
    for name, (got,) in op_cases.fixed(cases, target, open_axes=1).items():
        _, reference, inputs, *scale = functions[name]
        error, where = worst_error(got[: inputs[0].size], reference, inputs, *scale)
        print(name, where)
        if error > limit:
            faults.append(f"{name}: {where}")
        got, (want,) = got[inputs[0].size :], at_edges[name]
        with np.errstate(all="ignore"):
            limits = ~np.isfinite(got) & np.isclose(got, reference(*edges[name][1:]), equal_nan=True)
        for i in np.flatnonzero(~np.isclose(got, want, 1e-5, 1e-6, equal_nan=True) & ~limits):
            faults.append(f"{name}{[float(x[i]) for x in edges[name][1:]]}: {got[i]}, not {want[i]}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "functions", [ELEMENTARY, GAMMAS, {**MODIFIED_BESSELS, **NOT_IN_XLA}], ids=["elementary", "gamma", "others"]
)
def test_functions_hold_over_the_whole_range_in_tflite(functions):
    check_range(functions, "tflite")


def test_functions_hold_over_the_whole_range_under_xla():
    check_range(NOT_IN_XLA, "xla")


def test_functions_keep_the_digits_of_float64_under_xla():
    moderate = {
        name: (function, reference, [x[np.abs(x) < 3e4]], *scale)
        for name, (function, reference, (x,), *scale) in NOT_IN_XLA.items()
    }
    check_range(moderate, "xla", dtype="float64", limit=1e-10)


def test_gradients_are_those_of_the_originals():
    x = np.array([0.05, 0.9, 2, 2.1, 5, 8], "float32")
    cases = {name: (with_gradient(function), x) for name, (function, *_) in NOT_IN_XLA.items() if name != "ndtri"}
    expected = op_cases.as_written(cases)
    mended = tfrewrite.fix(lambda x: [f(x) for f, *_ in list(NOT_IN_XLA.values())[:-1]], "xla", inputs=x, verify=False)

    def gradients(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            losses = [tf.sin(y) for y in mended(x)]
        return [tape.gradient(loss, x) for loss in losses]

    for name, got in zip(cases, under_xla(gradients, x), strict=True):
        np.testing.assert_allclose(got, expected[name][1], rtol=2e-4, atol=1e-5, err_msg=name)


def test_half_precision_is_computed_in_float32():
    x = np.array([0.01, 1.5, 7], "float16")
    op_cases.assert_unchanged({"j0": (S.bessel_j0, x), "k1": (S.bessel_k1, x)}, "xla", tolerance=2e-3)


def test_the_erf_of_a_gelu_is_left_to_fuse():
    report = tfrewrite.check(lambda x: 0.5 * x * (1 + M.erf(x * 0.70710678)), "tflite", inputs=normal(2, 4))
    assert not report.findings


def test_a_nan_guard_does_not_spoil_int8_quantisation():
    x = 40 * normal(1, 256)
    mended = tfrewrite.fix(lambda x: M.erf(x), "tflite", inputs=x, verify=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([mended.get_concrete_function(tf.constant(x))])
    converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], lambda: [[x]]
    far = np.abs(x) > 3
    np.testing.assert_allclose(interpret(converter.convert(), x)[0][far], special.erf(x)[far], atol=0.02)

"""Makes a callback of lines of calls, and compares it, fixed, with Python's own run."""

import linecache
import warnings

import numpy as np
import tensorflow as tf

import tfrewrite


def changed(function, array, *arguments):
    array = array.copy()
    function(array, *arguments)
    return array


def callback(lines, imports=""):
    """With source that the translator can find, as a notebook's has."""
    source = "def body(a, b, n, u, v, p, i, j, s):\n    return flat((\n" + "".join(f"{x},\n" for x in lines) + "))\n"
    name = f"<cell {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    scope = dict(globals())
    exec(imports, scope)
    exec(compile(source, name, "exec"), scope)
    return scope["body"]


def flat(results):
    found = []
    for result in results:
        found += flat(result) if isinstance(result, (tuple, list)) else [np.asarray(result)]
    return found


def arguments(seed, rows=6):
    rng = np.random.default_rng(seed)
    a, b, n = rng.normal(size=(3, rows, 5)).round(1).astype("float32")
    n[1, 1], n[2, 4], n[0, 0] = np.nan, np.inf, 0
    u, v = rng.normal(size=(2, 2 * rows)).astype("float32")
    i, j = rng.integers(0, 5, (2, 2 * rows))
    s = rng.normal(size=(4, 4))
    return [a, b, n, u, v, np.abs(a) + np.float32(0.5), i, j, s @ s.T + np.eye(4)]


def expected(body, given):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return body(*(x.copy() for x in given))


def compare(lines, open_rows, imports=""):
    body, given = callback(lines, imports), arguments(0)
    dtypes = [x.dtype for x in expected(body, given)]
    specs = [tf.TensorSpec([None if open_rows and len(x) > 4 else len(x), *x.shape[1:]], x.dtype) for x in given]
    original = tf.function(lambda *given: tf.numpy_function(body, given, dtypes), specs, autograph=False)
    fixed = tfrewrite.fix(original, "xla", verify=False, training=False)
    compiled = tf.function(lambda *given: fixed(*given), jit_compile=True, autograph=False)
    for seed in range(4):
        given = arguments(seed, 7 if open_rows and seed == 3 else 6)
        results = (fixed if seed == 3 else compiled)(*given)
        for k, (got, want) in enumerate(zip(results, expected(body, given), strict=True)):
            assert got.shape == want.shape, f"result {k}"
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, err_msg=f"result {k} of seed {seed}")

"""Python's and NumPy's own rules, on the paths that an example doesn't take."""

import collections
import copy
import linecache
import math
import re
import warnings

import numpy as np
import pytest
import python_probes
import tensorflow as tf

import tfrewrite
from tfrewrite.engine.rule import collected_notes
from tfrewrite.extend.arrays import lift


class Bag:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __contains__(self, item):
        return item in self.items


class Flag:
    def __init__(self, on):
        self.on = on

    def __bool__(self):
        return bool(self.on)


SCOPE = {"np": np, "math": math, "copy": copy, "collections": collections, "warnings": warnings}
SCOPE |= {"Bag": Bag, "Flag": Flag, "EMPTY": Bag(()), "__name__": __name__}


def _sample(x, u, k, big):
    x = np.float32(x)
    matrix = np.stack([np.float32(u), np.float32(k) % 7], 1)
    return {"x": x, "y": np.float32(u) / 4, "m": matrix, "u": np.uint8(u), "k": np.int32(k), "big": np.int64(big)}


SAMPLES = [
    _sample([1.5, -2.5, 3.25], [200, 3, 90], [1, 2, 3], [1, 2, 3]),
    _sample([-1.5, 0.5, -3], [10, 255, 10], [-17, 2**31 - 1, 5], [2**63 - 1, 2**62, 2**62]),
    _sample([0, 0, 0], [0, 0, 0], [0, 0, 0], [2**32, 0, 0]),
    _sample([np.nan, 2, np.nan], [64, 65, 129], [1000, -(2**31), 9], [-(2**63), -1, 5]),
    _sample([np.inf, -1, 4], [101, 7, 51], [2**31 - 1, 4, 4], [2**40 + 3, 7, 7]),
    _sample([2.5], [77], [8], [4]),
    _sample(np.linspace(-2, 0.9, 20), np.arange(20) * 13 + 2, np.arange(20) + 3, np.arange(20)),
]


def _probes():
    for group in ("NUMBERS", "TRUTH", "EXCEPTIONS", "CONTAINERS", "ARRAYS"):
        for title, body in re.findall(r"^(\S.*)\n((?: .*\n)+)", getattr(python_probes, group), re.MULTILINE):
            name, _, flag = title.partition(" | ")
            yield pytest.param(name, flag, body, id=name.replace(" ", "_"))


def _compiled(name, body):
    used = [argument for argument in SAMPLES[0] if re.search(rf"\b{argument}\b", body)]
    text, file, scope = f"def probe({', '.join(used)}):\n{body}", f"<{name}>", dict(SCOPE)
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), scope)
    return scope["probe"], used


def _in_python(function, args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = function(*(x.copy() for x in args))
        except (ArithmeticError, ValueError, NameError):
            return None
    return [float(x) for x in (result if isinstance(result, tuple) else [result])]


@pytest.mark.skipif(np.__version__ < "2.2", reason="the translations follow the newest NumPy")
@pytest.mark.parametrize("name, flag, body", _probes())
def test_agrees_with_python_or_says_so(name, flag, body):
    function, used = _compiled(name, body)
    samples = [[sample[argument] for argument in used] for sample in SAMPLES[: 5 if flag == "static" else None]]
    expected = [_in_python(function, args) for args in samples]
    dtypes = [tf.float64] * len(next(filter(None, expected)))
    specs = [tf.TensorSpec(x.shape if flag == "static" else (None, *x.shape[1:]), x.dtype) for x in samples[0]]
    traced = tf.function(lambda *args: lift(function, *args, dtypes=dtypes), autograph=False)
    if flag == "refused":
        with pytest.raises(tfrewrite.Decline):
            traced.get_concrete_function(*specs)
        return
    with collected_notes() as notes:
        concrete = traced.get_concrete_function(*specs)
    notes = [note for note in notes if not re.search("the graph can't raise|is dropped|Python state", note)]
    if flag.startswith("note="):
        assert len(notes) == 1 and flag[5:] in notes[0]
    else:
        assert not notes
    for args, want in zip(samples, expected):
        got = [float(x) for x in concrete(*map(tf.constant, args))]
        if "64 bits" in flag and np.isnan(got).all():
            continue
        if "64 bits" in flag or not notes:
            np.testing.assert_allclose(got, np.nan if want is None else want, rtol=1e-6, err_msg=str(args))


def _merges(u, x):
    counts, total, best = collections.defaultdict(float), 0, 1000
    for v, w in zip(u, x):
        if w > 0:
            counts["positive"] += w
            best = v
        else:
            counts["other"] += 1
        total = total * 1000003 + int(v)
    return np.float32(sum(counts.values()) / len(counts) + (best + 100) + total % 256 + round(float(x[0]), 2))


@pytest.mark.parametrize("target", ["xla", "tflite"])
def test_runs_on_the_target(target):
    specs = [tf.TensorSpec([None], tf.uint8), tf.TensorSpec([None])]
    function = tf.function(lambda *args: tf.numpy_function(_merges, args, tf.float32), specs)
    samples = [(SAMPLES[i]["u"], SAMPLES[i]["x"]) for i in (0, 2, 6)]
    if target == "tflite":
        interpreter = tf.lite.Interpreter(model_content=bytes(tfrewrite.to_tflite(function, samples[0])))
        run = lambda u, x: _interpreted(interpreter, u, x)
    else:
        run = tf.function(tfrewrite.fix(function, target, inputs=samples[0], verify=False), jit_compile=True)
    for args in samples:
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(run(*args), _merges(*args), rtol=1e-5)


def _interpreted(interpreter, *args):
    places = {detail["dtype"]: detail["index"] for detail in interpreter.get_input_details()}
    for x in args:
        interpreter.resize_tensor_input(places[x.dtype.type], x.shape)
    interpreter.allocate_tensors()
    for x in args:
        interpreter.set_tensor(places[x.dtype.type], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_a_result_that_cannot_be_nan_is_noted():
    function = tf.function(lambda x: tf.numpy_function(lambda x: np.int64(int(x.sum())), [x], tf.int64))
    fixed = tfrewrite.fix(function, "xla", inputs=SAMPLES[0]["x"], verify=False)
    assert "not floats are meaningless" in " ".join(tfrewrite.explain(fixed).notes)

"""Runs many image cases in one compiled or converted function, with the rules applied whether needed or not."""

import contextlib
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from helpers import convert, interpret

import tfrewrite
from tfrewrite import _tf, targets
from tfrewrite.engine.reading import trace
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.rule import Rule
from tfrewrite.engine.site import Site


class Case(NamedTuple):
    function: object
    inputs: tuple
    #: The axes of the first input that are open in TFLite.
    open: tuple = ()


def case(function, *inputs, open=()):
    return Case(function, inputs, open)


def gradient(function, sources=1):
    """As a tape in the user's own function leaves it. Uneven weights show a gradient that lands in the wrong place."""

    def gradients(*inputs):
        y = tf.nest.flatten(function(*inputs))[0]
        weights = tf.reshape(tf.cast(tf.range(tf.size(y)) * 7 % 11 + 1, y.dtype), tf.shape(y))
        return [tf.convert_to_tensor(g) for g in tf.gradients(y, inputs[:sources], weights)]

    return gradients


class _Rewriting(Replay):
    def __init__(self, modules, target):
        super().__init__()
        self.rules = [rule for module in modules for rule in vars(module).values() if isinstance(rule, Rule)]
        self.target, self.fired = targets.resolve(target).capabilities, False

    def plain(self, node, inputs):
        for rule in self.rules:
            with contextlib.suppress(tfrewrite.Decline):
                if node.type in rule.ops:
                    outputs = Site.of(node).rewritten(rule, [_folded(x) for x in inputs], self.target)
                    self.fired = True
                    return outputs
        return super().plain(node, inputs)


def _folded(tensor):
    known = _tf.fold_constant(tensor) if (tensor.shape.num_elements() or 99) <= 64 else None
    return tensor if known is None else tf.constant(known)


def rewritten(function, modules, target):
    def new(*inputs):
        rewriting = _Rewriting(modules, target)
        outputs = rewriting.run(trace(function, [tf.TensorSpec(x.shape, x.dtype) for x in inputs]), inputs)
        assert rewriting.fired, "no rule fired"
        return outputs

    return new


def _together(functions, cases):
    def together(*inputs):
        rest = iter(inputs)
        return [tf.nest.flatten(f(*(next(rest) for _ in c.inputs))) for f, c in zip(functions, cases)]

    return together


def check(modules, target, cases, *, backward=0, tolerance=2e-5):
    """With `backward`, the gradients for that many inputs must agree too."""
    functions = [[c.function for c in cases], [rewritten(c.function, modules, target) for c in cases]]
    if backward:
        both = lambda f: lambda *x: (f(*x), gradient(f, backward)(*x))
        functions = [[both(f) for f in group] for group in functions]
    old, new = (_together(group, cases) for group in functions)
    inputs = [x for c in cases for x in c.inputs]
    specs = [
        tf.TensorSpec([None if not i and axis in c.open else n for axis, n in enumerate(x.shape)], x.dtype)
        for c in cases
        for i, x in enumerate(c.inputs)
    ]
    wanted = tf.function(old, autograph=False)(*map(tf.constant, inputs))
    if target == "tflite":
        results = interpret(convert(lambda *x: tf.nest.flatten(new(*x)), *specs), *inputs)
    else:
        results = tf.nest.flatten(tf.function(new, specs, autograph=False, jit_compile=True)(*inputs))
    for number, outputs in enumerate(tf.nest.pack_sequence_as(wanted, results)):
        for got, want in zip(outputs, wanted[number]):
            got, want = np.asarray(got), want.numpy()
            assert (got.shape, got.dtype) == (want.shape, want.dtype), f"case {number}"
            slack = tolerance * np.abs(want[np.isfinite(want)]).max(initial=0) if want.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, want, rtol=0, atol=slack, err_msg=f"case {number}")

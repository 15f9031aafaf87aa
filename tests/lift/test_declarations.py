"""What `translates` declares of a library's call: views, writes in place, and a form for padded arrays."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, normal, under_xla

import tfrewrite
from tfrewrite.extend.arrays import Padded

X = normal(4, 3)


def last_rows(a):
    return a[1:]


def halve(a):
    a /= 2


def cubed(a):
    return a**3


RULES = [
    tfrewrite.translates(f"{__name__}.last_rows", view="strided")(lambda a: a[1:]),
    tfrewrite.translates(f"{__name__}.halve", in_place=True)(lambda a: a / 2),
    tfrewrite.translates(f"{__name__}.cubed", padded=Padded.elementwise)(lambda a: a * a * a),
]


def writes_through_a_view(x):
    x = x.copy()
    last_rows(x)[0] = 7
    return x


def changes_its_argument(x):
    x = x.copy()
    halve(x[1])
    return x


def pads(x):
    return cubed(x[x[:, 0] > 0][:, x[0] > 0]).sum()


def fixed(body, **options):
    return tfrewrite.fix(lambda x: tf.numpy_function(body, [x], tf.float32), "xla", inputs=X, verify=False, **options)


@pytest.mark.parametrize("body", [writes_through_a_view, changes_its_argument, pads])
def test_a_declaration_is_followed(body, monkeypatch):
    # With no source to fall back on, only the translations can serve.
    monkeypatch.setattr("tfrewrite.lift.effects.is_opaque", lambda function: function in (last_rows, halve, cubed))
    function = fixed(body, rules=RULES)
    for x in (X, -X):
        assert_close(under_xla(function, x), body(x))


def test_what_is_declared_holds_for_a_translation_that_replaces_it():
    def body(x):
        x = x.copy()
        np.flipud(x)[0] = 7
        return x

    own = tfrewrite.translates("numpy.flipud")(lambda m: m[::-1])
    assert_close(under_xla(fixed(body, rules=[own], disable="numpy_flipud"), X), body(X))


@pytest.mark.parametrize("change", [lambda a: np.subtract.at(a, [0], 1), lambda a: a.partition(1)])
def test_a_write_to_a_constant_is_never_dropped(change):
    def body(x):
        weights = np.float32([3, 2, 1])
        change(weights)
        return x * weights

    with pytest.raises(tfrewrite.UnsupportedError, match="has no translation"):
        fixed(body)


def test_an_unknown_view_is_an_error():
    with pytest.raises(tfrewrite.Error, match="`view` must be"):
        tfrewrite.translates("numpy.flip", view="flipped")

"""The decorator `compatible`."""

import gc
import warnings
import weakref

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, interpret, normal, op_types

import tfrewrite

X = normal(2, 3)
SIGNATURE = [tf.TensorSpec([None, 3])]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def cosh(x):
    return tf.cosh(x)


def text_length(x):
    return tf.strings.length(tf.strings.as_string(x))


COSH_LINE = f"test_authoring.py:{cosh.__code__.co_firstlineno + 1}"


def test_the_first_call_warns_with_the_line_and_still_runs():
    function = tfrewrite.compatible(tf.function(cosh, SIGNATURE))
    with pytest.raises(RuntimeError, match="first call"):
        function.get_compatibility_log()
    with pytest.warns(UserWarning, match=f"{COSH_LINE}: op 'Cosh'") as caught:
        assert_close(function(x=X.tolist()), np.cosh(X))
    assert [warning.filename for warning in caught if warning.category is UserWarning] == [__file__]
    assert_close(function(X[:1]), np.cosh(X[:1]))
    (line,) = function.get_compatibility_log()
    assert line.startswith(f"COMPATIBILITY WARNING: {COSH_LINE}")
    assert function.__name__ == "cosh" and "Cosh" in op_types(function.get_concrete_function())


def test_each_target_judges_for_itself():
    function = tfrewrite.compatible(target="xla")(cosh)
    function(X)
    assert function.get_compatibility_log() == []
    with pytest.warns(UserWarning, match="can't run on tpu(?s:.*)COMPATIBILITY ERROR.*AsString"):
        tfrewrite.compatible(target="tpu")(text_length)(X)


@pytest.mark.parametrize("fix", [False, True])
def test_it_raises_if_asked_to_and_keeps_the_log(fix):
    calls = tf.Variable(0)

    @tfrewrite.compatible(target="xla", raise_exception=True, fix=fix)
    def function(x):
        calls.assign_add(1)
        return text_length(x)

    for _ in range(2):
        with pytest.raises(tfrewrite.UnsupportedError, match="AsString") as raised:
            function(X)
    assert not raised.value.report.ok and calls.numpy() == 0
    assert any("AsString" in line for line in function.get_compatibility_log())


@pytest.mark.parametrize(
    "options",
    [
        {"converter_target_spec": tf.lite.TargetSpec({tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS})},
        {"converter_allow_custom_ops": True},
    ],
)
def test_ops_that_the_converter_is_told_to_allow_pass(options):
    function = tfrewrite.compatible(raise_exception=True, **options)(tf.function(cosh, SIGNATURE))
    assert_close(function(X), np.cosh(X))
    assert function.get_compatibility_log() == []


def test_a_target_spec_with_the_gpu_back_end_finds_what_only_the_delegate_lacks():
    @tfrewrite.compatible(converter_target_spec=tf.lite.TargetSpec(experimental_supported_backends=["GPU"]))
    @tf.function(input_signature=SIGNATURE)
    def function(x):
        return tf.slice(x, [1, 1], [1, 1])

    with pytest.warns(UserWarning, match="can't run on tflite-gpu(?s:.*)op 'Slice'"):
        function(X)


@pytest.mark.parametrize("signature", [SIGNATURE, None])
def test_with_fix_the_function_runs_fixed_and_converts(signature):
    function = tfrewrite.compatible(fix=True)(tf.function(cosh, signature))
    assert_close(function(X), np.cosh(X))
    concrete = function.get_concrete_function(SIGNATURE[0])
    assert_close(interpret(tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert(), -X), np.cosh(X))
    assert function.get_compatibility_log()[0].startswith(f"FIXED: {COSH_LINE}")


@pytest.mark.parametrize("wrap", [tf.function, lambda method: method], ids=["tf.function", "plain"])
def test_a_method_is_fixed_for_each_instance(wrap):
    class Model(tf.Module):
        def __init__(self, scale):
            self.scale, self.weight = scale, None

        @tfrewrite.compatible(target="tpu", fix=True, raise_exception=True)
        @wrap
        def double(self, image, *, shift):
            if self.weight is None:
                self.weight = tf.Variable(self.scale)
            return tf.image.resize(image + shift, [2, 2], "nearest") * self.weight

    first, second, image = Model(2.0), Model(3.0), tf.ones([1, 1, 1, 1])
    bound = first.double
    assert_close(second.double(image, shift=image), np.full([1, 2, 2, 1], 6))
    assert_close(bound(image, shift=-2 * image), np.full([1, 2, 2, 1], -2))
    assert "ResizeNearestNeighbor" in first.double.get_compatibility_log()[0] in Model.double.get_compatibility_log()
    gone = weakref.ref(second)
    del second
    gc.collect()
    assert gone() is None


def test_a_first_call_inside_a_trace_is_checked_and_keeps_autograph():
    @tfrewrite.compatible
    def inner(x):
        if x[0, 0] > 0:
            x = cosh(x)
        return x

    with pytest.warns(UserWarning, match=COSH_LINE):
        assert_close(tf.function(lambda x: inner(x) + 1)(tf.abs(X)), np.cosh(X) + 1)


def test_the_call_of_a_layer_keeps_its_training_argument(lib):
    class Layer(lib.layers.Layer):
        @tfrewrite.compatible(target="xla", raise_exception=True)
        def call(self, x, training=False):
            return x * 2 if training else x

    model = lib.Sequential([lib.Input([3]), Layer()])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_close([model(X), model(X, training=True)], [X, 2 * X])
    assert model.layers[0].call.get_compatibility_log() == []


def test_a_function_that_can_not_be_traced_warns_and_runs():
    function = tfrewrite.compatible(lambda x: len(x.numpy().tobytes()))
    with pytest.warns(UserWarning, match=r"test_authoring.py:\d+: op 'EagerPyFunc': it runs only eagerly"):
        assert function(tf.constant(X)) == 24


@pytest.mark.parametrize(
    ("decorate", "message"),
    [
        (lambda: tfrewrite.compatible(target="gpu"), "Unknown target"),
        (lambda: tfrewrite.compatible("xla"), "given as target="),
        (lambda: tfrewrite.compatible(target="xla", converter_target_spec=tf.lite.TargetSpec()), "not both"),
    ],
)
def test_bad_arguments_fail_at_once(decorate, message):
    with pytest.raises(tfrewrite.Error, match=message):
        decorate()

"""What the TFLite target blames, and what it says."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close, convert, in_tflite, interpret, normal

import tfrewrite


def reasons(function, *inputs, target="tflite"):
    return [(finding.op, finding.reason) for finding in tfrewrite.check(function, target, inputs=inputs).findings]


def test_of_several_ops_of_one_name_only_the_one_at_fault_is_blamed():
    def function(x):
        low = tf.function(lambda v: tf.pad(v, [[1, 1]] * len(v.shape)))
        high = tf.function(lambda v: tf.pad(v, [[1, 1]] * len(v.shape)))
        return low(x), tf.cond(x[0] > 0, lambda: high(tf.reshape(x, [1] * 5 + [3])), lambda: tf.zeros([3] * 5 + [5]))

    assert reasons(function, normal(3)) == [("Pad", "TFLite has no builtin for it at rank 6")]


def test_the_reason_names_the_dtype():
    assert reasons(lambda x: -x, np.int16([1, 2])) == [("Neg", "TFLite has no builtin for it on int16")]


def test_a_list_an_assignment_and_a_missing_builtin_hide_nothing():
    calls = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([], tf.string)])
    def function(x, text):
        calls.assign_add(1.0)
        return tf.map_fn(tf.sin, x), tf.strings.regex_replace(text, "a", "b")

    findings = {finding.op: finding for finding in tfrewrite.check(function, "tflite").findings}
    assert findings["TensorListReserve"].status == "fixable"
    assert "on string" in findings["StaticRegexReplace"].reason
    assert "AssignAddVariableOp" not in findings
    assert calls.numpy() == 0


def test_inputs_and_outputs_keep_their_order_used_or_not():
    def function(*xs):
        return [xs[3], xs[3], tf.constant(2.0), tf.cosh(xs[11]), *(x * 2 for x in xs[:10:-1] + xs[1:10])]

    xs = [normal(size + 1) for size in range(12)]
    assert_close(in_tflite(tfrewrite.fix(function, "tflite", inputs=tuple(xs)), *xs), function(*xs))


def test_unknown_channels_come_from_the_kernel():
    spec, kernel = tf.TensorSpec([None] * 4), normal(2, 2, 3, 2)
    function = tf.function(lambda x: tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME"), input_signature=[spec])
    fixed = tfrewrite.fix(function, "tflite", inputs=(normal(1, 4, 4, 3),))
    assert "unknown number of channels" in tfrewrite.explain(fixed).findings[0].reason
    assert_close(interpret(convert(fixed, spec), normal(2, 5, 3, 3)), function(normal(2, 5, 3, 3)), atol=1e-5)


def test_a_comparison_that_would_abort_the_interpreter_is_mended_first():
    a, b = np.uint8([[1, 200], [3, 4]]), np.uint8([3, 200])
    (got,) = in_tflite(tfrewrite.fix(lambda a, b: tf.equal(a, b), "tflite", inputs=(a, b)), a, b)
    np.testing.assert_array_equal(got, a == b)


@pytest.mark.parametrize("in_a_branch", [False, True])
def test_select_ops_are_allowed_by_a_spec_and_reported_as_unverified(in_a_branch):
    def function(x):
        return tf.cond(x[0] > 0, lambda: tf.cosh(x), lambda: x) if in_a_branch else tf.cosh(x)

    spec = tf.lite.TargetSpec([tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS])
    report = tfrewrite.check(function, spec, inputs=(normal(3),))
    assert not report.findings
    assert any("unverified in the TFLite interpreter" in note for note in report.notes)


@pytest.mark.parametrize(
    "spec",
    [tf.lite.TargetSpec([tf.lite.OpsSet.TFLITE_BUILTINS_INT8]), tf.lite.TargetSpec(supported_types=[tf.float16])],
    ids=["int8", "float16"],
)
def test_a_quantising_spec_is_checked_in_float(spec):
    x, kernel = normal(4, 8), normal(8, 8, seed=1)
    options = {"optimizations": [tf.lite.Optimize.DEFAULT], "representative_dataset": lambda: [[x]]}
    if spec.supported_types:
        del options["representative_dataset"]
    report = tfrewrite.explain(tfrewrite.to_tflite(lambda x: tf.asinh(x @ kernel), (x,), spec, **options))
    assert report.findings[0].max_error < 1e-5 < report.quantization_error


def test_asinh_is_calibrated_on_data_that_holds_a_zero():
    x = np.linspace(-1, 1, 65, dtype="float32")
    options = {"optimizations": [tf.lite.Optimize.DEFAULT], "representative_dataset": lambda: [[x]]}
    assert_close(interpret(tfrewrite.to_tflite(tf.asinh, (x,), **options), x), np.arcsinh(x), atol=0.05)


def test_a_constant_stays_on_the_left_of_a_transposed_operand():
    weights = tf.Variable(normal(4, 2))

    def function(x):
        turned = [tf.transpose(x * k) for k in range(1, 8)]
        return (
            weights - turned[0],
            tf.math.reciprocal(turned[1]),
            1 - tf.tanh(turned[2]),
            1 + -turned[3],
            turned[4] * 0 - turned[5] * 0.5,
            3 - tf.transpose(tf.cast(x * 9, tf.int32)),
            1 - tf.einsum("ab,bc->ca", x, weights),
            1 - tf.matmul(normal(3, 4), x, transpose_b=True),
            tf.signal.irfft2d(tf.signal.rfft2d(x) * 0.5j),
        )

    fixed, x = tfrewrite.fix(function, "tflite", inputs=normal(2, 4), verify=False), normal(2, 4, seed=1)
    assert_close(in_tflite(fixed, x), function(x))

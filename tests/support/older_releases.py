"""Tests that fail on an edge case with an older release of a library. docs/targets.md tells users of them."""

from importlib import metadata

from packaging.version import Version

#: The library, the first release known to agree, the difference, and parts of the tests' ids.
_DIFFERENCES = [
    ("tensorflow", "2.20", "its Erfinv is 0 for tiny values, so the check fails", ["erfinv_via_polynomials"]),
    ("tensorflow", "2.20", "its Digamma is NaN at 0, so the check fails", ["digamma_via_asymptote"]),
    ("tensorflow", "2.20", "its XLA gives another CTC loss, so the check fails", ["ctc_loss_via_lattice"]),
    ("tensorflow", "2.20", "it has no gradient for a singular determinant", ["gradients_hold_for_a_singular_matrix"]),
    ("tensorflow", "2.20", "it gives no StableHLO", ["test_the_compiler_is_kept", "test_a_compiler_that_is_missing"]),
    ("keras", "3.16", "it can't read the files of a later Keras", ["test_stored_models_of_format_1"]),
    (
        "scipy",
        "1.17",
        "its gammainc(nan, 0) is a number",
        ["test_ufunc[gammainc", "test_scipy_special.py::test_ufuncs_under_xla", "whole_range_in_tflite[gamma]"],
    ),
    ("scipy", "1.17", "it widens float32 to float64", ["test_correlation_options", "test_moments[skew]"]),
    ("scikit-learn", "1.9", "it scores no samples without an error", ["test_every_average_and_zero_division"]),
    ("scikit-learn", "1.9", "its weighted median is declined", ["test_errors[median_absolute_error]"]),
    ("scikit-learn", "1.9", "it lacks `replace_undefined_by`", ["test_agreement[cohen_kappa_score-options6]"]),
]


def difference(test_id):
    for name, release, how, parts in _DIFFERENCES:
        if any(part in test_id for part in parts):
            for found in metadata.distributions(name=name):
                if Version(found.version) < Version(release):
                    return f"{name} {found.version}: {how}"
    return None

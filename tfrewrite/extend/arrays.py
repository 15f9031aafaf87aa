"""What the author of a `@tfrewrite.translates` function needs.

A translation is a plain TensorFlow function with the library call's own signature.

- Arrays arrive as tensors, constant ones too (`tf.get_static_value` reads those). So does a number that depends on
  the data or on an open dimension. Python's numbers, strings, None, dtypes, tuples and lists arrive as they are,
  with tensors for the arrays in them; `asarray` makes a tensor of any of these.
- For a method ("scipy.stats.gaussian_kde.evaluate") the object arrives first, as it is, unless the dotted name
  fixes it ("scipy.stats.norm.cdf").
- A call that doesn't fit the signature is declined, so leave out the arguments that you don't implement.
- It returns tensors in the library's dtypes, `Masked` arrays, Python values, tuples or named tuples of those, or an
  object of its own. That object's attributes, methods and operators take and return values as a translation does,
  and must not change it. If it has `__tf_tensor__`, NumPy calls accept it as an array. If it has
  `selected(test, other)`, that gives one object for both sides of an `if`, or None where there is none.
  If it has `as_array()`, that array serves for all that it lacks, but for its own `numpy_functions`, which map the
  names of those to its methods.
- Both sides of an `if` on data are computed, so it should give some value, not fail, on data that the library rejects.
"""

from tfrewrite.lift.arrays.bounds import capacity
from tfrewrite.lift.arrays.masked import Masked, Padded, asarray, elementwise
from tfrewrite.lift.callback import lift
from tfrewrite.lift.context import host, on_host, raises
from tfrewrite.lift.hosting import (
    assert_on_host,
    check_with,
    depends_on,
    example_values,
    inexact,
    is_certain,
    raises_on_host,
)
from tfrewrite.lift.ops import forward_callback, lift_callback

# The earlier names of these two.
insist, fails = assert_on_host, raises_on_host

__all__ = [
    "Masked",
    "Padded",
    "asarray",
    "assert_on_host",
    "capacity",
    "check_with",
    "depends_on",
    "elementwise",
    "example_values",
    "fails",
    "forward_callback",
    "host",
    "inexact",
    "insist",
    "is_certain",
    "lift",
    "lift_callback",
    "on_host",
    "raises",
    "raises_on_host",
]

"""Finds out how far rounding alone can move a program's results, by running the original with other rounding.

Every call and operator in a copy of the source is wrapped. The wrapper moves each result that could have been rounded
by a few units in its last place. Results that are exact on the inputs' grid are left alone, so ties and the edges of
`floor` are still compared, unless a rounded value decides them. The wrapper also records the events that documented
limits are about, such as a NaN on the way.
"""

import ast
import operator
from collections.abc import ValuesView

import numpy as np
import tensorflow as tf

NAN, SINGULAR, UNDEFINED, BIG_INTEGER, SQUEEZED, BEYOND_FLOAT32, HALF, KEY_ORDER, LARGEST_EXP = range(9)
TIED_WINDOW, WHOLE_QUOTIENT, INFINITE_SIGNAL, HALF_SUM_OVERFLOWS, BLACKENED = range(9, 14)

#: Exact where the result is on the grid, and otherwise dependent on precision, order and fused multiply-adds.
_ARITHMETIC = set(
    """Add Sub Mult MatMult Pow add subtract multiply square sum cumsum prod cumprod dot outer convolve bincount diff
    ptp astype cast float float32 float64 array full_like reduce_sum reduce_prod matmul einsum conv2d cross
    squared_difference multiply_no_nan unsorted_segment_sum unsorted_segment_prod tensor_scatter_nd_add leaky_relu
    median floormod""".split()
)
#: Rounded in proportion to the result.
_RELATIVE = set(
    """Div truediv divide_no_nan reciprocal reciprocal_no_nan sqrt rsqrt cbrt hypot exp expm1 log1p tanh sinh cosh asinh
    acosh atanh asin atan arctan atan2 arctan2 erf erfc erfinv sigmoid softplus softsign softmax silu pow norm
    l2_normalize reduce_euclidean_norm bessel_i0e bessel_i1e bessel_k0e dawsn local_response_normalization round_digits
    mean nanmean reduce_mean average tan""".split()
)
#: Rounded in proportion to the operands, so the error stays where the result passes through zero.
_ABSOLUTE = set(
    """sin cos acos log xlogy lgamma digamma igamma spence bessel_j0 elu selu gelu log_sigmoid log_softmax
    reduce_logsumexp cumulative_logsumexp std var reduce_std percentile interp linspace fft dct det slogdet inv solve
    triangular_solve cholesky eigvalsh resize avg_pool2d adjust_contrast adjust_saturation adjust_hue rgb_to_hsv
    per_image_standardization sparse_softmax_cross_entropy_with_logits""".split()
)
#: Either zero may come out of these.
_EITHER_ZERO = set(
    """max min maximum minimum fmax clip reduce_max reduce_min clip_by_value relu relu6 sum reduce_sum""".split()
)
#: TensorFlow doesn't say what these do with a NaN, and its own kernels differ.
_ORDERING = set(
    """maximum minimum reduce_max reduce_min argmax argmin sort argsort top_k searchsorted relu relu6 clip_by_value
    max_pool2d dilation2d unsorted_segment_max unsorted_segment_min histogram_fixed_width sign""".split()
)
#: These have no derivative where they give zero.
_ROOTS = {"sqrt", "pow", "reduce_std", "reduce_euclidean_norm", "per_image_standardization"}
_SUMS = {"reduce_sum", "reduce_mean", "reduce_std", "norm", "reduce_euclidean_norm"}
_LAST_PLACES = 4


class Rounding:
    """Way 0 changes nothing, ways 1 and 2 round away from zero and towards it, and the others round at random."""

    def __init__(self, way=0, float64_as_float32=False):
        self.events = set()
        self._way, self._single = way, float64_as_float32
        self._rng = np.random.default_rng(way)

    def call(self, name, function, /, *args, **kwargs):
        operands = [a for a in map(_numbers, (getattr(function, "__self__", None), *args)) if a is not None]
        result = function(*args, **kwargs)
        if name == "round" and len(args) > 1:
            # NumPy scales by a power of ten first, and that product is rounded.
            name, result = "round_digits", function(self.result("Div", args[0]), *args[1:])
        if name == "enumerate" and isinstance(args[0], ValuesView):
            self.events.add(KEY_ORDER)
        if name == "max_pool2d" and _has_tied_window(np.asarray(args[0]), args[1]):
            self.events.add(TIED_WINDOW)
        if name in ("Mod", "floormod") and tf.is_tensor(result) and _has_whole_quotient(*args[:2], result.dtype):
            self.events.add(WHOLE_QUOTIENT)
        if operands:
            self._watch_call(name, operands, result, tf.is_tensor(args[0]) if args else False)
        return self.result(name, result, operands)

    def remainder(self, dividend, divisor):
        return self.call("Mod", operator.mod, dividend, divisor)

    def result(self, name, value, operands=()):
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            self.events.add(BIG_INTEGER)
        array = _numbers(value)
        if array is not None and array.dtype == np.uint64 and (array >= 2**63).any():
            self.events.add(UNDEFINED)  # docs/callbacks.md: a sum of unsigned integers is an int64.
        if array is None or array.dtype.kind not in "fc":
            return value
        sizes = np.abs(array[np.isfinite(array)]).astype(np.float64)
        if np.isnan(array).any():
            self.events.add(NAN)
        if np.isinf(array).any() or (name in _ROOTS and not array.all()):
            self.events.add(SINGULAR)
        if array.dtype == np.float16:
            self.events.add(HALF)
        if ((sizes > np.finfo(np.float32).max) | ((sizes > 0) & (sizes < np.finfo(np.float32).tiny))).any():
            self.events.add(BEYOND_FLOAT32 if array.dtype == np.float64 else UNDEFINED)
        if name == "Mod" and array.dtype == np.float64:
            self.events.add(BEYOND_FLOAT32)  # A remainder lays bare the digits of its operands that float32 lacks.
        if name == "exp" and (sizes > np.exp(88.37)).any():
            self.events.add(LARGEST_EXP)
        if not self._way or not (name in _ARITHMETIC or name in _RELATIVE or name in _ABSOLUTE or name in _EITHER_ZERO):
            return value
        moved = self._moved(name, array, operands)
        if moved.tobytes() == array.tobytes():
            return value
        if tf.is_tensor(value):
            return tf.custom_gradient(lambda _: (tf.constant(moved), lambda gradient: gradient))(value)
        return moved if isinstance(value, np.ndarray) else type(value)(moved)

    def _moved(self, name, array, operands):
        precision = np.finfo(np.float32 if self._single and array.dtype == np.float64 else array.dtype)
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num(np.abs(array).astype(np.float64), posinf=0.0)
            if name in _ABSOLUTE:
                sizes += max([1.0, *(np.abs(a[np.isfinite(a)]).max(initial=0) for a in operands if name != "log")])
            elif name not in _RELATIVE:
                sizes *= (name in _ARITHMETIC) & ~_on_the_grid(array, precision)
            signs = {1: 1, 2: -1}.get(self._way) or self._rng.choice([-1, -0.5, 0.5, 1], array.shape)
            step = np.where(array.real < 0, -signs, signs) * sizes * _LAST_PLACES * float(precision.eps)
            moved = np.where(step == 0, array, array + step)
            if name in _EITHER_ZERO:
                moved = np.where((moved == 0) & (np.asarray(signs) < 0), -moved, moved)
            return np.array(moved, array.dtype)

    def _watch_call(self, name, operands, result, in_tensorflow):
        first, made = operands[0], _numbers(result)
        if name == "squeeze" and first.shape[:1] == (1,):
            self.events.add(SQUEEZED)
        if name in ("fft", "dct") and np.isinf(first).any():
            self.events.add(INFINITE_SIGNAL)
        if name in _SUMS and made is not None and made.dtype == np.float16:
            if np.isfinite(first).all() and not np.isfinite(made).all():
                self.events.add(HALF_SUM_OVERFLOWS)
        if name == "adjust_saturation" and ((first.max(-1) > 0) & ~made.any(-1)).any():
            self.events.add(BLACKENED)
        orders = name in _ORDERING if in_tensorflow else name == "sorted"
        if orders and any(np.isnan(operand).any() for operand in operands):
            self.events.add(UNDEFINED)
        is_cast = name in ("astype", "cast", "int64", "int32", "int16", "int8", "uint8")
        if is_cast and first.dtype.kind == "f" and made is not None and made.dtype.kind in "iu":
            limits = np.iinfo(made.dtype)
            if not ((first.astype(np.float64) > limits.min - 1) & (first.astype(np.float64) < limits.max + 1)).all():
                self.events.add(UNDEFINED)


class Wrapped:
    """A second copy of a program, whose rounding can be chosen. `namespace` holds its globals."""

    def __init__(self, source):
        self.namespace = {"_rounding": Rounding()}
        tree = ast.fix_missing_locations(_Wrap().visit(ast.parse(source)))
        exec(compile(tree, "<wrapped>", "exec"), self.namespace)

    def rounded_by(self, rounding):
        self.namespace["_rounding"] = rounding
        return self.namespace["function"]


class _Wrap(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        return ast.Call(_method("call"), [ast.Constant(name), node.func, *node.args], node.keywords)

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod):
            return ast.Call(_method("remainder"), [node.left, node.right], [])
        return ast.Call(_method("result"), [ast.Constant(type(node.op).__name__), node], [])

    def visit_AugAssign(self, node):
        """The update stays in place, for the sake of aliases. Its result is only watched."""
        self.generic_visit(node)
        node.value = ast.Call(_method("result"), [ast.Constant(type(node.op).__name__), node.value], [])
        if not isinstance(node.target, ast.Name):
            return node
        watch = ast.Call(_method("result"), [ast.Constant(""), ast.Name(node.target.id, ast.Load())], [])
        return [node, ast.Expr(watch)]


def _method(name):
    return ast.Attribute(ast.Name("_rounding", ast.Load()), name, ast.Load())


def _numbers(value):
    if isinstance(value, np.ndarray | np.number | float) or tf.is_tensor(value):
        array = np.asarray(value)
        return array if array.dtype.kind in "iufc" else None
    return None


def _has_tied_window(images, size):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(images, [(0, 0), (0, size - 1), (0, size - 1), (0, 0)], constant_values=np.nan), (size, size), (1, 2)
    )
    largest = np.fmax.reduce(windows, (-2, -1), keepdims=True)
    return bool(((windows == largest).sum((-2, -1)) > 1).any())


def _has_whole_quotient(dividend, divisor, dtype):
    if not dtype.is_floating:
        return False
    with np.errstate(all="ignore"):
        quotient = np.asarray(dividend, np.float64) / np.asarray(divisor, np.float64)
        near = _LAST_PLACES * np.finfo(dtype.as_numpy_dtype).eps * np.abs(quotient)
        return bool((np.abs(quotient - np.round(quotient)) < near).any())


def _on_the_grid(array, precision):
    """Whether a value has so few digits that sums of such values are exact, in any order."""
    digits = precision.nmant - 3
    scaled = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64) * 2.0 ** (digits * 2 // 5)
    return (scaled == np.round(scaled)) & (np.abs(scaled) < 2.0**digits)

"""What TFLite's GPU delegates ask of each op in a converted model.

The conditions are those that delegates on phones share, from LiteRT's `gpu_compatibility.cc`, and those under which
the WebGPU delegate of ai-edge-litert 2.4 refuses an op or gives wrong numbers. `opencl.py` has what is only noted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tfrewrite._tf.tflite_model import Op

DTYPES = ("float32", "int32", "bool")
MAX_RANK = 4
_CASTS = {("bool", "float32"), ("float32", "bool"), ("float32", "int32"), ("int32", "float32")}
_COMPARISONS = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL"
COMPARISONS = _COMPARISONS.split()
_ON_BOOLEANS = frozenset(
    f"{_COMPARISONS} CAST LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY RESHAPE SELECT SELECT_V2 "
    "TRANSPOSE".split()
)
_SIGN_BIT_ACTIVATION = 5
_WRONG = "the delegate takes it, but gives wrong numbers"

Condition = Callable[[Op], Iterator[str]]


def refusal(op: Op) -> str | None:
    """Why the op would not run, or not run rightly, in a delegate."""
    if op.name not in _CONDITIONS:
        return "the GPU delegate has no such op"
    return next(_for_every_op(op), None) or next(_CONDITIONS[op.name](op), None)


def _for_every_op(op: Op) -> Iterator[str]:
    computed = [tensor for tensor in (*op.inputs, *op.outputs) if not tensor.constant]
    for tensor in computed:
        if tensor.dtype not in DTYPES:
            yield f"the GPU delegate has no {tensor.dtype} tensors"
        if tensor.dtype == "bool" and op.name not in _ON_BOOLEANS:
            yield "the GPU delegate doesn't take it on booleans"
        if min(tensor.shape, default=1) < 0:
            yield "the GPU delegate needs static shapes"
        if not tensor.size:
            yield "the GPU delegate has no empty tensors"
        if tensor.rank > MAX_RANK and op.name != "RESHAPE":
            yield f"the GPU delegate has at most {MAX_RANK} axes, not {tensor.rank}"
    if all(tensor.constant for tensor in op.inputs):
        yield "the GPU delegate takes no op whose inputs are all constant"
    if getattr(op.options, "fusedActivationFunction", None) == _SIGN_BIT_ACTIVATION:
        yield "the GPU delegate doesn't have its activation"


def _no_conditions(op: Op) -> Iterator[str]:
    yield from ()


def _not_on_phones(op: Op) -> Iterator[str]:
    yield "GPU delegates on phones have no such op"


def _constant_parameters(op: Op) -> Iterator[str]:
    if not all(tensor.constant for tensor in op.inputs[1:]):
        yield "in the GPU delegate all its inputs but the first must be constants"


def _int32_parameters(op: Op) -> Iterator[str]:
    yield from _constant_parameters(op)
    if any(tensor.dtype != "int32" for tensor in op.inputs[1:]):
        yield "in the GPU delegate its axes and sizes must be int32"


def _ranks(op: Op, *allowed: int) -> Iterator[str]:
    if op.inputs[0].rank not in allowed:
        yield f"GPU delegates on phones take it at rank {' or '.join(map(str, allowed))}, not {op.inputs[0].rank}"


def _binary(op: Op) -> Iterator[str]:
    (a, b), result = op.inputs, op.outputs[0]
    short, long = sorted(op.inputs, key=lambda tensor: tensor.rank)
    one_image = long.rank == 4 and long.shape[0] == 1 and (short.rank == 3 or short.size == 1)
    if 1 < short.rank < long.rank and not one_image:
        yield f"GPU delegates on phones can't broadcast {list(a.shape)} with {list(b.shape)}"
    if a is b and op.name not in ("ADD", "MUL"):
        yield "the GPU delegate can't take one tensor as both inputs"
    if op.name in COMPARISONS and not (a.constant or b.constant or short.rank):
        yield "the GPU delegate can't compare scalars"
    for constant, other in ((a, b), (b, a)):
        if not constant.constant:
            continue
        if constant.dtype == "int32" and (constant.value.astype("float32").astype("int64") != constant.value).any():
            yield f"{_WRONG}: it rounds an integer constant to float32"
        if constant.size > 1:
            # It takes the first axis for the batch, which a constant has only at rank 4.
            same_batch = other.rank == result.rank and other.shape[0] == result.shape[0]
            without_batch = constant.dtype == "float32" and (constant.rank < result.rank or constant.shape[0] == 1)
            if not (same_batch and (constant.rank == 4 or without_batch)):
                yield f"{_WRONG} for a constant of shape {list(constant.shape)} beside {list(other.shape)}"


def _select(op: Op) -> Iterator[str]:
    (condition, *branches), result = op.inputs, op.outputs[0]
    for branch in branches:
        if branch.shape not in (result.shape, (), (1,)) or (branch.constant and branch.rank == 2):
            yield f"GPU delegates on phones can't select from {'a constant of ' * branch.constant}{list(branch.shape)}"
    if condition.shape != result.shape and (condition.constant or condition.rank not in (0, result.rank)):
        yield f"{_WRONG} for a condition of shape {list(condition.shape)} beside {list(result.shape)}"


def _cast(op: Op) -> Iterator[str]:
    dtypes = op.inputs[0].dtype, op.outputs[0].dtype
    if dtypes not in _CASTS:
        yield "GPU delegates on phones can't cast {} to {}".format(*dtypes)


def _slice(op: Op) -> Iterator[str]:
    yield from _ranks(op, 3, 4)
    yield from _int32_parameters(op)
    if op.name == "STRIDED_SLICE":
        if op.options.ellipsisMask or op.options.newAxisMask or op.options.shrinkAxisMask:
            yield "GPU delegates on phones can't add or drop an axis in a slice"
        if op.inputs[3].value.min() < 0:
            yield "the GPU delegate can't slice backwards"


def _pad(op: Op) -> Iterator[str]:
    yield from _ranks(op, 3, 4)
    yield from _int32_parameters(op)
    if op.name == "MIRROR_PAD" and op.options.mode:
        yield "the GPU delegate pads by REFLECT only"


def _gather(op: Op) -> Iterator[str]:
    indices = op.inputs[1]
    if indices.rank != 1 or indices.dtype != "int32" or op.options.batchDims:
        yield "the GPU delegate gathers by a vector of int32 only"


def _axes(op: Op) -> list[int]:
    return [int(axis) % max(op.inputs[0].rank, 1) for axis in op.inputs[1].value.ravel()]


def _cumsum(op: Op) -> Iterator[str]:
    yield from _int32_parameters(op)
    if op.inputs[0].dtype != "float32":
        yield "GPU delegates on phones take it on floats only"
    if op.options.exclusive or op.options.reverse or _axes(op) == [0]:
        yield f"{_WRONG} along the first axis, in reverse, and when exclusive"


def _reverse(op: Op) -> Iterator[str]:
    yield from _int32_parameters(op)
    if op.inputs[0].rank - 1 in _axes(op):
        yield f"{_WRONG} along the last axis"


def _softmax(op: Op) -> Iterator[str]:
    if op.options.beta != 1:
        yield "the GPU delegate takes it with a beta of 1 only"
    if op.inputs[0].rank < 2:
        yield f"{_WRONG} for a vector"


def _one_hot(op: Op) -> Iterator[str]:
    indices, depth, on, off = op.inputs
    yield from _constant_parameters(op)
    if indices.dtype != "int32" or on.dtype != "float32" or op.options.axis != -1:
        yield "the GPU delegate takes it from int32 to floats, on the last axis"
    if any(size != 1 for size in indices.shape[indices.rank > 3 : -1]):
        yield f"GPU delegates on phones can't take indices of shape {list(indices.shape)}"


def _add_n(op: Op) -> Iterator[str]:
    if len(op.inputs) != 2 or op.inputs[0] is op.inputs[1] or any(tensor.constant for tensor in op.inputs):
        yield "the GPU delegate takes it with two computed inputs only"


def _depthwise(op: Op) -> Iterator[str]:
    if op.options.depthMultiplier != 1 and op.inputs[0].shape[-1] != 1:
        yield "GPU delegates on phones take a depth multiplier only for one input channel"


def _fully_connected(op: Op) -> Iterator[str]:
    if op.inputs[0].constant or sum(not tensor.constant for tensor in op.inputs) > 2:
        yield "the GPU delegate takes it with a computed input and a constant bias only"


_CONDITIONS: dict[str, Condition] = {
    name: condition
    for condition, names in {
        _no_conditions: "ABS COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG PRELU RELU "
        "RELU6 RELU_N1_TO_1 RSQRT SIGN SIN SQRT SQUARE TANH AVERAGE_POOL_2D MAX_POOL_2D BATCH_MATMUL CONV_2D "
        "TRANSPOSE_CONV CONCATENATION PACK UNPACK SPLIT SPLIT_V DEPTH_TO_SPACE SPACE_TO_DEPTH",
        _constant_parameters: "RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        _int32_parameters: "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM TILE TRANSPOSE",
        _binary: "ADD ATAN2 DIV FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM MUL POW SQUARED_DIFFERENCE "
        f"SUB {_COMPARISONS}",
        _not_on_phones: "CEIL ROUND",
        _add_n: "ADD_N",
        _cast: "CAST",
        _cumsum: "CUMSUM",
        _depthwise: "DEPTHWISE_CONV_2D",
        _fully_connected: "FULLY_CONNECTED",
        _gather: "GATHER",
        _one_hot: "ONE_HOT",
        _pad: "PAD MIRROR_PAD",
        _reverse: "REVERSE_V2",
        _select: "SELECT SELECT_V2",
        _slice: "SLICE STRIDED_SLICE",
        _softmax: "SOFTMAX",
    }.items()
    for name in names.split()
}

"""Writes the table of TPU kernels. Run it in an environment that has the `tensorflow-tpu` wheel and no libtpu:

TPU_LOAD_LIBRARY=0 python -m tfrewrite.targets.tpu.table
"""

from __future__ import annotations

import contextlib
import json
import pathlib
import sys

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.targets.tpu.target import TABLE_FILE

_DEVICE = "XLA_TPU_JIT"


def table_text() -> str:
    """JSON with one op a line. Each kernel maps its type attributes to indices into `dtype_sets`."""
    # The kernels enter the registry at the first lowering. In the ordinary wheel that fails, and there are none.
    with contextlib.suppress(tf.errors.OpError, ValueError):
        compiled = tf.function(lambda x: -x, jit_compile=True, autograph=False)
        compiled.experimental_get_compiler_ir(tf.constant(1.0))(stage="hlo", platform_name="TPU")
    ops = {op: _tf.kernel_constraints(op, _DEVICE) for op in _tf.ops_with_kernels(_DEVICE)}
    if "Cosh" not in ops:
        sys.exit("This TensorFlow has no TPU kernels. Install tensorflow-tpu in an environment of its own.")
    dtype_sets = sorted({tuple(dtypes) for kernels in ops.values() for kernel in kernels for dtypes in kernel.values()})
    rows = []
    for op, kernels in ops.items():
        indexed = [{attr: dtype_sets.index(tuple(kernel[attr])) for attr in sorted(kernel)} for kernel in kernels]
        rows.append(f"{json.dumps(op)}: {json.dumps(sorted(indexed, key=str))}")
    sets, entries = ",\n".join(map(json.dumps, dtype_sets)), ",\n".join(rows)
    return f'{{"tensorflow-tpu": "{tf.__version__}",\n"dtype_sets": [\n{sets}\n],\n"ops": {{\n{entries}\n}}}}\n'


if __name__ == "__main__":
    pathlib.Path(__file__).with_name(TABLE_FILE).write_text(table_text(), "utf-8")

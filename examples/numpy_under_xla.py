"""A compiled function of unknown rank that calls NumPy."""

import importlib.metadata
import re
import sys

import numpy as np
import tensorflow as tf

import tfrewrite

# The tensorflow-tpu wheel has no XLA for the CPU. There, its TPU lowering judges, and the numbers come from the CPU.
TARGET = "tpu" if any(importlib.metadata.distributions(name="tensorflow-tpu")) else "xla"


@tf.function(jit_compile=True, input_signature=[tf.TensorSpec(None, tf.float32)])
def sinh(x):
    return tf.py_function(np.sinh, [x], tf.float32)


def main() -> None:
    try:
        sinh.experimental_get_compiler_ir(tf.ones(3))(platform_name="TPU" if TARGET == "tpu" else None)
        sys.exit("The original was expected to fail.")
    except ValueError as error:
        print("Before:", re.findall(r"No registered '\w+' OpKernel for \w+", str(error))[0])

    fixed = tfrewrite.fix(sinh, target=TARGET)
    print(tfrewrite.explain(fixed))

    for shape in [(), (5,), (2, 3), (2, 1, 3, 2)]:
        x = np.random.default_rng(0).normal(size=shape).astype("float32")
        if TARGET == "tpu":
            fixed.experimental_get_compiler_ir(x)(platform_name="TPU")
        got = fixed(x) if TARGET == "xla" else tf.function(fixed.python_function, autograph=False)(x)
        np.testing.assert_allclose(got, np.sinh(x), rtol=1e-5)
    print("After: it compiles, and agrees with NumPy at ranks 0, 1, 2 and 4.")


if __name__ == "__main__":
    main()

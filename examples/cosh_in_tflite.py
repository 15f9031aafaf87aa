"""A function with Cosh, for which TFLite has no builtin op."""

import sys

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tfrewrite


@tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
def cosh(x):
    return tf.cosh(x)


def main() -> None:
    try:
        tf.lite.TFLiteConverter.from_concrete_functions([cosh.get_concrete_function()]).convert()
        sys.exit("The original was expected to fail.")
    except Exception as error:
        print("Before:", next(line for line in str(error).splitlines() if "TF Select ops:" in line))

    converted = tfrewrite.to_tflite(cosh)
    print(tfrewrite.explain(converted))

    x = np.linspace(0, 90, 9001, dtype="float32")
    (got,) = Interpreter(model_content=converted).get_signature_runner()(x=x).values()
    np.testing.assert_allclose(got, cosh(x), rtol=1e-5)
    print(f"After: the interpreter agrees with TensorFlow from 0 to overflow, past {x[np.isfinite(got)].max():.2f}.")


if __name__ == "__main__":
    main()

"""A Keras model whose metric calls scikit-learn, trained on the breast-cancer data."""

import importlib.metadata
import re
import sys

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

import tfrewrite

# The tensorflow-tpu wheel has no XLA for the CPU. There, its TPU lowering judges, and the numbers come from the CPU.
TARGET = "tpu" if any(importlib.metadata.distributions(name="tensorflow-tpu")) else "xla"


def auroc(y_true, y_pred):
    return tf.py_function(roc_auc_score, (y_true, y_pred), tf.float32)


def main() -> None:
    x, y = load_breast_cancer(return_X_y=True)
    x, y = ((x - x.mean(0)) / x.std(0)).astype("float32"), y.astype("float32")[:, None]
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(8, activation="relu"), keras.layers.Dense(1, activation="sigmoid")]
    model = keras.Sequential([keras.Input((30,)), *layers])
    model.compile("adam", "binary_crossentropy", metrics=[auroc])

    try:
        compiled = tf.function(auroc, jit_compile=True)
        compiled.experimental_get_compiler_ir(y, model(x))(platform_name="TPU" if TARGET == "tpu" else None)
        sys.exit("The original was expected to fail.")
    except ValueError as error:
        print("Before:", re.findall(r"No registered '\w+' OpKernel for \w+", str(error))[0])

    print(tfrewrite.explain(tfrewrite.fix(model, target="tpu")))

    fixed = tfrewrite.fix(model, target=TARGET)
    fixed.fit(x, y, batch_size=64, epochs=3, verbose=0)
    got = fixed.evaluate(x, y, batch_size=len(x), return_dict=True, verbose=0)["auroc"]
    want = roc_auc_score(y, fixed.predict(x, batch_size=len(x), verbose=0))
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6)
    print(f"After: trained with jit_compile={fixed.jit_compile}; auroc is {got:.6f}, scikit-learn gives {want:.6f}.")


if __name__ == "__main__":
    main()

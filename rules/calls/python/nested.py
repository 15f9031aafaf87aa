"""A callback that calls another through TensorFlow. Eagerly, that only converts its arguments and its results."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite_rules.calls._in_numpy import in_numpy


def _as_declared(results: Any, dtypes: Any) -> Any:
    results = results if isinstance(results, (list, tuple)) else [results]
    if isinstance(dtypes, (list, tuple)):
        return [_as_declared([result], dtype) for result, dtype in zip(results, dtypes)]
    if isinstance(results[0], tf.Tensor):
        return tf.cast(results[0], dtypes)
    return tf.convert_to_tensor(np.asarray(results[0], dtypes.as_numpy_dtype))


@in_numpy("tensorflow.py_function")
def nested_py_function(func: Any, inp: Any, Tout: Any, name: Any = None) -> Any:
    return _as_declared(func(*[tf.convert_to_tensor(x) for x in inp]), Tout)


@in_numpy("tensorflow.numpy_function")
def nested_numpy_function(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: Any = None) -> Any:
    return _as_declared(func(*[tf.convert_to_tensor(x).numpy() for x in inp]), Tout)

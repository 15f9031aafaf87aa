"""What is known of library calls: which are pure, which only report, and why the rest can't be in a graph."""

from __future__ import annotations

import logging
import sys
import warnings
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.lift.library import dotted_name
from tfrewrite.lift.packages import is_standard, package_of

# With constant arguments these are called while translating. A name matches itself and all that is inside it.
_PURE = (
    "numpy math cmath scipy.special scipy.linalg scipy.ndimage scipy.signal scipy.fft scipy.spatial.distance "
    "os.path.join os.path.basename os.path.dirname os.path.splitext os.path.split posixpath.join posixpath.basename "
    "posixpath.dirname posixpath.splitext posixpath.split builtins.str builtins.bytes builtins.int builtins.float "
    "builtins.complex builtins.ord builtins.chr builtins.repr builtins.format builtins.issubclass builtins.bin "
    "str bytes"
).split()
USES_FILES = "reads or writes files"
_EFFECTS = {
    USES_FILES: (
        "io _io os posix posixpath genericpath pathlib shutil glob pickle _pickle json csv h5py tempfile sqlite3 "
        "builtins.open builtins.input numpy.load numpy.save numpy.savez numpy.savez_compressed numpy.savetxt "
        "numpy.loadtxt numpy.genfromtxt numpy.fromfile numpy.fromregex numpy.memmap numpy.ndarray.tofile "
        "numpy.ndarray.dump numpy.lib.format numpy.lib.npyio PIL.Image.open cv2.imread cv2.imwrite matplotlib"
    ),
    "uses the network or another process": "socket _socket urllib http requests subprocess multiprocessing",
    "reads the clock": "time datetime numpy.datetime64",
    "changes global state": (
        "numpy.seterr numpy.seterrcall numpy.setbufsize numpy.set_printoptions numpy.random.seed random.seed "
        "numpy.random.set_state numpy.random.RandomState.seed random.Random.seed builtins.setattr builtins.exec"
    ),
}
# Their Python source leads only to compiled code, so a refusal names the call that the user wrote.
_OPAQUE = frozenset(
    "numpy scipy sklearn skimage pandas PIL cv2 tensorflow keras tf_keras torch jax matplotlib albumentations librosa "
    "soundfile".split()
)
# But `preprocess_input` is plain NumPy, and from its source comes also what it does to its argument in place.
_PLAIN_NUMPY = ("keras.src.applications", "tf_keras.src.applications")
_TENSOR_CODE = (
    "tensorflow.python.ops tensorflow.python.framework.constant_op tensorflow.python.framework.tensor_conversion "
    "tensorflow.python.framework.tensor_util tensorflow.python.framework.dtypes keras.src.ops keras.src.losses "
    "keras.src.activations keras.src.legacy.backend keras.src.layers keras.src.models keras.src.backend.config "
    "keras.src.metrics tf_keras.src.backend tf_keras.src.backend_config tf_keras.src.losses tf_keras.src.activations "
    "tf_keras.src.layers tf_keras.src.engine tf_keras.src.metrics"
).split()
_REPORTING = (print, tf.print, warnings.warn)
_LOGGING = frozenset("debug info warning error exception critical log".split())


def is_pure(function: Any) -> bool:
    name = dotted_name(function)
    if isinstance(function, np.ufunc):
        return not any("O" in types and len(function.types) == 1 for types in function.types)
    return _within(name, _PURE) and not _within(name, ["numpy.random", "numpy.testing"]) and effect(function) is None


def only_reports(function: Any) -> bool:
    logs = package_of(function) == logging.__name__ and getattr(function, "__name__", "") in _LOGGING
    return logs or any(function is other for other in _REPORTING)


def effect(function: Any) -> str | None:
    name = dotted_name(function)
    return next((what for what, names in _EFFECTS.items() if _within(name, names.split())), None)


def is_opaque(function: Any) -> bool:
    if _within(getattr(function, "__module__", None) or "", _PLAIN_NUMPY):
        return "preprocess" not in getattr(function, "__name__", "")
    package = package_of(function)
    return package in _OPAQUE or is_standard(package)


def is_tensor_code(function: Any) -> bool:
    """Whether calling it only adds ops to the graph. Of an object, only the call itself counts, not other methods."""
    if getattr(function, "__self__", None) is not None:
        return False
    if isinstance(function, type) or not hasattr(function, "__name__"):
        kind = function if isinstance(function, type) else type(function)
        bases = {base.__name__ for base in kind.__mro__ if package_of(base) in ("keras", "tf_keras")}
        own = _within(kind.__module__, _TENSOR_CODE)
        return own and ("Loss" in bases or ("Layer" in bases and kind is not function and "Metric" not in bases))
    module = getattr(function, "__module__", None) or ""
    return _within(module, _TENSOR_CODE) and module in sys.modules


def is_own_layer(thing: Any) -> bool:
    """Whether it is a layer or a model whose `call` the user wrote."""
    bases = {base.__name__ for base in type(thing).__mro__ if package_of(base) in ("keras", "tf_keras")}
    return "Layer" in bases and "Metric" not in bases and not is_opaque(type(thing).call)


def why_not(function: Any) -> str:
    name = dotted_name(function).removeprefix("builtins.")
    supply = f'supply a translation: @tfrewrite.translates("{dotted_name(function)}"), passed in fix(..., rules=[...])'
    if (what := effect(function)) is not None:
        return f"{name} {what}, which a graph on this target can't do; move that out of the callback, or {supply}"
    return f"{name} has no translation into TensorFlow ops; {supply}"


def _within(name: str, prefixes: Any) -> bool:
    return any(name == prefix or name.startswith(prefix + ".") for prefix in prefixes)

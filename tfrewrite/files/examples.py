"""Reads example inputs from `.npy` and `.npz` files."""

from __future__ import annotations

import inspect
import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite.files import paths
from tfrewrite.report.errors import Error, gist


def in_order(arrays: dict[str, np.ndarray], subject: Any, path: Path) -> tuple[np.ndarray, ...]:
    """Arrays named after the subject's inputs go to those; others are taken in the order in which they were saved."""
    names, has_signature = _input_names(subject)
    wanted = next((option for option in names if set(option) == set(arrays)), None)
    if wanted is None and len(arrays) > 1 and not all(re.fullmatch(r"arr_\d+", key) for key in arrays):
        if names:
            raise Error(f"{path}: it holds {', '.join(arrays)}, but the model's inputs are {', '.join(names[0])}.")
    ordered = [arrays[name] for name in wanted or arrays]
    # With a signature, each array is cast to its dtype. Without one, NumPy's default would make the model float64.
    return tuple(x if has_signature or x.dtype != np.float64 else x.astype(np.float32) for x in ordered)


def read(path: Path) -> dict[str, np.ndarray]:
    if not paths.is_there(path):
        raise Error(f"{path}: there is no such file.")
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (PermissionError, IsADirectoryError) as error:
        raise Error(f"{path}: can't be read: {error.strerror}.") from None
    except MemoryError as error:
        raise Error(f"{path}: it is damaged, or too large for examples. ({gist(error)})") from None
    except Exception as error:  # NumPy passes on whatever zipfile, each decompressor and Python's parser raise.
        cause = "" if "pickle" in str(error) else f" ({gist(error)})"
        raise Error(
            f"{path}: this is not a whole .npy or .npz file of numbers or text; save it with np.savez.{cause}"
        ) from error
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise Error(f"{path}: it holds no NumPy arrays; save them with np.savez.")
    return {name: np.asarray(array, array.dtype.newbyteorder("=")) for name, array in arrays.items()}


def _input_names(subject: Any) -> tuple[list[list[str]], bool]:
    """The names of the inputs for each way to call the subject, and whether it declares their dtypes."""
    signatures = getattr(subject, "signatures", None)
    if signatures:
        specs = [tf.nest.flatten(signature.structured_input_signature) for signature in signatures.values()]
        return [[spec.name for spec in option] for option in specs], True
    inputs = getattr(subject, "inputs", None)
    if inputs:
        return [[x.name.partition(":")[0] for x in inputs]], True
    function = getattr(subject, "python_function", subject)
    names = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    return [names] if names else [], getattr(subject, "input_signature", None) is not None

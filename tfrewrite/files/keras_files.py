"""Loads `.keras` and `.h5` files with the Keras that wrote them."""

from __future__ import annotations

import contextlib
import importlib
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

from tfrewrite._keras import serialization
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist

_MISSING_CLASS = re.compile(
    r"(?:Could not locate (?:class|function)|Unknown [\w ]+:|Could not deserialize class) '?([\w<>.]+)"
)


def weights_only(path: Path) -> Error:
    return Error(
        f"{path}: this holds only weights, not a model. Build the model and load them in a Python file, "
        "and give that as file.py:name."
    )


def load_archive(path: Path, unsafe: bool, compiled: bool) -> Any:
    try:
        root = path if path.is_dir() else zipfile.Path(path)
        if not (root / "config.json").exists():
            names = [entry.name for entry in root.iterdir()]
            if any(name.endswith((".npy", ".h5")) for name in names):
                raise weights_only(path)
            raise Error(f"{path}: this archive has no config.json, so it is not a Keras model.")
        version = json.loads((root / "metadata.json").read_text("utf-8"))["keras_version"]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, KeyError, TypeError, FileNotFoundError):
        raise _damaged(path) from None
    return _load(path, "" if path.is_dir() else ".keras", str(version), unsafe, compiled)


def load_hdf5(path: Path, unsafe: bool, compiled: bool) -> Any:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            config, version = file.attrs.get("model_config"), file.attrs.get("keras_version", "2")
    except (OSError, RuntimeError, KeyError, ValueError, TypeError):
        raise _damaged(path) from None
    if config is None:
        raise weights_only(path)
    version = version.decode(errors="replace") if isinstance(version, bytes) else str(version)
    return _load(path, ".h5", version, unsafe, compiled)


def _load(path: Path, suffix: str, version: str, unsafe: bool, compiled: bool) -> Any:
    keras = importlib.import_module("tf_keras" if version.startswith(("1.", "2")) else "keras")
    with tempfile.TemporaryDirectory() as scratch:
        # Keras goes by the extension, and takes a name such as "hf://..." for a remote one.
        named = path.resolve()
        if suffix and not named.name.endswith(suffix):
            named = Path(shutil.copyfile(path, Path(scratch, f"model{suffix}")))
        try:
            with foreign_code():
                with serialization.safe_mode(keras, not unsafe) if suffix == ".h5" else contextlib.nullcontext():
                    return keras.models.load_model(str(named), compile=compiled, safe_mode=not unsafe)
        except Error as error:
            raise Error(f"{path}: {error}", error.report) from None
        except ForeignError as failed:
            raise _explained(path, failed.error, unsafe) from failed.error


def _explained(path: Path, error: Exception, unsafe: bool) -> Error:
    text = str(error)
    if not unsafe and any(word in text for word in ("safe_mode", "enable_unsafe_deserialization")):
        return _unsafe(path)
    missing = _MISSING_CLASS.findall(text)
    if missing:
        return Error(
            f"{path}: it uses the custom {missing[-1].rstrip('.')}, whose code is not in the file. Load the model in a "
            "Python file that defines it, and give that as file.py:name."
        )
    return Error(f"{path}: Keras can't load it; it may be damaged. ({gist(error)})")


def _unsafe(path: Path) -> Error:
    return Error(
        f"{path}: it holds Python code, such as a Lambda layer, which loading would run. If you trust the file, "
        "pass --unsafe, or in Python load it yourself with safe_mode=False."
    )


def _damaged(path: Path) -> Error:
    return Error(f"{path}: the file is cut off or damaged; copy or save it again.")

"""Loads a model from a path. The format is told from the content, whatever the name says."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import inspect
import os
import re
import sys
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite.files import frozen_graph, keras_files, old_control_flow, paths, saved_model_folder
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist

_CODE = re.compile(r"(?P<file>.+\.py)(:(?P<name>[^:/\\]*))?", re.IGNORECASE | re.DOTALL)


def source_path(given: str | os.PathLike[str]) -> Path:
    """The file or folder that holds the model."""
    text = os.fsdecode(given)
    if not text:
        raise Error("The model's path is empty.")
    code = _CODE.fullmatch(text)
    path = Path(os.path.expanduser(code["file"] if code and not os.path.exists(text) else text))
    return path.parent if path.name.lower() in saved_model_folder.GRAPH_FILES and os.path.isfile(path) else path


def load(given: str | os.PathLike[str], *, unsafe: bool = False, compiled: bool = True) -> Any:
    """`unsafe` lets Keras load Python code from the file. `compiled` asks for its losses and metrics too."""
    path = source_path(given)
    if not paths.is_there(path):
        if os.path.exists(f"{path}.index"):
            raise keras_files.weights_only(path)
        raise Error(f"{path}: there is no such file or folder.")
    try:
        if path.is_dir():
            return _folder(path, unsafe, compiled)
        if path.suffix.lower() == ".py":
            return _from_code(path, os.fsdecode(given).rpartition(":")[2] if not os.path.exists(given) else "")
        return _file(path, unsafe, compiled)
    except OSError as error:
        raise Error(f"{path}: can't be read: {error.strerror or gist(error)}.") from None


def _folder(path: Path, unsafe: bool, compiled: bool) -> Any:
    if (path / "config.json").exists() and (path / "metadata.json").exists():
        return keras_files.load_archive(path, unsafe, compiled)
    if not saved_model_folder.holds_model(path):
        if (path / "checkpoint").exists() or any(path.glob("*.index")):
            raise keras_files.weights_only(path)
        raise Error(f"{path}: this folder has no saved_model.pb, so it is not a SavedModel.")
    try:
        with foreign_code():
            try:
                # An absolute path, so that no name is taken for a remote file system's.
                loaded = tf.saved_model.load(str(path.resolve()))
            except ValueError as error:
                if "tags" not in str(error):
                    raise
                loaded = tf.saved_model.load(str(path.resolve()), tags=[tf.saved_model.SERVING])
    except ForeignError as failed:
        raise Error(
            f"{path}: the SavedModel is damaged, cut off or incomplete; export it again. ({gist(failed.error)})"
        ) from failed.error
    if hasattr(loaded, "prune"):
        try:
            with foreign_code():
                signatures = {key: _modernized(signature) for key, signature in loaded.signatures.items()}
        except ForeignError as failed:
            raise Error(f"{path}: its TensorFlow 1 graph can't be rebuilt: {gist(failed.error)}") from failed.error
        loaded.signatures = _tf.signature_map(signatures)
    return loaded


def _modernized(signature: Any) -> Any:
    """TensorFlow 1's first kind of variable can't be compiled, converted or saved again, so it becomes a constant."""
    ops = signature.graph.get_operations()
    variables = [op.outputs[0] for op in ops if op.type in frozen_graph.OLD_VARIABLES]
    if any(op.type.startswith(("Assign", "Scatter", "CountUpTo")) for op in ops):
        return signature
    if not variables and not old_control_flow.is_used_in(signature):
        return signature
    with signature.graph.as_default():
        reads = [tf.identity(variable) for variable in variables]
    values = signature.prune([], reads)() if variables else []
    _, specs = signature.structured_input_signature
    feeds = [*signature.inputs[: len(specs)], *variables]
    pruned = signature.prune(feeds, signature.structured_outputs) if variables else signature
    names, call = _tf.keyword_order(signature), old_control_flow.modernized(pruned)
    function = tf.function(lambda **x: call(*(x[name] for name in names), *values), autograph=False)
    return function.get_concrete_function(**specs)


def _file(path: Path, unsafe: bool, compiled: bool) -> Any:
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise Error(f"{path}: the file is empty; save the model again.")
    if start[4:] == b"TFL3":
        raise Error(f"{path}: this is a converted TFLite model. Give the SavedModel or Keras file that it came from.")
    if start.startswith(b"PK"):
        return keras_files.load_archive(path, unsafe, compiled)
    if start.startswith(b"\x89HDF"):
        return keras_files.load_hdf5(path, unsafe, compiled)
    if path.suffix.lower() == ".index" or ".data-" in path.name:
        raise keras_files.weights_only(path)
    return frozen_graph.load(path)


def _from_code(path: Path, name: str) -> Any:
    """`name` is the model, or a function of no arguments that makes it."""
    if not name:
        raise Error(f"{path}: name the model in the file, as in {path.name}:model.")
    spec = importlib.util.spec_from_loader(path.stem, importlib.machinery.SourceFileLoader(path.stem, str(path)))
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    sys.path.insert(0, str(path.resolve().parent))
    try:
        # The loader would leave a __pycache__ in the user's folder.
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
        found = getattr(module, name, None)
        if inspect.isfunction(found) and not inspect.signature(found).parameters:
            found = found()
    except (Exception, SystemExit) as error:
        raise Error(f"{path}: running it raised {type(error).__name__}: {gist(error)}") from error
    finally:
        sys.path.remove(str(path.resolve().parent))
    if found is None:
        raise Error(f"{path}: it defines no {name!r}, or that is None.")
    return found

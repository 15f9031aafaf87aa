"""Writes a fixed model in the format that the output's name asks for."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tfrewrite import api, targets
from tfrewrite.errors import Error, gist
from tfrewrite.files import atomic, saved_model, tflite_model
from tfrewrite.report import Report
from tfrewrite.subjects.keras_library import library_of
from tfrewrite.targets.tflite import TFLite


def check_format(path: Path, subject: Any, target: str) -> None:
    suffix = path.suffix.lower()
    if suffix in (".h5", ".hdf5", ".pb"):
        raise Error(f"{path}: a result can't be written as {suffix}. Name a .keras or .tflite file, or a folder.")
    if suffix == ".tflite" and not isinstance(targets.resolve(target), TFLite):
        raise Error(f"{path}: a .tflite file needs --target tflite or tflite-gpu.")
    if suffix == ".keras" and not (library_of(subject) and hasattr(subject, "fit")):
        raise Error(f"{path}: only a Keras model can be written as .keras. Name a folder, for a SavedModel.")


def write(fixed: Any, path: Path) -> Report:
    session, suffix = api.session_of(fixed), path.suffix.lower()
    with atomic.written_whole(path) as draft:
        if suffix == ".tflite":
            draft.write_bytes(tflite_model.convert(fixed, session, {}))
        elif suffix == ".keras":
            try:
                fixed.save(str(draft))
            except (TypeError, ValueError, NotImplementedError) as error:
                raise Error(f"Keras can't save it: {gist(error)}") from error
        else:
            saved_model.write(fixed, session, draft)
    return api.explain(fixed)

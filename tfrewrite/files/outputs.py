"""Writes a fixed model in the format that the output's name asks for."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfrewrite import targets
from tfrewrite._keras.library import library_of
from tfrewrite.driver.session import Session
from tfrewrite.files import atomic, c_array, paths, saved_model, saved_model_folder
from tfrewrite.report.errors import Error, gist
from tfrewrite.report.findings import Report
from tfrewrite.targets.tflite.target import TFLite


def check_place(path: Path, inputs: Sequence[Path]) -> None:
    is_file = path.suffix.lower() in (".tflite", ".keras", ".h5", ".hdf5", ".pb", *c_array.SUFFIXES)
    paths.check_output(path, inputs, folder=not is_file)
    if path.is_dir() and not saved_model_folder.holds_model(path):
        if not os.access(path, os.R_OK) or any(path.iterdir()):
            raise Error(f"{path}: this folder holds other files, and is not a SavedModel that could be replaced.")


def check_format(path: Path, subject: Any, target: str) -> None:
    suffix = path.suffix.lower()
    if suffix in (".h5", ".hdf5", ".pb"):
        raise Error(f"{path}: a result can't be written as {suffix}. Name a .keras or .tflite file, or a folder.")
    if suffix in (".tflite", *c_array.SUFFIXES) and not isinstance(targets.resolve(target), TFLite):
        raise Error(f"{path}: a {suffix} file needs --target tflite, or another TFLite target.")
    if suffix == ".keras" and not (library_of(subject) and hasattr(subject, "fit")):
        raise Error(f"{path}: only a Keras model can be written as .keras. Name a folder, for a SavedModel.")


def write(fixed: Any, session: Session, path: Path, source: Path) -> Report:
    """`source` is the file or folder that the original came from."""
    suffix = path.suffix.lower()
    notes: list[str] = []
    with atomic.written_whole(path, saved_model_folder.own_files) as draft:
        if suffix == ".keras":
            try:
                fixed.save(str(draft))
            except (TypeError, ValueError, NotImplementedError) as error:
                raise Error(f"Keras can't save it: {gist(error)}") from error
        else:
            saved_model.write(fixed, session, draft)
            saved_model.check(session, draft)
            saved_model_folder.add_extras(source, draft)
            notes = saved_model_folder.yield_to_users_files(draft, path)
    report = session.report()
    return dataclasses.replace(report, notes=(*report.notes, *notes))

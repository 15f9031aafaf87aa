"""Writes a file or a folder so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfrewrite.errors import Error

_CURRENT_DIRECTORY, _EXCHANGE = -100, 2


def refuse_to_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    """Checked before any work, so that a bad output path is reported at once."""
    where = output.resolve()
    for given in (path.resolve() for path in inputs):
        linked = where.exists() and given.exists() and where.samefile(given)
        if linked or where == given or where in given.parents or given in where.parents:
            raise Error(f"{output}: writing there would overwrite or change {given}. Choose another place.")
    if not where.parent.is_dir():
        raise Error(f"{output}: the folder {output.parent} doesn't exist.")
    if where.is_dir() and any(where.iterdir()) and not (where / "saved_model.pb").exists():
        raise Error(f"{output}: this folder holds other files, and is not a SavedModel that could be replaced.")


@contextlib.contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a place beside `path` to write to. What is there takes `path`'s place when the block ends well."""
    path = path.resolve()
    try:
        scratch = Path(tempfile.mkdtemp(prefix=".tfrewrite-", dir=path.parent))
        try:
            draft = scratch / f"draft{path.suffix.lower()}"
            yield draft
            if path.exists() and draft.is_dir() != path.is_dir():
                raise Error(f"{path}: this is a {'folder' if path.is_dir() else 'file'}, and the result is not.")
            if path.is_dir():
                _swap_folders(draft, path)
            else:
                os.replace(draft, path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise Error(f"{path}: can't be written: {error.strerror or error}.") from None


def _swap_folders(new: Path, old: Path) -> None:
    """In one step on Linux. Elsewhere the old folder is away, not lost, for the moment between two renames."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if exchange and exchange(_CURRENT_DIRECTORY, bytes(new), _CURRENT_DIRECTORY, bytes(old), _EXCHANGE) == 0:
        return
    aside = new.with_name("replaced")
    os.rename(old, aside)
    try:
        os.rename(new, old)
    except OSError:
        os.rename(aside, old)
        raise

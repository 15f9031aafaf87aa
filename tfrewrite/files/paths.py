"""Looks at the paths that the user gave before any work is done, so that a bad one is reported at once."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from tfrewrite.report.errors import Error


def is_there(path: Path) -> bool:
    """`Path.exists`, except that a name that can't be looked up is an error that says why, such as a loop of links."""
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise Error(f"{path}: this path can't be used: {error.strerror}.") from None
    except ValueError as error:
        raise Error(f"{os.fspath(path)!r}: this path can't be used: {error}.") from None
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise Error(f"{path}: this is a pipe or a device, not a file or a folder.")
    return True


def check_output(output: Path, inputs: Iterable[Path], *, folder: bool) -> None:
    """Raises unless a file, or else a `folder`, can be written at `output` and leave the `inputs` as they are."""
    exists, where = is_there(output), output.resolve()
    for given in inputs:
        same = is_there(given) and exists and where.samefile(given)
        links = [Path(os.path.realpath(given / link)) for link in files_in(given) if (given / link).is_symlink()]
        if same or given.resolve() in where.parents or any(x.is_relative_to(where) for x in (given.resolve(), *links)):
            raise Error(f"{output}: writing there would overwrite or change {given}. Choose another place.")
    if not where.parent.is_dir():
        raise Error(f"{output}: the folder {output.parent} doesn't exist.")
    if exists and where.is_dir() != folder:
        raise Error(f"{output}: this is a {'file' if folder else 'folder'}, and the result is not.")


def files_in(folder: Path) -> list[Path]:
    """All in a folder that is not a folder, relative to it. A link counts as a file, wherever it leads."""
    entries = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files))
    return sorted(entry.relative_to(folder) for entry in entries if entry.is_symlink() or not entry.is_dir())

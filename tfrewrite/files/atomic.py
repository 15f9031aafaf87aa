"""Writes a file or a folder so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tfrewrite.files.paths import files_in
from tfrewrite.report.errors import Error

_CURRENT_DIRECTORY, _EXCHANGE = -100, 2


@contextlib.contextmanager
def written_whole(path: Path, replaced: Callable[[Path], Sequence[Path]] = files_in) -> Iterator[Path]:
    """Yields a place to write to. What is there takes `path`'s place when the block ends well.

    Of a folder that exists, only the files that `replaced` lists give way. It lists first the one that makes the
    folder usable.
    """
    suffix, path = path.suffix.lower(), path.resolve()
    try:
        inside = path.is_dir() and (os.path.ismount(path) or not os.access(path.parent, os.W_OK))
        scratch = Path(tempfile.mkdtemp(prefix=".tfrewrite-", dir=path if inside else path.parent))
        draft, aside = scratch / f"draft{suffix}", scratch / "replaced"
        try:
            yield draft
            if path.exists():
                shutil.copymode(path, draft)
            if not path.is_dir():
                os.replace(draft, path)
            elif inside or not _can_swap(draft, path, replaced(path)) or not _exchanged(draft, path):
                _update_folder(path, draft, aside, replaced)
                shutil.rmtree(aside, ignore_errors=True)
        finally:
            # Files that could not be put back must outlive the failure.
            if not files_in(aside):
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise Error(f"{path}: can't be written: {error.strerror or error}.") from None


def _can_swap(draft: Path, folder: Path, replaced: Sequence[Path]) -> bool:
    """Whether nothing else would go with the folder. A shell that stands in it would be left in a deleted one."""
    subfolders = (entry.relative_to(folder) for entry in folder.rglob("*") if entry.is_dir())
    return (
        set(files_in(folder)) <= set(replaced)
        and all((draft / name).is_dir() for name in subfolders)
        and not Path(os.path.realpath(os.curdir)).is_relative_to(folder)
    )


def _exchanged(new: Path, old: Path) -> bool:
    """Swaps two folders in one step, which only Linux can."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    return exchange is not None and not exchange(
        _CURRENT_DIRECTORY, bytes(new), _CURRENT_DIRECTORY, bytes(old), _EXCHANGE
    )


def _update_folder(folder: Path, draft: Path, aside: Path, replaced: Callable[[Path], Sequence[Path]]) -> None:
    """Touches no other file, since a training run may be writing there.

    The file that makes the folder usable leaves first and arrives last, so a mix of old and new never passes for whole.
    """
    old, main = replaced(folder), replaced(draft)[:1]
    new = [*(name for name in files_in(draft) if name not in main), *main]
    for name in new:
        if obstacle := in_the_way(folder, name, old):
            raise Error(f"{obstacle}: this is not part of the model there, and the result needs its name. Move it.")
    moves = [*((folder / name, aside / name) for name in old), *((draft / name, folder / name) for name in new)]
    with contextlib.ExitStack() as undo:
        for source, destination in moves:
            for parent in reversed(destination.parents):
                if not parent.exists():
                    undo.callback(_remove_if_empty, parent)
                    parent.mkdir()
            undo.callback(_move_back, source, destination)
            os.rename(source, destination)
        undo.pop_all()


def in_the_way(folder: Path, name: Path, leaving: Sequence[Path] = ()) -> Path | None:
    """What keeps a file from being put at `name`. Nothing is written through a link, which leads out of the folder."""
    for part in (*reversed(name.parents[:-1]), name):
        entry = folder / part
        if part in leaving or not os.path.lexists(entry):
            return None
        if part == name or entry.is_symlink() or not entry.is_dir():
            return entry
    return None


def _move_back(source: Path, destination: Path) -> None:
    if not os.path.lexists(source):
        os.rename(destination, source)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()

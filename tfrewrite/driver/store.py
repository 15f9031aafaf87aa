"""A folder of small JSON entries that processes share. Any of them may be missing or damaged, at any time."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import platform
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from tfrewrite.engine.analysis.fingerprint import digest

VARIABLE = "TFREWRITE_CACHE"
MOST_ENTRIES, MOST_BYTES_EACH = 2000, 1 << 15
_FORMAT_VERSION = 1
_ENTRY = re.compile(r"[0-9a-f]{64}\.json(\.\w+)?")
_FLAGS = ("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_ONEDNN_OPTS", "ONEDNN_MAX_CPU_ISA", "VK_ICD_FILENAMES")


def folder() -> Path | None:
    given = os.environ.get(VARIABLE, "")
    if given.lower() in ("off", "0"):
        return None
    return Path(given or os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tfrewrite"))


def read(key: str) -> Any:
    """None if there is no whole entry."""
    path = _path(key)
    try:
        with path.open("rb") as file:
            seal, content = json.loads(file.read(MOST_BYTES_EACH))
    except (OSError, ValueError, TypeError, RecursionError):
        return None
    if seal != digest([path.name, content]):
        return None
    with contextlib.suppress(OSError):
        path.touch()  # The entries that were used longest ago go first.
    return json.loads(content)


def write(key: str, value: Any) -> None:
    """A folder that can't be written only costs time."""
    path, content = _path(key), json.dumps(value)
    text = json.dumps([digest([path.name, content]), content])
    if len(text) > MOST_BYTES_EACH:
        return
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f"{path.name}.", delete=False) as draft:
            draft.write(text)
        os.replace(draft.name, path)
        entries = [entry for entry in os.scandir(path.parent) if _ENTRY.fullmatch(entry.name)]
        if len(entries) > MOST_ENTRIES:
            for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime_ns)[: -MOST_ENTRIES * 3 // 4]:
                os.remove(entry)


def _path(key: str) -> Path:
    root = folder() or Path(os.devnull)
    return root / "verdicts" / f"{digest([_FORMAT_VERSION, _machine(), *map(os.environ.get, _FLAGS), key])}.json"


@functools.cache
def _machine() -> str:
    """Python, every installed package's version, tfrewrite's own files, and the CPU's features."""
    folders = (entry for entry in sys.path if os.path.isdir(entry) and os.access(entry, os.R_OK))
    packages = sorted({name for entry in folders for name in os.listdir(entry) if name.endswith(".dist-info")})
    roots = [Path(__file__).parents[1], *map(Path, getattr(sys.modules.get("tfrewrite_rules"), "__path__", ()))]
    own = [path.stat().st_mtime_ns for root in roots for path in sorted(root.rglob("*.py"))]
    info = Path("/proc/cpuinfo")
    features = re.findall(r"^(?:flags|Features|model name)\s*:.*", info.read_text(), re.M) if info.exists() else []
    return digest([sys.version, platform.platform(), packages, own, sorted(set(features))])

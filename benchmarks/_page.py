"""The pages of measurements in docs/, and the tables in them."""

import csv
import inspect
import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
_PAGES = [DOCS / f"{name}.md" for name in ("benchmarks", "speed", "accuracy")]
_PACKAGES = ("tensorflow", "keras", "ai-edge-litert", "numpy", "scipy", "scikit-learn")
_LONG_TABLES: dict[str, list[Sequence[str]]] = {}


class Unavailable(Exception):
    """Raised by a section that this environment can't measure. Says what it needs."""


def sections() -> list[str]:
    return sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines)


def kept_as_csv(name: str, title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A link to a long table. `write` puts the table beside the page."""
    _LONG_TABLES[name] = [header, *([str(cell).replace("`", "") for cell in row] for row in rows)]
    return f"[{title}](benchmarks/{name}.csv)"


def write(name: str, description: str, tables: str, pages: Sequence[Path] = _PAGES) -> None:
    """Replaces what lies between the section's markers. A new section goes to the end of the first page."""
    heading, _, text = inspect.cleandoc(description).partition("\n")
    parts = [f"## {heading.rstrip('.')}", text.strip(), tables.strip(), f"`python -m benchmarks {name}`: {_machine()}."]
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    section = f"{begin}\n" + re.sub(r"\n{3,}", "\n\n", "\n\n".join(parts)) + f"\n{end}"
    page = next((page for page in pages if begin in page.read_text(encoding="utf-8")), pages[0])
    old = page.read_text(encoding="utf-8")
    new, found = re.subn(f"{begin}.*?{end}", lambda _: section, old, flags=re.S)
    page.write_text(new if found else f"{old}\n{section}\n", encoding="utf-8")
    while _LONG_TABLES:
        stem, rows = _LONG_TABLES.popitem()
        page.with_name("benchmarks").mkdir(exist_ok=True)
        with page.with_name("benchmarks").joinpath(f"{stem}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


def _machine() -> str:
    versions = [f"{name} {found.version}" for name in _PACKAGES for found in metadata.distributions(name=name)]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{_processor()}, {cores} cores; Python {platform.python_version()}, {', '.join(versions)}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.*)", info.read_text(), re.M) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()

"""Writes the lists of rules and translations. Each page keeps its own text, down to the mark."""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path

from tfrewrite import catalogue

DOCS = Path(__file__).parent
MARK = "<!-- `make docs` writes everything below this line. -->"


def pages() -> dict[Path, str]:
    lists = {DOCS / "rules.md": _rules(), DOCS / "callbacks.md": _translations()}
    return {
        path: "\n\n".join([path.read_text(encoding="utf-8").partition(MARK)[0] + MARK, *parts]) + "\n"
        for path, parts in lists.items()
    }


def _built_in(package: str) -> list[catalogue.Entry]:
    entries = (entry for entry in catalogue.entries() if entry.module.startswith(f"tfrewrite_rules.{package}."))
    return sorted(entries, key=lambda entry: entry.module)


def _rules() -> Iterator[str]:
    for module, family in itertools.groupby(_built_in("ops"), lambda entry: entry.module):
        yield f"### {module.removeprefix('tfrewrite_rules.ops.').replace('.', '/')}"
        yield "\n".join(["| rule | replaces | only for | how |", "|---|---|---|---|", *map(_row, family)])


def _row(entry: catalogue.Entry) -> str:
    replaces = ", ".join(entry.replaces) or f"(a {entry.kind})"
    cells = [f"`{entry.name}`", replaces, ", ".join(entry.targets), entry.summary.replace("|", "\\|")]
    return f"| {' | '.join(cells)} |"


def _translations() -> Iterator[str]:
    names = collections.defaultdict(set)
    for call in (call for entry in _built_in("calls") for call in entry.replaces):
        owner, _, name = call.rpartition(".")
        if "._" not in call:
            names[owner.removeprefix("builtins.")].add(name)
    rows = (f"| `{owner}` | {', '.join(sorted(names[owner]))} |" for owner in sorted(names, key=str.lower))
    yield "\n".join(["| of | calls |", "|---|---|", *rows])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

"""Writes the pages that are made from the installed rules."""

import itertools
import runpy
from pathlib import Path

from tfrewrite import catalogue

DOCS = Path(__file__).parent
MARK = "<!-- `make docs` writes everything below this line. -->"


def rules_page() -> str:
    """docs/rules.md, with its own text down to the mark."""
    head = (DOCS / "rules.md").read_text(encoding="utf-8").partition(MARK)[0]
    entries = [entry for entry in catalogue.entries() if entry.module.startswith("tfrewrite_rules.ops.")]
    parts = [head + MARK]
    for module, family in itertools.groupby(sorted(entries, key=lambda e: e.module), lambda e: e.module):
        rows = ["| rule | replaces | only for | how |", "|---|---|---|---|", *map(_row, family)]
        parts += [f"### {module.rpartition('.')[2]}", "\n".join(rows)]
    return "\n\n".join(parts) + "\n"


def _row(entry: catalogue.Entry) -> str:
    replaces = ", ".join(entry.replaces) or f"(a {entry.kind})"
    cells = [f"`{entry.name}`", replaces, ", ".join(entry.targets), entry.summary.replace("|", "\\|")]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    (DOCS / "rules.md").write_text(rules_page(), encoding="utf-8")
    runpy.run_path(str(DOCS / "generate_callbacks.py"), run_name="__main__")

"""Describes the installed rules, for `tfrewrite rules` and for docs/rules.md."""

from __future__ import annotations

import inspect
from dataclasses import dataclass

from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Definition, Lowering, Rule, Translation
from tfrewrite.report.errors import Error


@dataclass(frozen=True)
class Entry:
    name: str
    module: str
    kind: str
    #: The ops or calls that it replaces.
    replaces: tuple[str, ...]
    targets: tuple[str, ...]
    description: str

    @property
    def summary(self) -> str:
        return " ".join(self.description.partition("\n\n")[0].split())


def entries(families: tuple[str, ...] = (), name: str | None = None) -> list[Entry]:
    """`name` is that of a rule, or of an op or a call that rules replace."""
    served = [d for d in installed() if not families or not d.targets or set(d.targets) & set(families)]
    found = list(map(_entry, served))
    if name is None:
        return found
    found = [entry for entry in found if name.lower() in map(str.lower, (entry.name, *entry.replaces))]
    if not found:
        raise Error(f"No rule is named {name!r}, or replaces it. `tfrewrite rules` lists them all.")
    return found


def _entry(definition: Definition) -> Entry:
    replaces: tuple[str, ...] = ()
    if isinstance(definition, Rule):
        kind, replaces = "pattern" if definition.pattern else "rule", definition.ops
    elif isinstance(definition, Translation):
        kind, replaces = "translation", definition.calls
    else:
        kind = "pass" if isinstance(definition, Lowering) else "pipeline"
    function = definition.function
    return Entry(
        definition.name, function.__module__, kind, replaces, definition.targets, inspect.getdoc(function) or ""
    )

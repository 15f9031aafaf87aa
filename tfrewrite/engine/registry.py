"""Finds the installed rules, and chooses among them for one call of `fix`."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import importlib.metadata
import os
import pkgutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, TypeVar

from tfrewrite.engine.rule import Definition, Translation
from tfrewrite.report.errors import Error

GROUP = "tfrewrite.rules"
BUILTIN = "tfrewrite_rules"
NO_PLUGINS = "TFREWRITE_NO_PLUGINS"
Kind = TypeVar("Kind", bound=Definition)


def plugins_are_on() -> bool:
    return os.environ.get(NO_PLUGINS, "0") in ("", "0")


@functools.cache
def installed() -> tuple[Definition, ...]:
    """What every plugin defines, other people's before our own."""
    entries = {entry.value: entry for entry in importlib.metadata.entry_points(group=GROUP)}
    if BUILTIN not in entries:
        raise Error(
            f"The built-in rules are missing from the entry-point group {GROUP!r}, so the tfrewrite package is not "
            "installed, only importable. Run `pip install .` or `pip install -e .` in its checkout."
        )
    found: dict[Definition, str] = {}
    outside = sorted(set(entries) - {BUILTIN}) if plugins_are_on() else []
    for value in (*outside, BUILTIN):
        try:
            # A later plugin, and last our own, claims what an earlier one has merely imported from it.
            found.update(dict.fromkeys(_in_order(entries[value].load()), value))
        except Exception as error:
            if value == BUILTIN:
                raise
            warnings.warn(f"The tfrewrite plugin {entries[value].name!r} failed to load: {error!r}", stacklevel=2)
    _refuse_names_used_twice(found)
    return tuple(sorted(found, key=lambda definition: found[definition] == BUILTIN))


@functools.cache
def _built_in() -> frozenset[Definition]:
    return frozenset(_in_order(importlib.import_module(BUILTIN)))


def _refuse_names_used_twice(plugins: dict[Definition, str]) -> None:
    """Reports and `disable` go by name."""
    named: dict[str, Definition] = {}
    for definition, plugin in plugins.items():
        other = named.setdefault(definition.name, definition)
        if other is not definition and {plugin, plugins[other]} != {BUILTIN}:
            raise Error(
                f"The rule name {definition.name!r} is used twice: in {other.function.__module__} and in "
                f"{definition.function.__module__}. Rename one, or set {NO_PLUGINS}=1 to turn outside plugins off."
            )


def _in_order(plugin: ModuleType | Definition) -> list[Definition]:
    """Those that its `PRECEDENCE` names, or whose modules it names, come first and in that order."""
    ranks = {name: rank for rank, name in enumerate(getattr(plugin, "PRECEDENCE", ()))}
    rank = lambda d: ranks.get(d.name, ranks.get(d.function.__module__, len(ranks)))
    return sorted(definitions_in(plugin), key=rank)


def definitions_in(module: ModuleType | Definition) -> list[Definition]:
    """Those at the top level of a module, in order; for a package, those of its modules too."""
    if isinstance(module, Definition):
        return [module]
    found = [value for value in vars(module).values() if isinstance(value, Definition)]
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            found += definitions_in(importlib.import_module(f"{module.__name__}.{child.name}"))
    return found


def _listed(argument: str, given: Any, kind: type, what: str) -> list[Any]:
    """One item alone stands for a list of it."""
    if isinstance(given, kind | str):
        return [given]
    try:
        return [] if given is None else list(given)
    except (TypeError, NotImplementedError):
        raise Error(f"`{argument}` must be a list of {what}, not {given!r}.") from None


class Registry:
    """The definitions in force, in tiers: the caller's own are tried before the installed ones."""

    def __init__(self, extra: Any = (), disable: str | Iterable[str] = (), families: Sequence[str] = ()) -> None:
        own = _listed("rules", extra, Definition, "rules and translations")
        for definition in own:
            if not isinstance(definition, Definition):
                raise Error(f"`rules` holds {definition!r}; decorate it with @tfrewrite.rule or @tfrewrite.translates.")
        names = _listed("disable", disable, str, "names of rules")
        for name in names:
            if not isinstance(name, str):
                raise Error(f"`disable` holds {name!r}; give the name of a rule, as a string.")
        self.disabled = disabled = set(names)
        unknown = disabled - {definition.name for definition in (*own, *installed())}
        if unknown:
            raise Error(f"`disable` names no known rule: {', '.join(sorted(map(repr, unknown)))}.")
        self.tiers = [
            [d for d in tier if d.name not in disabled and (not d.targets or set(d.targets) & set(families))]
            for tier in (own, installed())
        ]

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [definition for tier in self.tiers for definition in tier if isinstance(definition, kind)]

    def are_peers(self, one: Definition, other: Definition) -> bool:
        """Whether both are the caller's own, or both come from one package. Else the earlier one overrides."""
        source = lambda d: None if d in self.tiers[0] else str(d.function.__module__).partition(".")[0]
        return source(one) == source(other)

    @property
    def is_known_by_its_graphs(self) -> bool:
        """False where someone's own code, which may have been edited, stands on the original's side of a check."""
        foreign = (d for tier in self.tiers for d in tier if d not in _built_in())
        return not any(isinstance(d, Translation) or getattr(d, "canonical", None) for d in foreign)

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: contextvars.ContextVar[Registry | None] = contextvars.ContextVar("tfrewrite_registry", default=None)


def current() -> Registry:
    """The registry of the `fix` that is calling a rule; outside one, all that is installed."""
    return _current.get() or Registry()

"""What mending a graph gives: the new graph, what was put where, and what is left."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass, field

from tfrewrite.engine.branches import Branch
from tfrewrite.engine.graph import Graph, Node, Value
from tfrewrite.engine.rule import Definition, Rule
from tfrewrite.engine.site import Isolated


@dataclass(frozen=True)
class Rejection:
    """Why a target can't run a node."""

    reason: str
    #: The node itself runs; its gradient doesn't.
    gradient: bool = False
    #: What the user can do, where the target knows better than "write a rule".
    remedy: str = ""
    #: For a loop, a conditional or a call whose gradient can't save all that it needs: the values that it can't.
    values: frozenset[Value] | None = None
    #: It fails only on some runs, so it is avoided in what a rule makes, if it can be, and left in the user's own code.
    only_in_rewrites: bool = False


@dataclass(frozen=True)
class Failure:
    """Why a rule gave no rewrite."""

    rule: str
    reason: str
    #: It gave one, which failed its check.
    mismatch: bool = False
    #: Only its floats differed, so that a wider tolerance would have let it pass.
    in_numbers: bool = False
    #: What was raised, if a bug is to blame.
    bug: BaseException | None = None

    def __str__(self) -> str:
        return f"rule {self.rule} {self.reason}"


@dataclass(eq=False)
class Rewrite:
    """A rule traced for one kind of site, with all that it emits made legal. Sites that are alike share it."""

    rule: Rule
    isolated: Isolated
    graph: Graph
    notes: list[str]
    differentiated: bool
    #: Those of the user's code that it holds, and that only some inputs take.
    branches: tuple[Branch, ...] = ()

    @functools.cached_property
    def original(self) -> Graph:
        return self.isolated.original()


@dataclass(eq=False)
class Change:
    """One use of a rule or a lowering."""

    definition: Definition
    mended: dict[Node, Rejection]
    notes: list[str]
    #: What was tried first.
    failures: list[Failure]
    rewrite: Rewrite | None = None
    #: The graph that the site was in, unless that is a custom gradient, and the values there that `rewrite` takes.
    stage: Graph | None = None
    site_root: Node | None = None
    arguments: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Problem:
    node: Node
    rejection: Rejection
    failures: list[Failure]

    @property
    def bug(self) -> BaseException | None:
        return next((failure.bug for failure in self.failures if failure.bug), None)

    def describe(self) -> str:
        return "; ".join(dict.fromkeys([self.rejection.reason, *map(str, self.failures)]))


@dataclass(eq=False)
class Outcome:
    graph: Graph
    changes: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    #: The nodes that no rule mends and that the host will run. They are no longer among the problems.
    hosted: Collection[Node] = ()

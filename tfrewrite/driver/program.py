"""What subjects give to the driver, and what they return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfrewrite.engine.graph import Graph
from tfrewrite.engine.sandbox import Arrays
from tfrewrite.verify.pair import Known


@dataclass(frozen=True)
class Options:
    training: bool | None = None
    strict: bool = True
    verify: bool = True
    rtol: float | None = None
    atol: float | None = None
    fallback: str | None = None
    cache: str | None = None
    #: Whether the user's `inputs` hold values, and not only shapes.
    has_examples: bool = False
    #: Off for `check`, to which an op that runs, and is wrong only on rare values, is a note and no finding.
    mends_rare_faults: bool = True


@dataclass(eq=False)
class Program:
    """One way to run the subject: a graph of the original, and what the user gave to run it on."""

    graph: Graph
    examples: Sequence[Arrays] = ()
    #: Whether its gradients must be mended and checked. None leaves that to the options and the target.
    training: bool | None = None
    #: Whether it is an error, not just a note, that the gradients of its variables can't run.
    must_train: bool = False
    #: Where a failure of the whole is reported.
    name: str = "function"
    #: Whether the examples are only guesses, so that it is no error if the original fails on them.
    guessed: bool = False
    #: Whether the values that it leaves in variables are compared, besides its outputs.
    compares_state: bool = True
    #: Whether anything but its own check reads `samples`. If not, a check that has passed before makes none.
    shares_samples: bool = True
    samples: list[Arrays] | None = None
    results: Known = field(default_factory=dict)


@dataclass(frozen=True)
class Export:
    """A result that can be a signature of a file."""

    program: Program
    result: Graph
    input_names: list[str]
    output_names: list[str]


@dataclass(frozen=True)
class Fixed:
    """What a subject returns."""

    #: What the user gets.
    value: Any
    #: By the key of the signature.
    exports: Mapping[str, Export] = field(default_factory=dict)
    #: Whether there was nothing to trace it with, so that all the work waits for its first call.
    deferred: bool = False

"""Makes the program of a seed and a number, has it judged, and shrinks it if it fails."""

import random
import time
from dataclasses import dataclass

import hypothesis

from . import callbacks, graphs
from .program import INVALID, Program, Verdict
from .shrinking import shrink

_STRATEGIES = {"callback": callbacks.programs, "dataset": callbacks.programs, "graph": graphs.programs}
# Of each ten programs.
DEFAULT_KINDS = ("callback", "graph") * 4 + ("callback", "dataset")
# Hypothesis keeps the first tenth of its examples small, and below ten there is no such tenth.
_SETTINGS = hypothesis.settings(
    max_examples=4,
    database=None,
    deadline=None,
    derandomize=False,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)
# In characters beyond those of the simplest program.
_SHORTEST, _LONGEST = 30, 360


@dataclass
class Result:
    """One program of the count. If it failed, `program` and `verdict` are those of its smallest form."""

    number: int
    program: Program
    verdict: Verdict
    seconds: float
    #: The programs before it whose original failed.
    invalid: list[tuple[Program, Verdict]]


def examine(seed, number, kinds, judge, shrinks, seen):
    """`shrinks(verdict)` says how many runs shrinking may take. Sources in `seen` are passed over."""
    invalid = []
    for program in candidates(seed, number, kinds):
        if program.source in seen:
            continue
        seen.add(program.source)
        start = time.monotonic()
        verdict = judge(program, None)
        seconds = time.monotonic() - start
        if verdict.outcome == INVALID:
            invalid.append((program, verdict))
            continue
        if verdict.failed:
            program, verdict = shrink(program, verdict, judge, shrinks(verdict))
        return Result(number, program, verdict, seconds, invalid)


def candidates(seed, number, kinds):
    """Programs without end. Each number has runs of hypothesis to itself, so its program can be made again alone."""
    rng = random.Random(f"{seed} {number}")
    kind = kinds[number % len(kinds)]
    while True:
        simplest, *others = _examples(_STRATEGIES[kind](kind, rng), rng.getrandbits(64))
        yield from (p for p in others if _SHORTEST <= len(p.source) - len(simplest.source) <= _LONGEST)


def _examples(strategy, seed):
    found = []

    @hypothesis.seed(seed)
    @_SETTINGS
    @hypothesis.given(strategy)
    def collect(program):
        found.append(program)

    collect()
    return found

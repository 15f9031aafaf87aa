"""The command line: `python -m fuzz`, from the folder `tests`."""

import argparse
import itertools
import queue
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import campaign
from .program import CRASHED, KINDS
from .scripts import script
from .summary import summary
from .worker import Worker


def _arguments(argv):
    parser = argparse.ArgumentParser("fuzz", description="Compares fixed programs with their originals.")
    add = parser.add_argument
    add("--count", type=int, default=200, help="how many programs to judge")
    add("--seed", type=int, default=random.randrange(10**6), help="by default, a fresh one")
    add("--first", type=int, default=0, help="the number of the first program")
    add("--kinds", nargs="+", choices=KINDS, default=campaign.DEFAULT_KINDS, help="the kinds, taken in turn")
    add("--workers", type=int, default=2)
    add("--shrink", type=int, default=30, help="the most runs to spend on shrinking one failure")
    add("--timeout", type=float, default=120, help="the seconds after which a program counts as hung")
    add("--minutes", type=float, default=float("inf"), help="begin no program after this time")
    add("--out", type=Path, default=Path(__file__).parents[2] / "build" / "fuzz", help="the folder for scripts")
    add("--verbose", action="store_true", help="print each program and its verdict")
    return parser.parse_args(argv)


class _Run:
    def __init__(self, options):
        self.results = []
        self.stopped = threading.Event()
        self._options = options
        self._numbers = queue.SimpleQueue()
        self._deadline = time.monotonic() + 60 * options.minutes
        self._sources, self._failures, self._crashes = set(), set(), set()
        for number in itertools.chain(range(options.first, options.first + options.count), [None] * options.workers):
            self._numbers.put(number)

    def work(self):
        options = self._options
        with Worker(options.timeout) as worker:
            for number in iter(self._numbers.get, None):
                if self.stopped.is_set() or time.monotonic() > self._deadline:
                    return
                result = campaign.examine(
                    options.seed, number, options.kinds, worker.judge, self._shrinks, self._sources
                )
                self.results.append(result)
                self._announce(result)

    def _shrinks(self, verdict):
        """A crash in a known place is not shrunk again, and a hang would take the timeout at each step."""
        known = verdict.reason in self._crashes or "hung" in verdict.reason
        if verdict.outcome == CRASHED:
            self._crashes.add(verdict.reason)
        return 0 if known else self._options.shrink

    def _announce(self, result):
        program, verdict = result.program, result.verdict
        line = f"{result.number}: {program.kind}, {program.target}, {result.seconds:.1f} s: "
        line += f"{verdict.outcome} {verdict.reason}"
        if verdict.failed and (program.source, verdict.reason) not in self._failures:
            self._failures.add((program.source, verdict.reason))
            path = self._options.out / f"{verdict.outcome}_{self._options.seed}_{result.number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(script(program, verdict), encoding="utf-8")
            line += f"\n    {path}"
        if self._options.verbose:
            print(f"{line}\n{program.source}{verdict.detail}\n", flush=True)
        elif verdict.failed or len(self.results) % 50 == 0:
            print(line, flush=True)


def main(argv=None):
    options = _arguments(argv)
    print(f"seed {options.seed}", flush=True)
    run = _Run(options)
    try:
        with ThreadPoolExecutor(options.workers) as pool:
            try:
                for future in [pool.submit(run.work) for _ in range(options.workers)]:
                    future.result()
            finally:
                run.stopped.set()
    finally:
        print(summary(run.results))
    return int(any(result.verdict.failed for result in run.results))


if __name__ == "__main__":
    sys.exit(main())

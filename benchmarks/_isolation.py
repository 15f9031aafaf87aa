"""Runs cases in a child process, so that one that raises, crashes or hangs costs only itself."""

import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from benchmarks import _runtimes

#: Gives each case's key, and what measures it. Keys and results must pickle.
Cases = Callable[[], Iterable[tuple[Any, Callable[[], Any]]]]


@dataclass(frozen=True)
class Failure:
    why: str


def results(cases: Cases, *, seconds: float = 90) -> Iterator[tuple[Any, Any]]:
    """Each case's key, and its result or a `Failure`.

    TensorFlow's threads don't survive a fork, so the caller must not have run an op. `cases` may: the child calls it.
    """
    context, done = multiprocessing.get_context("fork"), 0
    while True:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(cases, done, sender))
        child.start()
        sender.close()
        try:
            alive = True
            while alive:
                key = receiver.recv()
                if key is None:
                    return
                start, done = time.perf_counter(), done + 1
                alive, result = _answer(receiver, seconds)
                why = result.why if isinstance(result, Failure) else ""
                print(f"{time.perf_counter() - start:5.1f} s", key, why, file=sys.stderr)
                yield key, result
        finally:
            child.kill()
            child.join()


def result(function: Callable[[], Any]) -> Any:
    """Of one function, or a `Failure`."""
    return dict(results(lambda: [(function.__name__, function)]))[function.__name__]


def failures(found: dict[str, Any]) -> str:
    """A sentence for the page on those results that are failures, or nothing."""
    failed = [f"{name} ({each.why})" for name, each in found.items() if isinstance(each, Failure)]
    return f"Failed: {'; '.join(failed)}." if failed else ""


def _answer(receiver: Connection, seconds: float) -> tuple[bool, Any]:
    """Whether the child can go on, and what it found."""
    try:
        return (True, receiver.recv()) if receiver.poll(seconds) else (False, Failure(f"took over {seconds:g} s"))
    except EOFError:
        return False, Failure("the process crashed")


def _work(cases: Cases, first: int, sender: Connection) -> None:
    for key, measure in itertools.islice(cases(), first, None):
        sender.send(key)
        try:
            with _runtimes.quiet():
                found = measure()
        except Exception as error:
            found = Failure(f"`{type(error).__name__}: {' '.join(str(error).replace('`', '').split())[:120]}`")
        sender.send(found)
    sender.send(None)

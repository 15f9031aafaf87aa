"""A second Python process, for work that may abort or hang."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import Any

from tfrewrite.report.errors import gist
from tfrewrite.targets import serving
from tfrewrite.targets.base import NoRuntime, TargetError

_START = "import runpy, sys; sys.path[:] = sys.argv[3:]; runpy.run_path(sys.argv[1])['serve'](sys.argv[2])"


class Worker:
    """Calls `answer` in a script. It starts when it is first needed, and again after a crash."""

    _process: Any
    _content: bytes | None

    def __init__(self, script: str, seconds: float, environment: Mapping[str, str] | None = None) -> None:
        self._script, self._seconds, self._environment = script, seconds, environment or {}
        self._forget()
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def ask(self, content: bytes, *arguments: Any, more_seconds: float = 0.0) -> Any:
        """`content` is sent only when it has changed. Raises `TargetError` and `NoRuntime`."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            answer = self._exchange((None if content is self._content else content, arguments), more_seconds)
            self._content = content
        if isinstance(answer, str):
            raise TargetError(gist(answer))
        return answer

    def stop(self) -> None:
        process, self._process, self._content = self._process, None, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._process = self._content = None

    def _start(self) -> None:
        self.stop()
        if getattr(sys, "frozen", False) or not sys.executable:
            raise NoRuntime("there is no Python to start a second process with")
        command = [sys.executable, "-c", _START, serving.__file__, self._script, *map(str, sys.path)]
        try:
            pipe, environment = subprocess.PIPE, {**os.environ, **self._environment}
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
            )
            self._exchange(None)
        except (OSError, TargetError) as error:
            raise NoRuntime(f"a second process doesn't start: {error}") from error

    def _exchange(self, request: Any, more_seconds: float = 0.0) -> Any:
        process, answer = self._process, None
        timer = threading.Timer(self._seconds + more_seconds, process.kill)
        timer.start()
        try:
            if request is not None:
                pickle.dump(request, process.stdin)
                process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            late = not timer.is_alive() or timer.finished.is_set()
            raise TargetError("it doesn't finish" if late else "it ends the process") from None
        finally:
            timer.cancel()
            if answer is None:  # Also after Ctrl-C, or the next request would get this one's answer.
                self.stop()
        return answer

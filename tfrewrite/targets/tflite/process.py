"""The TFLite interpreter in a process of its own, for inputs on which a kernel may abort or hang."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from typing import Any

import numpy as np

from tfrewrite.engine.sandbox import Arrays
from tfrewrite.report.errors import gist
from tfrewrite.targets.base import NoRuntime, TargetError
from tfrewrite.targets.tflite import worker

_SECONDS = 60
_START = "import runpy, sys; sys.path[:] = sys.argv[2:]; runpy.run_path(sys.argv[1], run_name='__main__')"


class _Worker:
    """Starts when it is first needed, and again after a crash."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None
        self._content: bytes | None = None

    def run(self, content: bytes, sample: Arrays) -> list[np.ndarray]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            answer = self._exchange((None if content is self._content else content, list(sample)))
            self._content = content
        if isinstance(answer, str):
            raise TargetError(gist(answer))
        return answer

    def stop(self) -> None:
        process, self._process, self._content = self._process, None, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()

    def _start(self) -> None:
        self.stop()
        if getattr(sys, "frozen", False) or not sys.executable:
            raise NoRuntime("there is no Python to start a second process with")
        command = [sys.executable, "-c", _START, worker.__file__, *map(str, sys.path)]
        try:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            self._exchange(None)
        except (OSError, TargetError) as error:
            raise NoRuntime(f"a second process for the interpreter doesn't start: {error}") from error

    def _exchange(self, request: Any) -> Any:
        process, answer = self._process, None
        timer = threading.Timer(_SECONDS, process.kill)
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


_WORKER = _Worker()
run = _WORKER.run
atexit.register(_WORKER.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WORKER.forget)

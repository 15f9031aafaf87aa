"""A long-lived process that judges programs, and is replaced when it crashes or hangs."""

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import tempfile
import traceback
import warnings
from pathlib import Path

from .program import CRASHED, INVALID, Verdict

# TensorFlow never frees what it has compiled.
_PROGRAMS_IN_A_LIFE = 150
_SECONDS_TO_START = 300


class FuzzerError(Exception):
    """A fault of the fuzzer itself, which must not be counted as one of tfrewrite."""


class Worker:
    def __init__(self, timeout=120.0):
        self.timeout = timeout
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def judge(self, program, only=None):
        if self._process is None:
            self._start()
        self._connection.send((program, only, self.timeout))
        self._judged += 1
        try:
            answered = self._connection.poll(self.timeout)
            answer = self._connection.recv() if answered else None
        except (EOFError, ConnectionError):
            self._process.join()
            return self._lost(f"the process ended with status {self._process.exitcode}")
        if not answered:
            return self._lost("the process hung")
        if isinstance(answer, str):
            raise FuzzerError(f"{answer}\nwhile judging\n{program.source}")
        if self._judged == _PROGRAMS_IN_A_LIFE:
            self._stop()
        return answer

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._folder = tempfile.TemporaryDirectory(prefix="tfrewrite-fuzz-")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._folder.name), daemon=True)
        self._process.start()
        theirs.close()
        self._judged = 0
        with contextlib.suppress(EOFError):
            if self._connection.poll(_SECONDS_TO_START) and self._connection.recv():
                return
        raise FuzzerError(f"The worker didn't start:\n{self._lost('').detail}")

    def _lost(self, reason):
        log = Path(self._folder.name, "log")
        last_words = log.read_text(encoding="utf-8", errors="replace")[-6000:] if log.exists() else ""
        self._stop()
        # oneDNN's gradient of a pool aborts on an empty batch.
        if "ended" in reason and " in _reference_run" in last_words:
            return Verdict(INVALID, "the original ends the process")
        return Verdict(CRASHED, reason, last_words)

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._folder.cleanup()
            self._process = None


def _serve(connection, folder):
    log = os.open(Path(folder, "log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["TFREWRITE_RAISE_BUGS"] = "1"  # Or a bug in a rule would pass for a refusal.
    # AutoGraph's files go with the folder.
    tempfile.tempdir = folder
    from .judge import judge  # Only a worker imports TensorFlow.

    warnings.simplefilter("ignore")
    faulthandler.enable()
    gc.set_threshold(100_000)
    connection.send(True)
    with contextlib.suppress(EOFError):
        while True:
            gc.freeze()
            program, only, timeout = connection.recv()
            os.ftruncate(log, 0)
            faulthandler.dump_traceback_later(0.9 * timeout)
            try:
                connection.send(judge(program, folder, only))
            except Exception:
                connection.send(traceback.format_exc())
            faulthandler.cancel_dump_traceback_later()
            gc.collect()

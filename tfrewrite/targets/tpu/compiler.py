"""Google's TPU compiler, which needs no TPU: whether a program fits a chip, and how long it should take there."""

from __future__ import annotations

import functools
import importlib.resources
import importlib.util
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.report.errors import Error, gist
from tfrewrite.targets.base import TargetError

PYTHON_VARIABLE = "TFREWRITE_TPU_COMPILER_PYTHON"
_GIB = 1 << 30
_INSTALL = (
    f"Install it with `pip install 'jax[tpu]'`, or set {PYTHON_VARIABLE} to the Python of an environment that has that."
)
_NO_NETWORK = ("unshare", "--map-root-user", "--net")


@dataclass(frozen=True)
class Chip:
    topology: str
    accelerator: str
    #: What the compiler gives to one program: a core's memory on v2, v3 and 7x, and the whole chip's on the others.
    gibibytes: float


CHIPS = {
    "v2": Chip("v2:2x2", "v2-8", 7.48),
    "v3": Chip("v3:2x2", "v3-8", 15.48),
    "v4": Chip("v4:2x2x1", "v4-8", 30.75),
    "v5e": Chip("v5e:2x2", "v5litepod-4", 15.75),
    "v5p": Chip("v5p:2x2x1", "v5p-8", 95.74),
    "v6e": Chip("v6e:2x2", "v6e-4", 31.25),
    "7x": Chip("tpu7x:2x2x1", "tpu7x-8", 94.75),
}


class Compiler:
    def __init__(self, generation: str) -> None:
        self.generation = str(generation).lower()
        if self.generation not in CHIPS:
            raise Error(f"Unknown TPU generation {generation!r}. The generations are {', '.join(map(repr, CHIPS))}.")
        if tuple(map(int, tf.__version__.split(".")[:2])) < (2, 20):
            raise Error(f"`tpu_generation` needs TensorFlow 2.20 or later, not {tf.__version__}.")
        self._chip = CHIPS[self.generation]
        self._python = _python()

    def estimate(self, stablehlo: str) -> str:
        """Raises `TargetError` for a program that the compiler refuses, or that doesn't fit."""
        # TensorFlow leaves this op of another dialect where a variable is written. A cast to the same type copies too.
        answer = self._answer(stablehlo.replace("mhlo.copy", "stablehlo.convert"))
        if "refusal" in answer:
            raise TargetError(f"the compiler for TPU {self.generation} refuses it: {gist(answer['refusal'])}")
        available = round(self._chip.gibibytes * _GIB)
        memory = f"needs {_size(answer['bytes'])} of the {_size(available)} that a TPU {self.generation} has"
        if answer["bytes"] > available:
            raise TargetError(f"it {memory}")
        # For a loop whose length depends on the data, the compiler gives no time, or a negative one.
        timed = answer["seconds"] is not None and answer["seconds"] >= 0
        return f"{memory}, and the compiler estimates {_time(answer['seconds']) if timed else 'no time for it'}"

    def _answer(self, stablehlo: str) -> dict[str, Any]:
        worker = importlib.resources.files(__package__).joinpath("compiler_worker.py").read_text("utf-8")
        with tempfile.TemporaryDirectory() as folder:
            answer = pathlib.Path(folder, "answer.json")
            command = [*_isolation(), self._python, "-c", worker, self._chip.topology, str(answer)]
            done = subprocess.run(
                command, input=stablehlo, text=True, capture_output=True, cwd=folder, env=self._environment()
            )
            if done.returncode:
                cause = (done.stderr.strip().splitlines() or [f"it ended with status {done.returncode}"])[-1]
                raise Error(f"The TPU compiler failed: {cause[:300]}. {_INSTALL if 'No module' in cause else ''}")
            return dict(json.loads(answer.read_text("utf-8")))

    def _environment(self) -> dict[str, str]:
        """Without the first four, libtpu asks the cloud's metadata server what machine it is on."""
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(("TPU_", "JAX_"))},
            "TPU_SKIP_MDS_QUERY": "1",
            "TPU_WORKER_HOSTNAMES": "localhost",
            "TPU_ACCELERATOR_TYPE": self._chip.accelerator,
            "JAX_PLATFORMS": "cpu",
            "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
            "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
            "TPU_LOG_DIR": "disabled",
        }


def _python() -> str:
    named = os.environ.get(PYTHON_VARIABLE)
    if not named:
        if not all(map(importlib.util.find_spec, ("jax", "libtpu"))):
            raise Error(f"`tpu_generation` needs Google's TPU compiler, which runs on Linux. {_INSTALL}")
        return sys.executable
    found = shutil.which(named)
    if found is None:
        raise Error(f"{PYTHON_VARIABLE} is {named!r}, which is no program.")
    return os.path.abspath(found)


@functools.cache
def _isolation() -> tuple[str, ...]:
    """A command prefix that takes the network away, where the system allows that."""
    allowed = shutil.which("unshare") and not subprocess.run([*_NO_NETWORK, "true"], capture_output=True).returncode
    return _NO_NETWORK if allowed else ()


def _size(count: int) -> str:
    unit, name = next(
        pair for pair in ((_GIB, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")) if max(count, 1024) >= pair[0]
    )
    return f"{count / unit:.2f} {name}"


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.2f} µs"

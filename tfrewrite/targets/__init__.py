"""The places where a result must run, one file each."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite.report.errors import Error
from tfrewrite.targets.base import Target
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.targets.tflite_gpu.target import TFLiteGpu
from tfrewrite.targets.tpu.target import Tpu
from tfrewrite.targets.xla.target import Xla

_BY_NAME: dict[str, type[Target]] = {
    "tpu": Tpu,
    "xla": Xla,
    "tflite": TFLite,
    "tflite-gpu": TFLiteGpu,
    "litert": TFLite,
    "litert-gpu": TFLiteGpu,
}


def resolve(target: Any, tpu_generation: str | None = None) -> Target:
    resolved = _named(target)
    if tpu_generation is None:
        return resolved
    if not isinstance(resolved, Tpu):
        raise Error(f'`tpu_generation` goes with target="tpu", not with {resolved.name!r}.')
    return Tpu(tpu_generation)


def _named(target: Any) -> Target:
    if isinstance(target, Target):
        return target
    if isinstance(target, tf.lite.TargetSpec):
        if not isinstance(target.supported_ops, list | tuple | set | frozenset):
            raise Error(f"The TargetSpec's supported_ops must be a list of OpsSet, not {target.supported_ops!r}.")
        backends = {str(backend).upper() for backend in target.experimental_supported_backends or ()}
        return TFLiteGpu() if "GPU" in backends else TFLite(target)
    if isinstance(target, str) and target.lower() in _BY_NAME:
        return _BY_NAME[target.lower()]()
    raise Error(f"Unknown target {target!r}. The targets are {', '.join(map(repr, _BY_NAME))} or a tf.lite.TargetSpec.")

"""The places where a result must run, one file each."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite.errors import Error
from tfrewrite.targets.base import Target
from tfrewrite.targets.tflite import TFLite
from tfrewrite.targets.tpu import Tpu
from tfrewrite.targets.xla import Xla

_BY_NAME: dict[str, type[Target]] = {"tpu": Tpu, "xla": Xla, "tflite": TFLite, "litert": TFLite}


def resolve(target: Any, tpu_generation: str | None = None) -> Target:
    if tpu_generation is not None:
        raise Error("`tpu_generation` needs the TPU compiler.")
    if isinstance(target, tf.lite.TargetSpec):
        return TFLite(target)
    if isinstance(target, str) and target.lower() in _BY_NAME:
        return _BY_NAME[target.lower()]()
    raise Error(f"Unknown target {target!r}. The targets are {', '.join(map(repr, _BY_NAME))} or a tf.lite.TargetSpec.")

"""The places where a result must run, one folder each."""

from __future__ import annotations

from importlib.metadata import EntryPoint
from typing import Any

import tensorflow as tf

from tfrewrite.engine.capabilities import ALIASES, plugin_targets
from tfrewrite.engine.registry import plugins_are_on
from tfrewrite.report.errors import Error, ForeignError, foreign_code
from tfrewrite.targets.base import Target
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.targets.tflite_gpu.target import TFLiteGpu
from tfrewrite.targets.tflite_int8.target import TFLiteInt8
from tfrewrite.targets.tflite_micro.target import TFLiteMicro
from tfrewrite.targets.tpu.target import Tpu
from tfrewrite.targets.xla.target import Xla

_BUILT_IN: dict[str, type[Target]] = {
    "tpu": Tpu,
    "xla": Xla,
    "tflite": TFLite,
    "tflite-gpu": TFLiteGpu,
    "tflite-int8": TFLiteInt8,
    "tflite-micro": TFLiteMicro,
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
        return TFLiteGpu(target) if "GPU" in backends else TFLite(target)
    name = ALIASES.get(target.lower(), target.lower()) if isinstance(target, str) else None
    if name in _BUILT_IN:
        return _BUILT_IN[name]()
    plugins = plugin_targets() if plugins_are_on() else {}
    if name in plugins:
        return _of_plugin(plugins[name])
    names = ", ".join(map(repr, [*_BUILT_IN, *ALIASES, *plugins]))
    raise Error(f"Unknown target {target!r}. The targets are {names} or a tf.lite.TargetSpec.")


def _of_plugin(entry: EntryPoint) -> Target:
    try:
        with foreign_code():
            target = entry.load()()
    except ForeignError as failed:
        raise Error(f"The target {entry.name!r} failed to load from {entry.value}: {failed.error!r}") from failed.error
    # A saved model finds its target again by this name.
    if not isinstance(target, Target) or target.name != entry.name.lower():
        raise Error(
            f"{entry.value} must be a subclass of tfrewrite.extend.Target that is called {entry.name.lower()!r}."
        )
    return target

"""What a rule is told of its target, and the names by which it can ask for one."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Sequence

from tfrewrite.report.errors import Error

TARGETS_GROUP = "tfrewrite.targets"
ALIASES = {"litert": "tflite", "litert-gpu": "tflite-gpu", "litert-int8": "tflite-int8", "litert-micro": "tflite-micro"}
#: Each class of target adds its own.
defined_names = {"tpu", "xla", "tflite", "tflite-gpu", "tflite-int8", "tflite-micro", "tflite-unrolled", "host"}


class Capabilities(str):
    """A rule's `target` argument. As a string, it is the target's name."""

    #: Whether it computes in float64.
    float64 = True
    #: Whether a tensor's size may depend on the data.
    dynamic_shapes = True
    #: Whether no float tensor may be left.
    integers_only = False
    #: Whether XLA compiles for it, anew for each size.
    uses_xla = False
    #: Whether a result gets there as a converted file, to which Python can pass nothing.
    runs_files = False
    #: Whether it is the CPU that runs an input pipeline, with strings and files.
    is_host = False
    #: Whether an op may take one tensor as two of its operands.
    repeated_operands = True
    #: Whether it can look up the rows of an embedding table.
    lookups = True
    #: Whether its sines and cosines hold for large angles.
    large_angles = True
    #: Whether its products of float32 matrices keep all the digits of their operands.
    exact_products = True
    #: Whether it splits a batch among replicas, and pads each share of open size.
    pads_batches = False

    def __new__(cls, name: str, **capabilities: bool) -> Capabilities:
        made = super().__new__(cls, name)
        for capability, value in capabilities.items():
            if not isinstance(getattr(cls, capability, None), bool):
                raise Error(f"A target has no capability called {capability!r}.")
            setattr(made, capability, value)
        return made


def target_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """For `targets=`. A misspelt name would make a rule that never applies."""
    given = [names] if isinstance(names, str) else list(names)
    found = tuple(ALIASES.get(str(name).lower(), str(name).lower()) for name in given)
    known = defined_names if defined_names.issuperset(found) else defined_names | set(plugin_targets())
    for name in set(found) - known:
        raise Error(f"`targets` names the unknown target {name!r}. The targets are {', '.join(sorted(known))}.")
    return found


def plugin_targets() -> dict[str, importlib.metadata.EntryPoint]:
    return {entry.name.lower(): entry for entry in importlib.metadata.entry_points(group=TARGETS_GROUP)}

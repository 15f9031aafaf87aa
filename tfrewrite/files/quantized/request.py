"""What the target, its `TargetSpec` and the converter's options ask for, taken together."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite.driver.program import Export
from tfrewrite.report.errors import Error
from tfrewrite.targets.tflite.target import TFLite
from tfrewrite.targets.tflite_micro.target import TFLiteMicro

INT8 = tf.lite.OpsSet.TFLITE_BUILTINS_INT8
INT16 = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
_EDGES = ("inference_input_type", "inference_output_type")
_ALLOWING_FLOAT = {tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS}


@dataclass(frozen=True)
class Request:
    #: For the converter, without the representative dataset.
    options: dict[str, Any]
    #: Yields the samples to calibrate with.
    source: Any
    #: Whether no op may be left in float.
    integers_only: bool
    int16: bool
    #: Whether `source` only stands in for a representative dataset.
    from_examples: bool = False

    @property
    def edges(self) -> tuple[str, str]:
        given, returned = (tf.as_dtype(self.options.get(name, tf.float32)).name for name in _EDGES)
        return given, returned


def request_of(target: TFLite, options: Mapping[str, Any], exports: Mapping[str, Export]) -> Request | None:
    """None for a float model."""
    options, spec = dict(options), target.spec
    source = options.pop("representative_dataset", None)
    if target.capabilities.integers_only:
        spec, options = tf.lite.TargetSpec([INT8]), {**dict.fromkeys(_EDGES, tf.int8), **options}
        if any(tf.as_dtype(options[name]).name not in ("int8", "uint8", "int16") for name in _EDGES):
            raise Error(f"For {target.name} in integers, the inputs and outputs must be tf.int8, tf.uint8 or tf.int16.")
    elif isinstance(target, TFLiteMicro) and options:
        raise Error("TFLite Micro has no kernels for weights alone in fewer bits. Pass a `representative_dataset`.")
    ops, types = (set(spec.supported_ops), set(spec.supported_types)) if spec else (set(), set())
    integers = bool(ops & {INT8, INT16}) or types == {tf.int8}
    if integers or types - {tf.float32}:
        options.setdefault("optimizations", [tf.lite.Optimize.DEFAULT])
    if not options:
        return None
    examples = [(key, dict(zip(e.input_names, x))) for key, e in exports.items() for x in e.program.examples]
    from_examples = integers and source is None and not _was_trained_with_scales(exports)
    if from_examples and not examples:
        raise Error("A model in integers needs a `representative_dataset`: a function that yields real inputs.")
    only = integers and (types == {tf.int8} or ops.isdisjoint(_ALLOWING_FLOAT))
    options.update({"target_spec": spec} if spec else {})
    return Request(options, (lambda: examples) if from_examples else source, only, INT16 in ops, from_examples)


def _was_trained_with_scales(exports: Mapping[str, Export]) -> bool:
    nodes = (node for export in exports.values() for node in export.result.walk())
    return any(node.type.startswith(("FakeQuant", "QuantizeAndDequantize")) for node in nodes)

"""The forms that a recurrent layer can take in a TFLite model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfrewrite.engine.graph import Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.reading import CALLS, kept_call_attrs

FUSED, UNROLLED, LOOP = "fused", "unrolled", "loop"
#: The name by which a rule asks for `recurrent="unrolled"`.
UNROLLING = "tflite-unrolled"

NOT_UNROLLED = Rejection(
    'recurrent="unrolled" allows no loop', remedy='give the sequence and the batch fixed sizes, or use recurrent="loop"'
)
STATE_IS_CLEARED = (
    "the fused LSTM keeps its state in tensors of the model. Unlike the plain converter's, this model clears them at "
    "the start of each call, as Keras does, so it needs no reset_all_variables()"
)
NOTHING_FUSES = (
    'recurrent="fused" needs an LSTM that the converter can fuse: one of tf-keras, with the default activations, no '
    "mask, no state that is kept or returned, and a fixed batch size, which `batch_size=` gives"
)
_MARKS = ("api_implements", "time_major", "go_backwards")
_ARGUMENTS = 6  # A seventh is a mask.


class FusableCalls:
    """Picks the calls by which the converter knows an LSTM, for `reading.keeping_calls`."""

    def __init__(self, *, any_batch: bool) -> None:
        """`any_batch` is for a caller that fixes the batch size, which a saved function inside it doesn't know."""
        self._any_batch = any_batch
        self.found = False

    def __call__(self, call: tf.Operation, attrs: Mapping[str, Any]) -> dict[str, Any]:
        if not is_lstm(attrs) or len(call.inputs) != _ARGUMENTS:
            return {}
        if not (self._any_batch or call.inputs[1].shape.is_fully_defined()):
            return {}
        self.found = True
        return {name: attrs[name] for name in _MARKS if name in attrs}


def is_fusable(node: Node) -> bool:
    """The converter fuses such a call only from a SavedModel."""
    return node.type in CALLS and is_lstm(kept_call_attrs(node.op))


def is_lstm(attrs: Mapping[str, Any]) -> bool:
    """tf-keras marks the function around its LSTM loop."""
    return "api_implements" in attrs and bool(attrs["api_implements"].s.startswith(b"lstm_"))

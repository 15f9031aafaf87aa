"""Loops that TFLite accepts and gets wrong."""

from tfrewrite import _tf
from tfrewrite.engine.graph import Node
from tfrewrite.engine.reading import CALLS, kept_call_attrs
from tfrewrite.targets.tflite.recurrent import is_lstm


def _is_fusable_lstm(node: Node) -> str | None:
    """Any copy of the loop is inlined, and has lost its mark; unless `to_tflite` keeps it, and clears the state."""
    caller = node.origin.caller
    if node.op is not node.origin.op or caller is None or caller.op.type not in CALLS:
        return None
    attrs = _tf.function_attrs(caller.op, caller.op.get_attr("f").name)
    fusable = is_lstm(attrs) and not is_lstm(kept_call_attrs(caller.op))
    return "can become a fused LSTM, which keeps its state from one call to the next" if fusable else None


FAULTS = {"While": _is_fusable_lstm, "StatelessWhile": _is_fusable_lstm}

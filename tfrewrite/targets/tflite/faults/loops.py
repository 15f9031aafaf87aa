"""Loops that TFLite accepts and gets wrong."""

from tfrewrite import _tf
from tfrewrite.engine.graph import Node
from tfrewrite.engine.reading import CALLS


def _is_fusable_lstm(node: Node) -> str | None:
    """tf-keras marks the function around its LSTM loop. Any copy of the loop is inlined, and has lost the mark."""
    caller = node.origin.caller
    if node.op is not node.origin.op or caller is None or caller.op.type not in CALLS:
        return None
    mark = _tf.function_attrs(caller.op, caller.op.get_attr("f").name).get("api_implements")
    fusable = mark is not None and mark.s.startswith(b"lstm_")
    return "can become a fused LSTM, which keeps its state from one call to the next" if fusable else None


FAULTS = {"While": _is_fusable_lstm, "StatelessWhile": _is_fusable_lstm}

"""Speeds the TFLite converter up, and cleans up after it."""

import contextlib
import re
from collections.abc import Iterator

from tensorflow.python.eager import context
from tensorflow.python.framework import ops

# Freezing a graph can give a loop's or a branch's function one of these names, which are not unique in the process.
_REUSED_NAME = re.compile(r"(?!__).*_(cond|body|then|else)_function(_\w+)?")

#: Options for a float model that is only judged. They skip two slow passes in Python, which add metadata and merge
#: equal buffers.
UNPOLISHED = {"exclude_conversion_metadata": True, "_optimize_tflite_model": lambda model, *_, **__: model}


@contextlib.contextmanager
def no_functions_left_over() -> Iterator[None]:
    """A function that one conversion leaves registered makes the next, the user's own too, fail on a duplicate."""
    _forget()
    try:
        yield
    finally:
        _forget()


@contextlib.contextmanager
def no_trace_under_way() -> Iterator[None]:
    """`tf.saved_model.save` refuses to run during a trace, even inside `tf.init_scope`."""
    graphs = ops._default_graph_stack  # Each thread has its own.
    suspended, graphs.stack = graphs.stack, []
    try:
        yield
    finally:
        graphs.stack = suspended


def _forget() -> None:
    runtime = context.context()
    for name in filter(_REUSED_NAME.fullmatch, runtime.list_function_names()):
        while runtime.has_function(name):  # Each registration is counted.
            runtime.remove_function(name)

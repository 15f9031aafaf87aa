"""What runs in the second process. It imports nothing of tfrewrite: that would load TensorFlow."""

from __future__ import annotations

import os
import pickle
import runpy
import sys


def serve(script: str) -> None:
    """Each request is some content, or None for the last one, and arguments. An answer that is text is an error."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Kernels print.
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    respond, content, answer = runpy.run_path(script)["answer"], None, "ready"
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        try:
            new, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        content = new or content
        answer = respond(content, *arguments)

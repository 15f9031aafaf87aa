"""The log of each decision. `TFREWRITE_LOG=debug` shows it; so does configuring the logger "tfrewrite"."""

import logging
import os

log = logging.getLogger("tfrewrite")

if os.environ.get("TFREWRITE_LOG", "").lower() == "debug":
    # A descriptor of its own, because the process's is diverted while a compiler runs.
    _handler = logging.StreamHandler(open(os.dup(2), "w", encoding="utf-8", errors="backslashreplace"))
    _handler.setFormatter(logging.Formatter("tfrewrite %(relativeCreated)d ms: %(message)s"))
    log.addHandler(_handler)
    log.setLevel(logging.DEBUG)
    log.propagate = False

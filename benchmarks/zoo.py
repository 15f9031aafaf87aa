"""A zoo of whole models

Models that others wrote, from PyPI and Hugging Face, are converted by `TFLiteConverter` alone and by `to_tflite`,
both with their defaults. The list in `benchmarks/cases/zoo.py` was fixed before the first run. A file is *right* if
three calls in a row, two on inputs that `to_tflite` never saw, agree with the original to 1e-3. Calls are timed on
one thread. The plain converter goes first, so its time to convert includes what the process does only once.

deepbrain's graph has dropout on by default, so the original and `to_tflite` are given `training=False`, as its own
package does. guesslang splits strings, which TFLite can't. In the untrained YOLOv4 the rewritten suppression passes its
check alone, and picks other boxes in the whole model, probably because rounding reorders scores that are all but tied.
Whisper's encoder can come with a warning that rounding adds up. The search for an op at fault and the runs in float64
then take three fifths of its time to convert.
"""

import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks._page import kept_as_csv, table
from benchmarks.cases import zoo

_SECONDS, _SLOWER = 600, 1.1
_FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tfrewrite-zoo")


def measure(pattern: str) -> str:
    if not _FOLDER.exists():
        options = ["--quiet", "--no-deps", "--no-compile", "--ignore-requires-python", "--target", str(_FOLDER)]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *zoo.PACKAGES], check=True)
    found = {name: _outcome(name) for name in zoo.CASES if re.search(pattern, name)}
    return "\n\n".join([*_summary(found), kept_as_csv("zoo", "Every model", _HEADER, map(_row, found.items()))])


def _outcome(name: str) -> dict[str, Any]:
    found = _run(name)
    if found.get("plain") == "crashes" and found.get("ours") != "right":
        found = {**found, **_run(name, "plain")}
    print(name, found, file=sys.stderr, flush=True)
    return {"plain": "doesn't build", "ours": "doesn't build", **found}


def _run(name: str, *skipped: str) -> dict[str, Any]:
    # The environment's own packages come first.
    start = f"import sys; sys.path.append({str(_FOLDER)!r}); from benchmarks._zoo_model import main; main()"
    environment = {**os.environ, "TF_USE_LEGACY_KERAS": str(int(zoo.CASES[name].legacy))}
    try:
        done: Any = subprocess.run(
            [sys.executable, "-c", start, name, *skipped], capture_output=True, env=environment, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired as late:
        done = late
    steps = re.findall(rb"^RESULT (.*)", done.stdout or b"", re.M)
    found = {key: value for step in steps for key, value in json.loads(step).items()}
    return (
        found
        if getattr(done, "returncode", 1) == 0
        else {**found, "why": (done.stderr or b"")[-600:].decode(errors="replace")}
    )


def _summary(found: dict[str, dict[str, Any]]) -> list[str]:
    groups = {
        "the plain converter gets right": [name for name, each in found.items() if each["plain"] == "right"],
        "it doesn't": [name for name, each in found.items() if each["plain"] != "right"],
    }
    count = lambda names, verdict: sum(found[name]["ours"] == verdict for name in names)
    verdicts = ("right", "refuses", "wrong")
    rows = [[group, len(names), *(count(names, verdict) for verdict in verdicts)] for group, names in groups.items()]
    parts = [table(["models that", "count", "tfrewrite: right", "refused", "wrong"], rows)]
    both = {name: each for name, each in found.items() if each["plain"] == each["ours"] == "right"}
    for what, key in (("time of a call", "call"), ("file's size", "bytes"), ("time to convert", "seconds")):
        if ratios := {name: each[f"ours_{key}"] / each[f"plain_{key}"] for name, each in both.items()}:
            worst = max(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            parts.append(
                f"- The {what} is {mean:.2f}× the plain converter's, and at worst {ratios[worst]:.2f}× ({worst})."
            )
    slower = [name for name, each in both.items() if each["ours_call"] > _SLOWER * each["plain_call"]]
    others = [f"{name} ({each['ours']})" for name, each in found.items() if each["ours"] != "right"]
    lists = {f"More than {_SLOWER}× slower": slower, "Not right": others}
    return [
        parts[0],
        "\n".join(parts[1:]),
        *(f"{title}: {'; '.join(names)}." for title, names in lists.items() if names),
    ]


_FIGURES = ("", "_seconds", "_bytes", "_call")
_HEADER = ["model", "kind", "form", "trained"] + [
    f"{way}: {what}"
    for way in ("plain", "tfrewrite")
    for what in ("outcome", "seconds to convert", "bytes", "seconds a call")
]


def _row(item: tuple[str, dict[str, Any]]) -> list[object]:
    name, found = item
    case, cells = zoo.CASES[name], (found.get(way + figure, "") for way in ("plain", "ours") for figure in _FIGURES)
    return [name, case.kind, case.form, case.trained, *(f"{x:.3g}" if isinstance(x, float) else x for x in cells)]

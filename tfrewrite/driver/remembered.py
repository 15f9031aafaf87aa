"""Checks that have passed before, in this process or another. A failure is never kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrewrite.driver import store
from tfrewrite.driver.program import Options, Program
from tfrewrite.engine.analysis import fingerprint
from tfrewrite.engine.graph import Graph
from tfrewrite.report.log import log
from tfrewrite.report.notes import Caution, Drift, Unverified
from tfrewrite.targets.base import Target
from tfrewrite.verify import derived
from tfrewrite.verify.rewrites import Measurement
from tfrewrite.verify.variations import Variation
from tfrewrite.verify.whole import Passed
from tfrewrite.verify.wider import Difference

_KINDS = {kind.__name__: kind for kind in (str, Caution, Drift, Unverified)}


#: A verdict is looked for under the first of these, and kept under all.
Keys = Sequence[str]


def keys_of(target: Target, options: Options, program: Program, graphs: Sequence[Graph], *more: Any) -> Keys:
    """None at all where no verdict may be kept. `more` is whatever else the check depends on."""
    if (settings := target.settings) is None:
        return ()
    # A converter folds weights into the file, and can get some values wrong. A compiler never sees them.
    content = fingerprint.of_graphs(graphs, with_weights=target.capabilities.runs_files)
    if content is None:
        return ()
    trained = set(map(id, derived.trainable_handles(graphs[0])))
    trainable = [id(handle) in trained for _, handle in graphs[0].captures]
    general = fingerprint.digest([content, settings, options.rtol, options.atol, options.training, trainable, *more])
    if not options.has_examples and (program.guessed or not program.examples):
        return [general]
    # What has passed on real examples need not pass again on made-up ones, as when a saved model is loaded.
    return [fingerprint.digest([general, *(np.asarray(x) for example in program.examples for x in example)]), general]


def measurement(keys: Keys) -> Measurement | None:
    if (kept := _read(keys)) is None:
        return None
    differences = tuple(_difference(**fields) for fields in kept["differences"])
    return Measurement(kept["error"], kept["tolerance"], differences, None, tuple(_notes(kept["notes"])))


def keep_measurement(keys: Keys, found: Measurement) -> None:
    differences = list(map(_fields, found.differences))
    _write(keys, found.notes, error=found.error, tolerance=found.tolerance, differences=differences)


def passed(keys: Keys) -> Passed | None:
    kept = _read(keys)
    return None if kept is None else Passed(kept["checks"], _notes(kept["notes"]), kept["error"])


def keep_passed(keys: Keys, found: Passed) -> None:
    _write(keys, found.notes, checks=found.checks, error=found.error)


def _read(keys: Keys) -> Any:
    kept = store.read(keys[0]) if keys else None
    if kept is not None:
        log.debug("a check has passed before, under the key %s", keys[0])
    return kept


def _write(keys: Keys, notes: Sequence[str], error: float | None, **fields: Any) -> None:
    # What could not be run this time may run the next.
    for key in () if any(isinstance(note, Unverified) for note in notes) else keys:
        error = None if error is None else float(error)
        store.write(key, {**fields, "error": error, "notes": [(type(note).__name__, note) for note in notes]})


def _notes(kept: Sequence[Sequence[str]]) -> list[str]:
    return [_KINDS[kind](text) for kind, text in kept]


def _fields(difference: Difference) -> dict[str, Any]:
    variation = difference.variation
    flags = {name: bool(getattr(variation, name)) for name in ("ordinary", "resized", "finite", "empty")}
    flags |= {name: bool(getattr(difference, name)) for name in ("silent", "wrong", "on_target")}
    return {"name": variation.name, "text": difference.text, **flags}


def _difference(name: str, ordinary: bool, resized: bool, finite: bool, empty: bool, **fields: Any) -> Difference:
    """Of the sample, the report needs only whether it is finite and whether it is empty."""
    sample = [np.full(1, 0.0 if finite else np.nan), np.zeros(0 if empty else 1)]
    return Difference(Variation(name, sample, ordinary, resized), **fields)

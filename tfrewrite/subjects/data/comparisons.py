"""Judges the `Comparison`s with which a pipeline or a translation shows that it does what the library does."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf

from tfrewrite.driver.program import Options
from tfrewrite.driver.session import Session
from tfrewrite.extend.data import Comparison
from tfrewrite.report.errors import Decline, gist
from tfrewrite.verify import compare
from tfrewrite.verify.compare import Disagreement
from tfrewrite.verify.rewrites import Measurement

# Two samples of one distribution lie this many standard errors apart (Kolmogorov-Smirnov) once in 100,000 tries.
_DRAWS_APART = 2.5


def check(comparisons: Callable[[], Iterable[Comparison]], session: Session) -> Measurement | None:
    """Records the checks that pass. Raises `Disagreement`."""
    checks, worst = [], None
    try:
        for comparison in comparisons():
            measurement = _compare(comparison, session.options)
            checks.append(comparison.what)
            if measurement and (worst is None or (measurement.error or 0.0) >= (worst.error or 0.0)):
                worst = measurement
    except tf.errors.OpError as error:
        raise Decline(gist(error)) from None
    session.record_checks(checks)
    return worst


def _compare(comparison: Comparison, options: Options) -> Measurement | None:
    new, old = np.asarray(comparison.new), np.asarray(comparison.old)
    try:
        if comparison.draws:
            _same_distribution(new, old)
            return None
        compare.same_form(new, old)
        tolerance = comparison.tolerance
        if not tolerance:
            compare.error(new, old, compare.Tolerance(0.0, 0.0), 0.0)
            return None
        tolerance = tolerance if options.rtol is None else options.rtol
        new, old = compare.widened(new), compare.widened(old)
        with np.errstate(all="ignore"):
            same = (new == old) | (np.isnan(new) & np.isnan(old))
            errors = np.where(same, 0.0, np.nan_to_num(np.abs(new - old), nan=np.inf))
        if not errors.size:
            return None
        worst = int(np.argmax(errors))
        if errors.flat[worst] > tolerance * comparison.scale + (options.atol or 0.0):
            raise Disagreement(f"it gives {new.flat[worst]:.7g} where the original gives {old.flat[worst]:.7g}")
        return Measurement(float(errors.flat[worst] / comparison.scale), tolerance)
    except Disagreement as disagreement:
        where = f" ({comparison.where})" if comparison.where else ""
        raise Disagreement(f"in {comparison.what}{where}, {disagreement}") from None


def _same_distribution(new: np.ndarray, old: np.ndarray) -> None:
    new, old = (np.sort(draws.astype(np.float32)) for draws in (new, old))
    points = np.concatenate([new, old])
    below_new, below_old = (np.searchsorted(draws, points, "right") / draws.size for draws in (new, old))
    worst = np.argmax(np.abs(below_new - below_old))
    if abs(below_new[worst] - below_old[worst]) > _DRAWS_APART * np.sqrt(1 / new.size + 1 / old.size):
        raise Disagreement(
            f"{below_new[worst]:.0%} of the draws are at most {points[worst]:.4g}, not {below_old[worst]:.0%}"
        )

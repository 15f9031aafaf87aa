"""Rules and translations on a padded batch, as a TPUStrategy gives it. Each must agree, or the user must be told."""

import os
import subprocess
import sys

import padded_cases
import pytest

FULL = os.environ.get("TFREWRITE_FULL_SWEEP") == "1"
GROUPS = sorted({name.split()[0] for name in padded_cases.cases()})
#: Without the full sweep: the cases that have these in their names, each for another cause of failure.
CHOSEN = {
    "metrics": ('average="macro"', "cohen_kappa_score", "roc_curve", "top_k_accuracy", "squareform"),
    "numpy.indexing": ("np.roll", "np.triu(a"),
    "numpy.shaping": ("np.pad",),
    "numpy.fft": ("np.fft.fft2",),
    "rules": ("nearest_via_repeat", "bicubic_via_taps", "glimpse_via_gather", "tridiagonal_solve"),
}


def verdicts(names):
    """In as few processes as XLA's aborts allow."""
    found = {}
    while left := names[len(found) :]:
        done = subprocess.run([sys.executable, padded_cases.__file__, *left], capture_output=True, text=True)
        found.update(zip(left, done.stdout.splitlines()))
        if len(found) < len(names):
            found[names[len(found)]] = f"ends the process: {done.stderr[-300:]}"
    return found


@pytest.mark.parametrize("groups", [[group] for group in GROUPS] if FULL else [list(CHOSEN)], ids="+".join)
def test_on_a_padded_batch(groups):
    names = [name for name in padded_cases.cases() if name.split()[0] in groups]
    found = verdicts([name for name in names if FULL or any(word in name for word in CHOSEN[name.split()[0]])])
    passes = (padded_cases.AGREES, padded_cases.TOLD, padded_cases.IDLE)
    assert found and not {name: verdict for name, verdict in found.items() if verdict not in passes}
    assert all(verdict == padded_cases.AGREES for name, verdict in found.items() if name.startswith("metrics"))

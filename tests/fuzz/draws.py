"""Compares random programs, whose draws can't be equal, by how the draws are distributed and related."""

import itertools

import numpy as np

CALLS = 400
_FALSE_ALARM = 1e-9


def difference(got, want, epoch=None):
    """Each argument has the results of many calls on one input. `epoch` is the number of calls in an epoch."""
    new, old = _features(got, epoch), _features(want, epoch)
    for (name, scale, ours), (_, _, theirs) in zip(new, old):
        # The bound of Dvoretzky, Kiefer and Wolfowitz, for two samples.
        if _distance(ours, theirs, slack=1e-4 * scale) > np.sqrt(np.log(2 / _FALSE_ALARM) / len(theirs)):
            return f"the draws differ in {name}"
    return ""


def _features(calls, epoch):
    """Series of independent numbers, each with its name and the size of the values that it was made from."""
    outputs = [np.array(output, np.float64).reshape(len(calls), -1) for output in zip(*calls)]
    outputs = [np.nan_to_num(output, nan=-1e30, posinf=1e30, neginf=-1e30) for output in outputs if output.size]
    scales = [np.median(np.abs(output).max(axis=1)) for output in outputs]
    for output, scale in zip(outputs, scales):
        first, last = output[:, 0], output[:, -1]
        for series in (first, last, output.mean(axis=1)):
            yield "their distribution", scale, series
        yield "how the elements of a result are related", scale, np.abs(first - last)
        yield "how calls are related", scale, np.abs(first[0:-1:2] - first[1::2])
        if epoch:
            pairs = first[: len(first) // (2 * epoch) * 2 * epoch].reshape(-1, 2, epoch)
            yield "how epochs are related", scale, np.abs(pairs[:, 0] - pairs[:, 1]).ravel()
    for (one, scale), (other, other_scale) in itertools.combinations(zip(outputs, scales), 2):
        yield "how sites are related", scale + other_scale, np.abs(one[:, 0] - other[:, 0])


def _distance(ours, theirs, slack):
    """Kolmogorov's distance, where values within `slack` of each other count as equal."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    return max(
        (
            np.searchsorted(a, a, "right") / len(a) - np.searchsorted(b, a + slack + 1e-4 * np.abs(a), "right") / len(b)
        ).max()
        for a, b in ((ours, theirs), (theirs, ours))
    )

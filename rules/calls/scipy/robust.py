"""Means, spreads and rank tests of `scipy.stats`."""

from typing import Any, NamedTuple

import numpy as np

from tfrewrite_rules.calls._in_numpy import in_numpy, require


class ModeResult(NamedTuple):
    mode: Any
    count: Any  # type: ignore[assignment]


class Statistic:
    """A test's result without its p-value."""

    def __init__(self, statistic: Any) -> None:
        self.statistic = statistic

    def __getitem__(self, position: int) -> Any:
        require(position == 0, "the statistic, as `result.statistic` or `result[0]`")
        return self.statistic

    @property
    def pvalue(self) -> None:
        require(False, "the statistic, not the p-value")


@in_numpy("scipy.stats.iqr")
def stats_iqr(x: Any, axis: Any = None, rng: Any = (25, 75)) -> Any:
    return np.percentile(x, max(rng), axis) - np.percentile(x, min(rng), axis)


@in_numpy("scipy.stats.median_abs_deviation")
def stats_median_abs_deviation(x: Any, axis: Any = 0, *, scale: Any = 1.0) -> Any:
    deviation = np.median(np.abs(x - np.median(x, axis, keepdims=True)), axis)
    return deviation / (0.6744897501960817 if scale == "normal" else scale)


@in_numpy("scipy.stats.trim_mean")
def stats_trim_mean(a: Any, proportiontocut: float, axis: Any = 0) -> Any:
    ranked = np.sort(np.ravel(a) if axis is None else np.moveaxis(a, axis, 0), axis=0)
    cut = int(proportiontocut * len(ranked))
    return ranked[cut : len(ranked) - cut].mean(0)


@in_numpy("scipy.stats.gmean")
def stats_gmean(a: Any, axis: Any = 0, *, weights: Any = None) -> Any:
    return np.exp(np.average(np.log(a), axis, weights))


@in_numpy("scipy.stats.hmean")
def stats_hmean(a: Any, axis: Any = 0, *, weights: Any = None) -> Any:
    a = np.asarray(a)
    return 1 / np.average(np.where(a < 0, np.nan, 1 / a), axis, weights)


@in_numpy("scipy.stats.sem")
def stats_sem(a: Any, axis: Any = 0, ddof: int = 1) -> Any:
    return np.std(a, axis, ddof=ddof) / np.size(a, axis) ** 0.5


@in_numpy("scipy.stats.variation")
def stats_variation(a: Any, axis: Any = 0, *, ddof: int = 0) -> Any:
    return np.std(a, axis, ddof=ddof) / np.mean(a, axis)


@in_numpy("scipy.stats.mode")
def stats_mode(a: Any, axis: Any = 0, *, keepdims: bool = False) -> ModeResult:
    a = np.asarray(a)
    require(axis is not None or not keepdims, "`keepdims` with an axis")
    ranked = np.sort(np.ravel(a) if axis is None else np.moveaxis(a, axis, 0), axis=0)
    steps = np.arange(len(ranked)).reshape(-1, *[1] * (ranked.ndim - 1))
    before = np.roll(ranked, 1, 0)
    starts = (ranked != before) & ((ranked == ranked) | (before == before))
    lengths = steps + 1 - np.maximum.accumulate(np.where(starts, steps, 0))
    value, count = np.take_along_axis(ranked, np.argmax(lengths, 0)[None], 0)[0], lengths.max(0)
    return (
        ModeResult(np.expand_dims(value, axis), np.expand_dims(count, axis)) if keepdims else ModeResult(value, count)
    )


@in_numpy("scipy.stats.ks_2samp")
def stats_ks_2samp(data1: Any, data2: Any) -> Statistic:
    """The two-sided statistic only."""
    require(np.ndim(data1) == 1, "vectors")
    both = np.concatenate([data1, data2])
    first, second = [np.searchsorted(np.sort(x), both, "right") / len(x) for x in (data1, data2)]
    return Statistic(np.nan if np.isnan(both).any() else np.abs(first - second).max(initial=0.0))


@in_numpy("scipy.stats.mannwhitneyu")
def stats_mannwhitneyu(x: Any, y: Any, *, alternative: str = "two-sided") -> Statistic:
    """The statistic only, which is the same for each alternative."""
    require(np.ndim(x) == 1, "vectors")
    ranked = np.sort(y)
    wins = (np.searchsorted(ranked, x, "left") + np.searchsorted(ranked, x, "right")).sum() / 2
    return Statistic(np.nan if np.isnan(x).any() or np.isnan(y).any() else wins)


@in_numpy("scipy.stats.multivariate_normal.logpdf")
def multivariate_normal_logpdf(x: Any, mean: Any, cov: Any) -> Any:
    mean, cov = np.asarray(mean, float), np.asarray(cov, float)
    require(cov.ndim == 2 and len(cov) > 1, "a covariance matrix")
    away = np.asarray(x, float) - mean
    squares = np.sum(away @ np.linalg.inv(cov) * away, -1)
    return np.squeeze(-0.5 * (len(cov) * np.log(2 * np.pi) + np.linalg.slogdet(cov)[1] + squares))


@in_numpy("scipy.stats.multivariate_normal.pdf")
def multivariate_normal_pdf(x: Any, mean: Any, cov: Any) -> Any:
    return np.exp(multivariate_normal_logpdf.function(x, mean, cov))

"""scikit-learn's scores for clusterings and rankings, its report, and the helpers that metrics call."""

from typing import Any

import numpy as np

from tfrewrite_rules.calls._in_numpy import in_numpy, require


def _group_sizes(labels_true: Any, labels_pred: Any) -> list[Any]:
    """For each sample, how many share its class, its cluster, and both."""
    rows, columns = [np.unique(labels, return_inverse=True)[1] for labels in (labels_true, labels_pred)]
    found = [np.unique(x, return_inverse=True, return_counts=True) for x in (rows, columns, rows * len(rows) + columns)]
    return [counts[inverse] for _, inverse, counts in found]


def _information(labels_true: Any, labels_pred: Any) -> tuple[Any, Any, Any]:
    """The two entropies, and the mutual information."""
    first, second, joint = [-np.mean(np.log(n / len(n))) for n in _group_sizes(labels_true, labels_pred)]
    return first, second, max(first + second - joint, 0.0)


@in_numpy("sklearn.metrics.mutual_info_score")
def mutual_info_score(labels_true: Any, labels_pred: Any) -> float:
    return float(_information(labels_true, labels_pred)[2])


@in_numpy("sklearn.metrics.normalized_mutual_info_score", "sklearn.metrics.v_measure_score")
def normalized_mutual_info_score(labels_true: Any, labels_pred: Any) -> float:
    first, second, mutual = _information(labels_true, labels_pred)
    return float(2 * mutual / (first + second)) if first + second > 0 else 1.0


@in_numpy("sklearn.metrics.adjusted_rand_score")
def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    true, found, both = [np.sum(n - 1.0) for n in _group_sizes(labels_true, labels_pred)]
    if true == both and found == both:
        return 1.0
    chance = true * found / (len(labels_true) * (len(labels_true) - 1))
    return float((both - chance) / ((true + found) / 2 - chance))


@in_numpy("sklearn.metrics.silhouette_score")
def silhouette_score(X: Any, labels: Any, *, metric: str = "euclidean") -> float:
    from scipy.spatial.distance import cdist

    same = np.asarray(labels)[:, None] == np.asarray(labels)[None]
    sizes = same.sum(1)
    if sizes.min() == len(same) or sizes.max() == 1:
        raise ValueError("it needs from 2 to n - 1 clusters")
    totals = cdist(X, X, metric) @ same.astype(float)
    inside, nearest = np.diagonal(totals) / (sizes - 1), np.where(same, np.inf, totals / sizes).min(1)
    return float(np.mean(np.nan_to_num((nearest - inside) / np.maximum(inside, nearest)) * (sizes > 1)))


def _ranks(scores: Any, method: str) -> Any:
    from scipy.stats import rankdata

    return rankdata(-np.asarray(scores, float), method, axis=1)


@in_numpy("sklearn.metrics.label_ranking_average_precision_score")
def label_ranking_average_precision_score(y_true: Any, y_score: Any, *, sample_weight: Any = None) -> float:
    relevant = np.asarray(y_true) != 0
    precisions = _ranks(np.where(relevant, y_score, -np.inf), "max") / _ranks(y_score, "max")
    counts = relevant.sum(1)
    return float(np.average(np.where(counts > 0, (precisions * relevant).sum(1) / counts, 1.0), weights=sample_weight))


def _gains(y_true: Any, y_score: Any, k: Any) -> Any:
    """Tied scores share their discounts."""
    places = np.arange(np.shape(y_true)[1])
    sums = np.append(0.0, np.cumsum((places < (len(places) if k is None else k)) / np.log2(places + 2)))
    first, last = _ranks(y_score, "min").astype(int) - 1, _ranks(y_score, "max").astype(int)
    return np.sum(y_true * (sums[last] - sums[first]) / (last - first), 1)


@in_numpy("sklearn.metrics.dcg_score")
def dcg_score(y_true: Any, y_score: Any, *, k: Any = None, sample_weight: Any = None) -> float:
    return float(np.average(_gains(np.asarray(y_true), y_score, k), weights=sample_weight))


@in_numpy("sklearn.metrics.ndcg_score")
def ndcg_score(y_true: Any, y_score: Any, *, k: Any = None, sample_weight: Any = None) -> float:
    y_true = np.asarray(y_true)
    if y_true.min() < 0:
        raise ValueError("the relevance must not be negative")
    best = _gains(y_true, y_true, k)
    return float(np.average(np.where(best > 0, _gains(y_true, y_score, k) / best, 0.0), weights=sample_weight))


class _Report:
    def __init__(self, y_true: Any, y_pred: Any, options: dict[str, Any]) -> None:
        self.y_true, self.y_pred, self.options = y_true, y_pred, options

    def __getitem__(self, key: str) -> Any:
        from sklearn import metrics

        if key == "accuracy":
            return metrics.accuracy_score(self.y_true, self.y_pred, sample_weight=self.options["sample_weight"])
        require(key in ("macro avg", "weighted avg"), 'the entries "accuracy", "macro avg" and "weighted avg"')
        scores = metrics.precision_recall_fscore_support(self.y_true, self.y_pred, average=key[:-4], **self.options)
        weights = self.options["sample_weight"]
        support = float(len(self.y_true) if weights is None else np.sum(weights))
        return {"precision": scores[0], "recall": scores[1], "f1-score": scores[2], "support": support}


@in_numpy("sklearn.metrics.classification_report")
def classification_report(
    y_true: Any, y_pred: Any, *, output_dict: bool = False, sample_weight: Any = None, zero_division: Any = "warn"
) -> _Report:
    """The accuracy and the averages."""
    require(output_dict and np.size(y_true) == len(y_true), "output_dict=True, for one label a sample")
    return _Report(y_true, y_pred, {"sample_weight": sample_weight, "zero_division": zero_division})


@in_numpy("sklearn.preprocessing.label_binarize")
def label_binarize(y: Any, *, classes: Any) -> Any:
    require(len(classes) > 2 and np.size(y) == len(y), "one label a sample, and three classes or more")
    return (np.reshape(y, (-1, 1)) == np.asarray(classes)).astype(int)


@in_numpy("sklearn.preprocessing.normalize")
def normalize(X: Any, norm: str = "l2", *, axis: int = 1) -> Any:
    X = np.asarray(X) * 1.0
    sizes = np.linalg.norm(X, {"l1": 1, "l2": 2, "max": np.inf}[norm], axis, keepdims=True)
    return X / np.where(sizes < 10 * np.finfo(X.dtype).eps, 1, sizes)


@in_numpy("sklearn.utils.class_weight.compute_sample_weight")
def compute_sample_weight(class_weight: Any, y: Any) -> Any:
    require(class_weight == "balanced" and np.size(y) == len(y), '"balanced", for one label a sample')
    _, inverse, counts = np.unique(np.ravel(y), return_inverse=True, return_counts=True)
    return len(y) / (len(counts) * counts[inverse])

"""Classification, ranking and regression metrics, as people write them."""

import collections
import functools
import math

import numpy as np
import pytest
import tensorflow as tf
from callback_cases import binary, collector, labels, multiclass, multilabel, onehot, pair, scored, series, tokens
from scipy import stats
from sklearn import metrics

pytestmark = pytest.mark.slow

CASES = []
case = collector(CASES)


@case(binary)
def auc_of_all_pairs(y, p):
    pos, neg = p[y == 1], p[y == 0]
    if not len(pos) or not len(neg):
        return 0.5
    diff = pos[:, None] - neg[None, :]
    return (np.sum(diff > 0) + 0.5 * np.sum(diff == 0)) / diff.size


@case(binary, eager=True)
def auc_unless_one_class(y, p):
    if len(np.unique(y)) == 1 or len(set(y.numpy().tolist())) < 2:
        return 0.5
    return np.float32(metrics.roc_auc_score(y, p))


@case(binary)
def equal_error_rate(y, p):
    fpr, tpr, thresholds = metrics.roc_curve(y, p, pos_label=1)
    at = np.nanargmin(np.absolute(1 - tpr - fpr))
    return fpr[at], np.interp(0.15, fpr, tpr), tpr[fpr <= 0.3].max(), thresholds[np.argmax(tpr - fpr)]


@case(binary, open_batch=False)
def best_f1_threshold(y, p):
    best = {"threshold": 0, "f1": 0}
    for threshold in [i * 0.05 + 0.01 for i in range(20)]:
        score = metrics.f1_score(y_true=y, y_pred=p > threshold)
        if score > best["f1"]:
            best = {"threshold": threshold, "f1": score}
    return best["threshold"], best["f1"]


@case(binary)
def specificity(y, p):
    tn, fp, fn, tp = metrics.confusion_matrix(y, np.round(p), labels=[0, 1]).ravel()
    try:
        return float(tn) / float(tn + fp), int(tp) / int(tp + fn)
    except ZeroDivisionError:
        return 0.0, 0.0


@case(labels)
def recall_from_confusion(y, p):
    cm = metrics.confusion_matrix(y, p)
    per_class = np.diag(cm) / cm.sum(axis=1)
    return np.nanmean(per_class), (cm.astype("float") / cm.sum(axis=1)[:, np.newaxis]).diagonal().sum(), cm.shape[0]


@case(labels, open_batch=False)
def f1_by_counting(y, p):
    tp, fp, fn = (collections.defaultdict(int) for _ in range(3))
    for truth, guess in zip(y, p):
        if truth == guess:
            tp[truth] += 1
        else:
            fp[guess] += 1
            fn[truth] += 1
    return np.mean([2 * tp[c] / max(2 * tp[c] + fp[c] + fn[c], 1) for c in range(5)])


@case(labels)
def entropy_by_counter(y, _):
    counts = collections.Counter(y.tolist())
    return -sum(n / len(y) * math.log2(n / len(y)) for n in counts.values()), counts.most_common(1)[0][1]


@case(labels)
def quadratic_kappa(a, b, n=5):
    conf = [[0 for _ in range(n)] for _ in range(n)]
    hist_a, hist_b = [0] * n, [0] * n
    for i, j in zip(a, b):
        conf[i][j] += 1
        hist_a[i] += 1
        hist_b[j] += 1
    numerator = denominator = 0.0
    for i in range(n):
        for j in range(n):
            d = pow(i - j, 2.0) / pow(n - 1, 2.0)
            numerator += d * conf[i][j] / len(a)
            denominator += d * hist_a[i] * hist_b[j] / len(a) / len(a)
    return 1.0 - numerator / denominator


@case(onehot, eager=True)
def kappa_of_rounded(y, p):
    kappa = functools.partial(metrics.cohen_kappa_score, weights="quadratic")
    return kappa(tf.keras.backend.argmax(y, axis=1).numpy(), p.numpy().argmax(axis=1))


@case(multiclass)
def calibration_error(y, p, n_bins=10):
    confidence, correct = p.max(axis=1), p.argmax(axis=1) == y
    edges = np.linspace(0, 1, n_bins + 1)
    ece = np.zeros(1)
    for lower, upper in zip(edges[:-1], edges[1:]):
        inside = np.logical_and(confidence > lower.item(), confidence <= upper.item())
        if inside.mean().item() > 0:
            ece += np.abs(confidence[inside].mean() - correct[inside].mean()) * inside.mean()
    return ece[0]


def _apk(actual, predicted, k=3):
    if len(predicted) > k:
        predicted = predicted[:k]
    score, hits = 0.0, 0.0
    for i, p in enumerate(predicted):
        if p in actual and p not in predicted[:i]:
            hits += 1.0
            score += hits / (i + 1.0)
    return score / min(len(actual), k) if actual else 0.0


@case(multiclass)
def map_at_three(y, p):
    return np.mean([_apk([a], list(row)) for a, row in zip(y, np.argsort(-p, axis=1))])


@case(multiclass)
def reciprocal_rank(y, p):
    total = 0
    for label, row in zip(y, p):
        ranked = sorted(range(len(row)), key=lambda i: row[i], reverse=True)
        total += 1 / (ranked.index(label) + 1)
    top = np.argpartition(p, -2, axis=1)[:, -2:]
    return total / len(y), np.mean([y[i] in top[i] for i in range(len(y))]), -np.log(p[np.arange(len(y)), y]).mean()


@case(multilabel)
def ndcg(y, p, k=3):
    def dcg(relevance, scores):
        gains = 2 ** np.take(relevance, np.argsort(scores)[::-1][:k]) - 1
        return np.sum(gains / np.log2(np.arange(len(gains)) + 2))

    values = [dcg(r, s) / best for r, s in zip(y, p) if (best := dcg(r, r)) > 0]
    return np.mean(values) if values else 0.0


def _precisions_of_positives(scores, truth):
    num_classes = scores.shape[0]
    positives = np.flatnonzero(truth > 0)
    if not len(positives):
        return positives, np.zeros(0)
    retrieved = np.argsort(scores)[::-1]
    rankings = np.zeros(num_classes, dtype=int)
    rankings[retrieved] = range(num_classes)
    hit = np.zeros(num_classes, dtype=bool)
    hit[rankings[positives]] = True
    return positives, np.cumsum(hit)[rankings[positives]] / (1 + rankings[positives].astype(float))


@case(multilabel, open_batch=False)
def label_weighted_precision(truth, scores):
    assert truth.shape == scores.shape
    precisions = np.zeros(scores.shape)
    for n in range(len(scores)):
        positives, at_hits = _precisions_of_positives(scores[n, :], truth[n, :])
        precisions[n, positives] = at_hits
    return precisions.sum() / np.maximum(1, np.sum(truth > 0))


@case(multilabel)
def f2_of_sets(y, p):
    scores = []
    for truth, row in zip(y, p):
        a, b = set(np.where(truth)[0]), set(np.where(row > 0.5)[0])
        scores.append(5 * len(a & b) / (4 * len(a) + len(b)) if a or b else 1)
    return sum(scores) / len(scores)


@case(multilabel)
def auc_of_usable_columns(y, p):
    usable = (y.sum(0) > 0) & (y.sum(0) < len(y))
    each = [metrics.roc_auc_score(a, b) for a, b in zip(y[:, usable].T, p[:, usable].T)]
    return np.mean(each), np.abs(y[:, usable] - p[:, usable]).mean()


@case(pair)
def spearman_of_columns(a, b):
    rhos = []
    for column_a, column_b in zip(a.T, b.T):
        rho = stats.spearmanr(column_a, column_b).correlation
        rhos.append(0 if np.isnan(rho) else rho)
    return np.mean(rhos), np.corrcoef(a[:, 0].argsort(kind="stable").argsort(), b[:, 0])[0, 1]


@case(scored, open_batch=False)
def normalized_gini(actual, pred):
    def gini(actual, pred):
        rows = np.asarray(np.c_[actual, pred, np.arange(len(actual))], dtype=float)
        rows = rows[np.lexsort((rows[:, 2], -1 * rows[:, 1]))]
        return (rows[:, 0].cumsum().sum() / rows[:, 0].sum() - (len(actual) + 1) / 2.0) / len(actual)

    return gini(actual, pred) / gini(actual, actual)


@case(series)
def concordance(time, risk):
    pairs = agreed = 0
    for i in range(1, len(time)):
        for j in range(i):
            if time[i] == time[j]:
                continue
            pairs += 1
            agreed += (time[i] > time[j]) == (risk[i] > risk[j])
    return agreed / pairs if pairs != 0 else 0


@case(series)
def errors_without_gaps(obs, sim):
    obs = np.where(obs < -1, np.nan, obs)
    valid = ~np.isnan(obs)
    obs, sim = obs[valid], sim[valid]
    nse = 1 - np.sum((obs - sim) ** 2) / (np.sum((obs - obs.mean()) ** 2) + 1e-3)
    slope, intercept = np.polyfit(sim, obs, 1)
    hits = np.mean(np.sign(np.diff(obs)) == np.sign(np.diff(sim)))
    return nse, slope, intercept, hits, np.median(np.abs(obs - sim)), stats.wasserstein_distance(obs, sim)


@case(series, open_batch=False)
def time_warping(s, t):
    n, m = len(s), len(t)
    d = np.full((n + 1, m + 1), np.inf)
    d[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - 4), min(m, i + 4) + 1):
            d[i, j] = abs(s[i - 1] - t[j - 1]) + min(d[i - 1, j], d[i, j - 1], d[i - 1, j - 1])
    return d[-1, -1]


def _levenshtein(a, b):
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a):
        current = [i + 1]
        for j, y in enumerate(b):
            current.append(min(previous[j + 1] + 1, current[j] + 1, previous[j] + (x != y)))
        previous = current
    return previous[-1]


@case(tokens, open_batch=False)
def error_rate_of_lists(truth, found):
    return np.mean([_levenshtein([c for c in t if c != 0], p[p > 0].tolist()) for t, p in zip(truth, found)])


@case(tokens)
def error_rate_of_a_table(truth, found):
    errors = 0
    for r, h in zip(truth, found):
        r, h = r[r > 0], np.trim_zeros(h, "b")
        d = np.zeros((len(r) + 1, len(h) + 1), dtype=np.uint8)
        d[:, 0], d[0] = np.arange(len(r) + 1), np.arange(len(h) + 1)
        for i in range(1, len(r) + 1):
            for j in range(1, len(h) + 1):
                d[i][j] = (
                    d[i - 1][j - 1] if r[i - 1] == h[j - 1] else 1 + min(d[i - 1][j - 1], d[i][j - 1], d[i - 1][j])
                )
        errors += int(d[len(r)][len(h)])
    return errors


@case(tokens)
def greedy_decoding(_, found):
    import itertools

    out = -np.ones(found.shape, np.int32)
    for i, row in enumerate(found):
        decoded = [k for k, _ in itertools.groupby(row) if k != 0]
        out[i, : len(decoded)] = decoded
    return out


@case(series)
def discounted_returns(rewards, values):
    returns, running = [], 0
    for r, v in zip(rewards[::-1], reversed(values)):
        running = r + 0.9 * running * (1 - (v > 1))
        returns.insert(0, running)
    returns = np.array(returns)
    wealth = np.cumprod(1 + 0.01 * rewards)
    return (returns - returns.mean()) / (returns.std() + 1e-8), (1 - wealth / np.maximum.accumulate(wealth)).max()


@case(pair, open_batch=False)
def frechet_distance(a, b):
    from scipy.linalg import sqrtm

    a, b = a[:, :3], b[:, :3]
    sigma1, sigma2 = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    root = sqrtm(sigma1.dot(sigma2))
    if np.iscomplexobj(root):
        root = root.real
    return np.sum((a.mean(axis=0) - b.mean(axis=0)) ** 2.0) + np.trace(sigma1 + sigma2 - 2.0 * root)


@case(multiclass)
def hardest_triplets(y, embeddings):
    d = np.linalg.norm(embeddings[:, None] - embeddings[None], axis=2)
    losses = []
    for i in range(len(y)):
        same = np.where((y == y[i]) & (np.arange(len(y)) != i))[0]
        other = np.where(y != y[i])[0]
        if same.size and other.size:
            losses.append(max(0, d[i, same].max() - d[i][other].min() + 0.2))
    return np.sum(losses) / max(len(losses), 1)


@case(labels)
def balanced_weights(y, _):
    classes, counts = np.unique(y, return_counts=True)
    weight = dict(zip(classes, len(y) / (len(classes) * counts)))
    return np.array([weight[c] for c in y], dtype="float32")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_agrees_with_python(case):
    case.check()

"""Runs what `fix` makes for a TPU on a padded batch, as a TPUStrategy gives it, in XLA on the CPU.

XLA may abort, so run this file as a process: `python padded_cases.py NAME...` prints a line for each case.
"""

import ast
import contextlib
import functools
import re
import sys

import call_lines
import numpy as np
import numpy_calls
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

import tfrewrite
from tfrewrite.engine.reading import trace
from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Lowering, Rule
from tfrewrite.targets.tpu import batches

AGREES, TOLD, IDLE = "agrees", "told", "idle"
IMPORTS = """
from scipy import fft, fftpack, integrate, interpolate, linalg, ndimage, optimize, signal, spatial, special, stats
from scipy.spatial import distance
from sklearn import metrics, preprocessing
from sklearn.metrics import pairwise
from sklearn.utils import class_weight
"""
#: `numpy_calls` says what the letters are.
METRICS = """
    metrics.f1_score(i, j, average="macro"), metrics.f1_score(i * 1000, j * 1000, average="weighted")
    metrics.cohen_kappa_score(i, j), metrics.cohen_kappa_score(i, j, weights="quadratic")
    metrics.f1_score(u > 0, v > 0), metrics.precision_score(a > 0, b > 0, average="samples", zero_division=0)
    metrics.recall_score(i, j, average=None, labels=[0, 2]), metrics.jaccard_score(i, j, average="micro")
    metrics.accuracy_score(i, j), metrics.balanced_accuracy_score(i, j), metrics.matthews_corrcoef(i, j)
    metrics.hamming_loss(i, j), metrics.zero_one_loss(i, j), metrics.fbeta_score(u > 0, v > 0, beta=2)
    metrics.confusion_matrix(i, j, labels=[0, 1, 2]), metrics.confusion_matrix(i, j).trace()
    metrics.multilabel_confusion_matrix(a > 0, b > 0), metrics.confusion_matrix(u > 0, v > 0).ravel()[1]
    metrics.roc_auc_score(u > 0, v), metrics.roc_auc_score(u > 0, v, max_fpr=0.5)
    metrics.roc_auc_score(a[:, 1:3] > a[:, 1:3].mean(0), b[:, :2]), metrics.average_precision_score(u > 0, v)
    metrics.auc(*metrics.roc_curve(u > 0, v)[:2]), metrics.precision_recall_curve(u > 0, v)[0].sum()
    metrics.top_k_accuracy_score(a.argmax(1), b, labels=range(5)), metrics.log_loss(u > 0, special.expit(v))
    metrics.brier_score_loss(u > 0, special.expit(v)), metrics.r2_score(a, b), metrics.explained_variance_score(u, v)
    metrics.mean_squared_error(a, b), metrics.median_absolute_error(u, v), metrics.max_error(u, v)
    metrics.mean_absolute_percentage_error(p, b), metrics.mean_squared_log_error(p, p**2)
    metrics.mean_pinball_loss(u, v), metrics.mean_gamma_deviance(p[:, 0], p[:, 1])
    metrics.root_mean_squared_error(a, b)
    pairwise.cosine_similarity(a, b), pairwise.euclidean_distances(a, b), pairwise.rbf_kernel(a)
    pairwise.manhattan_distances(a), metrics.pairwise_distances(a, b, "cosine")
    stats.pearsonr(u, v), stats.spearmanr(u, i), stats.kendalltau(i, j)[0], stats.linregress(u, v)[0]
    stats.rankdata(i), stats.zscore(a), stats.skew(u), stats.kurtosis(a), stats.entropy(p, axis=0)
    stats.wasserstein_distance(u, v), stats.norm.cdf(a), special.logsumexp(a, 0), special.softmax(a, 1)
    distance.cdist(a, b), distance.pdist(a).sum(), distance.directed_hausdorff(a, b)[0], distance.cosine(u, v)
    distance.squareform(distance.pdist(a)), distance.jensenshannon(p[:, 0], p[:, 1])
    optimize.linear_sum_assignment(a)[1]
"""
IMAGES = """
    ndimage.gaussian_filter(a, (0, 1)), ndimage.gaussian_filter(a, 1), ndimage.uniform_filter(a, 3)
    ndimage.sobel(a, 0), ndimage.laplace(a), ndimage.convolve(a, s[:3, :3]), ndimage.correlate1d(a, s[0], 1)
    ndimage.median_filter(a, 3), ndimage.maximum_filter(a, (1, 3)), ndimage.center_of_mass(p)
    ndimage.binary_dilation(a > 1), ndimage.binary_opening(a > -1), ndimage.binary_fill_holes(a > 0)
    ndimage.distance_transform_edt(a < 1), ndimage.label(a > 0)
    ndimage.shift(a, (0, 0.5), order=1), ndimage.zoom(a, (1, 2), order=1), ndimage.rotate(a, 20, reshape=False)
    np.stack([ndimage.gaussian_filter1d(row, 1) for row in a]), np.mean([row.max() for row in a])
"""


#: Rules whose first sample takes no batch on its first axis, or can't run as a plain function on the CPU.
NOT_BATCHED = """
    approximate_top_k_via_exact drop_summary fractional_average_gradient_via_taps fractional_pool_via_gather
    keyed_gamma_via_rejection seeded_gamma_via_rejection seeded_poisson_via_rejection set_diagonals_via_select
""".split()


def on_padding(function, arrays, rows):
    """`rows` has the true length of each array that is padded, and None for the others."""
    sizes = tf.Variable([float(n or 0) for n in rows])

    @tf.function(jit_compile=True, autograph=False)
    def padded(*given):
        given = list(given)
        for k in (k for k, n in enumerate(rows) if n is not None):
            shape = [None, *given[k].shape[1:]]
            given[k] = xla.set_dynamic_dimension_size(given[k], 0, tf.cast(sizes[k], tf.int32))
            given[k].set_shape(shape)
        # XLA on the CPU can garble the sizes of several padded outputs, so those leave it as values.
        return [(_with_padding(y), tf.shape(y)) for y in tf.nest.flatten(function(*given), True)]

    def run(rows):
        sizes.assign([float(n or 0) for n in rows])
        given = [np.array(x) for x in arrays]
        for x in (x[n:] for x, n in zip(given, rows) if n is not None and x.dtype.kind == "f"):
            x[...] = np.nan
        return [np.asarray(y)[tuple(map(slice, shape.numpy()))] for y, shape in padded(*given)]

    return run


def _with_padding(y):
    return functools.reduce(xla.remove_dynamic_dimension_size, range(y.shape.rank or 0), y)


def verdict(function, arrays, rows, *, training=False, random=False):
    """Raises where a result differs, and the user is not told."""
    specs = [tf.TensorSpec([None, *x.shape[1:]] if n else x.shape, x.dtype) for x, n in zip(arrays, rows)]
    original = tf.function(function, specs, autograph=False)
    fixed = tfrewrite.fix(original, "tpu", verify=False, training=training)
    report = tfrewrite.explain(fixed)
    if not report.findings:
        return IDLE
    with contextlib.suppress(LookupError, ValueError):  # The op has no gradient.
        if training and tf.function(_with_gradient(original), specs, autograph=False).get_concrete_function():
            original, fixed = _with_gradient(original), _with_gradient(fixed)
    said = batches.cautions(trace(lambda *x: fixed(*x), specs, xla=True, user_code=True))
    if said or any("TPUStrategy step can't" in note for note in report.notes):
        return TOLD
    run = on_padding(fixed, arrays, rows)
    want = tf.nest.flatten(original(*(tf.constant(x[:n] if n else x) for x, n in zip(arrays, rows))), True)
    for k, (got, expected) in enumerate(zip(run(rows), want, strict=True)):
        assert got.shape == expected.shape, f"result {k} has the shape {got.shape}, not {expected.shape}"
        if not random:
            np.testing.assert_allclose(got, expected, rtol=2e-3, atol=2e-4, err_msg=f"result {k}")
    run([n and 0 for n in rows])  # A replica with no rows must at least finish.
    return AGREES


def _with_gradient(function):
    def both(*given):
        with tf.GradientTape() as tape:
            sources = [x for x in given if x.dtype.is_floating]
            tape.watch(sources)
            results = tf.nest.flatten(function(*given), True)
            terms = [tf.reduce_sum(tf.atan(tf.cast(y, tf.float32))) for y in results if y.dtype.is_floating]
            loss = sum(terms, tf.constant(0.0))
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return results + [tf.zeros_like(x) + g for x, g in zip(sources, gradients)]

    return both


def of_line(line):
    body, given = call_lines.callback([line], IMPORTS), call_lines.arguments(0, 9)
    rows = [None if len(x) == 4 else len(x) * 2 // 3 for x in given]
    dtypes = [x.dtype for x in call_lines.expected(body, [x[:n] for x, n in zip(given, rows)])]
    return verdict(lambda *x: tf.numpy_function(body, x, dtypes), given, rows)


def of_sample(sample, training):
    """Its inputs that are as long as its first get three more rows."""
    given = [np.asarray(x) for x in sample.inputs]
    count = len(given[0]) if given and given[0].ndim else 0
    rows = [count if x.ndim and len(x) == count else None for x in given]
    if not count:
        return IDLE
    longer = [x if n is None else np.concatenate([x, np.resize(x, (3, *x.shape[1:]))]) for x, n in zip(given, rows)]
    first, second = (tf.nest.flatten(tf.function(sample.function)(*map(tf.constant, given)), True) for _ in "12")
    random = not all(np.array_equal(a, b, equal_nan=a.dtype.is_floating) for a, b in zip(first, second))
    return verdict(lambda *x: sample.function(*x), longer, rows, training=training and not random, random=random)


def calls_in(line):
    parsed = ast.parse(line, mode="eval").body
    return [ast.unparse(call) for call in parsed.elts] if isinstance(parsed, ast.Tuple) else [line]


@functools.cache
def cases():
    """By name, which starts with the group's."""
    groups = {"metrics": METRICS, "images": IMAGES}
    lines = {group: [line.strip() for line in text.strip().splitlines()] for group, text in groups.items()}
    lines |= {f"numpy.{group}": own for group, own in numpy_calls.CALLS.items()}
    lines |= {f"composed.{group}": own for group, own in numpy_calls.COMPOSED.items()}
    found = {f"{group} {line}": functools.partial(of_line, line) for group, own in lines.items() for line in own}
    for rule in installed():
        if isinstance(rule, Rule | Lowering) and (not rule.targets or {"xla", "tpu"} & set(rule.targets)):
            for k, sample in list(enumerate(rule.samples))[rule.name in NOT_BATCHED :]:
                trains = isinstance(rule, Rule) and not re.search("gradient|quantize", rule.name)
                found[f"rules {rule.name} {k}"] = functools.partial(of_sample, sample, trains)
    return found


if __name__ == "__main__":
    for name in sys.argv[1:]:
        try:
            print(cases()[name](), flush=True)
        except (AssertionError, tf.errors.OpError, tfrewrite.Error) as error:
            print("fails:", " ".join(str(error).split())[:600], flush=True)

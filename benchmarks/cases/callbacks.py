"""Python callbacks in the styles that people write for metrics, losses and layers.

Each case_<name>() returns (function or model, example inputs).
"""

import random

import numpy as np
import tensorflow as tf
from scipy import ndimage, optimize, special, stats
from scipy.ndimage import distance_transform_edt as edt
from sklearn import metrics as skm

RANDOM = {"py_layer_cutout_in_cond", "py_map_batch_jitter", "py_map_random_rotate"}
MAY_REFUSE = {"py_environment_step", "py_linear_program"}


def _rng(seed=0):
    return np.random.default_rng(seed)


def _normal(*shape, seed=0):
    return _rng(seed).normal(size=shape).astype("float32")


def _unit(*shape, seed=0):
    return _rng(seed).random(shape).astype("float32")


def _with_grad(f):
    """Return f's value and the gradient of a non-uniform loss for the first argument."""

    def fn(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x, *rest)
            loss = tf.reduce_sum(tf.sin(y))
        return y, tf.convert_to_tensor(tape.gradient(loss, x))

    return fn


def _binary(n=32):
    """Column labels and scores, rounded so that scores tie."""
    y = (_unit(n, 1, seed=1) > 0.6).astype("float32")
    return y, np.round(0.3 * y + 0.7 * _unit(n, 1, seed=2), 1).astype("float32")


def _multiclass(n=32, k=6):
    """Integer labels and softmax scores; class 3 is in neither labels nor predictions."""
    y = _rng(3).choice([c for c in range(k) if c != 3], n)
    z = _normal(n, k, seed=4) + 1.5 * np.eye(k, dtype="float32")[y]
    z[:, 3] = -9
    return y.astype("int64"), special.softmax(z, axis=1).astype("float32")


def _masks(b=4, s=16):
    """Segmentation masks and scores; the first mask is empty."""
    y = np.zeros((b, s, s, 1), "float32")
    for i in range(1, b):
        y[i, i : i + 7, 2 * i : 2 * i + 6] = 1
    return y, (0.4 * y + 0.6 * _unit(b, s, s, 1, seed=5)).astype("float32")


def _rain():
    y = 0.5 * _normal(2, 8, 8, 1)
    return y, y + 0.2 * _normal(2, 8, 8, 1, seed=1)


def case_py_soft_iou():
    """Soft overlap score from array methods in a nested function."""
    tiny = 1e-12

    def fn(mask, prob):
        def score(a, b):
            both = (a * b).sum()
            return ((both + tiny) / (a.sum() + b.sum() - both + tiny)).astype(np.float32)

        return tf.numpy_function(score, [mask, prob], tf.float32)

    return fn, _masks()


def case_py_iou_loop_continue():
    """A loop over the batch that treats empty masks separately and skips ahead."""

    def score(truth, guess):
        total = 0.0
        for n in range(len(truth)):
            if not truth[n].any():
                total += guess[n].sum() == 0
                continue
            hit = np.logical_and(truth[n], guess[n]).sum()
            ratio = hit / np.logical_or(truth[n], guess[n]).sum()
            total += np.mean(ratio > np.arange(0.5, 1.0, 0.05))
        return total / len(truth)

    return lambda a, b: tf.numpy_function(score, [a, b > 0.55], tf.float64), _masks()


def case_py_auc_direct():
    """The sklearn ROC AUC handed straight to py_function, with tied scores."""
    return lambda y, p: tf.py_function(skm.roc_auc_score, (y, p), tf.float64), _binary()


def case_py_auc_try_columns():
    """ROC AUC per label with a fallback; the last label has only one class."""

    def score(y, p):
        out = []
        for c in range(y.shape[1]):
            try:
                out.append(skm.roc_auc_score(y[:, c], p[:, c]))
            except ValueError:
                out.append(0.5)
        return np.nanmean(out)

    y = (_unit(24, 4) > 0.5).astype("float32")
    y[:, -1] = 0
    return lambda y, p: tf.py_function(score, [y, p], tf.float64), (y, _unit(24, 4, seed=1))


def case_py_pr_curve_area():
    """Area under the precision-recall curve, whose length depends on the data."""

    def score(y, p):
        precision, recall, _ = skm.precision_recall_curve(y.numpy().ravel(), p.numpy().ravel())
        return skm.auc(recall, precision)

    return lambda y, p: tf.py_function(score, [y, p], tf.float32), _binary()


def case_py_f1_macro_lambda():
    """Macro F1 in a lambda, on a batch where one class never appears."""

    def fn(y, p):
        return tf.py_function(lambda a, b: skm.f1_score(a, b, average="macro"), [y, tf.argmax(p, -1)], tf.float32)

    return fn, _multiclass()


def case_py_f1_with_tf_inside():
    """Micro F1 whose body mixes a TensorFlow call with sklearn."""

    def score(y, p):
        return skm.f1_score(y, tf.argmax(p, axis=-1), average="micro")

    return lambda y, p: tf.py_function(score, [y, p], tf.float64), _multiclass()


def case_py_masked_error_over_f1():
    """Error on wet cells over F1 on valid cells, both picked by boolean masks."""

    def score(obs, est):
        obs, est = np.asarray(obs).ravel(), np.asarray(est).ravel()
        wet, known = obs > 0.2, obs >= 0
        error = np.abs(obs[wet] - est[wet]).mean()
        return error / (1e-6 + skm.f1_score(np.where(obs[known] > 0.2, 1, 0), np.where(est[known] > 0.2, 1, 0)))

    return lambda a, b: tf.py_function(score, [a, b], tf.float32), _rain()


def case_py_spearman_direct():
    """Spearman handed straight to py_function: it returns a pair, one output is declared."""
    return lambda y, p: tf.py_function(stats.spearmanr, [p, y], Tout=tf.float32), (_normal(32, 1), _binary()[1])


def case_py_boundary_loss():
    """A loss weighted by signed distance to the mask edge, and its gradient."""

    def signed(mask):
        inside = mask > 0.5
        if not inside.any():
            return np.zeros(mask.shape)
        return np.where(inside, 1 - edt(inside), edt(~inside))

    def maps(batch):
        return np.stack([signed(m) for m in batch.numpy()]).astype("float32")

    y, p = _masks()
    return _with_grad(lambda p, y: tf.reduce_mean(p * tf.py_function(maps, [y], tf.float32))), (p, y)


def case_py_hungarian_map_fn():
    """Set matching per image inside map_fn, with more predictions than targets."""

    def one(cost):
        return tf.stack(tf.numpy_function(optimize.linear_sum_assignment, [cost], [tf.int64, tf.int64]))

    return lambda c: tf.map_fn(one, c, fn_output_signature=tf.int64), (_unit(3, 8, 5),)


def case_py_tf_body_with_gradient():
    """A py_function of TensorFlow ops with a Python branch; gradients flow through it."""

    def loss(p, y):
        error = tf.reduce_mean(tf.abs(p - y))
        if error.numpy() > 1.0:
            return error - 0.5
        return 0.5 * error**2

    return _with_grad(lambda p, y: tf.py_function(loss, [p, y], tf.float32)), (_normal(8, 3), _normal(8, 3, seed=1))


def case_py_half_detached_gradient():
    """A py_function where one factor passes through NumPy and so gets no gradient."""

    def loss(p):
        spread = np.std(p.numpy())
        return tf.reduce_sum(p * p) / spread

    return _with_grad(lambda p: tf.py_function(loss, [p], tf.float32)), (_normal(6, 3),)


def case_py_custom_gradient_special():
    """A SciPy special function with a hand-written gradient, both through numpy_function."""

    @tf.custom_gradient
    def log_cdf(x):
        y = tf.numpy_function(special.log_ndtr, [x], tf.float32)
        y.set_shape(x.shape)

        def back(dy):
            slope = tf.numpy_function(lambda v: np.float32(stats.norm.pdf(v) / stats.norm.cdf(v)), [x], tf.float32)
            return dy * slope

        return y, back

    return _with_grad(log_cdf), (2 * _normal(12),)


def case_py_kde_weights():
    """Sample weights from a captured SciPy density estimate."""
    density = stats.gaussian_kde(_normal(40, seed=3))
    return lambda y: tf.py_function(lambda v: 1.0 / density.evaluate(v), [y], tf.float32), (_normal(8),)


def case_py_linear_program():
    """A transport cost from a linear-programming solver; a translator should refuse it."""
    rows = np.vstack([np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))])
    price = np.abs(np.subtract.outer(np.arange(4.0), np.arange(4.0))).ravel()

    def cost(a, b):
        a, b = a.astype(float), b.astype(float)
        answer = optimize.linprog(price, A_eq=rows, b_eq=np.r_[a / a.sum(), b / b.sum()])
        return np.float32(answer.fun if answer.success else np.inf)

    return lambda a, b: tf.numpy_function(cost, [a, b], tf.float32), (_unit(4), _unit(4, seed=1))


def case_py_layer_cutout_in_cond():
    """A random erased square, applied in one branch of a tf.cond."""

    def erase(batch):
        out = batch.copy()
        for image in out:
            r, c = np.random.randint(0, 12, size=2)
            image[r : r + 4, c : c + 4] = 0
        return out

    def fn(x, active):
        return tf.cond(active, lambda: tf.ensure_shape(tf.numpy_function(erase, [x], tf.float32), x.shape), lambda: x)

    return fn, (_unit(3, 16, 16, 1), np.array(True))


def case_py_environment_step():
    """A simulator step that changes Python state; a translator should refuse it."""

    class Walk:
        def __init__(self):
            self.place = np.zeros(2)

        def step(self, move):
            self.place[int(move)] += 1
            return self.place.astype("float32"), np.array(self.place.sum() > 3, "int32")

    walk = Walk()
    return lambda m: tuple(tf.numpy_function(walk.step, [m], [tf.float32, tf.int32])), (np.array(1, "int32"),)


def case_py_map_random_rotate():
    """Rotate a scan by an angle from Python's random module, using SciPy's default cubic spline."""

    def turn(scan):
        scan = ndimage.rotate(scan, random.choice((-15, -7, 7, 15)), reshape=False)
        scan[scan > 1] = 1
        return np.maximum(scan, 0)

    return lambda v: tf.numpy_function(turn, [v], tf.float32), (_unit(12, 12, 4),)


def case_py_map_batch_jitter():
    """Random scaling, noise and reversal of each series, in a list comprehension."""

    def jitter(series):
        if np.random.rand() < 0.5:
            series = series[::-1]
        return (series * np.random.uniform(0.9, 1.1) + np.random.normal(0, 0.05, series.shape)).astype("float32")

    return lambda b: tf.numpy_function(lambda rows: np.array([jitter(r) for r in rows]), [b], tf.float32), (
        _normal(4, 20, 3),
    )

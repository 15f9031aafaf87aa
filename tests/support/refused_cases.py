"""Callbacks after public code that no translation covers. Each gives a function and its example."""

import math

import numpy as np
import scipy.optimize
import tensorflow as tf
from skimage import measure

blobs_seen = True


def _normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def _unit(*shape, seed=0):
    return np.random.default_rng(seed).random(shape).astype("float32")


def _bits(*shape, seed=0, p=0.5):
    return (_unit(*shape, seed=seed) < p).astype("float32")


def case_simulator_step():
    """One step of a reinforcement-learning environment."""
    import gymnasium

    world = gymnasium.make("CartPole-v1")
    world.reset(seed=0)

    def advance(move):
        seen, gain, over, _, _ = world.step(move)
        return seen.astype(np.float32), np.array(gain, np.int32), np.array(over, np.int32)

    return lambda move: tf.numpy_function(advance, [move], [tf.float32, tf.int32, tf.int32]), (np.array(1, "int64"),)


def case_blob_count_loss():
    """A loss from the number and size of connected regions, which also sets a global."""

    def cost(truth, guess):
        global blobs_seen
        blobs_seen = True
        out = []
        for i in range(guess[0].shape[0]):
            marks, n = measure.label(guess[0][i], connectivity=2, return_num=True)
            n = 27 if n >= 27 else n
            if n == 0:
                blobs_seen = measure.label(truth[0][i], connectivity=2, return_num=True)[1] > 0
                return tf.convert_to_tensor([-1.0])
            least = -1
            for region in measure.regionprops(label_image=marks):
                if least == -1 or least > region.area_bbox:
                    least = region.area_bbox
            out.append((-(least / 40) if least < 40 else -1.0) + math.log(n, 7) - math.log(n, 100))
        return tf.convert_to_tensor(np.float32(out))

    return (lambda t, g: tf.numpy_function(cost, [t, tf.round(g - 0.3)], tf.float32)), (
        _bits(1, 1, 4, 4, 4),
        _unit(1, 1, 4, 4, 4, seed=1),
    )


def case_earth_mover_by_minimize():
    """An earth mover's distance solved by a constrained minimiser."""

    def distance(p, q):
        cost = np.zeros((p[0].shape[0], q[0].shape[0]))
        for i in range(0, cost.shape[0]):
            for j in range(0, cost.shape[1]):
                cost[i, j] = np.linalg.norm(p[0][i : i + 1] - q[0][j : j + 1], 2)
        limits = [
            {"type": "ineq", "fun": lambda f: f},
            {"type": "eq", "fun": lambda f: f.sum() - np.minimum(p[1].sum(), q[1].sum())},
            {"type": "ineq", "fun": lambda f: p[1] - f.reshape(cost.shape).sum(1)},
            {"type": "ineq", "fun": lambda f: q[1] - f.reshape(cost.shape).sum(0)},
        ]
        plan = scipy.optimize.minimize(
            lambda f, c: (f.reshape(c.shape) * c).sum(), np.zeros(cost.size), args=(cost,), constraints=limits
        )
        plan = np.reshape(plan.x, cost.shape)
        return (plan * cost).sum() / plan.sum()

    return (lambda p, q: tf.numpy_function(distance, [p, q], tf.float64)), (_unit(2, 3), _unit(2, 3, seed=1))


def case_cond_branches_differ_in_rank():
    """Labels squeezed under a condition, so that the two branches differ in rank."""

    def fn(scores, labels):
        flat = tf.cond(tf.reduce_max(labels) < 4, lambda: labels[0], lambda: labels)
        return tf.reduce_mean(tf.cast(tf.equal(tf.argmax(scores, -1), flat), tf.float32))

    return fn, (_normal(8, 4), np.array([[0, 1, 2, 3, 3, 2, 1, 0]], "int64"))


def case_resample_masked_points():
    """A layer that draws a fixed number of the points that a mask keeps."""
    wanted = 6

    def draw(mask):
        out = np.zeros((mask.shape[0], wanted, 2), dtype=np.int32)
        for i in range(mask.shape[0]):
            inside = np.where(mask[i, :] > 0.5)[0]
            if len(inside) > 0:
                if len(inside) > wanted:
                    pick = np.random.choice(len(inside), wanted, replace=False)
                else:
                    pick = np.random.choice(len(inside), wanted - len(inside), replace=True)
                    pick = np.concatenate((np.arange(len(inside)), pick))
                np.random.shuffle(pick)
                out[i, :, 1] = inside[pick]
            out[i, :, 0] = i
        return out

    return (lambda cloud, mask: tf.gather_nd(cloud, tf.py_function(func=draw, inp=[mask], Tout=tf.int32))), (
        _normal(3, 12, 3),
        _unit(3, 12, seed=1),
    )

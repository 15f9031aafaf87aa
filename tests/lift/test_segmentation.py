"""Overlap, distance and image metrics, as people write them."""

import numpy as np
import pytest
import tensorflow as tf
from callback_cases import boxes, collector, images, labels, masks, pair
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, directed_hausdorff

pytestmark = pytest.mark.slow

CASES = []
case = collector(CASES)


@case(masks)
def iou_over_thresholds(a, b):
    batch_size = a.shape[0]
    metric = []
    for batch in range(batch_size):
        t, p = a[batch] > 0, b[batch] > 0.5
        if np.count_nonzero(t) == 0 and np.count_nonzero(p) > 0:
            metric.append(0)
            continue
        if np.count_nonzero(t) == 0 and np.count_nonzero(p) == 0:
            metric.append(1)
            continue
        iou = (np.sum(np.logical_and(t, p) > 0) + 1e-10) / (np.sum(np.logical_or(t, p) > 0) + 1e-10)
        s = []
        for thresh in np.arange(0.5, 1, 0.05):
            s.append(iou > thresh)
        metric.append(np.mean(s))
    return np.mean(metric)


def _object_precision(truth, found, print_table=False):
    true_objects, pred_objects = len(np.unique(truth)), len(np.unique(found))
    intersection = np.histogram2d(truth.flatten(), found.flatten(), bins=(true_objects, pred_objects))[0]
    area_true = np.expand_dims(np.histogram(truth, bins=true_objects)[0], -1)
    area_pred = np.expand_dims(np.histogram(found, bins=pred_objects)[0], 0)
    union = area_true + area_pred - intersection
    intersection, union = intersection[1:, 1:], union[1:, 1:]
    union[union == 0] = 1e-9
    iou = intersection / union

    def precision_at(threshold):
        matches = iou > threshold
        hit, extra, missed = np.sum(matches, axis=1) == 1, np.sum(matches, axis=0) == 0, np.sum(matches, axis=1) == 0
        return np.sum(hit), np.sum(extra), np.sum(missed)

    prec = []
    for t in np.arange(0.5, 1.0, 0.05):
        tp, fp, fn = precision_at(t)
        p = tp / (tp + fp + fn) if (tp + fp + fn) > 0 else 0
        if print_table:
            print(f"{t:1.3f}\t{tp}")
        prec.append(p)
    return np.mean(prec)


@case(masks)
def precision_of_objects(truth, found):
    return np.array(np.mean([_object_precision(truth[i], found[i] > 0.5) for i in range(len(truth))]), dtype=np.float32)


@case(masks, open_batch=False)
def iou_from_fixed_bins(truth, found):
    edges = [0, 0.5, 1]
    table = np.histogram2d(truth.flatten(), found.flatten(), bins=(edges, edges))[0]
    union = np.histogram(truth, bins=edges)[0][:, None] + np.histogram(found, bins=edges)[0][None] - table
    table[table == 0] = 1e-9
    return (table / union)[1:, 1:].sum()


@case(labels)
def mean_iou_of_present_classes(truth, found):
    scores = {}
    for c in np.unique(np.concatenate([truth, found])):
        scores[c] = ((truth == c) & (found == c)).sum() / ((truth == c) | (found == c)).sum()
    return sum(scores.values()) / len(scores)


@case(labels)
def mean_iou_from_histogram(truth, found, n=5):
    k = (truth >= 0) & (truth < n)
    hist = np.bincount(n * truth[k].astype(int) + found[k], minlength=n**2).reshape(n, n)
    with np.errstate(divide="ignore", invalid="ignore"):
        iu = np.diag(hist) / (hist.sum(1) + hist.sum(0) - np.diag(hist))
    freq = hist.sum(axis=1) / hist.sum()
    return np.nanmean(iu), (freq[freq > 0] * iu[freq > 0]).sum()


class Dice:
    def __init__(self, smooth=1.0, threshold=0.5):
        self.smooth = smooth
        self.options = {"threshold": threshold, "reduce": "mean"}

    def one(self, a, b):
        return (2.0 * np.sum(a * b) + self.smooth) / (np.sum(a) + np.sum(b) + self.smooth)

    def __call__(self, truth, found):
        found = (found.numpy() > self.options["threshold"]).astype(np.uint8)
        return getattr(np, self.options["reduce"])(list(map(self.one, truth.numpy(), found)))


@case(masks, eager=True)
def dice_from_an_object(truth, found):
    return Dice(smooth=1e-3)(truth, found)


@case(masks)
def hausdorff_by_broadcasting(truth, found):
    distances = []
    for t, p in zip(truth[..., 0], found[..., 0]):
        a, b = np.argwhere(t > 0.5), np.argwhere(p > 0.5)
        if len(a) == 0 or len(b) == 0:
            continue
        d = np.sqrt(((a[:, None, :] - b[None, :, :]) ** 2).sum(-1))
        distances.append(max(d.min(axis=1).max(), d.min(axis=0).max()))
    return np.mean(distances) if distances else 0.0


@case(masks, open_batch=False)
def hausdorff_from_scipy(truth, found):
    a, b = np.transpose(np.nonzero(truth[0, ..., 0])), np.column_stack(np.where(found[0, ..., 0] > 0.5))
    if a.size == 0 or b.size == 0:
        return np.inf, np.inf
    d = cdist(a, b)
    both = np.hstack((d.min(axis=0), np.min(d, axis=1)))
    return max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0]), np.percentile(both, 95)


@case(masks, open_batch=False)
def surface_distance(truth, found):
    a, b = np.atleast_1d(truth[0].squeeze().astype(bool)), found[0].squeeze() > 0.5
    if np.count_nonzero(a) == 0:
        raise ValueError("The first array holds no object.")
    footprint = ndimage.generate_binary_structure(a.ndim, 1)
    border_a, border_b = (x ^ ndimage.binary_erosion(x, structure=footprint, iterations=1) for x in (a, b))
    return ndimage.distance_transform_edt(~border_a)[border_b].mean()


def _distance_map(seg):
    res = np.zeros_like(seg)
    posmask = seg.astype(bool)
    if posmask.any():
        negmask = ~posmask
        res = (
            ndimage.distance_transform_edt(negmask) * negmask - (ndimage.distance_transform_edt(posmask) - 1) * posmask
        )
    return res


@case(masks, eager=True)
def signed_distance_maps(truth, _):
    return np.array([_distance_map(y) for y in truth.numpy()]).reshape(truth.shape).astype(np.float32)


@case(masks, open_batch=False)
def largest_component(_, found):
    labelled, count = ndimage.label(found[0, :, :, 0] > 0.5)
    if count == 0:
        return np.zeros_like(labelled)
    sizes = np.bincount(labelled.ravel())
    sizes[0] = 0
    return (labelled == sizes.argmax()).astype(np.int32)


@case(masks)
def bounding_boxes(truth, _):
    out = np.zeros([truth.shape[0], 4], dtype=np.int32)
    for i in range(truth.shape[0]):
        m = truth[i, :, :, 0]
        horizontal, vertical = np.where(np.any(m, axis=0))[0], np.where(np.any(m, axis=1))[0]
        if horizontal.shape[0]:
            x1, x2 = horizontal[[0, -1]]
            y1, y2 = vertical[[0, -1]]
            x2 += 1
            y2 += 1
        else:
            x1, x2, y1, y2 = 0, 0, 0, 0
        out[i] = np.array([y1, x1, y2, x2])
    return out


@case(masks, open_batch=False)
def mean_inside_the_bounding_box(truth, found):
    ys, xs = np.nonzero(truth[0, :, :, 0])
    crop = found[0, ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]
    return crop.mean(), crop.shape[1]


@case(images, open_batch=False)
def ssim_and_psnr(x, y):
    x, y = x.astype(np.float64), y.astype(np.float64)
    blur = lambda z: ndimage.gaussian_filter(z, sigma=(0, 1.5, 1.5, 0), truncate=2.0)
    mx, my = blur(x), blur(y)
    vx, vy, cov = blur(x * x) - mx**2, blur(y * y) - my**2, blur(x * y) - mx * my
    c1, c2 = 0.01**2, 0.03**2
    ssim = ((2 * mx * my + c1) * (2 * cov + c2)) / ((mx**2 + my**2 + c1) * (vx + vy + c2))
    import math

    mse = np.mean((x - y) ** 2)
    return ssim[:, 2:-2, 2:-2].mean(), float("inf") if mse == 0 else 20 * math.log10(1.0 / math.sqrt(mse))


@case(images)
def equalized(x, _):
    out = np.empty_like(x)
    for i, image in enumerate((x * 255).astype(np.uint8)):
        hist, _ = np.histogram(image.flatten(), 256, [0, 256])
        cdf = hist.cumsum() / hist.sum()
        out[i] = cdf[image]
    return out


def _iou(a, b):
    w, h = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if w <= 0 or h <= 0:
        return 0.0
    return w * h / float((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - w * h)


@case(boxes)
def average_precision_of_boxes(truth, found, scores):
    order = np.argsort(-scores)
    tp, matched = np.zeros(len(found)), set()
    for rank, i in enumerate(order):
        best, best_j = 0.0, -1
        for j, box in enumerate(truth):
            if j in matched:
                continue
            overlap = _iou(found[i], box)
            if overlap > best:
                best, best_j = overlap, j
        if best >= 0.5:
            tp[rank] = 1
            matched.add(best_j)
    recall, precision = np.cumsum(tp) / len(truth), np.cumsum(tp) / np.arange(1, len(tp) + 1)
    mrec, mpre = np.concatenate(([0.0], recall, [1.0])), np.concatenate(([0.0], precision, [0.0]))
    for i in range(mpre.size - 1, 0, -1):
        mpre[i - 1] = np.maximum(mpre[i - 1], mpre[i])
    i = np.where(mrec[1:] != mrec[:-1])[0]
    return np.sum((mrec[i + 1] - mrec[i]) * mpre[i + 1])


@case(boxes, open_batch=False)
def suppressed(_, dets, scores):
    x1, y1, x2, y2 = dets.T
    areas = (x2 - x1) * (y2 - y1)
    order = scores.argsort()[::-1]
    keep = []
    while order.size > 0:
        i = order[0]
        keep.append(i)
        w = np.maximum(0.0, np.minimum(x2[i], x2[order[1:]]) - np.maximum(x1[i], x1[order[1:]]))
        h = np.maximum(0.0, np.minimum(y2[i], y2[order[1:]]) - np.maximum(y1[i], y1[order[1:]]))
        overlap = w * h / (areas[i] + areas[order[1:]] - w * h)
        order = order[np.where(overlap <= 0.3)[0] + 1]
    kept = np.zeros(len(dets), bool)
    kept[keep] = True
    return kept


@case(boxes, open_batch=False)
def matched_boxes(truth, found, scores):
    valid = truth[scores > 0.4]
    cost = np.abs(found[:, None] - valid[None]).sum(-1)
    rows, columns = linear_sum_assignment(cost)
    selector = np.zeros(cost.shape[0])
    selector[rows] = 1
    return cost[rows, columns].sum() / max(len(rows), 1), selector.astype(bool)


@case(pair, eager=True, open_batch=False)
def matching_loss(a, b):
    cost = tf.norm(a[:, None] - b[None], axis=-1)
    rows, columns = linear_sum_assignment(cost.numpy())
    return tf.reduce_mean(tf.gather_nd(cost, list(zip(rows, columns))))


@case(labels, open_batch=False)
def clustering_accuracy(truth, found):
    size = max(found.max(), truth.max()) + 1
    w = np.zeros((size, size), dtype=np.int64)
    for i in range(found.size):
        w[found[i], truth[i]] += 1
    rows, columns = linear_sum_assignment(w.max() - w)
    return sum([w[i, j] for i, j in zip(rows, columns)]) * 1.0 / found.size


@case(pair)
def permutation_invariant_error(a, b):
    from itertools import permutations

    errors = [np.mean((a[:, :3] - b[:, list(p)]) ** 2, axis=1) for p in permutations(range(3))]
    return np.min(np.stack(errors, axis=-1), axis=-1)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_agrees_with_python(case):
    case.check()

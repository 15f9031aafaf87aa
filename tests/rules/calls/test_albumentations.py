"""albumentations: each transform beside the library's own, and whole pipelines in a dataset."""

import copy
import dataclasses
import types

import cv2
import numpy as np
import pytest
import tensorflow as tf

import tfrewrite
from tfrewrite.subjects.data import comparisons
from tfrewrite_rules.calls.albumentations import _composing, _evidence

A = pytest.importorskip("albumentations")
pytestmark = pytest.mark.filterwarnings("ignore:ShiftScaleRotate")
RGB = np.random.default_rng(0).integers(0, 256, (30, 70, 3), np.uint8)
RGB[:10] //= 4
IMAGES = {"bytes": RGB, "floats": np.float32(RGB / 255), "grey": RGB[..., :1]}
BOXES = np.float32([[2, 3, 20, 25, 7], [40, 5, 68, 12, 8], [30, 20, 36, 29, 9]])

MOVING = """
NoOp(); HorizontalFlip(); VerticalFlip(); Transpose(); RandomRotate90(); D4()
Pad((1, 2, 3, 4), fill=9, fill_mask=2); PadIfNeeded(41, 50, position="random", fill=(1, 0, 1))
PadIfNeeded(None, None, 16, 32, position="top_right", border_mode=cv2.BORDER_WRAP)
Crop(2, 3, 40, 20); CenterCrop(11, 20); RandomCrop(40, 20, pad_if_needed=True, pad_position="bottom_left")
RandomSizedCrop((10, 25), (16, 20), 1.5); RandomResizedCrop((16, 20), scale=(0.4, 1))
Resize(20, 90); Resize(11, 13, cv2.INTER_CUBIC, area_for_downscale="image"); RandomScale(0.4)
LongestMaxSize([40, 90]); SmallestMaxSize(max_size_hw=(20, 50))
Rotate(40, fill=1, fill_mask=3, rotate_method="ellipse"); ShiftScaleRotate(interpolation=cv2.INTER_CUBIC)
Affine((0.5, 1.2), None, (-4, 9), (0, 30), (-9, 20), balanced_scale=True, border_mode=cv2.BORDER_REPLICATE)
CoarseDropout((1, 5), (3, 12), (4, 30), fill=1, fill_mask=4); CoarseDropout()
"""
OTHERS = """
Rotate(border_mode=cv2.BORDER_REFLECT_101); PadIfNeeded(99, 75, border_mode=cv2.BORDER_REFLECT)
ElasticTransform(90, 6); ElasticTransform(30, 9, approximate=True, same_dxdy=True, noise_distribution="uniform")
GridDistortion(fill=1); GridDistortion(7, normalized=False); OpticalDistortion(0.5)
OpticalDistortion(0.4, mode="fisheye")
Normalize(); ToFloat(); RandomBrightnessContrast(); RandomBrightnessContrast(0.5, 0.5, False, True); RandomGamma()
HueSaturationValue(); ColorJitter(); RGBShift(); CLAHE(tile_grid_size=(4, 3)); Equalize(); Equalize("pil", False)
Posterize((2, 6)); Solarize((0.3, 0.7)); InvertImg(); ToGray(); ChannelShuffle(); ChannelDropout((1, 2))
Blur(); MedianBlur(5); GaussianBlur(); GaussianBlur((3, 6)); MotionBlur(); Sharpen()
GaussNoise(mean_range=(-0.1, 0.2)); GaussNoise(per_channel=False)
"""
MOVING, OTHERS = (
    [code for line in text.strip().splitlines() for code in line.split("; ")] for text in (MOVING, OTHERS)
)
SESSION = types.SimpleNamespace(options=types.SimpleNamespace(rtol=None, atol=None), record_checks=lambda _: None)


def test_every_transform_has_a_case():
    assert {code.partition("(")[0] for code in MOVING + OTHERS} == set(_composing.STEPS)


@pytest.mark.parametrize("code", MOVING + OTHERS)
def test_transform_passes_its_checks(code):
    """Those that `fix` makes: the library applies our parameters, and draws its own."""
    transform = eval(f"A.{code}")
    roles = {role: role for role in ("image", "mask", *(("bboxes", "keypoints") if code in MOVING else ()))}
    A.Compose([transform], A.BboxParams("coco", min_visibility=0.5), A.KeypointParams("xy"))
    transform.set_random_seed(0)
    found = list(_evidence._distributions(transform, RGB))
    for kind, image in IMAGES.items():
        if kind != "grey" or not ("ChannelDropout" in code or "(1, 0, 1)" in code):
            specs = dict.fromkeys(roles, (tf.uint8, 1)) | {"image": (tf.as_dtype(image.dtype), image.shape[2])}
            _evidence._results(transform, _evidence._made_up(image, specs, roles), roles, found)
    assert found
    comparisons.check(lambda: found, SESSION)


def test_compositions_draw_their_transforms_as_often():
    some = lambda: [A.NoOp(p=p) for p in (0.2, 1, 0.6)]
    parts = [
        A.OneOf([*some(), A.Sequential(some(), p=0.3)], p=0.7),
        A.SomeOf(some(), 2),
        A.SomeOf(some(), 4, True, 0.5),
    ]
    parts += [A.RandomOrder(some(), 2), A.OneOrOther(*some()[:2], p=0.3), A.Compose(some(), p=0.5)]
    found = list(_evidence.comparisons(A.Compose(parts, p=0.9), RGB, {"image": (tf.uint8, 3)}, {"image": "image"}))
    assert sum("how often" in each.what for each in found) == 20
    comparisons.check(lambda: found, SESSION)


def dataset(body, *arrays, dtypes=(tf.uint8,), count=2):
    source = tf.data.Dataset.from_tensors(arrays or (RGB,)).repeat(count)
    return source.map(lambda *given: tuple(tf.numpy_function(body, given, list(dtypes))))


def of_images(transform, **options):
    return dataset(lambda image: transform(image=image)["image"], **options)


def test_boxes_keypoints_and_labels_come_out_as_the_librarys():
    steps = lambda: [A.HorizontalFlip(p=1), A.Crop(5, 0, 45, 28), A.Affine(rotate=(20, 20), p=1), A.Resize(20, 30)]
    boxes = {"pascal_voc": BOXES, "coco": BOXES - np.pad(BOXES[:, :2], [(0, 0), (2, 1)])}
    boxes["yolo"] = np.float32([[0.2, 0.5, 0.2, 0.4, 1], [0.6, 0.5, 0.3, 0.9, 2], [0.5, 0.4, 0.1, 0.1, 3]])
    points = np.float32([[3, 4, 30, 2], [40, 15, 200, 1], [45, 20, -10, 3]])
    for (form, given), keypoints in zip(boxes.items(), ("xy", "xyas", "xysa")):
        change = A.Compose(steps(), A.BboxParams(form, ["kinds"], min_visibility=0.3), A.KeypointParams(keypoints))

        def body(image, given, change=change):
            out = change(image=image, masks=[image[..., 0] // 64], bboxes=given, kinds=np.arange(3), keypoints=points)
            return out["masks"][0], np.float32(out["bboxes"]), out["kinds"], np.float32(out["keypoints"])

        original = dataset(body, RGB, given, dtypes=(tf.uint8, tf.float32, tf.int64, tf.float32), count=1)
        (got,), (want,) = tfrewrite.fix(original, "tpu", verify=False), original
        assert 0 < len(want[1]) < 3 and 0 < len(want[3]) < 3
        for ours, theirs in zip(got, want):
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_training_pipeline(tmp_path):
    """Files of several sizes, a mask that must stay aligned, seeds, a saved copy, and a later change."""
    for i in range(4):
        stripes = np.repeat(np.random.default_rng(i).integers(0, 2, (5 + i, 6), np.uint8) * 255, 8, 0).repeat(8, 1)
        cv2.imwrite(str(tmp_path / f"{i}.png"), stripes)
    geometry = [A.RandomRotate90(), A.RandomResizedCrop((24, 24), scale=(0.5, 1)), A.ShiftScaleRotate()]
    change = A.Compose([*geometry, A.OneOf([A.Blur(3), A.RandomGamma()]), A.Normalize(0, 1)])

    def body(path):
        image = cv2.imread(path.decode())
        out = change(image=image, mask=image[..., 0])
        return out["image"], out["mask"]

    files = tf.data.Dataset.from_tensor_slices(sorted(map(str, tmp_path.iterdir())))
    original = files.map(lambda p: tuple(tf.numpy_function(body, [p], [tf.float32, tf.uint8])), 2).batch(3)
    states = lambda: [(t.py_random.getstate(), t.random_generator.bit_generator.state) for t in _composing.walk(change)]
    before = copy.deepcopy(states())
    fixed = tfrewrite.fix(original, "tpu")
    assert states() == before
    assert {"pixels for the same drawn parameters", "the distribution of the drawn parameters"} < {
        *tfrewrite.explain(fixed).checks
    }
    assert fixed.element_spec[0].shape.as_list() == [None, 24, 24, 3]
    epochs = [[np.concatenate(part) for part in zip(*fixed)] for _ in range(2)]
    assert not np.array_equal(epochs[0][0], epochs[1][0])
    # Masks are resized by their nearest pixel, so at the stripes' edges they miss in the library too.
    aligned = lambda data: np.mean([np.mean((x[..., 0] > 0.5) == (mask > 0)) for x, mask in data.repeat(50)])
    assert aligned(fixed) == pytest.approx(aligned(original), abs=0.02)
    change.transforms[0].p = 0
    with pytest.raises(tfrewrite.Error, match="RandomRotate90.p"):
        list(fixed)


def test_a_pipeline_made_in_the_callback_and_a_crop_that_is_too_large():
    def body(image, rows):
        return A.Compose([A.CenterCrop(20, 8), A.InvertImg(p=1)])(image=image[:rows])["image"]

    original = tf.data.Dataset.from_tensor_slices([30, 10]).map(lambda n: tf.numpy_function(body, [RGB, n], tf.uint8))
    elements = iter(tfrewrite.fix(original, "tpu"))
    np.testing.assert_array_equal(next(elements), body(RGB, 30))
    with pytest.raises(tf.errors.InvalidArgumentError, match="a crop is larger than the image"):
        next(elements)


class Darker(A.InvertImg):
    pass


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("A.Compose([A.OneOf([A.RandomFog()])])", "RandomFog has no translation"),
        ("Darker()", "Darker is not one of the library's own"),
        ("A.Affine(fit_output=True)", "Affine: of its `fit_output`"),
        ("A.CoarseDropout(fill='random')", "CoarseDropout: the fill 'random'"),
        ("A.Compose([A.Normalize(p=0.5)])", "dtype depends on what is drawn"),
    ],
)
def test_refusals_name_the_cause(code, words):
    with pytest.raises(tfrewrite.UnsupportedError, match=words):
        tfrewrite.fix(of_images(eval(code)), "tpu")


def test_another_release_is_refused(monkeypatch):
    monkeypatch.setattr(A, "__version__", "1.3.1")
    with pytest.raises(tfrewrite.UnsupportedError, match="albumentations 1.3.1 is not translated"):
        tfrewrite.fix(of_images(A.HorizontalFlip()), "tpu")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"apply": lambda t, data, drawn: data}, "pixels for the same drawn parameters .RandomGamma"),
        ({"draw": lambda t, image: {"gamma": tf.random.uniform([], 0.9, 1.1, tf.float64)}}, "distribution.*gamma"),
    ],
)
def test_the_checks_catch_a_fault_in_a_rare_transform(monkeypatch, fault, words):
    monkeypatch.setitem(_composing.STEPS, "RandomGamma", dataclasses.replace(_composing.STEPS["RandomGamma"], **fault))
    with pytest.raises(tfrewrite.Error, match=words):
        tfrewrite.fix(of_images(A.Compose([A.RandomGamma(p=0.001)])), "tpu")

"""Callbacks in `map`, `filter` and `interleave`, beside the same pipeline with its Python."""

import io
import os
import pathlib
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tensorflow as tf
from data_files import noise, picture, untidy_folder
from PIL import Image, ImageOps

import tfrewrite

pytestmark = pytest.mark.slow

Dataset = tf.data.Dataset
CLASSES = {"cat": 0, "dog": 1, "émeu": 2}
NAMES = list(CLASSES)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("maps")
    for i in range(9):
        folder = root / NAMES[i % 3]
        folder.mkdir(exist_ok=True)
        picture(20 + 3 * i, 41 - 2 * i, seed=i).save(folder / f"{NAMES[i % 3]}_{i}.{'png' if i % 2 else 'jpg'}")
        np.save(folder / f"{NAMES[i % 3]}_{i}.npy", np.asarray(noise(3 + i, 4, seed=i) / 7, order="CF"[i % 2]))
        (np.savez_compressed if i % 2 else np.savez)(folder / f"{i}.npz", x=noise(4, 2, seed=i), y=i)
        (folder / f"{i}.txt").write_text(f"{i} 0.5 {i / 4}\n")
    return root


def paths(root, pattern="*g"):
    return Dataset.from_tensor_slices(sorted(map(str, root.glob(f"*/{pattern}"))))


def assert_same(original, atol=0):
    fixed = tfrewrite.fix(original)
    serialized = tf.raw_ops.DatasetToGraphV2(input_dataset=tf.data.experimental.to_variant(fixed))
    assert not serialized.numpy().count(b"PyFunc")
    assert tfrewrite.explain(fixed).checks
    pairs = list(zip(fixed, original, strict=True))
    assert pairs
    for got, want in pairs:
        for a, b in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            if a.dtype == tf.string:
                np.testing.assert_array_equal(a, b)
            else:
                np.testing.assert_allclose(np.float64(a), np.float64(b), rtol=1e-6, atol=atol + 1e-7)
    return fixed


def pillow_with_label(path):
    path = path.numpy().decode("utf-8")
    image = Image.open(path).convert("RGB").resize((16, 12))
    return np.array(image, dtype=np.float32) / 255.0, CLASSES[os.path.basename(os.path.dirname(path))]


def pillow_in_a_context(path):
    name = pathlib.Path(path.decode())
    with Image.open(name) as image:
        if image.mode != "RGB":
            image = image.convert("RGB")
        width, height = image.size
        side = min(width, height)
        image = ImageOps.mirror(image.crop((0, 0, side, side))).resize((10, 10), Image.BILINEAR)
        return np.asarray(image).astype("float32"), NAMES.index(name.parent.name)


def pillow_from_bytes(path):
    with open(path, "rb") as file:
        image = Image.open(io.BytesIO(file.read()))
    return np.float32(image.resize((9, 9), Image.NEAREST)), int(path.decode().split("_")[-1].split(".")[0])


def opencv(path):
    image = cv2.cvtColor(cv2.imread(path.decode()), cv2.COLOR_BGR2RGB)
    return cv2.resize(image, (16, 12)).astype(np.float32) / 255, 1 if b"dog" in path else 0


def opencv_checked(path):
    image = cv2.imread(path.numpy().decode(), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"can't read {path}")
    image = cv2.resize(image, (8, 8), interpolation=cv2.INTER_NEAREST)
    return np.expand_dims(image, -1).astype("float32"), 0


def keras_helpers(path):
    image = tf.keras.utils.img_to_array(tf.keras.utils.load_img(path.decode(), target_size=(12, 12)))
    label = CLASSES.get(os.path.splitext(path.decode())[0].split(os.sep)[-2], -1)
    return tf.keras.applications.resnet50.preprocess_input(image), label


def array_beside_the_image(path):
    array = np.load(os.path.splitext(path.decode())[0] + ".npy")
    return (array - array.mean()).astype(np.float32), len(array)


@pytest.mark.parametrize(
    "load, wrap",
    [
        (pillow_with_label, tf.py_function),
        (pillow_in_a_context, tf.numpy_function),
        (pillow_from_bytes, tf.numpy_function),
        (opencv, tf.numpy_function),
        (opencv_checked, tf.py_function),
        (keras_helpers, tf.numpy_function),
        (array_beside_the_image, tf.numpy_function),
    ],
)
def test_usual_bodies(root, load, wrap):
    assert_same(paths(root).map(lambda path: wrap(load, [path], [tf.float32, tf.int64])))


def test_an_archive_and_a_text_file(root):
    def load(path):
        with np.load(path) as archive:
            x, y = archive["x"], archive["y"]
        with open(root / path.decode().split("/")[-2] / f"{y}.txt") as file:
            numbers = [float(word) for word in file.read().split()]
        return x, np.array(numbers, np.float32)

    assert_same(paths(root, "*.npz").map(lambda path: tf.numpy_function(load, [path], [tf.uint8, tf.float32])))


@pytest.mark.parametrize("library", ["pillow", "opencv"])
def test_every_file_of_an_untidy_folder(tmp_path, library):
    def load(path):
        if library == "pillow":
            return np.asarray(Image.open(path).convert("RGB").resize((14, 20)))
        return cv2.resize(cv2.imread(path.decode()), (14, 20))

    files = sorted(str(p) for p in untidy_folder(tmp_path).rglob("*.*") if p.suffix not in (".db", ".txt", ".csv"))
    for names, atol in (([f for f in files if "cmyk" not in f], 0), ([f for f in files if "cmyk" in f], 2)):
        assert_same(Dataset.from_tensor_slices(names).map(lambda p: tf.numpy_function(load, [p], tf.uint8)), atol)


def test_a_filter_that_rounds_otherwise_is_noted(root):
    def load(path):
        return cv2.resize(cv2.imread(path.decode()), (13, 11), interpolation=cv2.INTER_CUBIC) / 255

    fixed = assert_same(paths(root).map(lambda path: tf.numpy_function(load, [path], tf.float64)), 1 / 255)
    assert "1 of 255 levels" in str(tfrewrite.explain(fixed))


def test_filter_and_interleave_keep_the_rest(root):
    def rows(path):
        array = tf.numpy_function(lambda p: np.load(p), [path], tf.float64)
        return Dataset.from_tensor_slices(tf.ensure_shape(array, [None, 4])).map(
            lambda row: tf.ensure_shape(tf.numpy_function(np.cumsum, [row], tf.float64), [4])
        )

    wanted = lambda path: tf.py_function(lambda p: not p.numpy().endswith(b"3.npy"), [path], tf.bool)
    dataset = paths(root, "*.npy").filter(lambda path: tf.ensure_shape(wanted(path), []))
    assert_same(dataset.interleave(rows, cycle_length=2).batch(5).cache().prefetch(1))


def test_a_damaged_file_is_named(root, tmp_path):
    (tmp_path / "cut.jpg").write_bytes((root / "cat" / "cat_0.jpg").read_bytes()[:300])
    dataset = paths(root).concatenate(Dataset.from_tensors(str(tmp_path / "cut.jpg")))
    fixed = tfrewrite.fix(dataset.map(lambda p: tf.numpy_function(opencv, [p], [tf.float32, tf.int64])))
    with pytest.raises(tf.errors.InvalidArgumentError, match="cut.jpg"):
        list(fixed)


def test_a_body_that_writes_is_refused_and_never_called(root, tmp_path):
    def copied(path):
        Image.open(path).save(tmp_path / "copy.png")
        return 0

    with pytest.raises(tfrewrite.UnsupportedError, match=r"test_maps.py:\d+.*save"):
        tfrewrite.fix(paths(root).map(lambda path: tf.numpy_function(copied, [path], tf.int64)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("network", ["vgg16", "mobilenet_v2", "densenet", "efficientnet"])
def test_preprocess_input_of_the_applications(lib, network):
    preprocess = getattr(lib.applications, network).preprocess_input
    generator = (tf.keras if lib.__name__ == "keras" else lib).preprocessing.image.ImageDataGenerator
    batches = generator(preprocessing_function=preprocess).flow(noise(4, 6, 6, 3), batch_size=4, shuffle=False)
    np.testing.assert_allclose(next(iter(tfrewrite.fix(batches, verify=False))), batches[0], rtol=1e-5, atol=1e-5)


WORKER = """
import sys
import tensorflow as tf
service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1], worker_address="localhost:%port%"))
sys.stdin.read()
"""


def test_a_worker_in_another_process_serves_only_the_fixed_datasets(root):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    mapped = paths(root).map(lambda path: tf.numpy_function(opencv, [path], [tf.float32, tf.int64])[0]).batch(9)
    flow = tf.keras.preprocessing.image.ImageDataGenerator(rescale=0.5).flow_from_directory(
        root, (8, 8), class_mode=None, shuffle=False
    )
    gain = np.float32([1, 2, 3])
    scaled = lambda x: np.float32(x * gain + np.random.uniform(0, 1e-9))
    mapped = mapped.map(lambda x: tf.numpy_function(scaled, [x], tf.float32))
    served = lambda dataset: list(dataset.apply(service.distribute("parallel_epochs", dispatcher.target)))
    address = dispatcher.target.partition("://")[2]
    with subprocess.Popen([sys.executable, "-c", WORKER, address], stdin=subprocess.PIPE) as worker:
        try:
            with pytest.raises(tf.errors.OpError, match="Could not find callback"):
                served(mapped)
            np.testing.assert_allclose(served(tfrewrite.fix(mapped, verify=False)), list(mapped), 1e-6, 1e-8)
            np.testing.assert_array_equal(served(tfrewrite.fix(flow, verify=False)), [flow[0]])
        finally:
            worker.kill()

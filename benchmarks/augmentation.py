"""albumentations

A callback reads a JPEG file of 500×375 with OpenCV, augments it, and gives 224×224 floats, in batches of 32. It runs
under `num_parallel_calls=AUTOTUNE`, beside the dataset that `fix` makes of it. They take turns on the same cores, and
each figure is the best epoch of 1,280 images. The gain per CPU second is the ratio of their CPU times in all threads.
The last figure is the fixed dataset as a tf.data service worker in a second process serves it over loopback, on those
same cores.

The aim, the callback's own speed, is not reached. OpenCV makes one vectorised pass over bytes for each step, where
TensorFlow's CPU kernels make several over floats; XLA could fuse those, but doesn't run on the CPU of the TPU wheel.
TensorFlow also takes 0.3 to 0.6 s to set the function up at the start of each epoch.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from benchmarks._page import Unavailable, table
from benchmarks.data_pipeline import _PHOTO, _folder

_IMAGES, _ROUNDS, _SIDE = 1280, 3, 224
_WORKER = """
import sys, tensorflow as tf
service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1], worker_address="localhost:%port%"))
sys.stdin.read()
"""


def _pipelines(A: Any) -> dict[str, list[Any]]:
    crop = lambda: [A.RandomResizedCrop((_SIDE, _SIDE), scale=(0.5, 1)), A.HorizontalFlip()]
    return {
        "crop, flip, brightness": [*crop(), A.RandomBrightnessContrast()],
        "also shift-scale-rotate, hue, holes": [
            *crop(),
            A.ShiftScaleRotate(),
            A.HueSaturationValue(),
            A.RandomBrightnessContrast(),
            A.CoarseDropout(),
        ],
        "crop, flip, distortions, blur or noise": [
            *crop(),
            A.OneOf([A.ElasticTransform(), A.GridDistortion(), A.OpticalDistortion()]),
            A.OneOf([A.GaussianBlur(), A.GaussNoise()]),
        ],
    }


def measure(pattern: str) -> str:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    try:
        import albumentations as A
    except ImportError:
        raise Unavailable("albumentations") from None
    warnings.filterwarnings("ignore", "ShiftScaleRotate")
    rows = []
    with tempfile.TemporaryDirectory() as scratch, service() as address:
        paths = sorted(map(str, _folder(Path(scratch), _IMAGES, _PHOTO).glob("*/*.jpg")))
        for name, transforms in _pipelines(A).items():
            if re.search(pattern, name):
                rows.append((name, *_speeds(_dataset(paths, A.Compose([*transforms, A.Normalize()])), address)))
    header = [
        "transforms",
        "callback, images/s",
        "dataset, images/s",
        "gain",
        "gain per CPU second",
        "served, images/s",
    ]
    return table(header, rows) if rows else ""


def _dataset(paths: list[str], pipeline: Any) -> tf.data.Dataset:
    import cv2

    def load(path: bytes) -> np.ndarray:
        return pipeline(image=cv2.cvtColor(cv2.imread(path.decode()), cv2.COLOR_BGR2RGB))["image"]

    files = tf.data.Dataset.from_tensor_slices(paths)
    return files.map(lambda path: tf.numpy_function(load, [path], tf.float32), tf.data.AUTOTUNE).batch(32)


@contextlib.contextmanager
def service() -> Iterator[str]:
    dispatcher = tf.data.experimental.service.DispatchServer()
    command = [sys.executable, "-c", _WORKER, dispatcher.target.removeprefix("grpc://")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as worker:
        try:
            yield dispatcher.target
        finally:
            worker.kill()


def served(dataset: tf.data.Dataset, address: str) -> tf.data.Dataset:
    return dataset.apply(tf.data.experimental.service.distribute("parallel_epochs", address, compression=None))


def _speeds(original: tf.data.Dataset, address: str) -> tuple[str, ...]:
    fixed = tfrewrite.fix(original, "tpu")
    datasets = original, fixed, served(fixed, address)
    times = np.min([[_timed(dataset) for dataset in datasets] for _ in range(_ROUNDS)], 0)
    (old, old_cpu), (new, new_cpu), (remote, _) = times
    speeds = [f"{_IMAGES / seconds:.0f}" for seconds in (old, new, remote)]
    return speeds[0], speeds[1], f"{old / new:.2f}×", f"{old_cpu / new_cpu:.2f}×", speeds[2]


def _timed(dataset: tf.data.Dataset) -> tuple[float, float]:
    start, cpu = time.perf_counter(), time.process_time()
    assert sum(len(images) for images in dataset) == _IMAGES
    return time.perf_counter() - start, time.process_time() - cpu

"""Input pipelines

An `ImageDataGenerator` with rotation, shifts, zoom, a flip and `rescale` gives batches of 32 images of 224×224, beside
the dataset that `fix` makes of it. They take turns, and each figure is the best epoch, of 1,280 images unless the row
says otherwise. That includes the dataset's start, so short epochs gain less. The generator uses one core and the
dataset all of them, so the gain is also given for the same CPU time. The JPEG files are synthetic, at quality 90.
Memory is that of a new process that fixes the iterator and reads one epoch (Linux only).

The aim is 5× from arrays. In a profile, 60% of the dataset's time is TensorFlow's own `crop_and_resize` kernel.
"""

import multiprocessing
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

import tfrewrite
from benchmarks import _memory
from benchmarks._page import table
from benchmarks._timing import duration, least_times

_AUGMENTATION = dict(
    rotation_range=20, width_shift_range=0.1, height_shift_range=0.1, zoom_range=0.2, horizontal_flip=True
)
_SIZE = (224, 224)
_PHOTO = (500, 375)
_IMAGES = 1280
_ROUNDS = 3
_DISTINCT = 50


def measure(pattern: str) -> str:
    tables = []
    with tempfile.TemporaryDirectory() as scratch:
        sources: dict[str, Callable[[], Any]] = {
            "arrays": _arrays,
            "arrays, in epochs of four batches": lambda: _arrays(4 * 32),
            "JPEG files of 224×224": lambda: _files(_folder(Path(scratch, "small"), _IMAGES, _SIZE)),
            "JPEG files of 500×375": lambda: _files(_folder(Path(scratch, "large"), _IMAGES, _PHOTO)),
        }
        if rows := [(name, *_speeds(source())) for name, source in sources.items() if re.search(pattern, name)]:
            header = [
                "source",
                "generator, images/s",
                "dataset, images/s",
                "gain",
                "gain per CPU second",
                "first batch",
            ]
            tables.append(table(header, rows))
        if re.search(pattern, "memory") and _memory.is_known():
            rows = [(f"{n:,}", *_in_new_process(_folder(Path(scratch, str(n)), n, _PHOTO))) for n in (1_000, 10_000)]
            tables.append(table(["JPEG files of 500×375", "memory after `fix`", "peak during an epoch"], rows))
    return "\n\n".join(tables)


def _photo(seed: int, size: tuple[int, int]) -> Image.Image:
    """Detail at several scales, so that it compresses about as a photograph does."""
    draws = np.random.default_rng(seed)
    layers = [Image.fromarray(draws.integers(0, 256, (n, n, 3), np.uint8)).resize(size) for n in (4, 16, 64, 256)]
    return Image.fromarray(np.average(np.array(layers), 0, [8, 4, 2, 1]).astype(np.uint8))


def _folder(root: Path, count: int, size: tuple[int, int]) -> Path:
    paths = [root / str(i % 10) / f"{i}.jpg" for i in range(count)]
    for i, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if i < _DISTINCT:
            _photo(i, size).save(path, quality=90)
        else:
            shutil.copyfile(paths[i % _DISTINCT], path)
    return root


def _generator() -> Any:
    return tf.keras.preprocessing.image.ImageDataGenerator(rescale=1 / 255, **_AUGMENTATION)


def _arrays(count: int = _IMAGES) -> Any:
    images = np.array([_photo(i, _SIZE) for i in range(_DISTINCT)])
    return _generator().flow(images[np.arange(count) % _DISTINCT], np.arange(count) % 10, seed=0)


def _files(folder: Path) -> Any:
    return _generator().flow_from_directory(folder, _SIZE, seed=0)


def _speeds(iterator: Any) -> tuple[str, ...]:
    dataset = tfrewrite.fix(iterator)
    epochs = [lambda: (iterator[i] for i in range(len(iterator))), lambda: dataset]
    (old, old_cpu), (new, new_cpu) = np.min(
        [[_timed(epoch, iterator.n) for epoch in epochs] for _ in range(_ROUNDS)], 0
    )
    (start,) = least_times(lambda: next(iter(dataset)))
    gains = f"{old / new:.1f}×", f"{old_cpu / new_cpu:.1f}×"
    return f"{iterator.n / old:.0f}", f"{iterator.n / new:.0f}", *gains, duration(start)


def _timed(epoch: Callable[[], Any], count: int = _IMAGES) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time in all threads. Starting the pipeline counts."""
    start, cpu = time.perf_counter(), time.process_time()
    assert sum(len(images) for images, _ in epoch()) == count
    return time.perf_counter() - start, time.process_time() - cpu


def _in_new_process(folder: Path) -> tuple[str, str]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_epoch_memory, (folder,))


def _epoch_memory(folder: Path) -> tuple[str, str]:
    dataset = tfrewrite.fix(_files(folder))

    def epoch() -> None:
        assert sum(len(images) for images, _ in dataset) == dataset.samples

    size, peak = _memory.size_and_peak(epoch)
    return f"{size:.0f} MB", f"{peak:.0f} MB"

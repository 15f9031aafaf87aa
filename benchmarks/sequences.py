"""Sequences and the cache

A Keras `Sequence` over a data frame reads JPEG files of 224×224 with `load_img`, flips half of them, and gives
batches of 32 floats. It takes turns with the dataset that `fix` makes of it, on the same cores, and each figure is
the best epoch of 1,280 images. *Served* is that dataset from a tf.data service worker in a second process. The memory
is that of a new process that fills a `cache=` folder from HDF5 files of 64 kB, and reads one epoch (Linux only).

The aim of 2× is not reached. For each file the graph sets up a decoder that can name a damaged file, and each batch
is filled with zeros and then stacked, where NumPy writes in place.
"""

import multiprocessing
import re
import tempfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import tfrewrite
from benchmarks import _memory
from benchmarks._page import table
from benchmarks.augmentation import served, service
from benchmarks.data_pipeline import _IMAGES, _ROUNDS, _SIZE, _folder, _timed


class _Photos(keras.utils.Sequence):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__()
        self.frame, self.order = frame, np.arange(len(frame))

    def __len__(self) -> int:
        return len(self.frame) // 32

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.order[index * 32 : (index + 1) * 32]
        images = np.empty((len(rows), *_SIZE, 3), np.float32)
        for place, row in enumerate(rows):
            image = keras.utils.img_to_array(keras.utils.load_img(self.frame["path"].iloc[row], target_size=_SIZE))
            images[place] = (image[:, ::-1] if np.random.rand() < 0.5 else image) / 255
        return images, self.frame["label"].values[rows]

    def on_epoch_end(self) -> None:
        np.random.shuffle(self.order)


def measure(pattern: str) -> str:
    tables = []
    with tempfile.TemporaryDirectory() as scratch:
        if re.search(pattern, "speed"):
            header = ["Sequence, images/s", "dataset, images/s", "gain", "gain per CPU second", "served, images/s"]
            tables.append(table(header, [_speeds(_folder(Path(scratch, "photos"), _IMAGES, _SIZE))]))
        if re.search(pattern, "memory") and _memory.is_known():
            rows = []
            for count in (1_000, 10_000):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    rows.append([f"{count:,}", pool.apply(_cache_peak, (Path(scratch, str(count)), count))])
            tables.append(table(["files in the cache", "peak memory"], rows))
    return "\n\n".join(tables)


def _speeds(folder: Path) -> list[str]:
    paths = sorted(folder.glob("*/*.jpg"))
    sequence = _Photos(pd.DataFrame({"path": map(str, paths), "label": [int(path.parent.name) for path in paths]}))
    dataset = tfrewrite.fix(sequence)
    with service() as address:
        remote = served(dataset, address)
        epochs = [lambda: (sequence[i] for i in range(len(sequence))), lambda: dataset, lambda: remote]
        (old, old_cpu), (new, new_cpu), (far, _) = np.min([[*map(_timed, epochs)] for _ in range(_ROUNDS)], 0)
    speeds = [f"{_IMAGES / seconds:.0f}" for seconds in (old, new, far)]
    return [*speeds[:2], f"{old / new:.1f}×", f"{old_cpu / new_cpu:.1f}×", speeds[2]]


def _cache_peak(folder: Path, count: int) -> str:
    import h5py

    folder.mkdir()
    paths = [str(folder / f"{i}.h5") for i in range(count)]
    for i, path in enumerate(paths):
        with h5py.File(path, "w") as file:
            file["scan"] = np.full((128, 128), i, np.float32)

    def read(path: bytes) -> np.ndarray:
        with h5py.File(path.decode()) as file:
            return file["scan"][:]

    def job() -> None:
        files = tf.data.Dataset.from_tensor_slices(paths)
        scans = files.map(lambda path: tf.numpy_function(read, [path], tf.float32))
        assert sum(1 for _ in tfrewrite.fix(scans, cache=folder / "cache")) == count

    return f"{_memory.size_and_peak(job)[1]:.0f} MB"

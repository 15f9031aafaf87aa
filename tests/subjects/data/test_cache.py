"""`cache=folder`, on HDF5 files, for which there is no translation."""

import collections
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close

import tfrewrite
from tfrewrite.subjects.data.cache import store

SCANS = np.random.default_rng(0).random((6, 3, 5)).astype("float32")


def write(path, scan):
    with h5py.File(path, "w") as file:
        file["scan"] = scan


@pytest.fixture
def paths(tmp_path):
    found = [str(tmp_path / f"{i}.h5") for i in range(len(SCANS))]
    for path, scan in zip(found, SCANS):
        write(path, scan)
    return found


def read(path, scale=1):
    with h5py.File(path.decode()) as file:
        return file["scan"][()] * np.float32(scale)


def mapped(source, function):
    return source.map(lambda x: tf.numpy_function(function, [x], tf.float32), tf.data.AUTOTUNE)


def listed(paths):
    return tf.data.Dataset.from_tensor_slices(paths)


def entries(folder):
    return {file: file.stat().st_mtime_ns for file in Path(folder).glob("tfrewrite-cache-1/*/*")}


def test_it_is_filled_once_and_notices_what_changes(paths, tmp_path):
    folder = tmp_path / "cache"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    fixed = lambda function=read: tfrewrite.fix(mapped(listed(paths).shuffle(6), function), cache=folder)
    by_first_value = lambda scans: sorted(map(np.asarray, scans), key=lambda scan: scan[0, 0])
    with pytest.raises(tfrewrite.UnsupportedError, match=r"(?s)test_cache.py:\d+: in `.*h5py.File.*cache=folder"):
        tfrewrite.fix(mapped(listed(paths), read))
    dataset = fixed()
    assert tfrewrite.explain(dataset).verified and dataset.element_spec.shape == (3, 5)
    assert_close(by_first_value(dataset), by_first_value(SCANS))
    assert len({next(iter(dataset)).numpy().tobytes() for _ in range(12)}) > 1
    before = entries(folder)
    assert len(before) == 6

    damaged, gone = sorted(before)[:2]
    fixed()
    assert entries(folder) == before
    damaged.write_bytes(damaged.read_bytes()[:-3]), gone.unlink()
    assert_close(by_first_value(fixed()), by_first_value(SCANS))
    assert {file for file, time in entries(folder).items() if time != before[file]} == {damaged, gone}

    write(paths[4], -SCANS[4])
    changed = [*SCANS[:4], -SCANS[4], SCANS[5]]
    assert_close(by_first_value(fixed()), by_first_value(changed))
    for scale in (2, 3):
        got = fixed(lambda path, scale=scale: read(path, scale))
        assert_close(by_first_value(got), by_first_value(np.multiply(changed, scale)))
    assert (folder / "notes.txt").read_text() == "mine"


def test_the_random_steps_after_the_reader_stay_live(paths, tmp_path):
    def flipped(path):
        scan = read(path)
        return scan[::-1] if np.random.rand() < 0.5 else scan

    fixed = tfrewrite.fix(mapped(listed(paths), flipped), cache=tmp_path / "cache")
    for path in paths:
        os.remove(path)
    seen = np.array([list(fixed) for _ in range(8)])
    as_stored, upside_down = (np.all(seen == scans, axis=(2, 3)) for scans in (SCANS, SCANS[:, ::-1]))
    assert np.all(as_stored ^ upside_down) and 0.2 < upside_down.mean() < 0.8


def test_a_sequence_that_shuffles(paths, tmp_path):
    class Scans(tf.keras.utils.Sequence):
        def __init__(self):
            super().__init__()
            self.numbers = np.arange(6)

        def __len__(self):
            return 1

        def on_epoch_end(self):
            np.random.shuffle(self.numbers)

        def __getitem__(self, i):
            chosen = self.numbers[4 * i : 4 * i + 4]
            return np.stack([h5py.File(paths[n])["scan"][:] for n in chosen]), chosen

    fixed = tfrewrite.fix(Scans(), cache=tmp_path / "cache")
    batches = list(fixed.repeat(12).as_numpy_iterator())
    assert all(np.array_equal(x, SCANS[n]) for x, n in batches) and len({n for _, ns in batches for n in ns}) == 6


def refusals(paths):
    clock = iter(range(1000))
    chosen = listed(paths).map(lambda _: tf.gather(paths, tf.random.uniform([], 0, 6, tf.int32)))
    random_row = lambda path: h5py.File(path)["scan"][np.random.randint(3)]
    return {
        "two answers": mapped(listed(paths), lambda path: read(path, next(clock))),
        "depend on a random draw": mapped(chosen, read),
        "draws random numbers": mapped(listed(paths), random_row),
        "order of a shuffle": mapped(listed(paths).shuffle(6).batch(2), lambda some: np.stack(list(map(read, some)))),
        "never ends": mapped(tf.data.Dataset.counter(), lambda i: read(paths[i % 6].encode())),
    }


def test_what_is_not_a_function_of_the_elements_is_refused(paths, tmp_path):
    for why, dataset in refusals(paths).items():
        with pytest.raises(tfrewrite.UnsupportedError, match=f"can't be cached.*{why}"):
            tfrewrite.fix(dataset, cache=tmp_path / "cache")
        assert not entries(tmp_path / "cache")


def test_a_disk_that_is_too_small(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: collections.namedtuple("Usage", "free")(10))
    with pytest.raises(tfrewrite.Error, match="The cache needs about"):
        tfrewrite.fix(mapped(listed(paths), read), cache=tmp_path / "cache")


def test_it_is_only_for_data(tmp_path):
    with pytest.raises(tfrewrite.Error, match="`cache` is for a dataset"):
        tfrewrite.fix(tf.tanh, cache=tmp_path)


def test_a_stored_cache_of_format_1():
    stored = store.Store(str(Path(__file__).parents[2] / "stored" / "cache-format-1"), "sample")
    key = store.key_of([tf.constant("scan.h5"), tf.constant(3, tf.int64)])
    assert stored.header(key.numpy().decode())["shapes"] == [[3, 5], []]
    scan, label = stored.read(key, [tf.float32, tf.string])
    assert np.array_equal(scan, SCANS[0]) and label == "lung"

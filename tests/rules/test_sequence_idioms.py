"""Ways in which people hold their samples and write their loaders, against the loaders' own batches."""

import dataclasses
import itertools
import random

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import assert_close

import tfrewrite

COUNT = 36
X = np.arange(2.0 * COUNT).reshape(COUNT, 2)


class Batches(tf.keras.utils.Sequence):
    def __init__(self, items, read, between=lambda self: None):
        super().__init__()
        self.items, self.read, self.between = items, read, between
        self.order = np.arange(len(items))

    def __len__(self):
        return -(-len(self.items) // 5)

    def __getitem__(self, i):
        chosen = [self.items[k] for k in self.order[5 * i : 5 * i + 5]]
        return np.array([self.read(item) for item in chosen], "float64")

    def on_epoch_end(self):
        self.between(self)


class Rows(Batches):
    def __getitem__(self, i):
        return X[self.order[5 * i : 5 * i + 5]]


def assert_same_batches(source):
    assert_close(list(tfrewrite.fix(source)), [source[i] for i in range(len(source))])


def assert_shuffles(source):
    fixed = tfrewrite.fix(source)
    first, second = (np.concatenate(list(fixed)) for _ in range(2))
    assert not np.array_equal(first, second)
    assert_close([np.sort(first, axis=0), np.sort(second, axis=0)], [X, X])


def test_a_list_of_dicts():
    def record(i):
        boxes = [{"size": k + i} for k in range(i % 3)]
        return {"name": f"n{i}", "tags": np.arange(1 + i % 4), "boxes": boxes, "mask": X[i] if i % 5 else None}

    def read(item):
        mask = 0.0 if item["mask"] is None else item["mask"][1]
        return [int(item["name"][1:]), item["tags"].sum(), sum(box["size"] for box in item["boxes"]), mask]

    assert_same_batches(Batches([record(i) for i in range(COUNT)], read))


def test_a_few_dicts_with_different_keys():
    records = [{"a": 0.5}, {"a": 1.5, "weight": 2.0}, {"a": 2.5}] * 2
    assert_same_batches(Batches(records, lambda item: [item["a"], item.get("weight", -1.0)]))


def test_objects_with_paths(tmp_path):
    @dataclasses.dataclass
    class Sample:
        path: object
        label: int

        def doubled(self):
            return 2 * self.label

    samples = [Sample(tmp_path / f"{i}.png", i % 3) for i in range(COUNT)]
    source = Batches(np.array(samples), lambda sample: [int(sample.path.stem), sample.doubled()])
    fixed = tfrewrite.fix(source)
    assert_close(list(fixed), [source[i] for i in range(len(source))])
    samples[20].label = 9
    with pytest.raises(tfrewrite.Error, match="Sample.label"):
        list(fixed)


def test_lists_of_several_lengths():
    rows = [list(range(i, i + i % 4)) for i in range(COUNT)]
    assert_same_batches(Batches(rows, lambda row: [len(row), sum(row)]))


def test_a_while_loop_that_fills_a_list():
    def padded(row):
        frames = [X[k] for k in range(row % 3 + 1)]
        while len(frames) < 3:
            frames.append(frames[-1] + 1)
        return np.array(frames)

    dataset = tf.data.Dataset.range(4).map(lambda i: tf.numpy_function(padded, [i], tf.float64))
    assert_close(list(tfrewrite.fix(dataset)), list(dataset))


def test_text_by_characters_and_lines(tmp_path):
    texts = ["é1\nb", "-7", "b\r\n\n1\n", ""]
    for i, text in enumerate(texts):
        (tmp_path / str(i)).write_text(text, newline="")

    def read(path):
        with open(path.decode()) as file:
            lines = [line.endswith("\n") for line in file]
        text = open(path.decode()).read()
        codes = ["_b1é0-".find(c) for c in text.zfill(3).ljust(6, "_")]
        return np.array([len(str(text)), len(text.splitlines()), len(lines), sum(lines)]), np.array(codes)

    paths = tf.data.Dataset.from_tensor_slices([str(tmp_path / str(i)) for i in range(4)])
    dataset = paths.map(lambda path: tf.numpy_function(read, [path], [tf.int64] * 2))
    assert_close(list(tfrewrite.fix(dataset)), list(dataset))


def test_the_index_of_a_frame_that_is_first_read_in_a_loop():
    frame = pd.DataFrame({"a": range(6)}, index=[2, 0, 1, 5, 3, 4])
    assert_same_batches(Batches(list(range(6)), lambda i: frame.index[i]))


def test_a_sequence_that_ends_its_own_epochs_inside_another():
    class Outer(tf.keras.utils.Sequence):
        def __init__(self):
            super().__init__()
            self.inner = Rows(X, None, lambda self: np.random.shuffle(self.order))

        def __len__(self):
            return len(self.inner)

        def __getitem__(self, i):
            batch = self.inner[i]
            if i == len(self) - 1:
                self.on_epoch_end()
            return batch

        def on_epoch_end(self):
            self.inner.on_epoch_end()

    source = Outer()
    assert_shuffles(source)
    assert np.array_equal(source.inner.order, np.arange(COUNT))


def test_a_shuffle_by_sorting_and_one_under_another_name():
    def by_sorting(self):
        self.order = np.array(sorted(self.order, key=lambda _: random.random()))

    assert_shuffles(Rows(X, None, by_sorting))
    source = Rows(X, None, lambda self: np.random.shuffle(self.same))
    source.same = source.order
    assert_shuffles(source)


def test_a_generator_that_draws_each_batch():
    def forever():
        while True:
            chosen = np.random.randint(0, COUNT, 4)
            yield X[chosen], chosen

    x, y = map(np.concatenate, zip(*itertools.islice(tfrewrite.fix(forever).as_numpy_iterator(), 192)))
    assert np.array_equal(x, X[y]) and len(set(y)) == COUNT and len(set(map(tuple, y.reshape(3, -1)))) == 3


def with_a_view():
    source = Batches(X.copy(), lambda x: x, lambda self: np.random.shuffle(self.items))
    source.labels = source.items[:, 0]
    return source


def now_and_then(self):
    if np.random.rand() < 0.15:
        self.order = self.order[::-1]


def ending_early(once=True):
    while True:
        for x in X:
            yield x + 1
        if once:
            break


STATE = {"epoch": 0}


def counting_at_its_end():
    for x in X:
        yield x + STATE["epoch"]
    STATE["epoch"] += 1


@pytest.mark.parametrize(
    "source, why",
    [
        (with_a_view(), "shares its memory"),
        (Batches(X, lambda x: x, now_and_then), "now and then"),
        (ending_early, "may end elsewhere"),
        (counting_at_its_end, "another object's state"),
    ],
)
def test_what_would_differ_in_a_later_epoch_is_refused(source, why):
    with pytest.raises(tfrewrite.UnsupportedError, match=why):
        tfrewrite.fix(source)


def test_a_sequence_with_a_cursor_is_not_cached(tmp_path):
    class Cursor(Batches):
        def __getitem__(self, i):
            self.at += 1
            return X[self.at : self.at + 1]

    source = Cursor(X, None)
    source.at = 0
    with pytest.raises(tfrewrite.UnsupportedError, match="changes `at`"):
        tfrewrite.fix(source, cache=tmp_path)
    assert source.at == 0

"""Sequences and generators, against their own batches."""

import random

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import assert_close

import tfrewrite

X = np.arange(14, dtype="float32").reshape(7, 2)
Y = np.arange(7)


@pytest.fixture
def frame(tmp_path):
    paths = [str(tmp_path / f"{i}.npy") for i in range(7)]
    for i, path in enumerate(paths):
        np.save(path, np.full((4, 4, 3), 10 * i, "uint8"))
    return pd.DataFrame({"path": paths, "label": Y, "runs": ["2", None, "1", "3", None, "1", "2"]}, index=Y[::-1] * 2)


def epochs(dataset, count=4):
    return [list(dataset.as_numpy_iterator()) for _ in range(count)]


def assert_shuffled_anew(dataset, sizes, fits):
    """Each epoch has each label at most once, in another order, and each sample stays with its label."""
    orders = []
    for batches in epochs(dataset):
        assert [len(y) for _, y in batches] == sizes
        x, y = map(np.concatenate, zip(*batches))
        assert len(set(y)) == len(y) and fits(x, y)
        orders.append(tuple(y))
    assert len(set(orders)) > 2


def test_the_usual_generator_class_trains_as_the_original(lib, frame):
    class Batches(lib.utils.Sequence):
        def __init__(self, shuffle):
            super().__init__()
            self.paths, self.labels = list(frame.path), dict(zip(frame.path, Y.tolist()))
            self.batch_size, self.shuffle = 3, shuffle
            self.on_epoch_end()

        def __len__(self):
            return int(np.ceil(len(self.paths) / self.batch_size))

        def __getitem__(self, index):
            indexes = self.indexes[index * self.batch_size : (index + 1) * self.batch_size]
            return self.__generate([self.paths[k] for k in indexes])

        def on_epoch_end(self):
            self.indexes = np.arange(len(self.paths))
            if self.shuffle:
                np.random.shuffle(self.indexes)

        def __generate(self, paths):
            x, y = np.empty((len(paths), 4, 4, 3)), np.empty(len(paths), dtype=int)
            for i, path in enumerate(paths):
                x[i,] = np.full((4, 4, 3), self.labels[path])
                y[i] = self.labels[path]
            return x, y

    def history(data):
        lib.utils.set_random_seed(0)
        model = lib.Sequential([lib.Input((4, 4, 3)), lib.layers.Flatten(), lib.layers.Dense(1)])
        model.compile("adam", "mse")
        return model.fit(data, epochs=2, shuffle=False, verbose=0).history["loss"]

    if lib.__name__ == "tf_keras":
        assert_close(history(tfrewrite.fix(Batches(False))), history(Batches(False)))
        return
    original = Batches(True)
    before, state = original.indexes.copy(), np.random.get_state()[1].copy()
    fixed = tfrewrite.fix(original)
    assert np.array_equal(original.indexes, before) and np.array_equal(np.random.get_state()[1], state)
    assert len(fixed) == 3 and tfrewrite.explain(fixed).verified
    assert_shuffled_anew(fixed, [3, 3, 1], lambda x, y: np.array_equal(x[:, 0, 0, 0], y))


def test_a_frame_that_is_shuffled_and_read_by_rows(frame):
    class Batches(tf.keras.utils.Sequence):
        def __init__(self):
            super().__init__()
            self.df = frame

        def __len__(self):
            return len(self.df) // 3

        def on_epoch_end(self):
            self.df = self.df.sample(frac=1).reset_index(drop=True)

        def __getitem__(self, i):
            rows, images = self.df.iloc[3 * i : 3 * i + 3], []
            for _, row in rows.iterrows():
                runs = 0 if pd.isna(row["runs"]) else int(row.runs)
                images.append(np.load(row.path)[0, 0, 0] + runs)
            return np.array(images), rows["label"].values

    runs = frame.runs.fillna("0").astype(int).to_numpy()
    assert_shuffled_anew(tfrewrite.fix(Batches()), [3, 3], lambda x, y: np.array_equal(x, 10 * y + runs[y]))


def test_look_ups_in_a_frame(frame):
    numbers = pd.DataFrame({"key": Y + 100, "a": Y / 4, "b": Y**2}, index=list("abcdefg"))

    def look_up(i):
        row, same = numbers.iloc[i], numbers[(numbers.key == i + 100) | numbers["a"].isna()]
        found = [row["key"], row.b, same.iloc[0]["a"], len(same), frame.loc[2 * i, "label"], numbers.at["c", "b"]]
        found += [numbers.loc[numbers["key"] != i + 100, "b"].values.sum(), frame["label"][2 * i]]
        found += [isinstance(frame.runs.iloc[i], str), frame.index[frame.label == i].values[0]]
        return np.array(found + list(numbers[["a", "b"]].iloc[i].values), "float64"), numbers.iloc[i, 1:].values

    dataset = tf.data.Dataset.range(7).map(lambda i: tf.numpy_function(look_up, [i], [tf.float64] * 2))
    assert_close(epochs(tfrewrite.fix(dataset), 1), epochs(dataset, 1))


def test_generators_that_loop_over_a_list():
    def pairs():
        for x, y in zip(X, Y):
            yield x * 2, y

    def forever(size):
        samples = list(zip(X, Y.tolist()))
        while True:
            random.shuffle(samples)
            for start in range(0, len(samples), size):
                batch = samples[start : start + size]
                yield np.array([x for x, _ in batch]), np.array([y for _, y in batch])

    signature = tf.TensorSpec([2]), tf.TensorSpec([], tf.int32)
    dataset = tf.data.Dataset.from_generator(pairs, output_signature=signature).batch(3)
    assert_close(epochs(tfrewrite.fix(dataset), 2), epochs(dataset, 2))
    batches = list(tfrewrite.fix(forever(4)).take(8).as_numpy_iterator())
    assert [len(y) for _, y in batches] == [4, 3] * 4 and all(np.array_equal(x, X[y]) for x, y in batches)
    assert len({tuple(y) for _, y in batches[::2]}) > 2


class Plain(tf.keras.utils.Sequence):
    def __init__(self, between=lambda self: None):
        super().__init__()
        self.order, self.epoch, self.between = np.arange(7), 0, between

    def __len__(self):
        return 7

    def __getitem__(self, i):
        return X[self.order[i : i + 1]] + self.epoch

    def on_epoch_end(self):
        self.between(self)


def test_a_later_change_takes_effect_or_stops_the_pipeline():
    class Scaled(Plain):
        def __len__(self):
            return 6 // self.size

        def __getitem__(self, i):
            return X[i * self.size : (i + 1) * self.size] * self.scale

    source = Scaled()
    source.size, source.scale = 3, 1.0
    fixed = tfrewrite.fix(source)
    source.scale = 2.0
    assert_close(list(fixed), [X[:3] * 2, X[3:6] * 2])
    source.size = 2
    with pytest.raises((tfrewrite.Error, tf.errors.InvalidArgumentError)):
        list(fixed)


def counting(self):
    self.epoch += 1


def by_halves(self):
    np.random.shuffle(self.order[:4])


def running_total():
    total = 0
    for x in X:
        total = total + x
        yield total


def skipping():
    for x in X:
        if x[0] > 4:
            yield x


@pytest.mark.parametrize(
    "source, why",
    [
        (Plain(counting), "changes `epoch`"),
        (Plain(by_halves), "changes `order`"),
        (running_total, "`total` carries over"),
        (skipping, "ends in its one `yield`"),
    ],
)
def test_what_is_not_one_function_of_a_shuffled_order_is_refused(source, why):
    with pytest.raises(tfrewrite.UnsupportedError, match=why):
        tfrewrite.fix(source)
    assert getattr(source, "epoch", 0) == 0 and np.array_equal(getattr(source, "order", Y), Y)

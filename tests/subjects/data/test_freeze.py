"""`tfrewrite.freeze`: the way out for sources that have no translation."""

import json
import pathlib
import shutil
import zlib

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite
from tfrewrite.subjects.data import freeze

STORED = pathlib.Path(__file__).parents[2] / "stored" / "frozen-format-1"


def batch(index, size=4):
    x = np.arange(size * 3, dtype="float32").reshape(size, 3) + index
    return {"x": x, "name": np.array([f"é{index}"] * size)}, np.arange(size) % 2


def sequence(lib, make=lambda index: batch(index, 4 if index < 2 else 1), length=3):
    class Batches(lib.utils.Sequence):
        def __len__(self):
            return length

        def __getitem__(self, index):
            return make(index)

    return Batches()


def assert_holds_the_batches(dataset):
    assert len(dataset) == 3
    assert dataset.element_spec[0]["x"] == tf.TensorSpec([None, 3])
    for index, (inputs, labels) in enumerate(dataset.as_numpy_iterator()):
        want, want_labels = batch(index, 4 if index < 2 else 1)
        np.testing.assert_array_equal(inputs["x"], want["x"], strict=True)
        np.testing.assert_array_equal(labels, want_labels, strict=True)
        assert [name.decode() for name in inputs["name"]] == list(want["name"])


def test_a_sequence_is_refused_with_the_way_out_and_never_read(lib):
    source = sequence(lib, make=pytest.fail)
    with pytest.raises(tfrewrite.UnsupportedError, match=r"(?s)test_freeze.py:\d+.*tfrewrite.freeze"):
        tfrewrite.fix(source)


def test_without_strict_a_sequence_still_runs_in_python(lib):
    with pytest.warns(UserWarning, match="tfrewrite.freeze"):
        fixed = tfrewrite.fix(sequence(lib, lambda i: batch(zlib.crc32(bytes(i)), 4 if i < 2 else 1)), strict=False)
    assert not tfrewrite.explain(fixed).ok
    assert [len(labels) for _ in range(2) for _, labels in fixed] == [4, 4, 1] * 2


def test_a_sequence_of_dicts_and_text_needs_no_freezing():
    fixed = tfrewrite.fix(sequence(tf.keras))
    assert tfrewrite.explain(fixed).verified
    assert_holds_the_batches(fixed)


def test_writes_shards_and_reads_them_back(lib, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.setattr(freeze, "SHARD_BYTES", 200)
    frozen = tfrewrite.freeze(sequence(lib), tmp_path / "new")
    assert "3/3" in capsys.readouterr().out + caplog.text
    assert len(list((tmp_path / "new").glob("*.tfrecord"))) == 2
    assert_holds_the_batches(frozen)
    assert tfrewrite.explain(frozen).ok and not tfrewrite.explain(frozen).notes
    assert not tfrewrite.check(frozen).findings
    assert_holds_the_batches(tfrewrite.freeze(None, shutil.move(tmp_path / "new", tmp_path / "moved")))


def test_reads_the_first_version_of_the_format():
    assert_holds_the_batches(tfrewrite.freeze(None, STORED))


def test_warns_where_two_passes_differ(lib, tmp_path):
    draws = np.random.default_rng(0)
    frozen = tfrewrite.freeze(sequence(lib, lambda i: draws.random(2) if i == 7 else np.zeros(2), 9), tmp_path)
    for dataset in (frozen, tfrewrite.freeze(None, tmp_path)):
        assert "two passes over the source differed" in str(tfrewrite.explain(dataset))


def test_generators_need_steps(tmp_path):
    def endless():
        while True:
            yield [np.ones((2, 3)), np.zeros(2)], np.ones(2), None

    with pytest.raises(tfrewrite.Error, match="Pass `steps`"):
        tfrewrite.freeze(endless(), tmp_path)
    frozen = tfrewrite.freeze(endless(), tmp_path, steps=5)
    assert len(list(frozen)) == 5 and "only one pass" in str(tfrewrite.explain(frozen))
    assert [spec.shape for spec in tf.nest.flatten(frozen.element_spec)] == [(2, 3), (2,), (2,)]
    assert "the rest were not compared" in str(
        tfrewrite.explain(tfrewrite.freeze(endless, tmp_path, steps=33, overwrite=True))
    )
    assert len(tfrewrite.freeze(iter([1, 2]), tmp_path, steps=9, overwrite=True)) == 2


def test_an_interrupted_write_is_never_read(tmp_path):
    def interrupted():
        yield batch(0)
        shutil.copytree(tmp_path / "out", tmp_path / "killed", dirs_exist_ok=True)  # What a power cut leaves.
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tfrewrite.freeze(interrupted, tmp_path / "out", steps=3)
    assert list((tmp_path / "killed").iterdir()) and not list((tmp_path / "out").iterdir())
    for name in ("out", "killed"):
        with pytest.raises(tfrewrite.Error, match="no whole set"):
            tfrewrite.freeze(None, tmp_path / name)

    shutil.copytree(STORED, tmp_path / "out", dirs_exist_ok=True)
    with pytest.raises(KeyboardInterrupt):
        tfrewrite.freeze(interrupted, tmp_path / "out", steps=3, overwrite=True)
    for name in ("out", "killed"):
        assert_holds_the_batches(tfrewrite.freeze(None, tmp_path / name))


def test_overwrites_only_when_asked_and_only_its_own_files(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tfrewrite.Error, match="overwrite=True"):
        tfrewrite.freeze([1], tmp_path)
    assert list(tfrewrite.freeze(tf.data.Dataset.range(2), tmp_path, overwrite=True)) == [0, 1]
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".tfrecord", ".txt"]


def test_a_damaged_or_newer_folder_is_refused(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    manifest, shard = tmp_path / freeze.MANIFEST, next(tmp_path.glob("*.tfrecord"))
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(tfrewrite.Error, match=f"{shard.name} is missing or not whole"):
        tfrewrite.freeze(None, tmp_path)
    for text, message in [(json.dumps({"version": 2}), "upgrade tfrewrite"), ("{", "damaged"), ("[]", "damaged")]:
        manifest.write_text(text)
        with pytest.raises(tfrewrite.Error, match=message):
            tfrewrite.freeze(None, tmp_path)


def test_bad_input_names_the_cause_and_leaves_nothing(tmp_path):
    for source, options, message in [
        (3, {}, "Can't freeze a int"),
        ([], {}, "gives no batches"),
        ([1], dict(steps=0), "positive whole number"),
        ([np.ones(2), np.ones(2, "int32")], {}, "Batch 1 can't be stored"),
        ([(np.ones(2), object())], {}, "not a dense array"),
        ([{1: np.ones(2)}], {}, "keys of a batch must be strings"),
    ]:
        with pytest.raises(tfrewrite.Error, match=message):
            tfrewrite.freeze(source, tmp_path, **options)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(tfrewrite.Error, match="Can't write the batches"):
        tfrewrite.freeze([1], tmp_path / "file")

"""`tfrewrite fix` loses none of the user's files."""

import itertools
import json
import os
import shutil

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_close

import tfrewrite
from tfrewrite import cli
from tfrewrite.files import atomic, paths, saved_model_folder

USERS = [
    "notes.txt",
    "checkpoints/best.ckpt",
    "assets/mine.txt",
    "variables/variables.index.bak",
    "assets.extra/mine",
    "older/saved_model.pb",
]
STALE = ["keras_metadata.pb", "variables/variables.data-00001-of-00002", "debug/saved_model_debug_info.pb"]


def put(folder, *names, text=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text or name)


def contents(folder):
    return {
        str(x.relative_to(folder)): os.readlink(x) if x.is_symlink() else x.is_file() and x.read_bytes()
        for x in folder.rglob("*")
    }


def times(scale):
    return lambda x: x * scale


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, scale in (("in", 2.0), ("out", 5.0)):
        put(folder, f"{name}.txt")
        module = tf.Module()
        module.scale, module.words = tf.Variable(scale), tf.saved_model.Asset(str(folder / f"{name}.txt"))
        module.f = tf.function(times(module.scale), input_signature=[tf.TensorSpec([2])])
        tf.saved_model.save(module, str(folder / name), module.f)
    return folder


@pytest.fixture
def source(models, tmp_path):
    return shutil.copytree(models / "in", tmp_path / "in")


@pytest.fixture
def out(models, tmp_path):
    return shutil.copytree(models / "out", tmp_path / "out")


def fix(source, out, *more):
    return cli.main(["fix", str(source), "--target", "xla", "-o", str(out), *map(str, more)])


def assert_is_the_result(folder):
    loaded = tf.saved_model.load(str(folder))
    assert_close(loaded.f(np.float32([1, 2])), np.float32([2, 4]))


def test_only_the_models_own_files_are_replaced(source, out, tmp_path, capfd):
    put(out, *USERS, *STALE)
    put(source, "assets.extra/warmup", "assets.extra/deep/er", "assets.extra/mine", text="the input's")
    (source / "assets.extra" / "linked").symlink_to("warmup")
    (out / "data").symlink_to(tmp_path / "elsewhere")
    (out / "empty").mkdir()
    before, inode = contents(source), out.stat().st_ino
    assert fix(source, out, "--format", "json") == 0
    assert_is_the_result(out)
    assert [(out / name).read_text() for name in USERS] == USERS
    assert not any((out / name).exists() for name in (*STALE, "assets/out.txt")) and (out / "assets/in.txt").exists()
    assert {(out / "assets.extra" / name).read_text() for name in ("warmup", "deep/er", "linked")} == {"the input's"}
    assert (out / "data").is_symlink() and (out / "empty").is_dir() and out.stat().st_ino == inode
    assert contents(source) == before and sorted(os.listdir(tmp_path)) == ["in", "out"]
    (note,) = json.loads(capfd.readouterr().out)["notes"]
    assert "assets.extra/mine" in note and "kept" in note


def test_extras_reach_a_new_folder_and_a_second_run_has_nothing_to_say(source, tmp_path, capfd):
    put(source, "assets.extra/warmup")
    for _ in range(2):
        assert fix(source / "saved_model.pb", tmp_path / "new", "--format", "json") == 0
        assert json.loads(capfd.readouterr().out)["notes"] == []
        assert (tmp_path / "new/assets.extra/warmup").read_text() == "assets.extra/warmup"


def test_a_users_file_with_the_name_of_a_new_asset_stops_the_write(source, out, tmp_path, capfd):
    put(out, "assets/in.txt", text="mine")
    before = contents(tmp_path)
    assert fix(source, out) == 2 and "assets/in.txt" in capfd.readouterr().err
    assert contents(tmp_path) == before


def test_nothing_is_written_through_a_link(source, out, tmp_path):
    (out / "variables").rename(tmp_path / "store")
    (out / "variables").symlink_to(tmp_path / "store")
    before = contents(tmp_path / "store")
    assert fix(source, out) == 0 and contents(tmp_path / "store") == before
    assert_is_the_result(out)


def test_an_output_that_the_input_links_into_is_refused(source, out, capfd):
    shutil.rmtree(source / "variables")
    (source / "variables").symlink_to(out / "variables")
    assert fix(source, out) == 2 and "would overwrite or change" in capfd.readouterr().err


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("after", [False, True])
def test_a_failure_at_any_step_leaves_the_folder_as_it_was(source, out, tmp_path, monkeypatch, failure, after):
    put(out, *USERS, *STALE)
    put(source, "assets.extra/deep/er")
    before, rename = contents(tmp_path), os.rename
    for step in itertools.count():
        calls = itertools.count()

        def failing(old, new, calls=calls, step=step):
            fails = next(calls) == step
            if after or not fails:
                rename(old, new)
            if fails:
                raise failure

        monkeypatch.setattr(os, "rename", failing)
        try:
            with atomic.written_whole(out, saved_model_folder.own_files) as draft:
                shutil.copytree(source, draft)
            break
        except (KeyboardInterrupt, tfrewrite.Error):
            assert contents(tmp_path) == before
    assert step > 10 and set(map(str, paths.files_in(out))) == {*USERS, *map(str, paths.files_in(source))}


def test_a_replaced_file_keeps_its_permissions_and_its_links(source, tmp_path):
    put(tmp_path, "private")
    (tmp_path / "private").chmod(0o600)
    (tmp_path / "r.json").symlink_to("private")
    assert fix(source, tmp_path / "new", "--report", tmp_path / "r.json") == 0
    assert json.loads((tmp_path / "private").read_text())["ok"] and (tmp_path / "r.json").is_symlink()
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_freeze_removes_only_its_own_shards(tmp_path):
    tfrewrite.freeze([np.zeros(2)], tmp_path)
    (shard,) = tmp_path.glob("*.tfrecord")
    put(tmp_path, f"{shard.name}.bak", "tfrewrite-shard-notes.txt")
    assert [list(x) for x in tfrewrite.freeze([np.ones(2)], tmp_path, overwrite=True)] == [[1, 1]]
    assert not shard.exists() and (tmp_path / f"{shard.name}.bak").exists()
    assert (tmp_path / "tfrewrite-shard-notes.txt").exists()

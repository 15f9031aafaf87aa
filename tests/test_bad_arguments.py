"""Each bad argument, flag or file gets one clear error, and a closed pipe changes no exit status."""

import io
import os
import zipfile

import numpy as np
import pytest
import tensorflow as tf

import tfrewrite
from tfrewrite import cli

X = np.float32([[1, 2, 3]])
LONG = "x" * 5000
double = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([None, 3])])


def npy(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue() + X.tobytes()


def npz(member, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("x.npy", member)
    return file.getvalue()


def changed(content, position, new):
    return content[:position] + new + content[position + len(new) :]


WHOLE = npz(npy((1, 3)))
DIRECTORY = WHOLE.index(b"PK\x01\x02")
DAMAGED = {
    "bad-crc.npz": changed(WHOLE, DIRECTORY - 2, b"??"),
    "encrypted.npz": changed(WHOLE, DIRECTORY + 8, b"\x01"),
    "unknown-method.npz": changed(WHOLE, DIRECTORY + 10, b"\x63"),
    "cut.npz": WHOLE[:100],
    "huge.npz": npz(npy((10**8, 10**8))),
    **{f"method-{m}.npz": changed(npz(npy((1, 3)), m), 40, b"\xff" * 20) for m in (8, 12, 14)},
    "huge.npy": npy((10**8, 10**8)),
    "overflowing.npy": npy((10**30,)),
    "negative.npy": npy((-2, 3)),
    "unclosed-header.npy": npy((1, 3)).replace(b"}", b" "),
    "empty.npy": b"",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(
        "import tensorflow as tf\nf = tf.function(lambda x: tf.cosh(x), [tf.TensorSpec([None, 3])])\n"
    )
    (tmp_path / "file").write_text("mine")
    (tmp_path / "folder.json").mkdir()
    os.symlink("loop", "loop")
    os.mkfifo("pipe")
    return tmp_path


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_examples(name, folder, capfd):
    (folder / name).write_bytes(DAMAGED[name])
    assert cli.main(["check", "net.py:f", "--target", "xla", "--inputs", name]) == 2
    out, err = capfd.readouterr()
    assert not out and err.count("\n") == 1 and name in err and ("damaged" in err or "not a whole" in err)


@pytest.mark.parametrize("role", ["model", "--inputs", "-o", "--report"])
@pytest.mark.parametrize(
    "path, cause",
    [("loop", "symbolic links"), ("loop/x", "symbolic links"), (LONG, "too long"), ("pipe", "pipe"), ("file/x", "file")]
    + [("~no-such-user/x", "no-such-user")],
    ids=lambda value: value[:20],
)
def test_paths_that_cant_be_used(role, path, cause, folder, capfd):
    given, before = {"model": "net.py:f", "-o": "out", role: path}, sorted(folder.iterdir())
    assert cli.main(["fix", given.pop("model"), "--target", "xla", *sum(given.items(), ())]) == 2
    err = capfd.readouterr().err
    assert err.count("\n") == 1 and cause in err and sorted(folder.iterdir()) == before


@pytest.mark.parametrize(
    "flags", [["-o", "file"], ["-o", "out", "--report", "folder.json"], ["-o", "a", "--report", "a"]]
)
def test_a_place_that_is_taken_is_refused_before_anything_is_written(flags, folder):
    before = sorted(folder.iterdir())
    assert cli.main(["fix", "net.py:f", "--target", "xla", *flags]) == 2
    assert sorted(folder.iterdir()) == before and (folder / "file").read_text() == "mine"


def status_when_writing_to(sink, descriptor, arguments):
    saved = os.dup(descriptor)
    os.dup2(sink, descriptor)
    try:
        return cli.main(arguments)
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
        os.close(sink)


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("target, descriptor, status", [("xla", 1, 0), ("tflite", 1, 1), ("nowhere", 2, 2)])
def test_a_closed_pipe_keeps_the_status(target, descriptor, status, form):
    reading, writing = os.pipe()
    os.close(reading)
    assert (
        status_when_writing_to(writing, descriptor, ["check", "net.py:f", "--target", target, "--format", form])
        == status
    )


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
def test_output_that_cant_be_written_is_an_error(capfd):
    assert status_when_writing_to(os.open("/dev/full", os.O_WRONLY), 1, ["rules"]) == 2
    assert "No space" in capfd.readouterr().err


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"inputs": [[1, 2], [3]]}, "equal lengths"),
        ({"inputs": np.array([[1], [2, 3]], object)}, "not a tensor"),
        ({"inputs": {1: X, "a": X}}, "taken apart"),
        ({"rules": 3}, "`rules`"),
        ({"rules": "cosh_via_exp"}, "'cosh_via_exp'"),
        ({"disable": 3}, "`disable`"),
        ({"disable": [["cosh_via_exp"]]}, "`disable`"),
        ({"strict": "no"}, "`strict`"),
        ({"verify": X}, "`verify`"),
        ({"training": "false"}, "`training`"),
        ({"rtol": 10**400}, "`rtol`"),
        ({"target": tf.lite.TargetSpec(tf.lite.OpsSet.TFLITE_BUILTINS)}, "supported_ops"),
        ({"subject": "loop"}, "symbolic links"),
        ({"subject": LONG}, "too long"),
        ({"subject": "a\0b"}, "null"),
        ({"subject": ""}, "empty"),
    ],
)
def test_bad_arguments_of_fix(arguments, cause):
    with pytest.raises(tfrewrite.Error, match=cause):
        tfrewrite.fix(**{"subject": double, "target": "xla", **arguments})


def test_a_dataset_of_examples_that_fails():
    with pytest.raises(tfrewrite.Error, match="can't be read"):
        tfrewrite.check(double, "xla", inputs=tf.data.Dataset.range(5, 7).map(lambda i: tf.gather(X, i)))


@pytest.mark.parametrize(
    "options",
    [
        {"representative_dataset": X},
        {"representative_dataset": lambda: [{"misnamed": X}], "optimizations": [tf.lite.Optimize.DEFAULT]},
        {"optimizations": ["small"]},
        {"inference_input_type": "byte-sized"},
    ],
)
def test_bad_options_of_to_tflite(options):
    with pytest.raises(tfrewrite.Error, match=f"`{next(iter(options))}`"):
        tfrewrite.to_tflite(double, **options)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"folder": "loop"}, "symbolic links"),
        ({"folder": LONG}, "too long"),
        ({"folder": "file"}, "not a folder"),
        ({"folder": ""}, "empty"),
        ({"source": "images/"}, "Can't freeze a str"),
        ({"source": lambda size: [X], "steps": 1}, "size"),
        ({"overwrite": "no"}, "`overwrite`"),
        ({"steps": True}, "`steps`"),
    ],
)
def test_bad_arguments_of_freeze(arguments, cause):
    with pytest.raises(tfrewrite.Error, match=cause):
        tfrewrite.freeze(**{"source": [X], "folder": "frozen", **arguments})

"""Writes a source's batches to files once, and reads them back with no Python.

The folder holds TFRecord shards, one record a batch, and a manifest that is put in place last.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import numbers
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from tfrewrite.driver.session import Session
from tfrewrite.engine.sandbox import on_cpu
from tfrewrite.report.errors import Error, gist
from tfrewrite.report.notes import Caution
from tfrewrite.subjects.data import batches as data_batches
from tfrewrite.targets.host import NO_PYTHON
from tfrewrite.verify.rewrites import Measurement

FORMAT_VERSION = 1
MANIFEST = "tfrewrite-batches.json"
SHARD_BYTES = 100_000_000
_SHARD_PREFIX = "tfrewrite-shard-"
_OWN_FILE = re.compile(rf"{_SHARD_PREFIX}[0-9a-f]{{8}}-(\d+\.tfrecord|manifest)")
_LARGEST_BATCH = 2**31 - 2**20
_BATCHES_COMPARED = 32
_WARNINGS = {
    "differ": Caution(
        "warning: two passes over the source differed, but every epoch of the result is the one that was "
        "written, so its random augmentation or order is frozen; shuffle and augment the result with TensorFlow ops"
    ),
    "start agrees": f"two passes over the source agreed in their first {_BATCHES_COMPARED} batches; the rest were not "
    "compared, and every epoch of the result is the one that was written",
    "unknown": "the source gives only one pass, so it is unknown whether a second would differ; every epoch of the "
    "result is the one that was written",
}


def freeze(source: Any, folder: str, steps: int | None, overwrite: bool, session: Session) -> tf.data.Dataset:
    digests = []
    if source is not None:
        if tf.io.gfile.exists(os.path.join(folder, MANIFEST)) and not overwrite:
            raise Error(
                f"{folder} holds frozen batches already. Read them with freeze(None, folder), or pass overwrite=True."
            )
        digests = _write(source, folder, _batch_count(source, steps))
    manifest = _manifest(folder)
    with on_cpu():
        dataset = _read(manifest)
    if digests:
        if not _starts_with(dataset, digests):
            raise Error(f"The batches read back from {folder} are not those that were written.")
        session.record_checks(["the first batches, read back"])
    session.record_fix("PyFunc", manifest["source"], "freeze", NO_PYTHON, Measurement(0.0, 0.0) if digests else None)
    session.note(*([_WARNINGS[manifest["passes"]]] if manifest["passes"] in _WARNINGS else []))
    return dataset


def _batch_count(source: Any, steps: int | None) -> int:
    gives_batches = isinstance(source, Iterable) or callable(source) or data_batches.is_keras_sequence(source)
    if not gives_batches or isinstance(source, str | bytes | Mapping | type):
        raise Error(f"Can't freeze a {type(source).__name__}. Give a Keras Sequence, a generator or a dataset.")
    if steps is not None and (isinstance(steps, bool) or not isinstance(steps, numbers.Integral) or steps < 1):
        raise Error(f"`steps` must be a positive whole number, not {steps!r}.")
    counts = [count for count in (steps, data_batches.length(source)) if count is not None]
    if not counts:
        raise Error("The source has no length and may never end. Pass `steps`, the most batches to write.")
    return int(min(*counts, sys.maxsize))


class _Layout:
    """The structure, dtypes and shapes that all the batches so far have in common."""

    def __init__(self) -> None:
        self.specs: Any = None

    def include(self, batch: Any, index: int) -> None:
        try:
            specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, batch)
            self.specs = tf.nest.map_structure(_common, specs if self.specs is None else self.specs, specs)
        except (TypeError, ValueError) as error:
            raise Error(f"Batch {index} can't be stored with those before it: {gist(error)}") from None


def _common(a: tf.TensorSpec, b: tf.TensorSpec) -> tf.TensorSpec:
    if (a.dtype, a.shape.rank) != (b.dtype, b.shape.rank):
        raise ValueError(f"it has {b.dtype.name} {b.shape} where they have {a.dtype.name} {a.shape}")
    return tf.TensorSpec(a.shape.most_specific_compatible_shape(b.shape), a.dtype)


def _write(source: Any, folder: str, count: int) -> list[bytes]:
    """Until the manifest is replaced, the folder's earlier batches stay whole. Returns the first batches' digests."""
    prefix = f"{_SHARD_PREFIX}{uuid.uuid4().hex[:8]}-"
    layout = _Layout()
    digests: list[bytes] = []
    progress = tf.keras.utils.Progbar(count, unit_name="batch")

    def records() -> Iterator[bytes]:
        for index, batch in enumerate(data_batches.one_pass(source, count)):
            layout.include(batch, index)
            record = _record(batch)
            if index < _BATCHES_COMPARED:
                digests.append(_digest(record))
            yield record
            progress.update(index + 1)

    try:
        tf.io.gfile.makedirs(folder)
        shards = _write_shards(records(), folder, prefix)
        if not shards:
            raise Error(f"The {type(source).__name__} gives no batches.")
        written = sum(shard["batches"] for shard in shards)
        if written < count:
            progress.update(written, finalize=True)
        manifest = {
            "version": FORMAT_VERSION,
            "source": getattr(source, "__name__", type(source).__name__),
            "passes": _how_passes_compare(source, digests, written),
            "element": _described(layout.specs),
            "shards": shards,
        }
        draft = os.path.join(folder, f"{prefix}manifest")
        with tf.io.gfile.GFile(draft, "w") as file:
            file.write(json.dumps(manifest, indent=1))
    except BaseException as error:
        _remove_shards(folder, lambda name: name.startswith(prefix))
        if isinstance(error, tf.errors.OpError):
            raise Error(f"Can't write the batches to {folder}: {gist(error)}") from error
        raise
    tf.io.gfile.rename(draft, os.path.join(folder, MANIFEST), overwrite=True)
    _remove_shards(folder, lambda name: not name.startswith(prefix))
    return digests


def _write_shards(records: Iterator[bytes], folder: str, prefix: str) -> list[dict[str, Any]]:
    shards: list[dict[str, Any]] = []
    for first in records:
        name, size, batches = f"{prefix}{len(shards):05}.tfrecord", 0, 0
        with tf.io.TFRecordWriter(os.path.join(folder, name)) as writer:
            for record in itertools.chain([first], records):
                writer.write(record)
                size, batches = size + len(record), batches + 1
                if size >= SHARD_BYTES:
                    break
        shards.append({"name": name, "batches": batches, "bytes": tf.io.gfile.stat(os.path.join(folder, name)).length})
    return shards


def _remove_shards(folder: str, chosen: Callable[[str], bool]) -> None:
    with contextlib.suppress(tf.errors.OpError):
        for name in tf.io.gfile.listdir(folder):
            if _OWN_FILE.fullmatch(name) and chosen(name):
                tf.io.gfile.remove(os.path.join(folder, name))


def _record(batch: Any) -> bytes:
    tensors = tf.nest.flatten(batch)
    if sum(x.shape.num_elements() * x.dtype.size for x in tensors) > _LARGEST_BATCH:
        raise Error("A batch is larger than 2 GB, which is the limit. Use a smaller batch size.")
    with on_cpu():
        return tf.io.serialize_tensor(tf.stack([tf.io.serialize_tensor(x) for x in tensors])).numpy()


def _digest(record: bytes) -> bytes:
    return hashlib.sha256(record).digest()


def _starts_with(source: Any, digests: list[bytes]) -> bool:
    batches = itertools.islice(data_batches.one_pass(source), len(digests))
    return all(a == b for a, b in itertools.zip_longest(map(_digest, map(_record, batches)), digests))


def _how_passes_compare(source: Any, digests: list[bytes], written: int) -> str:
    if isinstance(source, Iterator) and not data_batches.is_keras_sequence(source):
        return "unknown"
    if not _starts_with(source, digests):
        return "differ"
    return "agree" if len(digests) == written else "start agrees"


def _described(specs: Any) -> dict[str, Any]:
    if isinstance(specs, dict):
        if not all(isinstance(key, str) for key in specs):
            raise Error(f"The keys of a batch must be strings, not {list(specs)}.")
        return {"dict": {key: _described(value) for key, value in specs.items()}}
    if isinstance(specs, tuple):
        return {"tuple": list(map(_described, specs))}
    return {"dtype": specs.dtype.name, "shape": specs.shape.as_list()}


def _specs(described: dict[str, Any]) -> Any:
    if "dict" in described:
        return {key: _specs(value) for key, value in described["dict"].items()}
    if "tuple" in described:
        return tuple(map(_specs, described["tuple"]))
    return tf.TensorSpec(described["shape"], described["dtype"])


def _manifest(folder: str) -> dict[str, Any]:
    path = os.path.join(folder, MANIFEST)
    if not tf.io.gfile.exists(path):
        raise Error(f"{folder} holds no whole set of frozen batches: none was written, or the write was interrupted.")
    try:
        with tf.io.gfile.GFile(path) as file:
            stored = json.load(file)
        if stored["version"] > FORMAT_VERSION:
            raise Error(f"{path} has format version {stored['version']}; upgrade tfrewrite to read it.")
        shards = [(os.path.join(folder, s["name"]), int(s["bytes"]), int(s["batches"])) for s in stored["shards"]]
        manifest = {key: str(stored[key]) for key in ("source", "passes")}
        specs = _specs(stored["element"])
    except (ValueError, KeyError, TypeError, AttributeError, tf.errors.OpError) as error:
        raise Error(f"{path} is damaged: {error!r}") from None
    for shard, size, _ in shards:
        if not tf.io.gfile.exists(shard) or tf.io.gfile.stat(shard).length != size:
            raise Error(f"{shard} is missing or not whole. Freeze the source again with overwrite=True.")
    return {**manifest, "specs": specs, "files": [s[0] for s in shards], "batches": sum(s[2] for s in shards)}


def _read(manifest: dict[str, Any]) -> tf.data.Dataset:
    leaves = tf.nest.flatten(manifest["specs"])

    def parse(record: tf.Tensor) -> Any:
        parts = tf.unstack(tf.io.parse_tensor(record, tf.string), len(leaves))
        tensors = [tf.ensure_shape(tf.io.parse_tensor(part, s.dtype), s.shape) for part, s in zip(parts, leaves)]
        return tf.nest.pack_sequence_as(manifest["specs"], tensors)

    batches = tf.data.TFRecordDataset(manifest["files"]).map(tf.autograph.experimental.do_not_convert(parse))
    return batches.apply(tf.data.experimental.assert_cardinality(manifest["batches"])).prefetch(2)

"""Tells a SavedModel's own files from the others in its folder, and carries `assets.extra/` to a result."""

from __future__ import annotations

import filecmp
import os
import re
import shutil
from pathlib import Path

from google.protobuf import message, text_format

from tfrewrite._tf import meta_graph_pb2, saved_model_pb2
from tfrewrite.files import atomic
from tfrewrite.files.paths import files_in

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_EXTRA = "assets.extra"
_FOLDERS = ("variables", "assets", "debug")
_OWN = re.compile(
    r"saved_model\.(pb|pbtxt|cpb)|fingerprint\.pb|keras_metadata\.pb|debug/saved_model_debug_info\.pb"
    r"|variables/variables\.(index|data-\d+-of-\d+)"
)


def holds_model(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in GRAPH_FILES)


def own_files(folder: Path) -> list[Path]:
    """What TensorFlow wrote there, the graph first. A link to a folder counts if that holds nothing else."""
    assets = {Path("assets", name) for name in _asset_names(folder)}

    def is_own(name: Path) -> bool:
        if name.as_posix() in _FOLDERS and (folder / name).is_dir():
            return all(is_own(name / inner) for inner in files_in(folder / name))
        return name in assets or bool(_OWN.fullmatch(name.as_posix()))

    return sorted(filter(is_own, files_in(folder)), key=lambda name: name.as_posix() not in GRAPH_FILES)


def add_extras(source: Path, draft: Path) -> None:
    """Copies what a server reads beside the model, such as warm-up requests."""
    for name in files_in(source / _EXTRA):
        original, copy = source / _EXTRA / name, draft / _EXTRA / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isfile(original):
            shutil.copy2(original, copy)
        elif original.is_symlink():
            copy.symlink_to(os.path.realpath(original))


def yield_to_users_files(draft: Path, folder: Path) -> list[str]:
    """Drops from the draft what the folder has already, and the extras whose name is taken. Returns notes on those."""
    notes, own = [], own_files(folder)
    for name in files_in(draft):
        if not atomic.in_the_way(folder, name, own):
            continue
        same = _same(draft / name, folder / name)
        if same or name.parts[0] == _EXTRA:
            (draft / name).unlink()
        if not same and name.parts[0] == _EXTRA:
            notes.append(f"the input's {name} was not copied, because {folder} has its own, which was kept")
    return notes


def _same(a: Path, b: Path) -> bool:
    if os.path.isfile(a) and os.path.isfile(b):
        return filecmp.cmp(a, b, shallow=False)
    return os.path.realpath(a) == os.path.realpath(b)


def _asset_names(folder: Path) -> list[str]:
    """Empty where the graph is damaged, so that no asset is taken for the model's."""
    binary, text = (folder / name for name in GRAPH_FILES)
    model = saved_model_pb2.SavedModel()
    try:
        if binary.is_file():
            model.ParseFromString(binary.read_bytes())
        elif text.is_file():
            text_format.Parse(text.read_bytes(), model)
        assets = [asset for graph in model.meta_graphs for asset in graph.asset_file_def]
        for graph in model.meta_graphs:  # TensorFlow 1 lists them in a collection.
            packed = graph.collection_def["saved_model_assets"].any_list.value
            assets += [meta_graph_pb2.AssetFileDef.FromString(asset.value) for asset in packed]
    except (message.DecodeError, text_format.ParseError, UnicodeError):
        return []
    return [asset.filename for asset in assets]

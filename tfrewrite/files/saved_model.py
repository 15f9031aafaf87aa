"""Writes the graphs that a session checked as a SavedModel, which needs no tfrewrite to run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfrewrite import quiet
from tfrewrite.engine.replay import Replay
from tfrewrite.errors import Error, gist
from tfrewrite.session import Export, Session
from tfrewrite.subjects.keras_library import layers_of, library_of


def exports_of(session: Session) -> Mapping[str, Export]:
    if not session.exports:
        raise Error("There is no graph to export: give a model, or a function with an input signature or `inputs`.")
    return session.exports


def write(fixed: Any, session: Session, folder: Path) -> None:
    exports = exports_of(session)
    signatures = {key: _signature(export) for key, export in exports.items()}
    root = fixed if isinstance(fixed, tf.Module) and library_of(fixed) is None else _holder(fixed, exports)
    try:
        with quiet.silenced(), quiet.dropped_stderr():
            tf.saved_model.save(root, str(folder), signatures)
    except (AssertionError, ValueError, TypeError) as error:
        raise Error(f"The result can't be saved as a SavedModel: {gist(error)}") from error


def _signature(export: Export) -> Any:
    graph = export.result
    specs = [tf.TensorSpec(spec.shape, spec.dtype, name) for spec, name in zip(graph.specs, export.input_names)]

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        return dict(zip(export.output_names, Replay().run(graph, tensors)))

    return tf.function(serve, autograph=False).get_concrete_function(*specs)


def _holder(fixed: Any, exports: Mapping[str, Export]) -> tf.Module:
    """Tracks the raw variables and tables. Tracking a Keras 3 model itself would lose its weights without a word."""
    holder = tf.Module()
    holder.weights = list({id(v): v for export in exports.values() for v in export.result.variables}.values())
    attributes = (value for layer in layers_of(fixed) for value in vars(layer).values())
    holder.tables = [value for value in attributes if isinstance(value, tf.saved_model.experimental.TrackableResource)]
    return holder

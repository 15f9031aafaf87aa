"""Writes the graphs that a session checked as a SavedModel, which needs no tfrewrite to run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfrewrite import quiet
from tfrewrite._keras.layers import layers_of
from tfrewrite._keras.library import library_of
from tfrewrite.driver.program import Export
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.reading import trace
from tfrewrite.engine.replay import Replay
from tfrewrite.engine.sandbox import draws_random_numbers
from tfrewrite.report.errors import Error, MismatchError, gist
from tfrewrite.verify.compare import Disagreement, Tolerance
from tfrewrite.verify.pair import Pair


def exports_of(session: Session) -> Mapping[str, Export]:
    if not session.exports:
        raise Error("There is no graph to export: give a model, or a function with an input signature or `inputs`.")
    return session.exports


def write(fixed: Any, session: Session, folder: Path) -> None:
    exports = exports_of(session)
    signatures = {key: _signature(export) for key, export in exports.items()}
    try:
        with quiet.silenced(), quiet.dropped_stderr():
            tf.saved_model.save(root_of(fixed, exports), str(folder), signatures)
    except (AssertionError, ValueError, TypeError) as error:
        raise Error(f"The result can't be saved as a SavedModel: {gist(error)}") from error


def root_of(fixed: Any, exports: Mapping[str, Export]) -> tf.Module:
    """What to save, so that all that the graphs use is tracked."""
    return fixed if isinstance(fixed, tf.Module) and library_of(fixed) is None else _holder(fixed, exports)


def check(session: Session, folder: Path) -> None:
    """Loads what was written, and runs each of its signatures against the original."""
    with quiet.silenced(), quiet.dropped_stderr():
        loaded = tf.saved_model.load(str(folder))
        for key, export in session.exports.items():
            original, saved = export.program.graph, _loaded_graph(loaded.signatures[key], export)
            pair = Pair(original, saved, Tolerance.of([original, saved], session.options.rtol, session.options.atol))
            pair.compares_state = False  # The file has variables of its own.
            try:
                for sample in (export.program.samples or [])[:1]:
                    pair.same_distribution(sample) if draws_random_numbers(saved) else pair.on_cpu(sample)
                    session.record_checks(["the SavedModel, loaded again"])
            except Disagreement as disagreement:
                raise MismatchError(f"In the SavedModel, {disagreement}", session.report()) from None


def _loaded_graph(signature: Any, export: Export) -> Graph:
    _, by_name = signature.structured_input_signature
    keywords = {spec.name: keyword for keyword, spec in by_name.items()}

    def call(*tensors: tf.Tensor) -> list[tf.Tensor]:
        outputs = signature(**{keywords[name]: x for name, x in zip(export.input_names, tensors)})
        return [outputs[name] for name in export.output_names]

    return trace(call, export.result.specs)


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

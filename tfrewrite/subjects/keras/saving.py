"""The class of a fixed Keras model or layer: the original's, taught to stay fixed when it is saved or compiled again.

A `.keras` file holds the original's configuration and weights, and under the key "tfrewrite" how it was fixed.
Loading builds the original and fixes it again, so the file holds no graph that could go stale.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import types
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfrewrite import registration
from tfrewrite._keras import compiling, serialization
from tfrewrite._keras.compiling import compile_record
from tfrewrite._keras.layers import layers_of
from tfrewrite._keras.library import is_keras_3
from tfrewrite.driver.session import Session
from tfrewrite.engine.registry import installed
from tfrewrite.report.errors import Error
from tfrewrite.report.notes import Caution
from tfrewrite.subjects import linking
from tfrewrite.subjects.arguments import Arguments
from tfrewrite.subjects.keras import legacy, training

FORMAT_VERSION = 1
_KEY = "tfrewrite"
_HISTORY = "_tfrewrite_history"
_APART = object()
_NOT_STORED = ("has_examples", "mends_rare_faults")
_RUNS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")


@dataclasses.dataclass(frozen=True)
class History:
    """Not a list or a dict, which Keras would track and try to save."""

    fixes: tuple[dict[str, Any], ...]
    recompile: Callable[[Any, bool], None]
    #: The record of how the original was last compiled, or `_APART` once the result has been compiled by itself.
    compiled_as: Any
    session: Session
    #: Its `Sequential` models, whose originals can gain and lose layers.
    stacks: tuple[Any, ...]


def mark(
    twin: Any, keras: Any, session: Session, call: Arguments | None, recompile: Callable[[Any, bool], None]
) -> None:
    """`recompile(model, jit_was_chosen)` mends the losses and metrics that a later `compile` brings."""
    earlier = vars(twin).get(_HISTORY)
    fix = {
        "target": session.target.name,
        "select_tf_ops": tf.lite.OpsSet.SELECT_TF_OPS
        in getattr(getattr(session.target, "spec", None), "supported_ops", ()),
        "disable": sorted(session.rules_to_avoid()),
        "inputs": None if call is None else described(call.filled(call.inputs)),
        **{name: value for name, value in dataclasses.asdict(session.options).items() if name not in _NOT_STORED},
    }
    for name in ("fallback", "cache"):
        if fix[name] is None:
            del fix[name]  # So that earlier releases can open the file too.
    stacks = tuple(layer for layer in layers_of(twin) if isinstance(layer, keras.Sequential))
    vars(twin)[_HISTORY] = History(
        (*(earlier.fixes if earlier else ()), fix), recompile, compile_record(_original(twin)), session, stacks
    )
    if earlier is None:
        linked: type = type(twin)
        linking.set_class(twin, _fixed_class(linked, keras))
    if isinstance(twin, keras.Model):
        # On the instance, because Keras doesn't compile a loaded model whose class has a `compile` of its own.
        vars(twin)["compile"] = types.MethodType(_compile, twin)


def restore(config: dict[str, Any], keras: Any, fix: Callable[..., Any]) -> Any:
    config = dict(config)
    stored = config.pop(_KEY)
    if stored["version"] > FORMAT_VERSION:
        raise Error(f"The model was saved in tfrewrite's format {stored['version']}; upgrade tfrewrite to load it.")
    model = legacy.deserialized({**dict(stored["original"]), "config": config}, keras)
    for options in map(dict, stored["fixes"]):
        target, inputs = options.pop("target"), options.pop("inputs")
        if options.pop("select_tf_ops"):
            target = tf.lite.TargetSpec([tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS])
        options["disable"] = _still_installed(options["disable"])
        model = fix(model, target, inputs=None if inputs is None else specs(inputs), **options)
    return model


def _compile(model: Any, *args: Any, **kwargs: Any) -> None:
    type(model).compile(model, *args, **kwargs)
    _compiled(model, _APART, isinstance(kwargs.get("jit_compile"), bool))


def _compile_as_original(model: Any, keras: Any) -> None:
    """Until the result is compiled by itself it shares the original's optimizer, and so follows its `compile` too."""
    original, followed = _original(model), vars(model)[_HISTORY].compiled_as
    if _HISTORY in vars(original) and original is not model:
        _compile_as_original(original, keras)
    record = compile_record(original)
    if followed is not _APART and followed is not record:
        arguments = compiling.compile_arguments(original)
        assert arguments is not None
        compiling.set_compile_record(model, record)
        training.compile_twin(model, keras, {**arguments, "run_eagerly": original.run_eagerly})
        _compiled(model, record, jit_was_chosen=False)


def _warn_of_other_layers(history: History) -> None:
    for stack in history.stacks:
        if [layer.name for layer in stack.layers] != [layer.name for layer in _original(stack).layers]:
            history.session.note(
                Caution(
                    f"{stack.name} no longer has the layers of its original; after `add` or `pop`, fix the model again"
                )
            )
            history.session.warn()


def _compiled(model: Any, compiled_as: Any, jit_was_chosen: bool) -> None:
    history = vars(model)[_HISTORY]
    history.recompile(model, jit_was_chosen)
    vars(model)[_HISTORY] = dataclasses.replace(history, compiled_as=compiled_as)


def _original(model: Any) -> Any:
    link = linking.link_of(model)
    return model if link is None else link.original


@functools.cache
def _fixed_class(base: Any, keras: Any) -> type:
    def as_original(self: Any) -> Any:
        """Keras writes a configuration on its own only for a class that doesn't define `get_config`."""
        view = object.__new__(base)
        vars(view).update(vars(self))
        return view

    def get_config(self: Any) -> dict[str, Any]:
        serialized = keras.saving.serialize_keras_object(as_original(self))
        # As pairs, because Keras would take a dict with a "class_name" for an object to build.
        original = [[k, v] for k, v in serialized.items() if k not in ("config", "compile_config", "shared_object_id")]
        stored = {"version": FORMAT_VERSION, "original": original, "fixes": list(vars(self)[_HISTORY].fixes)}
        return {**serialized["config"], _KEY: stored}

    def save(self: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        if os.fspath(filepath).lower().endswith((".h5", ".hdf5")) or kwargs.get("save_format") == "h5":
            raise Error(
                "A fixed model is not saved in the legacy .h5 format. Save it as .keras, or save only its weights."
            )
        return base.save(self, filepath, *args, **kwargs)

    def up_to_date(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            _warn_of_other_layers(vars(self)[_HISTORY])
            _compile_as_original(self, keras)
            return method(self, *args, **kwargs)

        return call

    members = {
        "get_config": get_config,
        "from_config": classmethod(lambda cls, config, **_: registration.restore(config, keras)),
    }
    if is_keras_3(keras):  # Its pickle names a method of the object's class, and this class can't be imported.
        members["__reduce__"] = lambda self: (serialization.unpickler(keras), base.__reduce__(self)[1])
    if issubclass(base, keras.Model):
        members["save"] = save
        members.update({name: up_to_date(getattr(base, name)) for name in _RUNS})
    members.update(__module__=__name__, __doc__=base.__doc__)
    fixed = legacy.metaclass(type(base))(base.__name__, (base,), members)
    # The first call gives the class the name to save it under. The second leads that name back to the loader.
    keras.saving.register_keras_serializable(registration.PACKAGE, "Fixed")(fixed)
    registration.register(keras)
    return fixed


def _still_installed(names: list[str]) -> list[str]:
    return [name for name in names if any(definition.name == name for definition in installed())]


def described(value: Any) -> Any:
    """Nested specs, as JSON."""
    if isinstance(value, tf.Tensor | tf.TensorSpec):
        return {"shape": None if value.shape.rank is None else value.shape.as_list(), "dtype": value.dtype.name}
    if isinstance(value, dict):
        return {"dict": [[key, described(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [described(item) for item in value]}
    return {"value": value if isinstance(value, str | int | float) else None}


def specs(stored: dict[str, Any]) -> Any:
    if "dtype" in stored:
        return tf.TensorSpec(stored["shape"], stored["dtype"])
    ((kind, content),) = stored.items()
    if kind == "dict":
        return {key: specs(item) for key, item in content}
    return content if kind == "value" else (list if kind == "list" else tuple)(map(specs, content))

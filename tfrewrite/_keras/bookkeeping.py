"""Tells what Keras's base classes keep on an object for their own use from the settings that a user may change.

The names differ from release to release, so they are read from the installed classes' code.
"""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from tfrewrite._keras.library import is_built_in, keras_class_names, of_keras_3

#: The kinds of Keras object whose attributes users change.
WITH_SETTINGS = frozenset({"Layer", "Loss", "Metric"})
#: Where Keras lists the layers, metrics and variables that an object holds.
_INVENTORIES = frozenset(
    "_layers _metrics _variables _seed_generators _trainable_variables _non_trainable_variables "
    "_self_tracked_trackables _trainable_weights _non_trainable_weights".split()
)
#: What a model's own classes set too, but is the user's to change.
_OF_ANY_MODEL = frozenset({"_trainable", "stop_training"})
# These are set in ways that the code doesn't show, or by us.
_OTHERS = frozenset(
    "make_train_function make_test_function "
    "call build compile update_state result train_step test_step predict_step supports_jit _dynamic _tracker "
    "_thread_local _updates _losses _callable_losses _obj_reference_counts_dict _tracked _compile_config".split()
)


def bookkeeping(cls: type) -> frozenset[str]:
    """All the attributes that the base classes set. Empty for a class that isn't a layer, model or metric."""
    return frozenset().union(*_set_by_bases(cls))


def hidden_attributes(cls: type) -> frozenset[str]:
    """Those of `bookkeeping` whose values no trace depends on."""
    return bookkeeping(cls) - {"_trainable"}


def own_attributes(thing: Any) -> frozenset[str]:
    """Those that a twin doesn't share with its original: its wiring, how it is compiled, and the state of a run.

    Of what the base classes of any layer set, that is the containers. Single values, such as `trainable`, are settings.
    """
    of_layers, of_models = _set_by_bases(thing.__class__)
    containers = {name for name in of_layers if isinstance(vars(thing).get(name), list | dict | set)}
    renamed = {"_name"} if "Metric" in keras_class_names(thing) else set()  # By tf-keras, for each model's logs.
    return (of_models - _OF_ANY_MODEL) | containers | renamed | _INVENTORIES | _OTHERS


def inventories(thing: Any) -> frozenset[str]:
    """Those that a twin keeps in step with the original's. A functional model's go with its wiring."""
    _, of_models = _set_by_bases(thing.__class__)
    return _INVENTORIES.intersection(vars(thing)) - of_models


def reindex(thing: Any) -> None:
    """Keras 3 also keeps the `id` of all that its inventories hold, and a built layer refuses any other."""
    if of_keras_3(thing):
        tracker = thing._tracker
        tracker.stored_ids.update({name: set(map(id, store)) for name, (_, store) in tracker.config.items()})


@functools.lru_cache(maxsize=1024)
def _set_by_bases(cls: type) -> tuple[frozenset[str], frozenset[str]]:
    """By the base classes of any layer or metric, and by those that only models have."""
    built_in = [base for base in cls.__mro__ if is_built_in(base)]
    roots = tuple(base for base in built_in if base.__name__ in ("Layer", "Metric"))
    of_layers = [base for base in built_in if any(base in root.__mro__ for root in roots)]
    is_model = any(base.__name__ == "Model" for base in built_in)
    of_models = [base for base in built_in if is_model and base not in of_layers]
    return frozenset().union(*map(_set_in, of_layers)), frozenset().union(*map(_set_in, of_models))


@functools.cache
def _set_in(cls: type) -> frozenset[str]:
    steps = (step for code in _method_code(cls) for step in dis.get_instructions(code))
    return frozenset(step.argval for step in steps if step.opname == "STORE_ATTR")


def _method_code(cls: type) -> Iterator[Any]:
    for member in vars(cls).values():
        for function in (member.fget, member.fset) if isinstance(member, property) else (member,):
            if code := getattr(inspect.unwrap(function), "__code__", None):  # type: ignore[arg-type]
                yield code

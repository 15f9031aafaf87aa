"""`tf.Module`s and loaded SavedModels."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._keras.library import library_of
from tfrewrite.driver.program import Fixed
from tfrewrite.driver.session import Session
from tfrewrite.report.errors import Error
from tfrewrite.subjects import function, linking
from tfrewrite.subjects.arguments import Arguments, as_sample, example_calls
from tfrewrite.subjects.function import FixedFunction, Source

#: The attribute in which the reader of a file leaves notes for the report.
NOTES = "_tfrewrite_notes"
_TF_FUNCTION = (tf.types.experimental.PolymorphicFunction, tf.types.experimental.ConcreteFunction)


def accepts(subject: Any) -> bool:
    return isinstance(subject, tf.__internal__.tracking.AutoTrackable) and not isinstance(subject, tf.data.Dataset)


def narrowed(subject: Any, keys: Sequence[str] | None) -> Any:
    """What a converted file is made of: the signatures with these keys, or all of them, and no other function.

    A module without signatures has one for each function. Any other subject has only "serving_default".
    """
    is_module = accepts(subject) and library_of(subject) is None
    signatures = dict(getattr(subject, "signatures", None) or {}) if is_module else {}
    functions = {_key(name): f for name, f in _functions(subject).items()} if is_module and not signatures else {}
    known = list(signatures or functions or ["serving_default"])
    for key in keys or ():
        if key not in known:
            raise Error(f"There is no signature {key!r}. The signatures are {', '.join(map(repr, known))}.")
    if not signatures and (keys is None or set(keys) == set(known)):
        return subject
    part = tf.Module()
    part.whole = subject  # It owns the variables, tables and assets.
    vars(part)[NOTES] = vars(subject).get(NOTES, ())
    if signatures:
        vars(part)["signatures"] = {key: signatures[key] for key in keys or known}
    else:
        vars(part).update({key: _as_tf_function(functions[key]) for key in keys or known})
    return part


def _key(name: str) -> str:
    return "serving_default" if name == "__call__" else name


def _as_tf_function(method: Any) -> Any:
    return method if isinstance(method, _TF_FUNCTION) else tf.function(method)


def fix(subject: Any, inputs: Any, session: Session) -> Fixed:
    """The result holds the original's attributes, with each function and signature replaced by its fixed form."""
    functions = _functions(subject)
    signatures = dict(getattr(subject, "signatures", None) or {})
    if not functions and not signatures:
        raise Error(f"This {type(subject).__name__} has no `__call__`, no tf.function and no signature to fix.")
    takers = _takers(functions, signatures, inputs)
    holder = subject if isinstance(subject, tf.Module) else None

    def attempt() -> tuple[dict[str, Fixed], dict[str, Fixed]]:
        session.note(*vars(subject).get(NOTES, ()))
        given = lambda taker: inputs if taker in takers else None
        of_functions = {name: _function(f, given(f), session, name, holder) for name, f in functions.items()}
        of_signatures = {key: function.fix(f, given(f), session, key) for key, f in signatures.items()}
        graphs = [
            export.result for fixed in (of_signatures or of_functions).values() for export in fixed.exports.values()
        ]
        if session.target.learns_from_signatures(graphs):
            session.discard_attempt()
        return of_functions, of_signatures

    fixed_functions, fixed_signatures = session.retry_until_verified(attempt)
    exported = (fixed_signatures or fixed_functions).values()
    exports = {key: export for fixed in exported for key, export in fixed.exports.items()}
    result = _assembled(
        subject,
        {name: fixed.value for name, fixed in fixed_functions.items()},
        {key: fixed.value.get_concrete_function() for key, fixed in fixed_signatures.items()},
    )
    return Fixed(result, exports, deferred=not exports)


def _functions(module: Any) -> dict[str, Any]:
    names = [name for name in dir(module) if isinstance(inspect.getattr_static(module, name, None), _TF_FUNCTION)]
    names += ["__call__"] if callable(module) else []
    # Keras saves helpers of its own under private names, which no one calls.
    public = [name for name in dict.fromkeys(names) if name == "__call__" or not name.startswith("_")]
    return {name: getattr(module, name) for name in public if name != "call_and_return_all_conditional_losses"}


def _takers(functions: dict[str, Any], signatures: dict[str, Any], inputs: Any) -> list[Any]:
    """The functions that the examples are for: those whose signature they fit, else the main one with none."""
    calls = example_calls(inputs)
    if not calls:
        return []
    declared = {f: Source.of(f).input_signature for f in (*functions.values(), *signatures.values())}
    takers, misfits = [], []
    for candidate, signature in declared.items():
        try:
            if signature is not None:
                as_sample(calls[0], Arguments(signature).specs)
                takers.append(candidate)
        except Error as misfit:
            misfits.append(misfit)
    open_ones = [
        f for name, f in functions.items() if declared[f] is None and (name == "__call__" or len(functions) == 1)
    ]
    if not takers and not open_ones:
        raise misfits[0] if misfits else Error("The module has several functions; fix the one that `inputs` is for.")
    return takers + open_ones


def _function(original: Any, inputs: Any, session: Session, name: str, holder: Any) -> Fixed:
    export_as = _key(name)
    saved = getattr(original, "concrete_functions", None)
    if not saved or inputs is not None or Source.of(original).input_signature is not None:
        return function.fix(original, inputs, session, export_as, holder)
    # A function loaded from a SavedModel can be called only as it was traced before it was saved.
    fixed = FixedFunction(Source.of(original), session)
    result = fixed.as_tf_function()
    exports = []
    for concrete in saved:
        args, kwargs = concrete.structured_input_signature
        if (
            session.target.capabilities.runs_files
            and _is_for_training(concrete)
            and not all(map(_is_for_training, saved))
        ):
            continue
        exports.append(fixed.prepare(args, (), kwargs))
        if not session.discarded:
            result.get_concrete_function(*args, **kwargs)
    return Fixed(result, {export_as: exports[0]})


def _is_for_training(concrete: Any) -> bool:
    """Keras saves each function twice, and a converted file never holds the one for `training=True`."""
    args, kwargs = concrete.structured_input_signature
    return {**dict(zip(concrete.function_type.parameters, args)), **kwargs}.get("training") is True


def _assembled(original: Any, functions: dict[str, Any], signatures: dict[str, Any]) -> tf.Module:
    # `__call__` is looked up on the class, so the result needs a class of its own.
    bases = (type(original),) if isinstance(original, tf.Module) else (tf.Module,)
    members = {"__call__": _call_property(original)} if "__call__" in functions else {}
    result: Any = object.__new__(type(type(original).__name__, bases, members))
    tf.Module.__init__(result, getattr(original, "_name", None) or "loaded")
    for name, value in vars(original).items():
        if name.startswith(("_self_", "_tfrewrite_")) or name in (*functions, "signatures"):
            continue
        # A loaded model may have lists called `variables` and the like, which tf.Module finds by itself.
        taken = isinstance(getattr(tf.Module, name, None), property)
        tf.Module.__setattr__(result, f"saved_{name}" if taken else name, value)
    vars(result).update(functions)
    if hasattr(original, "signatures"):
        result.signatures = _tf.signature_map(signatures)
    if isinstance(original, tf.Module):
        linking.link(result, original, linking.Terms(own=frozenset({*functions, "signatures"})))
    return result


def _call_property(original: Any) -> property:
    """A `__call__` in plain Python reads the module's attributes at each call, a `tf.function` only when traced."""
    in_python = not isinstance(original.__call__, _TF_FUNCTION)
    in_python = in_python or getattr(inspect.getattr_static(original, "__call__"), "fget", None) is _renewed_call
    return property(_renewed_call if in_python and isinstance(original, tf.Module) else _fixed_call)


def _fixed_call(module: Any) -> Any:
    return vars(module)["__call__"]


def _renewed_call(module: Any) -> Any:
    vars(module)["__call__"] = function.renewed(_fixed_call(module))
    return _fixed_call(module)

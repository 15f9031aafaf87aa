"""Calling a transform or a pipeline of albumentations, and making one inside a callback."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import asarray, check_with, depends_on, example_values, inexact, on_host, raises_on_host
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.albumentations import _annotations, _evidence
from tfrewrite_rules.calls.albumentations._composing import COMPOSITIONS, STEPS, Composer, happens, name_of, walk
from tfrewrite_rules.calls.albumentations._step import BOXES, IMAGE, KEYPOINTS, MASK, ROLES, Data, f64
from tfrewrite_rules.calls.images._opencv_arrays import with_known_channels
from tfrewrite_rules.calls.numpy._common import Function, define, known

#: Releases differ in their defaults, their draws and their rounding, so only those that were read are translated.
_RELEASES = ("2.0.8",)
_UNCOVERED = ("images", "volume", "volumes", "mask3d", "masks3d")
# For the checks, where no example shows the size.
_USUAL_SIDE = 512


@tfrewrite.translates("albumentations.BasicTransform.__call__", *(f"albumentations.{c}.__call__" for c in COMPOSITIONS))
def albumentations_call(transform: Any, /, *, force_apply: Any = False, **given: Any) -> dict[str, Any]:
    """A transform or a pipeline, on an image with its masks, boxes and keypoints, in an input pipeline."""
    _require_covered(transform)
    for part in walk(transform):
        depends_on(part, *(name for name in vars(part) if name != "params" and not name.startswith("_")))
    for processor in transform.processors.values():
        depends_on(processor.params, *vars(processor.params))
    return _called(transform, bool(known(force_apply, "force_apply")), given)


def _require_covered(transform: Any) -> None:
    if (release := sys.modules["albumentations"].__version__) not in _RELEASES:
        raise Decline(f"albumentations {release} is not translated; install {' or '.join(_RELEASES)}")
    if not on_host():
        raise Decline("albumentations is translated only in a tf.data pipeline")
    steps = [STEPS[name] for name in map(name_of, walk(transform)) if name in STEPS]
    if any(step.rounds for step in steps):
        inexact(1, "the interpolation and the colour changes of albumentations")
    if transform.seed is not None:
        text = "albumentations' own `seed` is not used; call tf.random.set_seed before fix to repeat the draws"
        together = ". With a seed the library gives all transforms the same numbers; here they are independent"
        several = sum(0 < part.p < 1 for part in walk(transform)) > 1
        note(text + together * several, matters=several)


def _called(transform: Any, forced: bool, given: dict[str, Any]) -> dict[str, Any]:
    is_main = name_of(transform) == "Compose" and transform.main_compose
    settings = {role: processor.params for role, processor in transform.processors.items()} if is_main else {}
    values, roles = _targets(transform, given, settings)
    tables = {name: settings[role] for name, role in roles.items() if role in (BOXES, KEYPOINTS)}
    flat = {name for name, x in values.items() if name not in tables and x.shape.rank == 2}
    data = Data({name: x[..., None] if name in flat else x for name, x in values.items()}, roles)
    entering = data
    data = _composed(transform, data, forced, tables, given) if is_main else Composer().run(transform, data, forced)
    _check(transform, entering)
    arrays = dict(data.arrays)
    if tf.is_tensor(data.problem):
        arrays = raises_on_host(data.problem != "", ValueError, arrays, "albumentations raises, since " + data.problem)
    result = {**given, **{name: x[..., 0] if name in flat else x for name, x in arrays.items()}}
    for name, own in tables.items():
        rows, order = result[name][:, :-1], tf.cast(result[name][:, -1], tf.int32)
        result[name] = rows if roles[name] == BOXES else tf.cast(rows, tf.float32)
        result.update({field: tf.gather(_labels(given[field]), order) for field in own.label_fields or ()})
    if masks := [result.pop(name) for name in values if name.startswith("masks[")]:
        result["masks"] = masks if isinstance(given["masks"], list | tuple) else tf.stack(masks)
    return result


def _labels(given: Any) -> tf.Tensor:
    """The library makes floats of the numbers in a list."""
    labels = asarray(given)
    return f64(labels) if isinstance(given, list | tuple) and labels.dtype != tf.string else labels


def _targets(
    transform: Any, given: dict[str, Any], settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The arrays that it changes, and the role of each. Other arguments pass through."""
    if given.get(IMAGE) is None:
        raise Decline("it is translated only with an `image`")
    labels = {field for own in settings.values() for field in own.label_fields or ()}
    if missing := labels - given.keys():
        raise Decline(f"the label field `{min(missing)}` is not given")
    values, roles = {}, {}
    for name, value in given.items():
        role = getattr(transform, "additional_targets", {}).get(name, name)
        if value is None or name in labels:
            continue
        if name == "masks":
            if not isinstance(value, list | tuple) and value.shape[0] is None:
                raise Decline("the number of `masks` must not depend on the data")
            for i, mask in enumerate(value if isinstance(value, list | tuple) else tf.unstack(value)):
                values[f"masks[{i}]"], roles[f"masks[{i}]"] = with_known_channels(mask), MASK
        elif role in (IMAGE, MASK):
            values[name], roles[name] = with_known_channels(value), role
        elif role in settings and (name == role or not settings[role].label_fields):
            values[name], roles[name] = _annotations.table(asarray(value), role, settings[role]), role
        elif role in ROLES:
            raise Decline(f"`{name}` needs a Compose with its parameters, and label fields serve only one target")
        elif role in _UNCOVERED or (name != "labels" and name in transform.available_keys):
            raise Decline(f"the target `{name}` is not translated")
        elif name_of(transform) == "Compose" and transform.strict and name != "labels":
            raise Decline(f"with `strict`, the library raises for the argument `{name}`")
    if any(len(dims(values[name])) not in (2, 3) for name in values):
        raise Decline("an image or a mask must have two or three dimensions")
    return values, roles


def _composed(pipeline: Any, data: Data, forced: bool, tables: Mapping[str, Any], given: dict[str, Any]) -> Data:
    """The outermost `Compose` also checks its arguments, and converts boxes and keypoints."""

    def run(data: Data) -> Data:
        for name, x in data.arrays.items():
            if name not in tables and name != IMAGE and pipeline.is_check_shapes:
                data = data.failing(
                    tf.reduce_any(tf.shape(x)[:2] != data.size), f"`{name}` and the image differ in size"
                )
        for name, own in tables.items():
            count = tf.shape(data.arrays[name])[0]
            for field in own.label_fields or ():
                differ = (count > 0) & (tf.size(asarray(given[field])) != count)
                data = data.failing(differ, f"`{name}` and `{field}` differ in length")
            data = _annotations.entered(data, name, own)
        data = Composer().each(pipeline, data)
        for name, own in tables.items():
            data = _annotations.left(data, name, own)
        return data

    if (test := happens(pipeline.p, forced)) is True:
        return run(data)
    untouched = lambda data: data.changed(bboxes=_annotations.numbered, keypoints=_annotations.numbered)
    return data.switched(tf.convert_to_tensor(test), [untouched, run])


def _check(transform: Any, data: Data) -> None:
    image = data.arrays[IMAGE]
    specs = {name: (x.dtype, x.shape[-1]) for name, x in data.arrays.items()}

    def compared() -> Any:
        blank = lambda: np.zeros([n or _USUAL_SIDE for n in image.shape], image.dtype.as_numpy_dtype)
        example = max(example_values(image) or [blank()], key=lambda x: min(x.shape[:2]))
        return _evidence.comparisons(transform, example, specs, data.roles)

    check_with((repr(transform), str(specs)), compared)


@dataclass(frozen=True)
class _Made:
    """An object of the library that the callback has made."""

    _object: Any

    def __call__(self, *, force_apply: Any = False, **given: Any) -> dict[str, Any]:
        _require_covered(self._object)
        return _called(self._object, bool(known(force_apply, "force_apply")), given)


def _maker(name: str) -> Function:
    def constant(value: Any) -> Any:
        if isinstance(value, _Made):
            return value._object
        return known(value, "arguments") if tf.is_tensor(value) else value

    def make(*args: Any, **kwargs: Any) -> _Made:
        args, kwargs = tf.nest.map_structure(constant, (args, kwargs))
        if kwargs.get("seed") is not None:
            raise Decline("made with a `seed` inside the callback, it draws the same in every call; make it outside")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _Made(getattr(sys.modules["albumentations"], name)(*args, **kwargs))

    return make


for _name in (*COMPOSITIONS, *STEPS, "BboxParams", "KeypointParams"):
    define(globals(), f"albumentations.{_name}", _maker(_name))

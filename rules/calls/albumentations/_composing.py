"""Which transforms of a pipeline run, and in which order. One that isn't drawn costs nothing."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite_rules.calls.albumentations import _annotations, _degrading, _frames, _tones, _warping
from tfrewrite_rules.calls.albumentations._step import Data, Step, permutation, randint, uniform, whole

STEPS: dict[str, Step] = {**_frames.STEPS, **_warping.STEPS, **_tones.STEPS, **_degrading.STEPS}
COMPOSITIONS = ("Compose", "Sequential", "OneOf", "OneOrOther", "SomeOf", "RandomOrder")


def name_of(transform: Any) -> str:
    """Declines any class but the library's own that are translated."""
    library, name = sys.modules["albumentations"], type(transform).__name__
    if getattr(library, name, None) is not type(transform):
        raise Decline(f"{name} is not one of the library's own transforms; call its code outside the pipeline")
    if name not in STEPS and name not in COMPOSITIONS:
        raise Decline(f"{name} has no translation; leave it out, or apply it in another way")
    for mode in ("replay_mode", "deterministic", "save_applied_params"):
        if getattr(transform, mode, False):
            raise Decline(f"{name} has `{mode}` on, which is not translated")
    return name


def walk(transform: Any) -> Iterator[Any]:
    yield transform
    if name_of(transform) in COMPOSITIONS:
        for child in transform.transforms:
            yield from walk(child)


def applied(transform: Any, data: Data) -> Data:
    name = name_of(transform)
    try:
        return STEPS[name].apply(transform, data, STEPS[name].draw(transform, data.arrays["image"]))
    except Decline as declined:
        raise Decline(f"{name}: {declined}") from None


def happens(probability: float, forced: bool = False) -> Any:
    return True if forced or probability >= 1 else False if probability <= 0 else uniform() < probability


@dataclass(frozen=True)
class Composer:
    #: What a transform does once it is drawn.
    apply: Callable[[Any, Data], Data] = applied

    def run(self, t: Any, data: Data, forced: bool = False) -> Data:
        name = name_of(t)
        if name in STEPS:
            return data.where(happens(t.p, forced and t.p > 0), functools.partial(self.apply, t))
        if name == "OneOrOther":
            return data.switched(uniform() < t.p, [self._forced(t.transforms[i]) for i in (-1, 0)])
        if name == "OneOf":
            return data.where(bool(t.transforms) and happens(t.p, forced), functools.partial(self._one_of, t))
        if name in ("SomeOf", "RandomOrder"):  # These take no notice of being forced.
            return data.where(bool(t.transforms) and happens(t.p), functools.partial(self._some_of, t))
        return data.where(happens(t.p, forced), functools.partial(self.each, t))

    def each(self, t: Any, data: Data) -> Data:
        for child in t.transforms:
            data = self._considered(t, child, data)
        return data

    def _forced(self, child: Any) -> Callable[[Data], Data]:
        return lambda data: self.run(child, data, forced=True)

    def _considered(self, parent: Any, child: Any, data: Data) -> Data:
        data = self.run(child, data)
        for processor in parent.check_each_transform or ():
            role = processor.default_data_name
            keep = functools.partial(_annotations.filtered, role=role, settings=processor.params, size=data.size)
            data = data.changed(**{role: keep})
        return data

    def _one_of(self, t: Any, data: Data) -> Data:
        index = tf.reduce_sum(whole(uniform() >= np.cumsum(t.transforms_ps)[:-1]))
        return data.switched(index, [self._forced(child) for child in t.transforms])

    def _some_of(self, t: Any, data: Data) -> Data:
        count, in_order = len(t.transforms), name_of(t) == "SomeOf"
        children = [functools.partial(self._considered, t, child) for child in t.transforms]
        chosen = randint(0, count - 1, [t.n]) if t.replace else permutation(count)[: t.n]
        if in_order and not t.replace:
            for i, child in enumerate(children):
                data = data.where(tf.reduce_any(chosen == i), child)
            return data
        for index in tf.unstack(tf.sort(chosen) if in_order else chosen, t.n):
            data = data.switched(index, children)
        return data

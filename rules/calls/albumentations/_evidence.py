"""Runs each transform beside a copy of the library's: the same parameters must give the same result."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.data import Comparison
from tfrewrite_rules.calls.albumentations._composing import COMPOSITIONS, STEPS, Composer, name_of, walk
from tfrewrite_rules.calls.albumentations._step import BOXES, IMAGE, KEYPOINTS, MASK, Data, Step

Arrays = dict[str, np.ndarray]
_RESULTS, _DRAWS, _DENSE_DRAWS, _DENSE_SIDE = 3, 1000, 250, 24
# The share of an image's pixels that may be outliers, where a step has any.
_OUTLIERS = 0.002
_FEW_VALUES = 9


def comparisons(
    pipeline: Any, image: np.ndarray, specs: Mapping[str, Any], roles: Mapping[str, str]
) -> Iterator[Comparison]:
    """`specs` has each array's dtype and number of channels. The user's own objects are only read."""
    pipeline = copy.deepcopy(pipeline)
    for seed, transform in enumerate(walk(pipeline)):
        transform.set_random_seed(seed)
    found: list[Comparison] = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        _follow(pipeline, _made_up(image, specs, roles), roles, found)
    yield from found
    yield from _choices(pipeline)


def _made_up(image: np.ndarray, specs: Mapping[str, Any], roles: Mapping[str, str]) -> Arrays:
    """The example, with noise in its lower half, since it may be too plain to show a fault. The rest is noise."""
    draws, (height, width, _) = np.random.default_rng(0), image.shape
    arrays: dict[str, Any] = {}
    for name, role in roles.items():
        dtype, count = specs[name]
        if role == BOXES:
            corners = np.sort(draws.uniform(0, 1, (8, 2, 2)), 1).reshape(8, 4)
            arrays[name] = np.column_stack([corners, np.arange(8)])
        elif role == KEYPOINTS:
            arrays[name] = np.float64(np.float32(draws.uniform(0, 1, (8, 6)) * [width - 1, height - 1, 1, 6, 2, 1]))
        else:
            levels = draws.integers(0, 256 if role == IMAGE else 5, (height, width, count))
            arrays[name] = (levels / 255 if role == IMAGE and dtype.is_floating else levels).astype(
                dtype.as_numpy_dtype
            )
    arrays[IMAGE][: height // 2] = image[: height // 2]
    return arrays


def _follow(transform: Any, arrays: Arrays, roles: Mapping[str, str], found: list[Comparison]) -> Arrays:
    """Checks each transform on what it may be given, and returns what the next may be given."""
    name, result = name_of(transform), arrays
    if name in COMPOSITIONS:
        for child in transform.transforms:
            if name in ("Compose", "Sequential"):
                result = _follow(child, result, roles, found)
            else:
                result = _follow(child, arrays, roles, found) if child.p > 0 else result
    elif transform.p > 0:
        result = _results(transform, arrays, roles, found)
        found += _distributions(transform, arrays[IMAGE])
    return result


@contextlib.contextmanager
def _graph(build: Callable[[], Any]) -> Iterator[Callable[[], Any]]:
    """Runs what `build` returns. A graph of its own has its own seeds, and leaves the user's alone."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    graph, built = tf.Graph(), None

    def traced() -> list[tf.Tensor]:
        nonlocal built
        tf.compat.v1.get_default_graph().seed = 1
        built = build()
        return [x for x in tf.nest.flatten(built) if tf.is_tensor(x)] or [tf.constant(0)]

    with tf.init_scope():  # In a plain graph, `==` would compare tensors by identity.
        function = tf.function(traced, autograph=False).get_concrete_function()
    with graph.as_default():
        tensors = function()
    flat = tf.nest.flatten(built)
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        run = session.make_callable(tensors)

        def values() -> Any:
            results = iter(run())
            return tf.nest.pack_sequence_as(built, [_plain(next(results)) if tf.is_tensor(x) else x for x in flat])

        yield values


def _plain(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value.item() if isinstance(value, np.generic) else value


def _results(transform: Any, arrays: Arrays, roles: Mapping[str, str], found: list[Comparison]) -> Arrays:
    name, step = name_of(transform), STEPS[name_of(transform)]

    def build() -> Any:
        data = Data({key: tf.constant(x) for key, x in arrays.items()}, roles)
        drawn = step.draw(transform, data.arrays[IMAGE])
        result = step.apply(transform, data, drawn)
        return drawn, dict(result.arrays), result.problem

    old = arrays
    with _graph(build) as run:
        for _ in range(_RESULTS):
            drawn, new, problem = run()
            if problem:
                raise Decline(f"{name} can't be checked, since on an image of {arrays[IMAGE].shape} {problem}")
            old = _by_the_library(transform, drawn, arrays, roles)
            found += [_compared(step, roles[key], new[key], old[key], f"{name}, {key}") for key in arrays]
            if not drawn:
                break
    # What follows a transform that is only sometimes drawn must also suit the size that it was given.
    return new if transform.p >= 1 or new[IMAGE].dtype != arrays[IMAGE].dtype else arrays


def _by_the_library(transform: Any, drawn: dict[str, Any], arrays: Arrays, roles: Mapping[str, str]) -> Arrays:
    parameters = transform.update_transform_params({"seed": 0, **drawn}, arrays)
    try:
        return {
            key: transform.apply_with_params(parameters, **{roles[key]: x.copy()})[roles[key]]
            for key, x in arrays.items()
        }
    except Exception as error:
        raise Decline(f"{name_of(transform)} itself fails on such data: {type(error).__name__}: {error}") from error


def _compared(step: Step, role: str, new: np.ndarray, old: np.ndarray, where: str) -> Comparison:
    if role in (BOXES, KEYPOINTS):
        old = np.float64(old).reshape(-1, new.shape[1])
        if role == KEYPOINTS and old.shape == new.shape:  # An angle near zero may be on either side of it.
            old[:, 3] += np.round((new[:, 3] - old[:, 3]) / (2 * np.pi)) * 2 * np.pi
        scale = float(np.abs(old).max(initial=1))
        return Comparison("boxes and keypoints for the same drawn parameters", new, old, 1e-5, scale, where)
    if role == MASK:  # OpenCV narrows int64.
        old = old.astype(new.dtype)
    scale = 255.0 if old.dtype.kind != "f" else float(np.abs(old[np.isfinite(old)]).max(initial=1))
    tolerance = 1.001 / 255 if role == IMAGE or old.dtype.kind == "f" else 0.0
    if step.has_outliers and new.shape == old.shape:
        apart = (np.abs(np.float64(new) - old) > tolerance * scale).any(2)
        new = np.where(apart[..., None], old, new) if apart.sum() <= 1 + _OUTLIERS * apart.size else new
    return Comparison("pixels for the same drawn parameters", new, old, tolerance, scale, where)


def _distributions(transform: Any, image: np.ndarray) -> Iterator[Comparison]:
    step = STEPS[name_of(transform)]
    data, count = (
        ({IMAGE: image[-_DENSE_SIDE:, :_DENSE_SIDE]}, _DENSE_DRAWS) if step.dense else ({IMAGE: image}, _DRAWS)
    )

    def theirs() -> dict[str, Any]:
        parameters = transform.update_transform_params(transform.get_params(), data)
        return {**parameters, **transform.get_params_dependent_on_data(parameters, data)}

    with _graph(lambda: step.draw(transform, tf.constant(data[IMAGE]))) as ours:
        if not (first := ours()):
            return
        new, old = ([draw() for _ in range(count)] for draw in (ours, theirs))
    for name in first:
        yield from _spread(f"{name_of(transform)}, {name}", [x[name] for x in new], [x[name] for x in old])


def _spread(where: str, new: list[Any], old: list[Any]) -> Iterator[Comparison]:
    """Compares each number of a small parameter, and some measures of a larger one."""
    if isinstance(new[0], dict):
        for key in new[0]:  # The library has None for margins that are all zero.
            yield from _spread(f"{where}, {key}", [x[key] for x in new], [x[key] if x else 0 for x in old])
    elif isinstance(new[0], str):
        yield from _spread(where, *(np.searchsorted(sorted({*new, *old}), x).tolist() for x in (new, old)))
    elif new[0] is not None:
        values = [np.asarray(x, np.float64).ravel() for x in (*new, *old)]
        if len({x.size for x in values}) > 1 or values[0].size > _FEW_VALUES:
            values = [_measures(x) for x in values]
        for column in np.round(values, 5).T:
            yield Comparison(
                "the distribution of the drawn parameters",
                column[: len(new)],
                column[len(new) :],
                where=where,
                draws=True,
            )


def _measures(values: np.ndarray) -> np.ndarray:
    """The very first value is left out: OpenCV's generator gives about zero after each seeding."""
    some = values if values.size else np.zeros(1)
    return np.array([values.size, some.mean(), some.std(), *some[np.arange(1, 5) * (some.size - 1) // 4]])


def _choices(pipeline: Any) -> Iterator[Comparison]:
    """How often each transform runs. Each is replaced by one that only counts, so this uses up the copy."""
    library, runs = sys.modules["albumentations"], list[Any]()
    if name_of(pipeline) not in COMPOSITIONS:
        return
    leaves = list({id(t): t for t in walk(pipeline) if name_of(t) in STEPS}.values())
    places = {id(t): i for i, t in enumerate(leaves)}

    def count(t: Any, data: Data) -> Data:
        return replace(data, arrays={IMAGE: data.arrays[IMAGE] + tf.one_hot(places[id(t)], len(leaves))})

    start = lambda: Data({IMAGE: tf.zeros([1, 1, len(leaves)])}, {IMAGE: IMAGE})
    with _graph(lambda: Composer(count).run(pipeline, start()).arrays[IMAGE]) as run:
        new = np.array([run()[0, 0] for _ in range(_DRAWS)])

    def counted(place: int, image: np.ndarray, **_: Any) -> np.ndarray:
        runs[-1][place] += 1
        return image

    for composition in [t for t in walk(pipeline) if name_of(t) in COMPOSITIONS]:
        composition.processors, composition.transforms = {}, list(composition.transforms)
        for i, t in enumerate(composition.transforms):
            if id(t) in places:
                composition.transforms[i] = library.Lambda(image=functools.partial(counted, places[id(t)]), p=t.p)
                composition.transforms[i].set_random_state(pipeline.random_generator, pipeline.py_random)
    for _ in range(_DRAWS):
        runs.append(np.zeros(len(leaves)))
        pipeline(image=np.zeros((1, 1, 1), np.uint8))
    for t, ours, theirs in zip(leaves, new.T, np.transpose(runs)):
        yield Comparison("how often each transform is drawn", ours, theirs, where=name_of(t), draws=True)

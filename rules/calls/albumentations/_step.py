"""What the translation of one transform is made of, and the data that it works on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import asarray
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _borders

IMAGE, MASK, BOXES, KEYPOINTS = ROLES = ("image", "mask", "bboxes", "keypoints")
Change = Callable[[tf.Tensor], tf.Tensor]
Parameters = dict[str, Any]


@dataclass(frozen=True)
class Data:
    """Images and masks are [height, width, channels]. Boxes and keypoints are float64, in the library's inner form."""

    arrays: Mapping[str, tf.Tensor]
    roles: Mapping[str, str]
    #: Why the library would have raised by now, or "". It is carried out of the branches, and raised at the end.
    problem: Any = ""

    @property
    def size(self) -> list[Any]:
        return dims(self.arrays[IMAGE])[:2]

    def has(self, *roles: str) -> bool:
        return any(role in roles for role in self.roles.values())

    def changed(self, **changes: Change) -> Data:
        """By role. Those without a change stay as they are."""
        new = {name: changes.get(self.roles[name], lambda same: same)(x) for name, x in self.arrays.items()}
        return replace(self, arrays=new)

    def failing(self, condition: Any, why: str) -> Data:
        if condition is False:
            return self
        return replace(self, problem=tf.where(tf.equal(self.problem, "") & condition, why, self.problem))

    def switched(self, index: tf.Tensor, branches: Sequence[Callable[[Data], Data]]) -> Data:
        """Only the chosen branch runs. `index` may be a bool."""
        dtypes = set()

        def traced(branch: Callable[[Data], Data]) -> Callable[[], Any]:
            def run() -> Any:
                result = branch(self)
                dtypes.add(tuple(result.arrays[name].dtype for name in self.arrays))
                if len(dtypes) > 1:
                    raise Decline("the image's dtype depends on what is drawn; give Normalize and ToFloat p=1")
                return [result.arrays[name] for name in self.arrays], tf.convert_to_tensor(result.problem)

            return run

        runs = [traced(branch) for branch in branches]
        arrays, problem = tf.cond(index, runs[1], runs[0]) if index.dtype == tf.bool else tf.switch_case(index, runs)
        return replace(self, arrays=dict(zip(self.arrays, arrays)), problem=problem)

    def where(self, test: Any, change: Callable[[Data], Data]) -> Data:
        if isinstance(test, bool):
            return change(self) if test else self
        return self.switched(test, [lambda same: same, change])


@dataclass(frozen=True)
class Step:
    #: `(transform, data, parameters) -> data`.
    apply: Callable[[Any, Data, Parameters], Data]
    #: `(transform, image) -> parameters`, under the names and in the form that the library gives them.
    draw: Callable[[Any, tf.Tensor], Parameters] = lambda transform, image: {}
    #: Whether pixels may be one level off.
    rounds: bool = False
    #: Whether a few may be further off: at a tie between two pixels, or where a later part magnifies a rounding.
    has_outliers: bool = False
    #: Whether it draws for each pixel.
    dense: bool = False


def on_images(
    change: Callable[[Any, tf.Tensor, Parameters], tf.Tensor], *draw: Any, any_dtype: bool = False, **traits: Any
) -> Step:
    """A step that leaves masks, boxes and keypoints alone."""

    def changed(transform: Any, image: tf.Tensor, drawn: Parameters) -> tf.Tensor:
        if not any_dtype:
            white(image)
        return tf.ensure_shape(change(transform, image, drawn), [*image.shape[:2], None])

    return Step(lambda t, data, drawn: data.changed(image=lambda x: changed(t, x, drawn)), *draw, **traits)


def white(image: tf.Tensor) -> float:
    if image.dtype not in (tf.uint8, tf.float32):
        raise Decline(f"it is translated for images of uint8 and float32, not of {image.dtype.name}")
    return 255.0 if image.dtype == tf.uint8 else 1.0


def clipped(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """To between black and white. Bytes are rounded down."""
    return tf.cast(tf.clip_by_value(values, 0, white(like)), like.dtype)


def in_bytes(change: Change, image: tf.Tensor) -> tf.Tensor:
    if image.dtype == tf.uint8:
        return change(image)
    return tf.cast(change(_borders.rounded(image * 255, tf.uint8)), tf.float32) / 255


def fill_colour(fill: Any, image: tf.Tensor) -> tf.Tensor:
    if isinstance(fill, float):
        return _borders.colour([fill] * image.shape[2], image)
    if image.shape[2] > 4 and np.any(fill):
        raise Decline(f"with more than four channels, the fill {fill!r} is not translated")
    return _borders.colour(fill, image)


def option(transform: Any, name: str, *covered: Any) -> Any:
    value = getattr(transform, name)
    if not any(isinstance(value, type(choice)) and value == choice for choice in covered):
        raise Decline(f"of its `{name}`, only {' and '.join(map(repr, covered))} can be translated")
    return value


def f32(value: Any) -> tf.Tensor:
    return asarray(value, np.float32)


def f64(value: Any) -> tf.Tensor:
    return asarray(value, np.float64)


def whole(value: Any) -> tf.Tensor:
    """Python's `int`."""
    return tf.cast(value, tf.int32)


def least(a: Any, b: Any) -> Any:
    """A Python number, if both are."""
    return tf.minimum(a, b) if tf.is_tensor(a) or tf.is_tensor(b) else min(a, b)


def most(a: Any, b: Any) -> Any:
    return tf.maximum(a, b) if tf.is_tensor(a) or tf.is_tensor(b) else max(a, b)


def uniform(low: Any = 0.0, high: Any = 1.0, *, shape: Any = ()) -> tf.Tensor:
    if not tf.is_tensor(low) and not tf.is_tensor(high) and low == high:
        return tf.fill(shape, f64(low)) if shape else f64(low)
    return f64(low) + f64(high - low) * tf.random.uniform(shape, dtype=tf.float64)


def randint(low: Any, high: Any, shape: Any = ()) -> Any:
    """With both ends. A Python number, if there is no choice."""
    if isinstance(low, int) and isinstance(high, int) and low == high and not shape:
        return low
    return low + whole(uniform(0, high - low + 1, shape=shape))


def permutation(count: int) -> tf.Tensor:
    return tf.math.top_k(uniform(shape=[count]), count).indices


def ranges(**attributes: str) -> Callable[[Any, tf.Tensor], Parameters]:
    """Draws each parameter evenly from the range in the attribute named."""
    return lambda transform, image: {name: uniform(*getattr(transform, source)) for name, source in attributes.items()}

"""Runs the stages beside a copy of the iterator: the same parameters must give the same batch."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Error
from tfrewrite.extend.data import Comparison
from tfrewrite_rules.pipelines._flows import Flow, plain_array
from tfrewrite_rules.pipelines._stages import Stages

_SAMPLES = 8
_DRAWS = 2000
_SWITCHED_OFF = {"zx": 1.0, "zy": 1.0, "brightness": 1.0}
_TOLERANCE = {"arrays": 1e-4, "files": 1 / 255}
# The pipeline may be this many times as far from the generator as the generator's own rounding puts it from exact.
_ROUNDING_ALLOWANCE = 4


def comparisons(stages: Stages) -> Iterator[Comparison]:
    if stages.preprocess and stages.preprocess.random:
        stages = Stages(stages.flow)  # Its draws can't be matched one by one; they were checked when it was translated.
    yield from _batches(stages)
    yield from _distributions(stages)


def sample_indices(flow: Flow) -> list[int]:
    """Spread over the iterator, with one more for each kind of file."""
    count = flow.iterator.n
    spread = np.linspace(0, count - 1, min(count, _SAMPLES)).astype(int).tolist()
    by_extension = {
        os.path.splitext(path)[1].lower(): i for i, path in enumerate(getattr(flow.iterator, "filepaths", ()))
    }
    return sorted({*spread, *list(by_extension.values())[:_SAMPLES]})


class Reference:
    """One sample through the iterator's own code, with given parameters. The user's objects are only read."""

    def __init__(self, flow: Flow, index: int, drawn: dict[str, Any], *, preprocess: bool, loaded: Any = None) -> None:
        original = flow.iterator.image_data_generator
        self.generator = generator = copy.copy(original)
        if not preprocess:
            generator.preprocessing_function = None

        def apply_transform(image: np.ndarray, parameters: dict[str, Any]) -> np.ndarray:
            self.loaded = image.copy()
            self.augmented = original.apply_transform(image if loaded is None else loaded, parameters)
            return self.augmented.copy()

        generator.get_random_transform = lambda shape: drawn
        generator.apply_transform = apply_transform
        iterator = copy.copy(flow.iterator)
        iterator.image_data_generator = generator
        try:
            self.batch = iterator._get_batches_of_transformed_samples(np.array([index]))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise Error(f"The iterator itself fails on {flow.describe(index)}: {cause}") from error

    def own_rounding(self, image: np.ndarray) -> float:
        """Dividing by the spread of a blank image, or whitening, can make the generator's rounding large."""
        generator = self.generator
        if not (generator.samplewise_std_normalization or generator.zca_whitening):
            return 0.0
        return float(np.nan_to_num(np.abs(generator.standardize(self.augmented.astype(np.float64)) - image)).max())


def _batches(stages: Stages) -> Iterator[Comparison]:
    flow = stages.flow
    indices = sample_indices(flow)
    numbers = np.arange(len(indices), dtype=np.int64)
    samples = tf.data.Dataset.from_tensor_slices((np.array(indices, np.int64), numbers))
    load = tf.function(flow.load, [tf.TensorSpec([], tf.int64)], autograph=False)
    for index, number, batch in zip(indices, numbers, stages.batches(samples, 1)):
        where = flow.describe(index)
        drawn = {name: value.numpy().item() for name, value in stages.draw(number).items()}
        # Files are compared in two steps, because later steps can make one level of difference into many.
        loaded = load(index).numpy() if flow.kind == "files" else None
        loaded = loaded.transpose(2, 0, 1) if loaded is not None and flow.channels_first else loaded
        reference = Reference(flow, index, drawn, preprocess=bool(stages.preprocess), loaded=loaded)
        if loaded is not None:
            levels = 1 if flow.iterator.interpolation == "nearest" else 2
            yield Comparison("decoded files", loaded, reference.loaded, levels / 255, 255, where)
        new, old = tf.nest.flatten(batch), [plain_array(part) for part in tf.nest.flatten(reference.batch)]
        yield Comparison("labels and weights", len(new), len(old), where=where)
        for position, (ours, theirs) in enumerate(zip(new, old)):
            if position == 0 or (position == 1 and getattr(flow.iterator, "class_mode", None) == "input"):
                scale = _range(theirs)
                tolerance = _TOLERANCE[flow.kind] + _ROUNDING_ALLOWANCE * reference.own_rounding(theirs) / scale
                yield Comparison("pixels for the same drawn parameters", ours, theirs, tolerance, scale, where)
            else:
                yield Comparison("labels and weights", ours, theirs, where=where)


def _range(image: np.ndarray) -> float:
    """From the lowest value to the highest, with zero included."""
    values = image[np.isfinite(image)].astype(np.float64)
    return float(values.max(initial=0.0) - values.min(initial=0.0)) or 1.0


def _distributions(stages: Stages) -> Iterator[Comparison]:
    height, width, channels = stages.flow.shape
    shape = (channels, height, width) if stages.flow.channels_first else (height, width, channels)
    ours = stages.draw(0, (10 * _DRAWS,))
    theirs = [stages.generator.get_random_transform(shape) for _ in range(_DRAWS)]
    for name in theirs[0]:
        off = _SWITCHED_OFF.get(name, 0.0)
        old = [off if drawn[name] is None else drawn[name] for drawn in theirs]
        new = ours.get(name, np.full(_DRAWS, off))
        yield Comparison("the distribution of the drawn parameters", new, old, where=name, draws=True)

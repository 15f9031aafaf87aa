"""Measures how far a quantized file is from the original, over the representative dataset and the examples."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfrewrite._tf import tflite_model
from tfrewrite.driver.program import Export
from tfrewrite.engine.sandbox import Arrays, Sandbox, draws_random_numbers
from tfrewrite.files.quantized.samples import Samples
from tfrewrite.targets.tflite.target import TFLite

#: Above any of these, the user is warned.
MOST_NOISE, MOST_CHANGED = 0.1, 0.05
_MOST_SAMPLES, _MOST_BYTES = 1000, 1 << 28


@dataclass(frozen=True)
class Loss:
    """Of one output of one signature."""

    key: str
    name: str
    samples: int
    #: The largest change, as a share of the largest value.
    largest: float = 0.0
    #: The root mean square of the changes, as a share of the values' standard deviation.
    noise: float = 0.0
    #: The share of its integers that differ.
    changed: float | None = None
    #: The share of its rows in which another place has the top score.
    classes: float | None = None

    @property
    def typical(self) -> float:
        """On the scale of `noise`."""
        return self.noise if self.changed is None else self.changed * MOST_NOISE / MOST_CHANGED

    @property
    def worst(self) -> float:
        return max(self.largest, self.noise, self.changed or 0.0)

    @property
    def is_too_large(self) -> bool:
        return self.typical > MOST_NOISE or (self.classes or 0.0) > MOST_CHANGED

    def __str__(self) -> str:
        what = f"{self.changed or 0:.1%} of the values of {self.name}"
        if self.changed is None:
            at_most = f"at most {self.largest:.1%} of its largest value"
            what = f"{self.name} by {self.noise:.1%} of its spread (RMS), and {at_most}"
        top = "" if self.classes is None else f"; the top class changes in {self.classes:.1%} of its rows"
        return f"over {self.samples:,} sample{'s' * (self.samples > 1)}, quantisation changes {what}{top}"


class Reference:
    """The original's answers. Of a large dataset, it takes samples at even steps."""

    def __init__(self, exports: Mapping[str, Export], samples: Samples) -> None:
        self._exports = exports
        self.pairs = {key: _answers(export, samples, key) for key, export in exports.items()}

    def losses(self, content: bytes, target: TFLite) -> list[Loss]:
        """Raises `TargetError`."""
        found = []
        for key, pairs in self.pairs.items():
            model, export, results = tflite_model.read(content, key), self._exports[key], []
            for sample, _ in pairs:
                given = target.run_file(content, key, [tensor.stored(x) for tensor, x in zip(model.inputs, sample)])
                results.append([tensor.real(y) for tensor, y in zip(model.outputs, given)])
            if not draws_random_numbers(export.result):
                columns = zip(export.output_names, zip(*results), zip(*(outputs for _, outputs in pairs)))
                found += [_loss(key, name, new, old) for name, new, old in columns]
        return found


def _answers(export: Export, samples: Samples, key: str) -> list[tuple[Arrays, Arrays]]:
    run, program = Sandbox(export.program.graph).runner(), export.program

    def answered(inputs: Sequence[Arrays] | itertools.islice[Arrays]) -> list[tuple[Arrays, Arrays]]:
        pairs: list[tuple[Arrays, Arrays]] = []
        for sample in inputs:
            try:
                pairs.append((sample, run(sample).outputs))
            except (tf.errors.OpError, TypeError, ValueError):
                continue  # The converter takes shapes that the original doesn't.
        return pairs

    first = answered(itertools.islice(samples.of(key), 1))
    size = sum(x.nbytes for pair in first for side in pair for x in side)
    step = max(1, -(-samples.counts[key] // max(8, min(_MOST_SAMPLES, _MOST_BYTES // max(size, 1)))))
    pairs = first + answered(itertools.islice(samples.of(key), step, None, step))
    # Made-up examples lie outside the calibrated ranges, and say nothing of real use.
    if not pairs:
        return answered(program.examples or program.samples or [])
    return pairs + answered([] if program.guessed else [x for x in program.examples if _is_within(x, pairs)])


def _is_within(example: Arrays, pairs: Sequence[tuple[Arrays, Arrays]]) -> bool:
    columns = zip(example, zip(*(sample for sample, _ in pairs)))
    numbers = [(x, others) for x, others in columns if x.size and x.dtype.kind in "fiu"]
    return all(
        min(y.min(initial=0) for y in others) <= x.min() and x.max() <= max(y.max(initial=0) for y in others)
        for x, others in numbers
    )


def _loss(key: str, name: str, news: Sequence[np.ndarray], olds: Sequence[np.ndarray]) -> Loss:
    alike = [(new, old) for new, old in zip(news, olds) if new.shape == old.shape]
    if len(alike) < len(olds) or olds[0].dtype.kind not in "fc":
        # An image of bytes is a measurement, in which a step of one is no wrong answer.
        if len(alike) < len(olds) or olds[0].dtype != np.uint8 or olds[0].ndim < 3:
            same = sum(float(np.mean(new == old)) if old.size else 1.0 for new, old in alike)
            return Loss(key, name, len(olds), changed=1 - same / len(olds))
    wide = np.result_type(olds[0].dtype, np.float32)
    new, old = (np.concatenate([np.ravel(x).astype(wide) for x in side]) for side in (news, olds))
    finite = np.isfinite(old)
    if not finite.any():
        return Loss(key, name, len(olds))
    old = old[finite]
    size = float(np.abs(old).max()) or 1.0
    changes = np.nan_to_num(np.abs(new[finite] - old), nan=size, posinf=size) / size
    spread = float((old / size).std()) or 1.0
    noise = float(np.sqrt(np.mean(changes**2))) / spread
    return Loss(key, name, len(olds), float(changes.max()), noise, classes=_changed_classes(news, olds))


def _changed_classes(news: Sequence[np.ndarray], olds: Sequence[np.ndarray]) -> float | None:
    """Of an output that may be class scores: a batch of vectors, or probabilities."""
    first = olds[0]
    if first.ndim < 2 or first.shape[-1] < 2 or first.dtype.kind != "f" or not all(old.size for old in olds):
        return None
    if first.ndim > 2 and not np.allclose(first.sum(-1), 1, atol=1e-3):
        return None
    return float(np.mean(np.concatenate([(new.argmax(-1) != old.argmax(-1)).ravel() for new, old in zip(news, olds)])))

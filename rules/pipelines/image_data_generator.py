"""The iterators of `ImageDataGenerator`, from Keras 3 and tf-keras."""

from __future__ import annotations

import copy
from typing import Any

import tensorflow as tf

from tfrewrite import Decline, Error
from tfrewrite.extend import note, pipeline
from tfrewrite.extend.data import Conversion, Translate, Translated
from tfrewrite_rules.pipelines import _evidence
from tfrewrite_rules.pipelines._flows import Arrays, Files, Flow
from tfrewrite_rules.pipelines._stages import Stages

_FLOWS: dict[str, type[Arrays | Files]] = {
    "NumpyArrayIterator": Arrays,
    "DirectoryIterator": Files,
    "DataFrameIterator": Files,
}
_GENERATOR = "ImageDataGenerator"
# The methods that decide what is in a batch.
_ITERATOR_METHODS = (
    "__getitem__ __len__ __iter__ __next__ next on_epoch_begin on_epoch_end _flow_index _set_index_array "
    "_get_batches_of_transformed_samples"
).split()
_GENERATOR_METHODS = ("get_random_transform", "apply_transform", "standardize")
_KEPT_ATTRIBUTES = ("class_indices", "classes", "filenames", "filepaths", "labels", "num_classes", "image_shape", "n")


def _keras_class(thing: Any) -> type | None:
    """The class of Keras's that it is an instance of, found without importing either Keras."""
    for kind in type(thing).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("keras", "tf_keras") and kind.__name__ in (*_FLOWS, _GENERATOR):
            return kind
    return None


@pipeline(accepts=lambda source: _keras_class(source) is not None)
def image_data_generator(iterator: Any, translate: Translate) -> Conversion:
    """An `ImageDataGenerator`'s `flow`, `flow_from_directory` or `flow_from_dataframe` as a `tf.data` pipeline."""
    kind = getattr(_keras_class(iterator), "__name__", "")
    if kind == _GENERATOR:
        raise Error("An ImageDataGenerator holds no images. Give what its flow or flow_from_directory returns.")
    if not iterator.n:
        raise Error(f"The {kind} holds no images.")
    if iterator.save_to_dir:
        raise Decline("save_to_dir writes each image with Pillow; leave it out")
    if _keras_class(iterator.image_data_generator) is None:
        raise Decline(f"its image_data_generator is a {type(iterator.image_data_generator).__name__}")
    _require_unchanged(iterator, _ITERATOR_METHODS)
    _require_unchanged(iterator.image_data_generator, _GENERATOR_METHODS)
    flow = _FLOWS[kind](iterator)
    _evidence.Reference(flow, 0, {}, preprocess=False)  # Settings that the generator itself can't run end here.
    stages = Stages(flow, _preprocessing(flow, translate))
    if iterator.shuffle or stages.draw(0):
        note("random numbers come from TensorFlow, so a seed gives other draws than in the generator")
    attributes = {name: copy.copy(getattr(iterator, name)) for name in _KEPT_ATTRIBUTES if hasattr(iterator, name)}
    attributes.update(samples=iterator.n, batch_size=iterator.batch_size)
    return Conversion(stages.epochs(), lambda: _evidence.comparisons(stages), attributes, endless=True)


def _require_unchanged(thing: Any, methods: Any) -> None:
    base = _keras_class(thing)
    for name in methods:
        if name in vars(thing) or getattr(type(thing), name, None) is not getattr(base, name, None):
            raise Decline(f"{type(thing).__name__} overrides {name}")


def _preprocessing(flow: Flow, translate: Translate) -> Translated | None:
    function = flow.iterator.image_data_generator.preprocessing_function
    if not function:
        return None
    augmented = tf.function(Stages(flow).augmented, [tf.TensorSpec([], tf.int64)] * 2, autograph=False)
    try:
        translated = translate(function, [augmented(i, i).numpy() for i in _evidence.sample_indices(flow)[:3]])
    except Decline as declined:
        raise Decline(f"its preprocessing_function {declined}") from None
    return translated

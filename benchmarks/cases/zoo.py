"""Whole models that others wrote. Each case gives the model and the shapes of its inputs.

`PACKAGES` go into a folder of their own, without their dependencies, which pin other TensorFlows.
"""

import importlib.util
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

PACKAGES = """
    basic-pitch==0.4.0 deepbrain==0.1 deepcut==0.7.0.0 fer==22.5.1 filelock fsspec guesslang==2.2.1
    huggingface-hub==0.36.2 kapre==0.4.1 keras-hub==0.32.0 keras-lmu keras-self-attention==0.51.0
    keras-tcn==3.5.7 keras-unet-collection==0.1.13 lz4 mhcnuggets==2.4.1 mtcnn==1.0.0 ncps regex safetensors==0.5.3
    spliceai==1.3.1 tf2-yolov4==0.1.0 tokenizers==0.21.1 transformers==4.49.0
""".split()
OBJECT, SAVED, KERAS, H5, FROZEN = "object", "SavedModel", ".keras", ".h5", ".pb"
#: Makes an input from a random generator.
Draw = Callable[[np.random.Generator], np.ndarray]


@dataclass
class Case:
    kind: str
    form: str
    trained: bool
    #: Whether `tf.keras` must be tf-keras.
    legacy: bool
    #: Gives the model, or the path of a file that its package ships.
    build: Callable[[], Any]
    inputs: list[Draw]
    #: For the plain converter, the names of a frozen graph's inputs and outputs, where they aren't its first and last.
    ends: tuple = ()
    #: What the model's own package feeds to a frozen graph's placeholders that have defaults.
    feeds: dict[str, Any] = field(default_factory=dict)


def _floats(*shape):
    return lambda draws: draws.random(shape, np.float32)


def _ids(limit, *shape, dtype="int32"):
    return lambda draws: draws.integers(1, limit, shape).astype(dtype)


def _ones(*shape):
    return lambda draws: np.ones(shape, "int32")


def _shipped(package, name):
    return Path(importlib.util.find_spec(package).submodule_search_locations[0], name)


def _application(name, side=96, **options):
    make = lambda: getattr(tf.keras.applications, name)
    return lambda: make()(weights=None, input_shape=(side, side, 3), classifier_activation=None, **options)


def _hub(kind, name, *specs, part=lambda model: model):
    """A function of the named inputs, as people wrap these models to convert them."""

    def build():
        import transformers

        model = part(getattr(transformers, kind).from_pretrained(name))
        signature = [tf.TensorSpec(shape, dtype, key) for key, shape, dtype in specs]
        return tf.function(lambda *x: model(**{spec.name: y for spec, y in zip(signature, x)})[0], signature)

    return build


def _mtcnn(name):
    def build():
        from mtcnn.network import onet, pnet, rnet
        from mtcnn.utils.tensorflow import load_weights

        model = {"pnet": pnet.PNet, "rnet": rnet.RNet, "onet": onet.ONet}[name]()
        model.build()
        model.set_weights(load_weights(f"{name}.lz4"))
        side = {"pnet": 120, "rnet": 24, "onet": 48}[name]
        return tf.function(lambda x: model(x), [tf.TensorSpec([None, side, side, 3])])

    return build


def _deepcut():
    spec = importlib.util.spec_from_file_location("deepcut_model", _shipped("deepcut", "model.py"))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    model = module.get_convo_nn2()
    model.load_weights(_shipped("deepcut", "weight/cnn_without_ne_ab.h5"))
    return model


def _mhcnuggets():
    from mhcnuggets.src.models import mhcnuggets_lstm

    model = mhcnuggets_lstm((15, 21))
    model.load_weights(_shipped("mhcnuggets", "saves/test/HLA-A01:01_test_model.h5"))
    return model


def _yolo():
    # It takes only Mish from TensorFlow Addons, which no longer imports.
    sys.modules["tensorflow_addons"] = types.SimpleNamespace(activations=tf.keras.activations)
    from tf2_yolov4 import anchors, model

    return model.YOLOv4((64, 64, 3), 3, anchors.YOLOV4_ANCHORS, yolo_max_boxes=10, yolo_score_threshold=0.1)


def _unet(name, *arguments, **options):
    def build():
        from keras_unet_collection import models

        return getattr(models, name)((64, 64, 3), *arguments, **options)

    return build


def _stacked(shape, layers, batch_size=None):
    return lambda: tf.keras.Sequential([tf.keras.Input(shape, batch_size), *layers()])


def _tcn():
    import tcn

    return [tcn.TCN(16, dilations=(1, 2, 4, 8)), tf.keras.layers.Dense(4)]


def _attention():
    from keras_self_attention import SeqSelfAttention

    layers = tf.keras.layers
    recurrent = layers.Bidirectional(layers.LSTM(16, return_sequences=True))
    return [layers.Embedding(100, 16, mask_zero=True), recurrent, SeqSelfAttention(attention_activation="sigmoid")]


def _kapre(kind):
    import kapre

    if kind == "mel":
        mel = kapre.composed.get_melspectrogram_layer(n_fft=512, sample_rate=16000, n_mels=40, return_decibel=True)
        return [mel, kapre.LogmelToMFCC(13)]
    return kapre.composed.get_perfectly_reconstructing_stft_istft(256, 64, "channels_last", "channels_last")


def _ncps(name, **options):
    import ncps.tf

    units = ncps.wirings.AutoNCP(12, 3) if name == "LTC" else 12
    return [getattr(ncps.tf, name)(units, return_sequences=True, **options)]


def _lmu():
    import keras_lmu

    return [keras_lmu.LMU(1, 16, 20, tf.keras.layers.SimpleRNNCell(8), hidden_to_memory=True)]


def _keras_hub(name):
    def build():
        import keras

        # keras-hub 0.32 imports two helpers from where Keras kept them until 3.16.
        for helper in ("get_keras_mask", "set_keras_mask"):
            vars(keras.src.backend).setdefault(helper, getattr(keras.src.backend.common.masking, helper))
        from keras_hub import models

        if name == "llama":
            backbone = models.LlamaBackbone(500, 2, 4, 64, 128, 2, dtype="float32")
            ids = tf.keras.Input((16,), dtype="int32")
            return tf.keras.Model(ids, backbone({"token_ids": ids, "padding_mask": tf.keras.ops.ones_like(ids)}))
        if name == "segformer":
            sizes = dict(layerwise_depths=[1, 1], layerwise_num_heads=[1, 2], layerwise_sr_ratios=[4, 2])
            steps = dict(layerwise_patch_sizes=[7, 3], layerwise_strides=[4, 2], max_drop_path_rate=0.1)
            encoder = models.MiTBackbone(num_layers=2, hidden_dims=[16, 32], image_shape=(64, 64, 3), **sizes, **steps)
            return models.SegFormerBackbone(encoder, 32)
        encoder = models.ResNetBackbone(
            [64], [7], [64, 64, 64], [1] * 3, [1, 2, 2], "basic_block", image_shape=(64, 64, 3)
        )
        if name == "deeplab":
            return models.DeepLabV3Backbone(encoder, "P4", 4, [2, 4], "P2", image_shape=(64, 64, 3))
        backbone = models.RetinaNetBackbone(encoder, 2, 4, True, image_shape=(64, 64, 3))
        return models.RetinaNetObjectDetector(backbone, 3)

    return build


_IMAGE, _SMALL = [_floats(1, 96, 96, 3)], [_floats(1, 64, 64, 3)]
_TEXT = ("input_ids", [None, None], tf.int32), ("attention_mask", [None, None], tf.int32)
_WORDS = [_ids(5000, 1, 16), _ones(1, 16)]
_PIXELS, _MELS = ("pixel_values", [1, 3, 224, 224], tf.float32), ("input_features", [1, 80, 3000], tf.float32)
_DECODED = ("decoder_input_ids", [1, None], tf.int32)
_CLASSIFYING = "TFAutoModelForSequenceClassification"
_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_PITCH = "saved_models/icassp_2022/nmp"

# fmt: off
CASES = {
    "keras MobileNetV3Small": Case("classifier", KERAS, False, False, _application("MobileNetV3Small"), _IMAGE),
    "keras EfficientNetV2B0": Case("classifier", OBJECT, False, False, _application("EfficientNetV2B0"), _IMAGE),
    "keras ConvNeXtTiny": Case("classifier", SAVED, False, False, _application("ConvNeXtTiny"), _IMAGE),
    "keras Xception": Case("classifier", KERAS, False, False, _application("Xception"), _IMAGE),
    "tf-keras MobileNetV2": Case("classifier", H5, False, True, _application("MobileNetV2"), _IMAGE),
    "tf-keras ResNet50V2": Case("classifier", SAVED, False, True, _application("ResNet50V2"), _IMAGE),
    "tf-keras RegNetY002": Case("classifier", OBJECT, False, True, _application("RegNetY002"), _IMAGE),
    "tf-keras MobileNet": Case("classifier", FROZEN, False, True, _application("MobileNet"), _IMAGE),
    "fer emotions": Case("classifier", H5, True, True,
        lambda: _shipped("fer", "data/emotion_model.hdf5"), [_floats(1, 64, 64, 1)]),
    "microsoft/resnet-50": Case("classifier", OBJECT, True, True,
        _hub("TFAutoModelForImageClassification", "microsoft/resnet-50", _PIXELS), [_floats(1, 3, 224, 224)]),
    "google/vit-base-patch16-224": Case("classifier", OBJECT, True, True,
        _hub("TFAutoModelForImageClassification", "google/vit-base-patch16-224", _PIXELS), [_floats(1, 3, 224, 224)]),
    "mtcnn PNet": Case("detector", OBJECT, True, False, _mtcnn("pnet"), [_floats(1, 120, 120, 3)]),
    "mtcnn RNet": Case("detector", OBJECT, True, False, _mtcnn("rnet"), [_floats(4, 24, 24, 3)]),
    "mtcnn ONet": Case("detector", OBJECT, True, False, _mtcnn("onet"), [_floats(4, 48, 48, 3)]),
    "tf2-yolov4, with suppression": Case("detector", OBJECT, False, True, _yolo, _SMALL),
    "keras-hub RetinaNet": Case("detector", OBJECT, False, False, _keras_hub("retinanet"), _SMALL),
    "deepbrain": Case("segmenter", FROZEN, True, True, lambda: _shipped("deepbrain", "models/graph.pb"),
        [_floats(1, 128, 128, 128, 1)], (["img"], ["prob"]), feeds={"training": False}),
    "keras-unet-collection U-Net": Case("segmenter", H5, False, True, _unet("unet_2d", [8, 16, 32], 3), _SMALL),
    "keras-unet-collection attention U-Net": Case("segmenter", SAVED, False, True,
        _unet("att_unet_2d", [8, 16, 32], 3, batch_norm=True, unpool="nearest"), _SMALL),
    "keras-unet-collection Swin-UNet": Case("segmenter", OBJECT, False, True,
        _unet("swin_unet_2d", 16, 3, 2, 2, 2, (2, 2), [2, 4], [4, 2], 32), _SMALL),
    "keras-hub DeepLabV3": Case("segmenter", KERAS, False, False, _keras_hub("deeplab"), _SMALL),
    "keras-hub SegFormer": Case("segmenter", OBJECT, False, False, _keras_hub("segformer"), _SMALL),
    "openai/whisper-tiny, encoder": Case("speech", OBJECT, True, True,
        _hub("TFWhisperModel", "openai/whisper-tiny", _MELS, part=lambda model: model.model.encoder),
        [_floats(1, 80, 3000)]),
    "openai/whisper-tiny": Case("speech", OBJECT, True, True,
        _hub("TFWhisperForConditionalGeneration", "openai/whisper-tiny", _MELS, _DECODED),
        [_floats(1, 80, 3000), _ids(5000, 1, 4)]),
    "facebook/wav2vec2-base-960h": Case("speech", OBJECT, True, True,
        _hub("TFWav2Vec2ForCTC", "facebook/wav2vec2-base-960h", ("input_values", [1, 8000], tf.float32)),
        [_floats(1, 8000)]),
    "basic-pitch": Case("audio", SAVED, True, True, lambda: _shipped("basic_pitch", _PITCH), [_floats(1, 43844, 1)]),
    "kapre MFCC": Case("audio", OBJECT, False, False,
        _stacked((8000, 1), lambda: _kapre("mel")), [_floats(1, 8000, 1)]),
    "kapre STFT and inverse": Case("audio", OBJECT, False, False,
        _stacked((4000, 1), lambda: _kapre("round trip")), [_floats(1, 4000, 1)]),
    "distilbert SST-2": Case("text", OBJECT, True, True, _hub(_CLASSIFYING, _SST2, *_TEXT), _WORDS),
    "sentence-transformers/all-MiniLM-L6-v2": Case("text", OBJECT, True, True,
        _hub("TFAutoModel", "sentence-transformers/all-MiniLM-L6-v2", *_TEXT), _WORDS),
    "distilbert/distilgpt2": Case("text", OBJECT, True, True,
        _hub("TFAutoModelForCausalLM", "distilbert/distilgpt2", *_TEXT), _WORDS),
    "google-t5/t5-small, encoder": Case("text", OBJECT, True, True,
        _hub("TFT5EncoderModel", "google-t5/t5-small", *_TEXT), _WORDS),
    "keras-hub Llama": Case("text", OBJECT, False, False, _keras_hub("llama"), [_ids(500, 1, 16)]),
    "deepcut": Case("text", H5, True, True, _deepcut, [_ids(178, 2, 21, dtype="f"), _ids(12, 2, 21, dtype="f")]),
    "guesslang": Case("text", SAVED, True, True, lambda: _shipped("guesslang", "data/model"),
        [lambda draws: np.array([f"def f(x): return x + {draws.integers(99)}".encode()], object)]),
    "spliceai": Case("sequence", H5, True, True,
        lambda: _shipped("spliceai", "models/spliceai1.h5"), [_floats(1, 10100, 4)]),
    "keras-tcn": Case("sequence", OBJECT, False, False, _stacked((64, 3), _tcn), [_floats(1, 64, 3)]),
    "mhcnuggets LSTM": Case("recurrent", H5, True, True, _mhcnuggets, [_floats(1, 15, 21)]),
    "keras-self-attention BiLSTM": Case("recurrent", OBJECT, False, True,
        _stacked((12,), _attention), [_ids(100, 1, 12, dtype="f")]),
    "keras-lmu": Case("recurrent", OBJECT, False, False, _stacked((20, 2), _lmu), [_floats(1, 20, 2)]),
    "ncps LTC": Case("recurrent", SAVED, False, True, _stacked((10, 2), lambda: _ncps("LTC"), 1), [_floats(1, 10, 2)]),
    "ncps CfC, stateful": Case("streaming", OBJECT, False, True,
        _stacked((1, 2), lambda: _ncps("CfC", stateful=True), 1), [_floats(1, 1, 2)]),
}
# fmt: on

"""Draws docs/data.png: an ImageDataGenerator's images, above the pipeline's for the same drawn parameters."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from tfrewrite_rules.pipelines._evidence import Reference
from tfrewrite_rules.pipelines._flows import Arrays
from tfrewrite_rules.pipelines._stages import Stages

_COLUMNS = 6


def _scene() -> np.ndarray:
    """Has no symmetry, so that every transform shows."""
    image = Image.new("RGB", (128, 128), "lightskyblue")
    pen = ImageDraw.Draw(image)
    pen.rectangle([0, 92, 128, 128], "forestgreen")
    pen.ellipse([92, 10, 118, 36], "gold")
    pen.rectangle([22, 56, 78, 104], "ivory")
    pen.polygon([(14, 56), (50, 24), (86, 56)], "firebrick")
    pen.text((38, 58), "R", "navy", ImageFont.load_default(40))
    return np.asarray(image, "float32")


def main() -> None:
    generator = tf.keras.preprocessing.image.ImageDataGenerator(
        rescale=1 / 255,
        rotation_range=30,
        width_shift_range=0.15,
        shear_range=15,
        zoom_range=0.25,
        brightness_range=(0.6, 1.2),
        horizontal_flip=True,
        fill_mode="reflect",
    )
    stages = Stages(Arrays(generator.flow(_scene()[None])))
    samples = tf.data.Dataset.range(_COLUMNS).map(lambda number: (tf.constant(0, tf.int64), number))
    figure = Figure(figsize=(10, 3.7), layout="constrained")
    panels = figure.subplots(2, _COLUMNS, subplot_kw={"xticks": [], "yticks": []})
    for number, (ours,) in enumerate(stages.batches(samples, 1).as_numpy_iterator()):
        drawn = {name: value.numpy().item() for name, value in stages.draw(number).items()}
        (theirs,) = Reference(stages.flow, 0, drawn, preprocess=False).batch
        panels[0, number].imshow(theirs.clip(0, 1))
        panels[1, number].imshow(ours.clip(0, 1))
        panels[1, number].set_xlabel(f"differs by {np.abs(ours - theirs).max():.1g}")
    panels[0, 0].set_ylabel("generator")
    panels[1, 0].set_ylabel("dataset")
    figure.savefig(Path(__file__).with_name("data.png"), dpi=80)


if __name__ == "__main__":
    main()

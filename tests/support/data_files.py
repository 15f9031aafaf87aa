"""Image files as people really have them."""

import cv2
import numpy as np
import tensorflow as tf
from PIL import Image


def noise(*shape, seed=0, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max + 1, shape, dtype=dtype)


def picture(height=27, width=37, channels=3, seed=0):
    return Image.fromarray(noise(height, width, channels, seed=seed))


def untidy_folder(root):
    cats, dogs = root / "chats à poil", root / "dogs" / "nested"
    cats.mkdir()
    dogs.mkdir(parents=True)
    rgb, rgba = picture(), picture(41, 22, 4)
    key = rgb.getpixel((18, 13))
    for path, image, options in [
        (cats / "UPPER.JPG", rgb, {}),
        (cats / "é ü 猫.jpeg", picture(50, 31), dict(progressive=True, subsampling=0)),
        (cats / "grey.jpg", rgb.convert("L"), {}),
        (cats / "cmyk.jpg", Image.frombytes("CMYK", rgba.size, rgba.tobytes()), {}),
        (cats / "png.jpg", rgb, dict(format="PNG")),
        (cats / "gif.jpg", rgb.quantize(50), dict(format="GIF")),
        (cats / "webp.jpg", rgb, dict(format="WEBP")),
        (cats / "webp alpha.jpg", rgba, dict(format="WEBP", lossless=True)),
        (cats / "right size.png", picture(20, 14), {}),
        (cats / "tiny.png", picture(3, 4), {}),
        (dogs / "rgba.png", rgba, {}),
        (dogs / "grey.png", rgb.convert("L"), {}),
        (dogs / "grey alpha.png", rgba.convert("LA"), {}),
        (dogs / "bilevel.png", rgb.convert("1"), {}),
        (dogs / "palette.png", rgb.quantize(200), {}),
        (dogs / "small palette.png", rgb.quantize(11), {}),
        (dogs / "palette alpha.png", rgba.quantize(11), {}),
        (dogs / "colour key.png", rgb, dict(transparency=key)),
        (dogs / "grey key.png", rgb.convert("L").point(lambda level: level // 64), dict(transparency=1)),
        (dogs / "deep.png", Image.fromarray(noise(27, 37, dtype=np.uint16)), {}),
        (dogs / "deep dark.png", Image.fromarray(noise(30, 42, dtype=np.uint16) // 128), {}),
        (dogs / "rgb.bmp", rgb, {}),
        (dogs / "rgba.BMP", rgba, {}),
        (dogs / "grey.bmp", rgb.convert("L"), {}),
        (dogs / "palette.bmp", rgb.quantize(30), {}),
        (dogs / "bilevel.bmp", rgb.convert("1"), {}),
    ]:
        if options.get("format") != "WEBP" or hasattr(tf.image, "decode_webp"):
            image.save(path, **options)
    cv2.imwrite(str(dogs / "deep rgb.png"), noise(27, 37, 3, dtype=np.uint16))
    cv2.imwrite(str(dogs / "deep rgba.png"), noise(27, 37, 4, dtype=np.uint16))
    cv2.imwrite(str(dogs / "masks.bmp"), noise(27, 37, 4))
    for stray in (cats / "Thumbs.db", cats / "notes.txt", root / "labels.csv"):
        stray.write_text("not an image")
    return root

"""Pillow in an input pipeline: open, convert, resize, crop and flip, with Pillow's own pixels."""

from __future__ import annotations

import contextlib
import io
from dataclasses import replace
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite.extend.arrays import asarray, assert_on_host, example_values, inexact, on_host, raises_on_host
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._files import File, opened, part
from tfrewrite_rules.calls.images import _image_files
from tfrewrite_rules.calls.images._picture import MODES, Origin, Picture
from tfrewrite_rules.calls.numpy._common import only
from tfrewrite_rules.pipelines import _decode
from tfrewrite_rules.pipelines._decode import OTHER, PALETTE, PLAIN, Stored

_FLIP_LEFT_RIGHT, _FLIP_TOP_BOTTOM = 0, 1
_DEEP_GREY_AND_ALPHA = b"\x10\x04"


@tfrewrite.translates("PIL.Image.open")
def pillow_open(fp: Any, mode: str = "r") -> Picture:
    """A JPEG, PNG, BMP, GIF or WebP file, with `convert`, `resize`, `crop`, `transpose`, `rotate` and `mode`."""
    from PIL import UnidentifiedImageError  # The code that is being replaced uses Pillow.

    only(mode, "mode", "r")
    file = opened(fp)
    examples = _modes(example_values(file.contents))
    if "CMYK" in examples:
        inexact(2, "a CMYK JPEG")
    # An empty file or a web page is no image for Pillow either. Any other may be in a format that only it knows.
    no_image = ((file.contents == "") | (part(file.contents, 0, 1) == "<")) & file.found
    contents = raises_on_host(no_image, UnidentifiedImageError, file.contents, file.name + " is not an image")
    file = replace(file, contents=contents, found=~no_image & file.found)
    stored = _image_files.decoded(file)
    gif, cmyk = _image_files.is_format(file, stored, _decode.GIF), _image_files.is_cmyk(file, stored)
    widened = _image_files.is_format(file, stored, _decode.PNG) & (part(contents, 24, 2) == _DEEP_GREY_AND_ALPHA)
    pixels = tf.cond(widened, lambda: _decode.convert(stored.pixels, 4), lambda: stored.pixels)

    def other_mode() -> tf.Tensor:
        grey = tf.cond(gif, lambda: tf.reduce_all(pixels == pixels[..., :1]), lambda: gif)
        return assert_on_host(
            ~grey, tf.where(gif, "P", "CMYK"), file.name + " is a grey GIF, whose mode is not translated"
        )

    keyed, turn = (
        (lambda: _image_files.has_transparency_chunk(file, stored)),
        lambda: _image_files.orientation(file, stored),
    )
    origin = Origin(file.name, file.found, examples, other_mode, keyed, turn)
    indices = _indices(file, stored) if "P" in examples else None
    return Picture(Stored(pixels, tf.where(cmyk, OTHER, stored.kind)), origin, None, indices)


def _modes(examples: list[bytes]) -> frozenset[str]:
    from PIL import Image

    modes = set()
    for contents in examples:
        with contextlib.suppress(OSError):
            modes.add(Image.open(io.BytesIO(contents)).mode)
    return frozenset(modes)


def _indices(file: File, stored: Stored) -> tf.Tensor:
    decoded = lambda: _decode.decode(file.contents, indices=True).pixels
    return tf.ensure_shape(tf.cond(stored.kind == PALETTE, decoded, lambda: stored.pixels)[..., :1], [None, None, 1])


@tfrewrite.translates("PIL.Image.fromarray")
def pillow_fromarray(obj: Any) -> Picture:
    if not on_host():
        raise Decline("Pillow's images exist only on the host, in a tf.data pipeline")
    array = asarray(obj)
    if array.dtype != tf.uint8:
        raise Decline(f"only images of uint8 are translated, not of {array.dtype.name}")
    pixels = array[..., None] if len(dims(array)) == 2 else tf.ensure_shape(array, [None] * 3)
    count = pixels.shape[2]
    origin = Origin(examples=frozenset(MODES[1:]))
    return Picture(Stored(pixels, tf.constant(PLAIN)), origin, None if count is None else MODES[count - 1])


def picture(image: Any) -> Picture:
    if not isinstance(image, Picture):
        raise Decline("it takes only an image that the callback has opened, or made from an array")
    return image


@tfrewrite.translates("PIL.ImageOps.mirror")
def pillow_mirror(image: Any) -> Picture:
    return picture(image).transpose(_FLIP_LEFT_RIGHT)


@tfrewrite.translates("PIL.ImageOps.flip")
def pillow_flip(image: Any) -> Picture:
    return picture(image).transpose(_FLIP_TOP_BOTTOM)


@tfrewrite.translates("PIL.ImageOps.grayscale")
def pillow_grayscale(image: Any) -> Picture:
    return picture(image).convert("L")


@tfrewrite.translates("PIL.ImageOps.exif_transpose")
def pillow_exif_transpose(image: Any) -> Picture:
    turn = picture(image)._origin.orientation()
    turned = image._mapped(lambda pixels: _image_files.upright(pixels, tf.convert_to_tensor(turn)))
    return replace(turned, _origin=replace(image._origin, orientation=lambda: 0))

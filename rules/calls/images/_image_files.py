"""What Pillow's and OpenCV's ways to read an image share."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite.extend import note
from tfrewrite.extend.arrays import assert_on_host
from tfrewrite_rules.calls._files import File, holds, integer, part
from tfrewrite_rules.pipelines import _decode
from tfrewrite_rules.pipelines._decode import Stored

_ORIENTATION = 0x0112


def decoded(file: File, excused: Any = False, **options: bool) -> Stored:
    """Stops the pipeline at a file that can't be decoded, unless that is `excused`."""
    note("an image that TensorFlow can't decode, such as a TIFF or a damaged file, stops the pipeline with its name")
    stored = _decode.decode(file.contents, **options)
    fine = (stored.kind != _decode.FAILED) | tf.logical_not(file.found) | excused
    return Stored(*assert_on_host(fine, (stored.pixels, stored.kind), file.name + f" {_decode.UNREADABLE}"))


def is_format(file: File, stored: Stored, signature: bytes) -> tf.Tensor:
    return _decode.starts_with(file.contents, signature) & (stored.kind != _decode.FAILED)


def is_cmyk(file: File, stored: Stored) -> tf.Tensor:
    jpeg = is_format(file, stored, _decode.JPEG)
    return tf.cond(jpeg, lambda: _decode.is_cmyk_jpeg(file.contents), lambda: jpeg)


def has_transparency_chunk(file: File, stored: Stored) -> tf.Tensor:
    png = is_format(file, stored, _decode.PNG)
    return tf.cond(png, lambda: holds(tf.strings.split(file.contents, "IDAT", 1)[0], b"tRNS"), lambda: png)


def orientation(file: File, stored: Stored) -> tf.Tensor:
    """What the file's Exif data says, from 1 to 8; else 0."""
    contents = file.contents

    def in_jpeg() -> tf.Tensor:
        is_exif = lambda at: (part(contents, at, 2) == b"\xff\xe1") & (part(contents, at + 4, 6) == b"Exif\0\0")
        at = _decode.jpeg_segment(contents, is_exif)
        return tf.where(is_exif(at), part(contents, at + 10, integer(contents, at + 2, 2, False)), "")

    def after(tag: bytes, skipped: int) -> tf.Tensor:
        pieces = tf.strings.split(contents, tag)
        starts = tf.strings.substr(pieces + bytes(skipped), skipped, 4)
        is_tiff = (starts == b"II*\0") | (starts == b"MM\0*")
        return part(tf.concat([tf.boolean_mask(pieces, is_tiff), [""]], 0)[0], skipped)

    in_others = lambda: tf.cond(
        is_format(file, stored, _decode.WEBP), lambda: after(b"EXIF", 4), lambda: after(b"eXIf", 0)
    )
    # The walk through a JPEG's segments takes hundreds of ops, and most files have no Exif data.
    if_any = lambda: tf.cond(holds(contents, b"Exif\0\0"), in_jpeg, lambda: tf.constant(""))
    tiff = tf.cond(is_format(file, stored, _decode.JPEG), if_any, in_others)
    return tf.cond(tiff == "", lambda: tf.constant(0), lambda: _orientation_in(tiff))


def _orientation_in(tiff: tf.Tensor) -> tf.Tensor:
    little = part(tiff, 0, 2) == "II"
    start = integer(tiff, 4, 4, little)
    entries = part(tiff, start + 2, 12 * integer(tiff, start, 2, little))
    fields = tf.reshape(tf.io.decode_raw(part(entries, 0, tf.strings.length(entries) // 12 * 12), tf.uint8), [-1, 6, 2])
    words = tf.reduce_sum(tf.cast(fields, tf.int32) * tf.where(little, [1, 256], [256, 1]), 2)
    return tf.reduce_sum(tf.boolean_mask(words[:, 4], words[:, 0] == _ORIENTATION)[:1])


def upright(pixels: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
    """Turns and mirrors [height, width, channels] as an Exif orientation asks."""

    def changed() -> tf.Tensor:
        swapped = tf.cond(turn > 4, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
        reversed_axes = tf.constant([[0, 0], [0, 1], [1, 1], [1, 0]])[(turn - 1) % 4]
        return tf.reverse(swapped, tf.where(reversed_axes)[:, 0])

    return tf.ensure_shape(tf.cond((turn > 1) & (turn <= 8), changed, lambda: pixels), [None, None, pixels.shape[2]])

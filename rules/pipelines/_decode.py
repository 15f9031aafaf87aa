"""Reads an image file into the pixels that Pillow gets from it. The content decides the format, not the name."""

from __future__ import annotations

import functools
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfrewrite import Decline

#: What a file stores. DEEP_GREY has 16 bits, BILEVEL has one, and OTHER is CMYK or a GIF's palette.
PLAIN, DEEP_GREY, PALETTE, BILEVEL, OTHER = range(5)
FAILED = -1
JPEG, PNG, BMP, GIF, WEBP = _SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"BM", b"GIF8", b"RIFF")
_USUAL_EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp")
UNREADABLE = "is damaged, or in a format that TensorFlow can't decode; save it again as JPEG or PNG"
_FILES_NAMED = 3
_BGR_MASKS = bytes.fromhex("0000ff00 00ff0000 ff000000")

Decoded = tuple[tf.Tensor, tf.Tensor]


@dataclass(frozen=True)
class Stored:
    #: uint8 [height, width, 1 to 4]: grey, grey and alpha, RGB or RGBA. For DEEP_GREY, the low and the high byte.
    pixels: tf.Tensor
    kind: tf.Tensor

    def deep_grey(self) -> tf.Tensor:
        return tf.ensure_shape(
            tf.bitcast(tf.ensure_shape(self.pixels, [None, None, 2]), tf.uint16)[..., None], [None, None, 1]
        )

    def converted(self, channels: int) -> tf.Tensor:
        """As by `Image.convert` to L, RGB or RGBA, which clips 16-bit grey at 255."""
        clipped = lambda: tf.saturate_cast(self.deep_grey(), tf.uint8)
        return convert(tf.cond(self.kind == DEEP_GREY, clipped, lambda: self.pixels), channels)


def require_known_formats(paths: Sequence[str]) -> None:
    """Finds TIFF and the like before training does. Only files with unusual names are opened."""
    unknown = []
    for path in paths:
        if not path.lower().endswith(_USUAL_EXTENSIONS) and os.path.isfile(path):
            with open(path, "rb") as file:
                unknown += [] if file.read(4).startswith(_SIGNATURES) else [path]
        if len(unknown) > _FILES_NAMED:
            break
    if unknown:
        named = ", ".join(unknown[:_FILES_NAMED]) + (" and more" if unknown[_FILES_NAMED:] else "")
        raise Decline(f"TensorFlow can't decode the format of {named}; convert to PNG")


def read(path: tf.Tensor, *, alpha: bool = False, indices: bool = False) -> Stored:
    stored = decode(tf.io.read_file(path), alpha=alpha, indices=indices)
    return Stored(require(stored.kind != FAILED, stored.pixels, path + f" {UNREADABLE}"), stored.kind)


def decode(contents: tf.Tensor, *, alpha: bool = False, indices: bool = False, grey: bool = False) -> Stored:
    """One black pixel of the kind FAILED, if it can't be decoded.

    With `alpha`, a PNG's transparent colour gives an alpha channel. With `indices`, a palette is not applied. With
    `grey`, a JPEG gives the brightness that it stores.
    """
    return Stored(*_decoder(alpha, indices, grey)(contents))


@functools.cache
def _decoder(alpha: bool, indices: bool, grey: bool) -> Callable[[tf.Tensor], Decoded]:
    """It is large, so it is traced once."""

    def by_format(contents: tf.Tensor) -> Decoded:
        head = tf.io.decode_raw(tf.strings.substr(contents, 0, 26), tf.uint8, fixed_length=26)
        usual_png = (head[24] == 8) & ((head[25] == 6) | ((head[25] != 3) & (not alpha)))
        formats = [
            (starts_with(contents, JPEG), _grey_jpeg if grey else _jpeg),
            (starts_with(contents, PNG) & usual_png, lambda c: (tf.io.decode_png(c), tf.constant(PLAIN))),
            (starts_with(contents, PNG), lambda c: _png(c, alpha, indices)),
            (starts_with(contents, BMP), lambda c: _bmp(c, indices)),
            (starts_with(contents, GIF), _gif),
            (starts_with(contents, WEBP), _webp),
        ]
        branch = tf.argmax(tf.cast([matches for matches, _ in formats], tf.int32), output_type=tf.int32)
        branches = [functools.partial(_attempted, decoder, contents) for _, decoder in formats]
        return tuple(tf.switch_case(branch, branches))

    with tf.init_scope():
        return tf.function(by_format, autograph=False).get_concrete_function(tf.TensorSpec([], tf.string))


def _attempted(decoder: Callable[[tf.Tensor], Decoded], contents: tf.Tensor) -> Decoded:
    """TensorFlow's decoders don't know the file's name, and in a graph only a dataset can catch their errors.

    The decoder is set up anew for each file, so those of the usual formats must stay a few ops long.
    """
    decoded = tf.data.Dataset.from_tensors(contents).map(tf.autograph.experimental.do_not_convert(decoder))
    failed = tf.data.Dataset.from_tensors((tf.zeros([1, 1, 3], tf.uint8), FAILED))
    pixels, kind = decoded.ignore_errors().concatenate(failed).take(1).get_single_element()
    return tf.ensure_shape(pixels, [None, None, None]), kind


def require(condition: tf.Tensor, value: tf.Tensor, message: tf.Tensor | str = "unsupported") -> tf.Tensor:
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(value)


def convert(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    """Between Pillow's modes L, LA, RGB and RGBA, each known by its number of channels."""
    count = tf.shape(pixels)[2]

    def luma() -> tf.Tensor:
        red, green, blue = tf.unstack(tf.cast(pixels[..., :3], tf.int32), 3, axis=2)
        return tf.cast((red * 19595 + green * 38470 + blue * 7471 + 32768) // 65536, tf.uint8)[..., None]

    def changed() -> tf.Tensor:
        grey = pixels[..., :1]
        if channels <= 2:
            colour = tf.cond(count < 3, lambda: grey, luma)
        else:
            colour = tf.cond(count < 3, lambda: tf.concat([grey] * 3, 2), lambda: pixels[..., :3])
        if channels % 2:
            return colour
        opacity = tf.cond(count % 2 == 0, lambda: pixels[..., -1:], lambda: tf.zeros_like(grey) + 255)
        return tf.concat([colour, opacity], 2)

    return tf.ensure_shape(tf.cond(count == channels, lambda: pixels, changed), [None, None, channels])


def starts_with(contents: tf.Tensor, prefix: bytes) -> tf.Tensor:
    return tf.strings.substr(contents, 0, len(prefix)) == prefix


def number(
    contents: tf.Tensor, start: tf.Tensor | int, dtype: tf.DType = tf.uint8, *, little: bool = True
) -> tf.Tensor:
    """The integer stored at a position, as int32."""
    return tf.cast(tf.io.decode_raw(tf.strings.substr(contents, start, dtype.size), dtype, little)[0], tf.int32)


def jpeg_segment(contents: tf.Tensor, wanted: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Where the first segment starts whose position is `wanted`; else where the image data starts."""

    def goes_on(at: tf.Tensor) -> tf.Tensor:
        return (number(contents, at + 1) != 0xDA) & ~wanted(at)

    def skip(at: tf.Tensor) -> list[tf.Tensor]:
        marker = number(contents, at + 1)
        stray = (number(contents, at) != 0xFF) | (marker == 0xFF) | (marker == 0)
        return [at + tf.where(stray, 1, 2 + number(contents, at + 2, tf.uint16, little=False))]

    return tf.while_loop(goes_on, skip, [tf.constant(2)])[0]


def is_cmyk_jpeg(contents: tf.Tensor) -> tf.Tensor:
    return tf.image.extract_jpeg_shape(contents)[2] == 4


def _jpeg(contents: tf.Tensor) -> Decoded:
    # The default method is faster, and differs from Pillow and OpenCV by up to three levels.
    return tf.io.decode_jpeg(contents, dct_method="INTEGER_ACCURATE"), tf.constant(PLAIN)


def _grey_jpeg(contents: tf.Tensor) -> Decoded:
    stored = lambda: tf.io.decode_jpeg(contents, 1, dct_method="INTEGER_ACCURATE")
    return tf.cond(is_cmyk_jpeg(contents), lambda: _jpeg(contents)[0], stored), tf.constant(PLAIN)


def _png(contents: tf.Tensor, alpha: bool, indices: bool) -> Decoded:
    depth, colour_type = number(contents, 24), number(contents, 25)
    grey, palette = colour_type == 0, colour_type == 3
    kind = tf.where(palette, PALETTE, tf.where(grey & (depth == 1), BILEVEL, PLAIN))

    def deep() -> Decoded:
        return tf.bitcast(tf.io.decode_png(contents, 1, tf.uint16)[..., 0], tf.uint8), tf.constant(DEEP_GREY)

    def shallow() -> Decoded:
        if indices:
            return tf.cond(palette, lambda: _palette_indices(contents, depth), lambda: tf.io.decode_png(contents)), kind
        return tf.io.decode_png(contents), kind

    pixels, stored_kind = tf.cond(grey & (depth == 16), deep, shallow)
    if alpha:
        chunks = tf.strings.split(tf.strings.split(contents, "IDAT", 1)[0], "tRNS", 1)
        keyed = (tf.size(chunks) > 1) & (grey | (colour_type == 2))
        return tf.cond(keyed, lambda: _with_colour_key(pixels, chunks[-1], depth), lambda: pixels), stored_kind
    return pixels, stored_kind


def _with_colour_key(pixels: tf.Tensor, chunk: tf.Tensor, depth: tf.Tensor) -> tf.Tensor:
    key = tf.io.decode_raw(tf.strings.substr(chunk, 0, 2 * tf.shape(pixels)[2]), tf.uint8)[1::2]
    opaque = tf.reduce_any(pixels != key, axis=2, keepdims=True)
    return require(depth == 8, tf.concat([pixels, tf.cast(opaque, tf.uint8) * 255], 2))


def _palette_indices(contents: tf.Tensor, depth: tf.Tensor) -> tf.Tensor:
    """Relabels the file as grey, whose levels are stored just as indices are."""
    # A checksum is linear, so changing the colour type from 3 to 0 always flips the same bits of it.
    change = bytes(13) + b"\x03" + bytes(3)
    change += (zlib.crc32(change) ^ zlib.crc32(bytes(17))).to_bytes(4, "big")
    header = tf.bitwise.bitwise_xor(tf.io.decode_raw(tf.strings.substr(contents, 12, 21), tf.uint8), list(change))
    text = tf.strings.reduce_join(tf.gather([bytes([byte]) for byte in range(256)], tf.cast(header, tf.int32)))
    levels = tf.io.decode_png(tf.strings.substr(contents, 0, 12) + text + tf.strings.substr(contents, 33, -1), 1)
    return levels // tf.cast(255 // (2**depth - 1), tf.uint8)


def _bmp(contents: tf.Tensor, indices: bool) -> Decoded:
    """`tf.io.decode_bmp` ignores palettes, and takes padding for alpha."""
    start, header, width, height, compression = (number(contents, at, tf.int32) for at in (10, 14, 18, 22, 30))
    bits = number(contents, 28, tf.uint16)
    stride = (width * bits + 31) // 32 * 4
    data = tf.io.decode_raw(contents, tf.uint8)
    usual_masks = tf.strings.substr(contents, 54, 12) == _BGR_MASKS
    known = (header >= 40) & (bits != 16) & ((compression == 0) | ((compression == 3) & usual_masks))
    stored = tf.reshape(require(known, data)[start : start + stride * tf.abs(height)], [tf.abs(height), stride])
    rows = tf.cond(height > 0, lambda: stored[::-1], lambda: stored)

    def direct() -> Decoded:
        pixels = tf.reshape(rows[:, : width * bits // 8], [-1, width, bits // 8])
        has_alpha = (compression == 3) & (header >= 56) & (tf.strings.substr(contents, 54, 16) != _BGR_MASKS + bytes(4))
        return tf.gather(pixels, tf.constant([2, 1, 0, 3])[: tf.where(has_alpha, 4, 3)], axis=2), tf.constant(PLAIN)

    def paletted() -> Decoded:
        fields = tf.cast(rows, tf.int32)[..., None] // 2 ** tf.range(8 - bits, -1, -bits) % 2**bits
        chosen = tf.reshape(fields, [tf.abs(height), -1])[:, :width]
        table = data[14 + header : start]
        colours = tf.reshape(table[: tf.size(table) // 4 * 4], [-1, 4])[:, 2::-1]
        count = tf.shape(colours)[0]
        grey = tf.reduce_all(tf.cast(colours, tf.int32) == tf.range(count)[:, None] * tf.where(count == 2, 255, 1))
        kind = tf.where(grey, tf.where(count <= 2, BILEVEL, PLAIN), PALETTE)
        if indices:
            return tf.cast(chosen, tf.uint8)[..., None], kind
        return tf.gather(colours[:, : tf.where(grey, 1, 3)], chosen), kind

    return tuple(tf.cond(bits <= 8, paletted, direct))


def _gif(contents: tf.Tensor) -> Decoded:
    """The first frame. TensorFlow paints a transparent pixel black where Pillow keeps its colour, so none may be."""
    flags = number(contents, 10)
    blocks = tf.strings.substr(contents, 13 + flags // 128 * 3 * 2 ** (flags % 8 + 1), -1)
    control = tf.strings.split(blocks, b"\x21\xf9\x04", 1)
    transparent = (tf.size(control) > 1) & (number(control[-1], 0) % 2 == 1)
    pixels = tf.io.decode_gif(contents)[0]
    whole = tf.shape(pixels)[:2] == [number(contents, 8, tf.uint16), number(contents, 6, tf.uint16)]
    return require(tf.reduce_all(whole) & ~transparent, pixels), tf.constant(OTHER)


def _webp(contents: tf.Tensor) -> Decoded:
    return tf.ensure_shape(tf.io.decode_image(contents, expand_animations=False), [None] * 3), tf.constant(PLAIN)

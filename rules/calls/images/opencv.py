"""OpenCV: reading an image in an input pipeline, resizing it, and converting its colours."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import asarray, assert_on_host, example_values, inexact, is_certain, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls._files import File, holds, integer, read_if_there, require_host, text
from tfrewrite_rules.calls.images import _colours, _image_files, _opencv_resize
from tfrewrite_rules.calls.images._colours import LUMA_14_BITS, LUMA_15_BITS
from tfrewrite_rules.calls.images._opencv_arrays import layered
from tfrewrite_rules.calls.numpy._common import Function, known, only, size, sizes
from tfrewrite_rules.pipelines import _decode
from tfrewrite_rules.pipelines._decode import DEEP_GREY, Stored
from tfrewrite_rules.pipelines._resample import quotient

_UNCHANGED, _GRAYSCALE, _COLOR, _IGNORE_ORIENTATION, _COLOR_RGB = -1, 0, 1, 128, 256
# The channels that each code of `cvtColor` picks. The fourth is opaque where the input has none.
_REORDERINGS = {0: [0, 1, 2, 3], 1: [0, 1, 2], 2: [2, 1, 0, 3], 3: [2, 1, 0], 4: [2, 1, 0], 5: [2, 1, 0, 3]}
_FROM_GREY = {8: [0, 0, 0], 9: [0, 0, 0, 3]}
_TO_GREY = {6: [2, 1, 0], 7: [0, 1, 2], 10: [2, 1, 0], 11: [0, 1, 2]}
# By the code for BGR. The next code is that for RGB.
_INTO_SPACE: dict[int, Function] = {
    36: functools.partial(_colours.to_chroma, "YCrCb"),
    40: _colours.to_hsv,
    44: _colours.to_lab,
    82: functools.partial(_colours.to_chroma, "YUV"),
}
_FROM_SPACE: dict[int, Function] = {
    38: functools.partial(_colours.from_chroma, "YCrCb"),
    54: _colours.from_hsv,
    56: _colours.from_lab,
    84: functools.partial(_colours.from_chroma, "YUV"),
}
_LUMA_OF_LIBPNG = (9797, 19234, 3737)
_HALF = 1 << 14


@tfrewrite.translates("cv2.imread")
def cv2_imread(filename: Any, flags: Any = _COLOR) -> tf.Tensor:
    """A JPEG, PNG, BMP, GIF or WebP file, in colour, in grey or unchanged, and turned as its Exif data says."""
    path = text(filename)
    note("where cv2.imread gives None, as for a missing file, the pipeline stops with the file's name")
    if is_certain():
        return _image(File(tf.io.read_file(path), path), known(flags, "flags"))
    contents, found = read_if_there(path)
    return _image(File(assert_on_host(found, contents, path + " can't be read"), path), known(flags, "flags"))


@tfrewrite.translates("cv2.imdecode")
def cv2_imdecode(buf: tf.Tensor, flags: Any) -> tf.Tensor:
    require_host()
    if buf.op.type != "DecodeRaw":
        raise Decline("its buffer must come straight from np.frombuffer or np.fromfile")
    return _image(File(buf.op.inputs[0], tf.constant("An element")), known(flags, "flags"))


def _image(file: File, flags: int) -> tf.Tensor:
    if flags == _UNCHANGED:
        return _unchanged(file)
    colours = flags & ~_IGNORE_ORIENTATION
    if colours not in (_GRAYSCALE, _COLOR, _COLOR_RGB):
        raise Decline("of its flags, only those for colour, grey, unchanged and orientation are translated")
    if any(example_values(_decode.starts_with(file.contents, _decode.JPEG) & _is_cmyk(file))):
        inexact(2, "a CMYK JPEG")
    stored = _image_files.decoded(file, grey=colours == _GRAYSCALE)
    pixels = tf.cond(stored.kind == DEEP_GREY, lambda: stored.pixels[..., 1:], lambda: stored.pixels)
    # From CMYK, OpenCV rounds up where TensorFlow rounds down.
    brighter = lambda given=pixels: tf.minimum(given, 254) + 1
    pixels = tf.cond(_image_files.is_cmyk(file, stored), brighter, lambda given=pixels: given)
    if not flags & _IGNORE_ORIENTATION:
        pixels = _image_files.upright(pixels, _image_files.orientation(file, stored))
    if colours != _GRAYSCALE:
        return _decode.convert(pixels, 3) if colours == _COLOR_RGB else tf.reverse(_decode.convert(pixels, 3), [2])
    grey = tf.cond(tf.shape(pixels)[2] < 3, lambda: pixels[..., 0], lambda: _read_as_grey(file, stored, pixels))
    return tf.ensure_shape(grey, [None, None])


def _read_as_grey(file: File, stored: Stored, pixels: tf.Tensor) -> tf.Tensor:
    """Each decoder has its own weights. libpng rounds down, and works in linear light if the file has a gamma."""
    bmp, png = (_image_files.is_format(file, stored, signature) for signature in (_decode.BMP, _decode.PNG))
    weights = tf.where(png, _LUMA_OF_LIBPNG, tf.where(bmp, tf.constant(LUMA_14_BITS) * 2, LUMA_15_BITS))
    header = tf.strings.split(file.contents, "IDAT", 1)[0]
    other_way = holds(header, b"gAMA") | holds(header, b"sRGB") | (integer(file.contents, 24, 1) == 16)
    plain = ~(png & other_way) | tf.reduce_all(pixels[..., :3] == pixels[..., :1])
    why = " is a colour PNG with a gamma or 16 bits; read it in colour, and use cv2.cvtColor"
    return _colours.luma(assert_on_host(plain, pixels, file.name + why), [0, 1, 2], weights, tf.where(png, 0, _HALF))


def _is_cmyk(file: File) -> tf.Tensor:
    """For the examples only: it fails on what is not a whole JPEG."""
    jpeg = _decode.starts_with(file.contents, _decode.JPEG)
    return tf.cond(jpeg, lambda: _decode.is_cmyk_jpeg(file.contents), lambda: jpeg)


def _unchanged(file: File) -> tf.Tensor:
    cv2 = sys.modules["cv2"]
    examples = [cv2.imdecode(np.frombuffer(x, np.uint8), _UNCHANGED) for x in example_values(file.contents) if x]
    forms = {(x.dtype.name, x.ndim) for x in examples if x is not None}
    if len(forms) != 1 or not forms <= {("uint8", 2), ("uint8", 3), ("uint16", 2)}:
        raise Decline("with IMREAD_UNCHANGED, the first files must all be 8-bit grey, 16-bit grey or 8-bit colour")
    ((dtype, rank),) = forms
    form = f"a JPEG or PNG file that gives {dtype} of rank {rank}, as the first files do"
    note(f"with IMREAD_UNCHANGED, what is not {form}, stops the pipeline with its name")
    stored = _image_files.decoded(file)
    png, count = _image_files.is_format(file, stored, _decode.PNG), tf.shape(stored.pixels)[2]
    fits = png | (_image_files.is_format(file, stored, _decode.JPEG) & ~_image_files.is_cmyk(file, stored))
    if dtype == "uint16":
        fits &= stored.kind == DEEP_GREY
        array = Stored(tf.gather(stored.pixels, [0, count - 1], axis=2), stored.kind).deep_grey()[..., 0]
    else:
        keyed = _image_files.has_transparency_chunk(file, stored) & (count != 4)
        fits &= ~(png & (integer(file.contents, 24, 1) == 16)) & ~keyed & ((count == 1) == (rank == 2))
        order = tf.cond(count < 3, lambda: tf.stack([0, 0, 0, count - 1]), lambda: tf.constant([2, 1, 0, 3])[:count])
        array = stored.pixels[..., 0] if rank == 2 else tf.gather(stored.pixels, order, axis=2)
    return tf.ensure_shape(assert_on_host(fits, array, file.name + f" is not {form}"), [None] * rank)


@tfrewrite.translates("cv2.resize")
def cv2_resize(
    src: Any, dsize: Any, dst: None = None, fx: Any = 0, fy: Any = 0, interpolation: Any = _opencv_resize.LINEAR
) -> tf.Tensor:
    """Nearest, linear, cubic, area and Lanczos. For 8-bit images, the last three are within one level."""
    only(dst, "dst", None)
    method = known(interpolation, "interpolation")
    only(method, "interpolation", *_opencv_resize.METHODS)
    pixels, restored = layered(src)
    if method != _opencv_resize.NEAREST:
        only(pixels.dtype.name, "src", "uint8", "uint16", "int16", "float32", "float64")
    wanted = [0, 0] if dsize is None else sizes(dsize)
    by_factor = all(isinstance(n, int) and n == 0 for n in wanted)
    axes = []
    for old, new, factor in zip(dims(pixels), wanted[::-1], (fy, fx)):
        length = asarray(old, np.float64)
        if by_factor and isinstance(old, int) and not tf.is_tensor(factor):
            new = round(old * factor)
        elif by_factor:
            new = size(tf.round(length * asarray(factor, np.float64)))
        raises(tf.minimum(old, new) < 1, sys.modules["cv2"].error, "the image or the size is empty")
        new = max(new, 1) if isinstance(new, int) else tf.maximum(new, 1)
        ratio = asarray(factor, np.float64) if by_factor else quotient(asarray(new, np.float64), length)
        axes.append(_opencv_resize.Axis(old, new, tf.where(tf.equal(old, new) & (not by_factor), np.float64(1), ratio)))
    resized = _opencv_resize.resize(pixels, axes[0], axes[1], method)
    static = [axis.new if isinstance(axis.new, int) else None for axis in axes]
    return restored(tf.ensure_shape(resized, [*static, pixels.shape[2]]))


@tfrewrite.translates("cv2.cvtColor")
def cv2_cvt_color(src: Any, code: Any) -> tf.Tensor:
    """Between grey, BGR, RGB, BGRA and RGBA; to and from HSV; and for bytes, to and from Lab, YCrCb and YUV."""
    code, pixels = known(code, "code"), asarray(src)
    pixels = pixels[..., None] if len(dims(pixels)) == 2 else pixels
    only(pixels.dtype.name, "src", "uint8", "uint16", "float32")
    if code // 2 * 2 in {*_INTO_SPACE, *_FROM_SPACE}:
        return _other_space(pixels, code // 2 * 2, bgr=code % 2 == 0)
    if code not in {*_REORDERINGS, *_FROM_GREY, *_TO_GREY}:
        raise Decline("only the conversions between grey, BGR, RGB, BGRA, RGBA, HSV, Lab, YCrCb and YUV are translated")
    height, width, count = dims(pixels)
    raises(count > 4, sys.modules["cv2"].error, "too many channels")
    # OpenCV takes a grey image for a colour one, but not the other way round.
    raises(count != 1 if code in _FROM_GREY else count == 2, sys.modules["cv2"].error, "wrong number of channels")
    if code in _TO_GREY:
        return _colours.luma(tf.gather(pixels, tf.minimum([0, 1, 2], count - 1), axis=2), _TO_GREY[code])
    order = {**_REORDERINGS, **_FROM_GREY}[code]
    if order == [2, 1, 0] and pixels.shape[2] == 3:
        return _swapped(pixels)
    opaque = tf.fill([height, width, 1], tf.constant(1 if pixels.dtype.is_floating else pixels.dtype.max, pixels.dtype))
    picks = tf.stack([tf.minimum(i, count if i == 3 else count - 1) for i in order])
    return tf.gather(tf.concat([pixels, opaque], 2), picks, axis=2)


def _swapped(pixels: tf.Tensor) -> tf.Tensor:
    """Between RGB and BGR. Most callbacks undo what `imread` has just done, and each pass costs as much as decoding."""
    op = pixels.op if tf.is_symbolic_tensor(pixels) else None
    while op is not None and op.type == "Identity" and not op.control_inputs:
        op = op.inputs[0].op
    if op is not None and op.type == "ReverseV2" and np.array_equal(tf.get_static_value(op.inputs[1]), [2]):
        return tf.ensure_shape(op.inputs[0], pixels.shape)
    return tf.reverse(pixels, [2])


def _other_space(pixels: tf.Tensor, code: int, bgr: bool) -> tf.Tensor:
    only(pixels.dtype.name, "src", "uint8", "float32")
    count = dims(pixels)[2]
    raises(count < 3, sys.modules["cv2"].error, "too few channels")
    raises(count > (4 if code in _INTO_SPACE else 3), sys.modules["cv2"].error, "too many channels")
    pixels = pixels if pixels.shape[2] == 3 else tf.gather(pixels, tf.minimum([0, 1, 2], count - 1), axis=2)
    ordered = lambda colours: _swapped(colours) if bgr else colours
    if code in _INTO_SPACE:
        return _INTO_SPACE[code](ordered(pixels))
    if _FROM_SPACE[code] is _colours.from_hsv and pixels.dtype == tf.uint8:
        inexact(1, "cv2.cvtColor from HSV")
    return ordered(_FROM_SPACE[code](pixels))


@tfrewrite.translates("cv2.flip")
def cv2_flip(src: Any, flipCode: Any) -> tf.Tensor:  # noqa: N803
    code, (pixels, restored) = known(flipCode, "flipCode"), layered(src)
    return restored(tf.reverse(pixels, [0] if code == 0 else [1] if code > 0 else [0, 1]))


@tfrewrite.translates("cv2.rotate")
def cv2_rotate(src: Any, rotateCode: Any) -> tf.Tensor:  # noqa: N803
    code, (pixels, restored) = known(rotateCode, "rotateCode"), layered(src)
    return restored(tf.reverse(pixels if code == 1 else tf.transpose(pixels, [1, 0, 2]), [[1], [0, 1], [0]][code]))

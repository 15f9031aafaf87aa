"""What stands for a Pillow image in a translated callback."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import assert_on_host, inexact, raises
from tfrewrite_rules._shapes import dims
from tfrewrite_rules.calls.images import _pillow_rotate
from tfrewrite_rules.calls.numpy import _common as _numpy
from tfrewrite_rules.calls.numpy._common import known, only, sizes
from tfrewrite_rules.pipelines import _resample
from tfrewrite_rules.pipelines._decode import BILEVEL, DEEP_GREY, OTHER, PALETTE, PLAIN, Stored

#: By their number of channels.
MODES = ("L", "LA", "RGB", "RGBA")
_FILTERS = dict(enumerate(["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]))
_BICUBIC = 3
# For each member of `Image.Transpose`: whether the axes swap, and which are reversed after that.
_TRANSPOSES = [(0, [1]), (0, [0]), (1, [0]), (0, [0, 1]), (1, [1]), (1, []), (1, [0, 1])]
_CONVERT_FIRST = 'call .convert("RGB") or .convert("L") right after Image.open'


@dataclass(frozen=True)
class Origin:
    """What only the file can say of an image."""

    name: Any = "An image"
    #: False where opening it has raised.
    found: Any = True
    #: Pillow's modes of the example files.
    examples: frozenset[str] = frozenset()
    #: Gives the mode of a CMYK or GIF file.
    other_mode: Callable[[], Any] = lambda: ""
    #: Whether one colour is transparent, and the Exif orientation.
    keyed: Callable[[], Any] = lambda: False
    orientation: Callable[[], Any] = lambda: 0


@dataclass(frozen=True, eq=False)
class Picture:
    """Its public attributes are Pillow's."""

    _stored: Stored
    _origin: Origin = Origin()
    #: One of MODES. None while the mode is the file's own, and so differs from file to file.
    _mode: str | None = None
    #: For a palette image, its indices. They are kept only where an example has a palette.
    _indices: tf.Tensor | None = None
    #: The tests `image.mode == ...` that have been made.
    _tests: list[tuple[tf.Tensor, str]] = field(default_factory=list)

    def __enter__(self) -> Picture:
        return self

    def close(self) -> None:
        """It was read whole."""

    def copy(self) -> Picture:
        return self

    @property
    def size(self) -> tuple[Any, Any]:
        height, width, _ = (n if isinstance(n, int) else tf.cast(n, tf.int64) for n in dims(self._stored.pixels))
        return width, height

    @property
    def width(self) -> Any:
        return self.size[0]

    @property
    def height(self) -> Any:
        return self.size[1]

    @property
    def mode(self) -> Any:
        return self._mode or Mode(self)

    def convert(self, mode: Any) -> Picture:
        only(mode, "mode", *MODES)
        pixels = self._stored.converted(MODES.index(mode) + 1)
        if mode.endswith("A"):
            plain = tf.logical_not(self._origin.keyed()) | (self._stored.kind == PALETTE)
            pixels = self._assert(plain, pixels, "has a transparent colour; save it with an alpha channel")
        return Picture(Stored(pixels, tf.constant(PLAIN)), self._origin, mode)

    def resize(self, size: Any, resample: Any = None, box: Any = None) -> Picture:
        method = filter_named(_BICUBIC if resample is None else known(resample, "resample"))
        width, height = sizes(size)
        raises(tf.minimum(width, height) < 1, ValueError, "height and width must be > 0")
        width, height = (max(n, 1) if isinstance(n, int) else tf.maximum(n, 1) for n in (width, height))
        # Pillow keeps the box in float32.
        edges = None if box is None else [tf.cast(box[i], tf.float32) for i in range(4)]
        resized = lambda pixels, how=method: _resample.resize(pixels, height, width, how, edges)
        if self._mode:
            return self._mapped(resized)
        picked = self._mapped(lambda pixels: resized(pixels, "nearest"), pixels=method == "nearest")
        pixels, kind = picked._stored.pixels, self._stored.kind
        if method != "nearest":  # Pillow filters neither a palette nor a bilevel image.
            unfiltered, given = (kind == PALETTE) | (kind == BILEVEL), pixels
            pixels = tf.cond(unfiltered, lambda: resized(given, "nearest"), lambda: resized(given))
            pixels = self._assert(kind != OTHER, pixels, f"is a CMYK or GIF file; {_CONVERT_FIRST}")
        if "I;16" in self._origin.examples:
            deep, shallow = lambda: tf.bitcast(resized(self._stored.deep_grey())[..., 0], tf.uint8), pixels
            pixels = tf.cond(kind == DEEP_GREY, deep, lambda: shallow)
        else:
            pixels = self._assert(kind != DEEP_GREY, pixels, f"has 16 bits, unlike the first files; {_CONVERT_FIRST}")
        return replace(picked, _stored=Stored(pixels, kind))

    def crop(self, box: Any) -> Picture:
        left, top, right, bottom = (_rounded(box[i]) for i in range(4))
        raises(tf.minimum(right - left, bottom - top) < 0, ValueError, "the box is upside down")
        shape = [_numpy.size(tf.maximum(n, 0)) if tf.is_tensor(n) else max(n, 0) for n in (bottom - top, right - left)]

        def cropped(pixels: tf.Tensor) -> tf.Tensor:
            height, width, _ = dims(pixels)
            before = [tf.maximum(-top, 0), tf.maximum(-left, 0)]
            after = [tf.maximum(top + shape[0] - height, 0), tf.maximum(left + shape[1] - width, 0)]
            padded = tf.pad(pixels, [*zip(before, after), (0, 0)])
            if not self._mode:  # There, the border is the palette's first colour.
                inside = (tf.size(padded) == tf.size(pixels)) | (self._stored.kind < PALETTE)
                padded = self._assert(inside, padded, f"has a palette and is cropped beyond its edge; {_CONVERT_FIRST}")
            result = tf.slice(padded, [top + before[0], left + before[1], 0], [*shape, -1])
            return tf.ensure_shape(result, [*(n if isinstance(n, int) else None for n in shape), pixels.shape[2]])

        return self._mapped(cropped)

    def transpose(self, method: Any) -> Picture:
        swaps, axes = _TRANSPOSES[known(method, "method")]
        swapped = lambda pixels: tf.transpose(pixels, [1, 0, 2]) if swaps else pixels
        return self._mapped(lambda pixels: tf.reverse(swapped(pixels), tf.constant(axes, tf.int32)))

    def rotate(
        self,
        angle: Any,
        resample: Any = 0,
        expand: Any = False,
        center: Any = None,
        translate: Any = None,
        fillcolor: Any = None,
    ) -> Picture:
        method, expand, (width, height) = filter_named(known(resample, "resample")), known(expand, "expand"), self.size
        square = isinstance(width, int) and isinstance(height, int) and width == height
        turns = None if tf.is_tensor(angle) or center is not None or translate is not None else angle % 360 / 90
        if turns in ((0, 1, 2, 3) if expand or square else (0, 2)):
            return self.transpose(int(turns) + 1) if turns else self
        only(method, "resample", "nearest", "bilinear", "bicubic")
        if method != "nearest":
            inexact(1, "Image.rotate with a filter")
        fill = self._colour(known(fillcolor, "fillcolor"))
        turned = lambda pixels: _pillow_rotate.rotate(pixels, angle, method, expand, center, translate, fill)
        return self._plain()._mapped(turned)

    def _colour(self, colour: Any) -> tf.Tensor:
        from PIL import Image  # The code that is being replaced uses Pillow.

        if colour is None:
            return tf.zeros(dims(self._stored.pixels)[2:], tf.uint8)
        if self._mode is None:
            raise Decline(f"what a colour means depends on the file's mode; {_CONVERT_FIRST}")
        pixel = Image.new(self._mode, (1, 1), tuple(colour) if isinstance(colour, list) else colour)
        return tf.constant(list(pixel.tobytes()), tf.uint8)

    def _plain(self) -> Picture:
        """For steps that are translated only for the modes in MODES."""
        if self._mode:
            return self
        why = f"is not an 8-bit grey or colour image; {_CONVERT_FIRST}"
        pixels = self._assert(self._stored.kind == PLAIN, self._stored.pixels, why)
        return Picture(replace(self._stored, pixels=pixels), self._origin)

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        pixels = self._stored.pixels
        if self._mode:
            return pixels[..., 0] if self._mode == "L" else pixels
        modes, kind, count = self._origin.examples, self._stored.kind, tf.shape(pixels)[2]
        if modes == {"1"}:
            fits, array = kind == BILEVEL, pixels[..., 0] > 0
        elif modes == {"I;16"}:
            fits, array = kind == DEEP_GREY, tf.bitcast(tf.gather(pixels, [0, count - 1], axis=2), tf.uint16)
        elif modes and modes <= {*MODES, "P"}:
            fits, array = self._eight_bits(flat=bool(modes & {"L", "P"}), layered=bool(modes - {"L", "P"}))
        else:
            found = f"the first files have the modes {', '.join(sorted(modes))}" if modes else "no file could be read"
            raise Decline(f"the array's dtype and rank depend on the file, and {found}; {_CONVERT_FIRST}")
        like = f"an array like those of the first files ({', '.join(sorted(modes))})"
        note(f"without `convert`, an image that doesn't give {like} stops the pipeline with its name")
        return self._assert(fits, array, f"doesn't give {like}; {_CONVERT_FIRST}")

    def selected(self, test: tf.Tensor, other: Picture) -> Picture | None:
        """One picture for both sides of an `if`, so that what follows is done once."""
        if self._origin is not other._origin:
            return None
        yes, no = self._knowing(test, True), other._knowing(test, False)
        if yes._mode != no._mode:
            return None
        pick = lambda a, b: tf.cond(test, lambda: a, lambda: b)
        stored = Stored(pick(yes._stored.pixels, no._stored.pixels), tf.where(test, yes._stored.kind, no._stored.kind))
        return Picture(
            stored, self._origin, yes._mode, None if yes._indices is None else pick(yes._indices, no._indices)
        )

    def _knowing(self, test: tf.Tensor, value: bool) -> Picture:
        """With a static mode, if the test's having this value says which."""
        while test.op.type == "LogicalNot":
            test, value = test.op.inputs[0], not value
        mode = next((mode for made, mode in self._tests if made is test and value and mode in MODES), None)
        if mode is None:
            return self
        return Picture(Stored(self._stored.converted(MODES.index(mode) + 1), tf.constant(PLAIN)), self._origin, mode)

    def _eight_bits(self, flat: bool, layered: bool) -> tuple[tf.Tensor, tf.Tensor]:
        pixels, kind, indices = self._stored.pixels, self._stored.kind, self._indices
        fits = kind == PLAIN
        if indices is not None:
            fits, pixels = (
                fits | (kind == PALETTE),
                tf.cond(kind == PALETTE, lambda: indices, lambda: self._stored.pixels),
            )
        single = tf.shape(pixels)[2] == 1
        if flat and layered:
            return fits, tf.cond(single, lambda: pixels[..., 0], lambda: pixels)
        return (fits & single, pixels[..., 0]) if flat else (fits & ~single, pixels)

    def _mapped(self, function: Callable[[tf.Tensor], tf.Tensor], pixels: bool = True) -> Picture:
        stored = replace(self._stored, pixels=function(self._stored.pixels)) if pixels else self._stored
        return Picture(stored, self._origin, self._mode, None if self._indices is None else function(self._indices))

    def _assert(self, condition: tf.Tensor, value: tf.Tensor, message: str) -> tf.Tensor:
        return assert_on_host(condition | tf.logical_not(self._origin.found), value, self._origin.name + f" {message}")


@dataclass(frozen=True, eq=False)
class Mode:
    """The mode of an image as its file has it. It tells the picture what it was compared with."""

    _picture: Picture

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        stored, other = self._picture._stored, self._picture._origin.other_mode()
        by_kind = {
            PLAIN: tf.gather(MODES, tf.shape(stored.pixels)[2] - 1),
            DEEP_GREY: "I;16",
            PALETTE: "P",
            BILEVEL: "1",
        }
        return tf.stack([by_kind.get(kind, other) for kind in range(OTHER + 1)])[stored.kind]

    def __eq__(self, mode: Any) -> Any:
        test = tf.equal(self.__tf_tensor__(), mode)
        if isinstance(mode, str):
            self._picture._tests.append((test, mode))
        return test

    def __ne__(self, mode: Any) -> Any:
        return tf.logical_not(self == mode)


def filter_named(resample: int) -> str:
    if resample not in _FILTERS:
        raise Decline(f"of its filters, only {', '.join(_FILTERS.values())} are translated")
    return _FILTERS[resample]


def _rounded(edge: Any) -> Any:
    return _numpy.size(tf.round(edge)) if tf.is_tensor(edge) else round(edge)

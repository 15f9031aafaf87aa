"""WAV files in an input pipeline, as SciPy, soundfile and librosa read them."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import asarray, assert_on_host, example_values
from tfrewrite_rules.calls._files import File, integer, opened, part
from tfrewrite_rules.calls.numpy._common import known, only

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
#: By format and bytes for each sample. Three bytes are the upper three of an int32.
_ENCODINGS = {
    (_PCM, 1): tf.uint8,
    (_PCM, 2): tf.int16,
    (_PCM, 3): tf.int32,
    (_PCM, 4): tf.int32,
    (_FLOAT, 4): tf.float32,
    (_FLOAT, 8): tf.float64,
}


@dataclass(frozen=True)
class _Wave:
    file: File
    rate: tf.Tensor
    channels: tf.Tensor
    #: Its position in `_ENCODINGS`.
    encoding: tf.Tensor
    data: tf.Tensor

    def samples(self, encoding: int) -> tf.Tensor:
        """[frames, channels], as stored."""
        (_, size), dtype = list(_ENCODINGS.items())[encoding]
        whole = part(self.data, 0, tf.strings.length(self.data) // (size * self.channels) * (size * self.channels))
        if size != 3:
            return tf.reshape(tf.io.decode_raw(whole, dtype), [-1, self.channels])
        widened = tf.pad(tf.reshape(tf.io.decode_raw(whole, tf.uint8), [-1, 3]), [[0, 0], [1, 0]])
        return tf.reshape(tf.bitcast(widened, dtype), [-1, self.channels])

    def floats(self, dtype: Any) -> tf.Tensor:
        """From -1 to 1."""
        only(np.dtype(dtype).name, "dtype", "float32", "float64")

        def scaled(encoding: int) -> tf.Tensor:
            stored = self.samples(encoding)
            if stored.dtype.is_floating:
                return asarray(stored, dtype)
            return asarray(stored, dtype) / 2 ** (8 * stored.dtype.size - 1) - int(stored.dtype.is_unsigned)

        return tf.switch_case(self.encoding, [functools.partial(scaled, i) for i in range(len(_ENCODINGS))])

    def like_the_first(self, value: tf.Tensor, what: str, result: tf.Tensor) -> tuple[Any, tf.Tensor]:
        """The value that the first files have, and the result, which stops the pipeline at a file with another."""
        found = {x.item() for x in map(np.asarray, example_values(value))}
        if len(found) != 1:
            raise Decline(f"its result's form depends on {what}, and the first files differ in it or are not WAV")
        note(f"a WAV file that differs from the first ones in {what} stops the pipeline with its name")
        (first,) = found
        return first, self.require(value == first, result, f"differs from the first files in {what}")

    def squeezed(self, samples: tf.Tensor) -> tf.Tensor:
        single, samples = self.like_the_first(self.channels == 1, "being mono", samples)
        return samples[:, 0] if single else samples

    def require(self, condition: tf.Tensor, value: Any, message: str) -> Any:
        return assert_on_host(condition | tf.logical_not(self.file.found), value, self.file.name + f" {message}")


def _chunk(contents: tf.Tensor, name: str) -> tf.Tensor:
    """Empty, if there is none."""
    end = tf.strings.length(contents)

    def length(at: tf.Tensor) -> tf.Tensor:
        """A file that was written as a stream states the largest."""
        stated = integer(contents, at + 4, 4)
        return tf.where(stated < 0, end, tf.minimum(stated, end))

    goes_on = lambda at: (at + 8 <= end) & (part(contents, at, 4) != name)
    (at,) = tf.while_loop(goes_on, lambda at: [at + 8 + (length(at) + 1) // 2 * 2], [tf.constant(12)])
    return part(contents, at + 8, length(at))


def _read(source: Any) -> _Wave:
    file = opened(source)
    header = _chunk(file.contents, "fmt ")
    stated, channels = integer(header, 0, 2), tf.maximum(integer(header, 2, 2), 1)
    kind = tf.where(stated == _EXTENSIBLE, integer(header, 24, 2), stated), integer(header, 12, 2) // channels
    matches = tf.reduce_all(tf.stack(kind) == list(_ENCODINGS), 1)
    readable = (part(file.contents, 0, 4) == "RIFF") & (part(file.contents, 8, 4) == "WAVE") & tf.reduce_any(matches)
    if not all(example_values(readable)):
        raise Decline("only WAV files of plain integers or floats are translated")
    note("a sound file that is not a WAV file of plain integers or floats stops the pipeline with its name")
    why = file.name + " is not a WAV file of plain integers or floats"
    data = assert_on_host(readable | tf.logical_not(file.found), _chunk(file.contents, "data"), why)
    rate = tf.cast(integer(header, 4, 4), tf.int64)
    return _Wave(file, rate, channels, tf.argmax(matches, output_type=tf.int32), data)


@tfrewrite.translates("scipy.io.wavfile.read")
def scipy_wavfile_read(filename: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The dtype and the rank are those of the first files."""
    wave = _read(filename)
    encoding, data = wave.like_the_first(wave.encoding, "its type of sample", wave.data)
    wave = _Wave(wave.file, wave.rate, wave.channels, wave.encoding, data)
    return wave.rate, wave.squeezed(wave.samples(encoding))


@tfrewrite.translates("soundfile.read")
def soundfile_read(file: Any, *, dtype: Any = "float64", always_2d: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
    """A WAV file, as floats."""
    wave = _read(file)
    return wave.floats(dtype) if known(always_2d, "always_2d") else wave.squeezed(wave.floats(dtype)), wave.rate


@tfrewrite.translates("librosa.core.audio.load")
def librosa_load(
    path: Any,
    *,
    sr: Any = 22050,
    mono: bool = True,
    offset: Any = 0.0,
    duration: Any = None,
    dtype: Any = np.float32,
    res_type: Any = None,
) -> tuple[tf.Tensor, Any]:
    """A WAV file at its own rate. Resampling is not translated."""
    wave, rate = _read(path), known(sr, "sr")
    frames = lambda seconds: tf.cast(asarray(seconds, np.float64) * asarray(wave.rate, np.float64), tf.int32)
    samples = wave.floats(dtype)[frames(offset) :]
    samples = samples if duration is None else samples[: frames(duration)]
    if rate is not None:
        if others := {int(found) for found in example_values(wave.rate)} - {rate}:
            raise Decline(f"it resamples from {min(others)} Hz to {rate} Hz, which is not translated; pass sr=None")
        note(f"a WAV file that is not at {rate} Hz stops the pipeline with its name")
        samples = wave.require(wave.rate == rate, samples, f"is not at {rate} Hz")
    samples = tf.reduce_mean(samples, 1) if known(mono, "mono") else tf.transpose(wave.squeezed(samples))
    return samples, wave.rate if rate is None else rate

"""Look-up tables with integer keys, as constants in the graph."""

import functools

import numpy as np
import tensorflow as tf

import tfrewrite
from tfrewrite.extend import Sample, note
from tfrewrite_rules.ops._loops import insertion_points

# Keys that span up to this many times their number are read from an array, with no search.
_MAX_SPREAD = 8


def _contents(handle: tf.Tensor, key_dtype: tf.DType, value_dtype: tf.DType) -> tuple[np.ndarray, np.ndarray]:
    """In the order of the keys."""
    if not key_dtype.is_integer:
        raise tfrewrite.Decline("its keys are strings; look them up in the tf.data pipeline, as tfrewrite.split does")
    if tf.is_symbolic_tensor(handle):
        raise tfrewrite.Decline("the table is made or passed in at run time; create it outside the function")
    with tf.init_scope():
        try:
            # Removing nothing changes nothing, and only a static table refuses it.
            tf.raw_ops.LookupTableRemoveV2(table_handle=handle, keys=tf.zeros([0], key_dtype))
        except tf.errors.UnimplementedError:
            keys, values = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key_dtype, Tvalues=value_dtype)
            order = np.argsort(keys.numpy())
            return keys.numpy()[order], values.numpy()[order]
    raise tfrewrite.Decline("the table can change; use a tf.lookup.StaticHashTable, or a variable and tf.gather")


@functools.cache
def _table() -> tf.lookup.StaticHashTable:
    with tf.init_scope():
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([900, -4, 7], [0.5, 1.5, 2.5]), -1)


@tfrewrite.rule(
    "LookupTableFindV2",
    samples=[Sample(lambda keys: _table().lookup(keys), np.array([7, 8, 900], "int32"), targets=("xla", "tflite"))],
)
def table_via_gather(handle: tf.Tensor, wanted: tf.Tensor, default: tf.Tensor) -> tf.Tensor:
    """Builds a static table into the graph: as an array if its keys are close, and else sorted, for a search."""
    keys, values = _contents(handle, wanted.dtype, default.dtype)
    note("the table's contents are built into the graph")
    count, flat = len(keys), tf.reshape(wanted, [-1])
    if not count:
        return tf.broadcast_to(default, tf.shape(wanted))
    span = int(keys[-1]) - int(keys[0]) + 1
    if span <= _MAX_SPREAD * count:
        slots = np.zeros(span, np.int32)
        slots[keys - keys[0]] = np.arange(count)
        places = tf.gather(slots, tf.cast(tf.maximum(tf.minimum(flat, keys[-1]), keys[0]) - keys[0], tf.int32))
    else:
        places = insertion_points(tf.constant(keys[None, :-1]), flat[None], after_equals=False)[0]
    places = tf.where(tf.equal(tf.gather(keys, places), flat), places, count)
    known = tf.get_static_value(default)
    table = (
        tf.concat([values, default[None]], 0) if known is None else np.append(values, np.asarray(known, values.dtype))
    )
    return tf.reshape(tf.gather(table, places), tf.shape(wanted))

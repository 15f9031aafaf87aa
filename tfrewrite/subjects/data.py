"""Datasets, and Python sources of batches."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite.errors import Error
from tfrewrite.session import Session


def accepts(subject: Any, session: Session) -> bool:
    return isinstance(subject, tf.data.Dataset)


def fix(subject: Any, inputs: Any, session: Session) -> tf.data.Dataset:
    raise Error("Datasets can't be fixed yet.")

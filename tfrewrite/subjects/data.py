"""Datasets, and Python sources of batches."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tfrewrite.errors import Error
from tfrewrite.ledger import Ledger
from tfrewrite.session import Session
from tfrewrite.subjects import data_sources
from tfrewrite.targets.host import Host


def accepts(subject: Any, session: Session) -> bool:
    return isinstance(subject, tf.data.Dataset) or data_sources.is_source(subject, session)


def fix(subject: Any, inputs: Any, session: Session) -> tf.data.Dataset:
    if inputs is not None:
        raise Error("A dataset or iterator is checked on its own elements, so it takes no `inputs`.")
    move_to_host(session)
    if isinstance(subject, tf.data.Dataset):
        raise Error("Datasets can't be fixed yet.")
    conversion = session.settle(lambda: data_sources.convert(subject, session))
    if conversion is None:
        return data_sources.with_python(subject)
    vars(conversion.dataset).update(conversion.attributes)
    return conversion.dataset


def move_to_host(session: Session) -> None:
    """Whatever the target, its input pipeline runs on a CPU beside it."""
    session.target = Host(session.target.name)
    session.ledger = Ledger(session.target)

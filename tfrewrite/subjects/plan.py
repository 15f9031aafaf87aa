"""How far a subject has had to retreat from compiling all of itself. Each failed attempt takes it one step on."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from tfrewrite.driver.session import Session
from tfrewrite.report.errors import MismatchError, UnsupportedError
from tfrewrite.report.findings import Finding
from tfrewrite.report.notes import Caution

_METRICS = "the metrics' arguments cross to the host once a step, and they are computed there"
_WHOLE = "no cut can be made around it, so all of the original runs on the host, uncompiled"


class Plan:
    def __init__(self, session: Session, *, alone: bool = True) -> None:
        """One that is not `alone` is for a piece of a larger subject, whose attempts it can't restart."""
        self._session, self._alone = session, alone
        #: Whether a Keras model's metrics are computed outside its step.
        self.host_metrics = False
        #: Whether the result is the original's own code, run as the original ran it.
        self.uncompiled = False
        self._earlier: list[Finding] = []

    @contextlib.contextmanager
    def retreating(
        self, metrics_failed: Callable[[], bool] = lambda: False, ran_eagerly: bool = False
    ) -> Iterator[None]:
        """Goes around an attempt. If that fails and a step back is left, discards it and swallows its refusal."""
        try:
            yield
        except (UnsupportedError, MismatchError):
            if not self._retreats(metrics_failed(), untraceable=True):
                raise
        else:
            if not self._session.discarded and not self._retreats(metrics_failed(), untraceable=ran_eagerly):
                self.restate()

    def restate(self) -> None:
        """Adds the findings that led to this plan to those of the present attempt."""
        self._session.restate(self._earlier, _WHOLE if self.uncompiled else _METRICS)
        if self.uncompiled and self._session.options.fallback:
            self._session.note(Caution("nothing of it is compiled; see what stays on the host"))

    def _retreats(self, metrics_failed: bool, *, untraceable: bool) -> bool:
        session = self._session
        if not self._alone or not session.left_undone():
            return False
        fallback, can_run_whole = session.options.fallback, session.target.why_not_on_host() is None
        if fallback and metrics_failed and not self.host_metrics:
            self.host_metrics = True
        elif session.error() and (fallback and can_run_whole or untraceable and not session.options.strict):
            self.uncompiled = True
        else:
            return False
        self._earlier += session.left_undone()
        session.discard_attempt()
        return True

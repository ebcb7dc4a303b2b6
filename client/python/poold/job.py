"""A job as its handler sees it."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Callable

from .codec import encode


class PermanentError(Exception):
    """Raise this to fail a job without using its retries."""


class Job:
    __slots__ = ("id", "attempt", "handler", "args", "cancelled", "_send")

    def __init__(self, message: dict[str, Any], send: Callable[[bytes], None]) -> None:
        self.id: int = message["id"]
        self.attempt: int = message["attempt"]
        self.handler: str = message["handler"]
        self.args: Any = message["args"]
        #: Set above worker_concurrency 1, where a job is asked to stop. At 1 the process gets TERM instead.
        self.cancelled = False
        self._send = send

    def progress(self, fraction: float, message: str = "") -> None:
        """`fraction` runs from 0 to 1."""
        line = encode({"id": self.id, "progress": fraction, "message": message}) + "\n"
        self._send(line.encode(errors="replace"))


running: ContextVar[Job] = ContextVar("poold_job")


def current_job() -> Job:
    """The job that the calling handler is running."""
    return running.get()

"""What a Client raises."""

from __future__ import annotations

from typing import Any


class PooldError(Exception):
    """`kind` is the protocol's name for the error."""

    kind = "error"


class NoDaemon(PooldError, ConnectionError):
    """Nothing was sent."""

    kind = "no_daemon"


class ConnectionLost(PooldError, ConnectionError):
    """The request may or may not have taken effect, so it was not repeated."""

    kind = "connection_lost"


class InvalidParams(PooldError):
    kind = "invalid_params"


class UnknownHandler(PooldError):
    kind = "unknown_handler"


class UnknownPool(PooldError):
    kind = "unknown_pool"


class UnknownJob(PooldError):
    kind = "unknown_job"


class QueueFull(PooldError):
    kind = "queue_full"


class TooLarge(PooldError):
    kind = "too_large"


class Forbidden(PooldError):
    kind = "forbidden"


class Stopping(PooldError):
    kind = "stopping"


class StoreFailed(PooldError):
    kind = "store_failed"


class Timeout(PooldError):
    kind = "timeout"


class JobFailed(PooldError):
    """The job ran, or was cancelled, and gave no result. `job` says why."""

    kind = "job_failed"

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"job {self.job['id']} {self.job['state']}: {self.job['error'] or 'no error'}"


def from_reply(error: dict[str, Any]) -> PooldError:
    kind = error["data"]["kind"]
    known = {each.kind: each for each in PooldError.__subclasses__()}
    raised = known.get(kind, PooldError)(error["message"])
    raised.kind = kind
    return raised

"""Both sides of poold: `Client` submits jobs, and `handler` with `serve` runs them."""

from typing import TYPE_CHECKING, Any

from .errors import (
    ConnectionLost,
    Forbidden,
    InvalidParams,
    JobFailed,
    NoDaemon,
    PooldError,
    QueueFull,
    Stopping,
    StoreFailed,
    Timeout,
    TooLarge,
    UnknownHandler,
    UnknownJob,
    UnknownPool,
)
from .job import Job, PermanentError, current_job
from .worker import handler, serve

if TYPE_CHECKING:
    from .client import Client

__all__ = [
    "Client",
    "ConnectionLost",
    "Forbidden",
    "InvalidParams",
    "Job",
    "JobFailed",
    "NoDaemon",
    "PermanentError",
    "PooldError",
    "QueueFull",
    "Stopping",
    "StoreFailed",
    "Timeout",
    "TooLarge",
    "UnknownHandler",
    "UnknownJob",
    "UnknownPool",
    "current_job",
    "handler",
    "serve",
]


def __getattr__(name: str) -> Any:
    # On demand, so that a worker starts without loading the socket module.
    if name == "Client":
        from .client import Client

        return Client
    raise AttributeError(f"module 'poold' has no attribute {name!r}")

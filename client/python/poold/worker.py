"""Serves handlers as a warm worker: jobs come on descriptor 3, and replies go to 4."""

from __future__ import annotations

import json
import os
import sys
import threading
from types import CoroutineType
from typing import Any, Callable, TypeVar, overload

from .job import Job, PermanentError, running
from .replies import failure_line, result_line

Handler = Callable[[Any], Any]
Registered = TypeVar("Registered", bound=Handler)

JOBS = 3
REPLIES = 4

_handlers: dict[str, Handler] = {}
_send_lock = threading.Lock()


@overload
def handler(target: Registered, /) -> Registered:
    ...


@overload
def handler(target: str, /) -> Callable[[Registered], Registered]:
    ...


def handler(target: Any, /) -> Any:
    """Registers a function, plain or async, under its own name or the one given. It is called with the args."""

    def register(function: Registered) -> Registered:
        name = target if isinstance(target, str) else function.__name__
        if name in _handlers:
            raise ValueError(f"there is already a handler {name!r}")
        _handlers[name] = function
        return function

    return register if isinstance(target, str) else register(target)


def serve() -> None:
    """Runs jobs until the daemon says to exit."""
    concurrency = int(os.environ.get("POOLD_WORKER_CONCURRENCY", "0"))
    if concurrency == 0:
        sys.exit('poold starts this program: put it in a pool of the config, as worker = ["python3", ...]')
    for descriptor in (JOBS, REPLIES):
        os.set_inheritable(descriptor, False)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(line_buffering=True)
    if hasattr(sys, "set_int_max_str_digits"):  # Or one job's long integer would end the worker.
        sys.set_int_max_str_digits(0)
    _flush_output()
    if concurrency == 1:
        _serve_one_at_a_time()
    else:
        from .concurrent import ConcurrentWorker

        ConcurrentWorker(concurrency).serve()


def find_handler(job: Job) -> Handler:
    try:
        return _handlers[job.handler]
    except KeyError:
        known = ", ".join(sorted(_handlers)) or "none"
        raise PermanentError(f"this worker has no handler {job.handler!r}; it has: {known}") from None


def send(lines: bytes) -> None:
    with _send_lock:
        while (written := os.write(REPLIES, lines)) < len(lines):
            lines = lines[written:]


def _flush_output() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _serve_one_at_a_time() -> None:
    loop = None
    parse = json.JSONDecoder().raw_decode
    send(b'{"ready":true}\n')
    with open(JOBS, "rb") as lines:
        for line in lines:
            job = Job(parse(line.decode())[0], send)
            running.set(job)
            try:
                result = find_handler(job)(job.args)
                if isinstance(result, CoroutineType):
                    import asyncio

                    loop = loop or asyncio.new_event_loop()
                    result = loop.run_until_complete(result)
                reply = result_line(job, result)
            except Exception as failure:
                reply = failure_line(job, failure)
            _flush_output()  # What it printed is this job's output, not the next one's.
            send(reply)

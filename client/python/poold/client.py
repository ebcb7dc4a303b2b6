"""Submits jobs and follows them."""

from __future__ import annotations

import errno
import json
import os
import socket
import threading
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Union

from . import errors
from .codec import encode

Json = dict[str, Any]
#: A number, or text such as "work:7" for a job in a shared pool.
JobId = Union[int, str]

_LINE_LIMIT = 16 << 20
_SYSTEM_SOCKET = "/run/poold/poold.sock"
_REPEATABLE = {"get", "list", "wait", "logs", "status", "stats", "handlers", "schedules", "batches", "cancel"}


def default_socket() -> str:
    """$POOLD_SOCKET, else the user's own daemon, else the system's if only that is there."""
    if named := os.environ.get("POOLD_SOCKET"):
        return named
    state_home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    own = os.path.join(os.environ.get("POOLD_STATE_DIR") or os.path.join(state_home, "poold"), "poold.sock")
    return _SYSTEM_SOCKET if not os.path.exists(own) and os.path.exists(_SYSTEM_SOCKET) else own


class _Connection:
    def __init__(self, path: str) -> None:
        self.pid = os.getpid()
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self.reader = self.socket.makefile("rb")
        try:
            if len(os.fsencode(path)) < 108:
                self.socket.connect(path)
            else:  # Longer than a socket address.
                folder = os.open(os.path.dirname(path), os.O_PATH)
                try:
                    self.socket.connect(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
                finally:
                    os.close(folder)
        except BaseException:
            self.close()
            raise

    def receive(self) -> Json:
        line = self.reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the daemon closed the connection")
        message: Json = json.loads(line)
        return message

    def close(self) -> None:
        self.reader.close()
        self.socket.close()


class Client:
    """Safe to share between threads and across a fork. It connects when it is first used.

    While the daemon is away or stopping, a call keeps trying for `reconnect_timeout` seconds. A submit that
    was sent and never answered is repeated only if it has a `key`; otherwise it raises ConnectionLost.
    """

    def __init__(self, socket_path: str | os.PathLike[str] | None = None, *, reconnect_timeout: float = 30) -> None:
        self._path = os.fspath(socket_path) if socket_path is not None else default_socket()
        self._reconnect_timeout = reconnect_timeout
        self._idle: list[_Connection] = []
        self._has_connected = threading.Event()

    def submit(self, handler: str, args: Any = None, **options: Any) -> JobId:
        """Returns the job's id once the job is stored. Durations are seconds or text, such as "1h30m"."""
        job_id: JobId = self.call("submit", handler=handler, args=args, **options)["id"]
        return job_id

    def submit_many(self, handler: str, args: Iterable[Any], **options: Any) -> list[JobId]:
        """One job for each item, all or none."""
        if isinstance(args, (str, bytes, dict)):
            raise TypeError("submit_many takes a list, with one job's args in each item")
        ids: list[JobId] = self.call("submit_many", handler=handler, args=list(args), **options)["ids"]
        return ids

    def run(self, handler: str, args: Any = None, **options: Any) -> Any:
        """Submits a job and returns its result, or raises JobFailed."""
        return self.result(self.submit(handler, args, **options))

    def result(self, job_id: JobId, *, timeout: float | str | None = None) -> Any:
        """Waits for a job and returns its result, or raises JobFailed."""
        self.wait(job_id, timeout=timeout)
        job = self.get(job_id)
        if job["state"] != "succeeded":
            raise errors.JobFailed(job)
        return job["result"]

    def get(self, job_id: JobId) -> Json:
        return self.call("get", id=job_id)

    def wait(self, ids: JobId | Iterable[JobId] | None = None, **selector: Any) -> Json:
        """For ids, a `batch`, a `pool`, or all of this user's jobs. Returns the count of each outcome."""
        return self.call("wait", ids=_as_list(ids), **selector)

    def cancel(self, ids: JobId | Iterable[JobId] | None = None, **selector: Any) -> int:
        return self._count("cancel", ids, selector)

    def retry(self, ids: JobId | Iterable[JobId] | None = None, **selector: Any) -> int:
        return self._count("retry", ids, selector)

    def prioritize(self, priority: int, ids: JobId | Iterable[JobId] | None = None, **selector: Any) -> int:
        return self._count("prioritize", ids, {"priority": priority, **selector})

    def status(self) -> Json:
        return self.call("status")

    def call(self, method: str, /, **params: Any) -> Json:
        """Any method of the protocol."""
        for name, value in params.items():
            if name != "args" and isinstance(value, (datetime, timedelta)):
                params[name] = value.total_seconds() if isinstance(value, timedelta) else value.astimezone().isoformat()
        line = encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        if len(line) > _LINE_LIMIT:
            raise errors.TooLarge("the request is over the limit of 16 MiB; send less at once")
        repeatable = method in _REPEATABLE or params.get("key") is not None
        # A submit that waits is told of a stop after its job was accepted, too.
        safe_after_stop = repeatable or not params.get("wait")

        deadline = None
        pause = 0.005
        while True:
            began = time.monotonic()
            try:
                return self._exchange(line)
            except (errors.NoDaemon, errors.ConnectionLost, errors.Stopping) as failure:
                if isinstance(failure, errors.ConnectionLost) and not repeatable:
                    raise
                if isinstance(failure, errors.Stopping) and not safe_after_stop:
                    raise
                now = time.monotonic()
                if deadline is None or now - began > 1:  # A long wait that is cut off starts afresh.
                    deadline = now + (
                        self._reconnect_timeout if self._has_connected.is_set() else min(self._reconnect_timeout, 2)
                    )
                if now >= deadline:
                    raise
            time.sleep(pause)
            pause = min(pause * 2, 0.25)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _count(self, method: str, ids: JobId | Iterable[JobId] | None, selector: Json) -> int:
        count: int = self.call(method, ids=_as_list(ids), **selector)["count"]
        return count

    def _exchange(self, line: bytes) -> Json:
        connection = self._take_connection()
        sent = False
        try:
            connection.socket.sendall(line, socket.MSG_NOSIGNAL)
            sent = True
            while "id" not in (reply := connection.receive()):
                pass
        except OSError as failure:
            connection.close()
            # A reset, unlike a plain end, means that the daemon closed with the request still unread.
            if sent and failure.errno != errno.ECONNRESET:
                raise errors.ConnectionLost(f"the daemon at {self._path} went away before it answered") from failure
            raise errors.NoDaemon(f"the daemon at {self._path} has gone away") from failure
        except BaseException:  # Such as Ctrl-C: the reply must not reach the next call.
            connection.close()
            raise
        self._idle.append(connection)
        if "error" in reply:
            raise errors.from_reply(reply["error"])
        result: Json = reply["result"]
        return result

    def _take_connection(self) -> _Connection:
        try:
            while (connection := self._idle.pop()).pid != os.getpid():
                connection.close()
            return connection
        except IndexError:
            pass
        try:
            connection = _Connection(self._path)
        except PermissionError as failure:
            raise errors.Forbidden(f"cannot open {self._path}; ask to be added to the socket's group") from failure
        except OSError as failure:
            raise errors.NoDaemon(f"no daemon listens on {self._path}; start one with 'poolctl start'") from failure
        self._has_connected.set()
        return connection


def _as_list(ids: JobId | Iterable[JobId] | None) -> list[JobId] | None:
    if ids is None:
        return None
    return [ids] if isinstance(ids, (int, str)) else list(ids)

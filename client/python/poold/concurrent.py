"""A worker that runs several jobs at once: async handlers on its event loop, plain ones on threads."""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import queue
import threading
from collections.abc import Awaitable
from typing import Any

from .job import Job, running
from .replies import failure_line, result_line
from .worker import JOBS, Handler, find_handler, send


class ConcurrentWorker:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._loop = asyncio.new_event_loop()
        self._partial = bytearray()
        self._jobs: dict[int, Job] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._is_async: dict[str, bool] = {}
        self._for_threads: queue.SimpleQueue[tuple[Job, Handler]] = queue.SimpleQueue()
        self._threads = 0
        self._replies: list[bytes] = []
        self._replies_lock = threading.Lock()

    def serve(self) -> None:
        asyncio.set_event_loop(self._loop)
        self._loop.add_reader(JOBS, self._read)
        send(b'{"ready":true}\n')
        self._loop.run_forever()

    def _read(self) -> None:
        piece = os.read(JOBS, 1 << 16)
        if not piece:
            self._loop.stop()
        self._partial += piece
        if b"\n" not in piece:
            return
        lines, _, self._partial = self._partial.rpartition(b"\n")
        for message in json.loads(b"[" + lines.replace(b"\n", b",") + b"]"):
            if "cancel" in message:
                self._cancel(message["id"])
            else:
                self._start(Job(message, send))

    def _cancel(self, job_id: int) -> None:
        if job := self._jobs.get(job_id):
            job.cancelled = True
        if task := self._tasks.get(job_id):
            self._loop.call_soon(task.cancel)  # After its first step, or it would end with no reply.

    def _start(self, job: Job) -> None:
        self._jobs[job.id] = job
        try:
            function = find_handler(job)
        except Exception as failure:
            self._finish(job, failure_line(job, failure))
            return
        if job.handler not in self._is_async:
            self._is_async[job.handler] = inspect.iscoroutinefunction(function)
        if self._is_async[job.handler]:
            self._start_task(job, function)
            return
        if self._threads < min(len(self._jobs) - len(self._tasks), self._concurrency):
            self._threads += 1
            threading.Thread(target=self._serve_on_thread, daemon=True).start()
        self._for_threads.put((job, function))

    def _start_task(self, job: Job, function: Handler) -> None:
        self._tasks[job.id] = self._loop.create_task(self._run_async(job, function))

    async def _run_async(self, job: Job, function: Handler) -> None:
        running.set(job)
        try:
            reply = result_line(job, await function(job.args))
        except BaseException as failure:  # Cancellation and sys.exit end this job, not its neighbours.
            reply = failure_line(job, failure)
        del self._tasks[job.id]
        self._finish(job, reply)

    def _serve_on_thread(self) -> None:
        while True:
            job, function = self._for_threads.get()
            running.set(job)
            try:
                result = function(job.args)
                if inspect.iscoroutine(result):  # A plain decorator around an async function.
                    self._loop.call_soon_threadsafe(self._start_task, job, _giving(result))
                    continue
                reply = result_line(job, result)
            except BaseException as failure:
                reply = failure_line(job, failure)
            self._finish(job, reply)

    def _finish(self, job: Job, reply: bytes) -> None:
        """From any thread. Replies that are ready together share one write."""
        del self._jobs[job.id]
        with self._replies_lock:
            self._replies.append(reply)
            is_first = len(self._replies) == 1
        if is_first:
            self._loop.call_soon_threadsafe(self._send_replies)

    def _send_replies(self) -> None:
        with self._replies_lock:
            replies, self._replies = self._replies, []
        send(b"".join(replies))


def _giving(awaitable: Awaitable[Any]) -> Handler:
    return lambda _args: awaitable

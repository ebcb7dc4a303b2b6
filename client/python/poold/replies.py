"""The lines with which a worker ends a job."""

from typing import Any

from .codec import encode
from .job import Job, PermanentError

_VALUE_LIMIT = 4 << 20


def result_line(job: Job, result: Any) -> bytes:
    try:
        line = f'{{"id":{job.id},"result":{encode(result)}}}\n'.encode()
    except (TypeError, ValueError, RecursionError) as failure:
        return _error_line(job, f"the result is not JSON: {failure}", retry=False)
    if len(line) > _VALUE_LIMIT + 64:
        return _error_line(job, "the result is over the limit of 4 MiB", retry=False)
    return line


def failure_line(job: Job, failure: BaseException) -> bytes:
    import traceback

    frames = failure.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(failure), failure, frames))
    return _error_line(job, text, retry=not isinstance(failure, PermanentError))


def _error_line(job: Job, text: str, *, retry: bool) -> bytes:
    if len(text) > 60_000:
        text = text[:30_000] + "\n[...]\n" + text[-30_000:]
    return (encode({"id": job.id, "error": text, "retry": retry}) + "\n").encode(errors="replace")

"""Celery's worker imports this. Run as a program, it submits jobs and prints the seconds that they took."""

import os
import sys
import time

import celery
import redis

SOCKET = os.environ["REDIS_SOCKET"]
app = celery.Celery(
    "celery_tasks", broker=f"redis+socket://{SOCKET}", backend=f"redis+socket://{SOCKET}?virtual_host=1"
)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=128)


def _echo(args: object) -> object:
    return args


echo = app.task(name="echo")(_echo)

if __name__ == "__main__":
    jobs = int(sys.argv[1])
    echo.delay("warm-up").get(timeout=60)
    results = redis.Redis(unix_socket_path=SOCKET, db=1)
    start = time.monotonic()
    with app.producer_or_acquire() as producer:
        for _ in range(jobs):
            echo.apply_async(("x" * 98,), producer=producer)
    while results.dbsize() < jobs + 1:
        time.sleep(0.01)
    print(time.monotonic() - start)

"""What the comparisons run. Each contestant starts its own server, and returns one figure."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

from systems import BIN, ENV, PYTHON, WORKERS, Beanstalkd, Poold, Redis, Server, expect, load, output, repeat

Contestant = Callable[[], float]
NOT_DURABLE = "[pools.default]\ndurable = false"
SYNCED_BEANSTALKD = partial(Beanstalkd, "-b", ".", "-f0")
LOGGED_BEANSTALKD = partial(Beanstalkd, "-b", ".")
SYNCED_REDIS = partial(Redis, synced=True)
PLAIN_REDIS = partial(Redis, synced=False)
BACKLOG = 1_000_000


def rate(make: Callable[[], Poold | Redis | Beanstalkd], jobs: int, **plan: object) -> Contestant:
    def run() -> float:
        with make() as server:
            return server.rate(jobs, **plan)

    return run


def scraped_rate(jobs: int) -> float:
    with Poold('http = "127.0.0.1:0"') as poold, ThreadPoolExecutor(1) as thread:
        address = urlsplit(poold.client.call("dashboard")["url"]).netloc
        figure = thread.submit(poold.rate, jobs, window=1000)
        while not figure.done():
            with closing(HTTPConnection(address)) as connection:
                connection.request("GET", "/metrics")
                expect(b"poold_jobs" in connection.getresponse().read(), True, "the scrape having worked")
            time.sleep(0.1)
        return figure.result()


def warm_rate(
    jobs: int, concurrency: int, handler: str = "warm", worker: tuple[str, ...] = (PYTHON, f"{WORKERS}/poold_worker.py")
) -> float:
    config = f"""
        [pools.default]
        worker = {json.dumps(worker)}
        max_workers = 2
        scaling = "fixed"
        worker_concurrency = {concurrency}
        [handlers.{handler}]
    """
    with Poold(config) as poold:
        poold.rate(1000, handler=handler, window=1000)
        return poold.rate(jobs, handler=handler, window=1000)


def process_per_job_rate(jobs: int) -> float:
    script = "import json, sys; print(json.dumps(json.load(sys.stdin)))"
    with Poold(
        f"[pools.default]\nmax_workers = 2\n[handlers.cold]\ncommand = {json.dumps([PYTHON, '-c', script])}"
    ) as poold:
        return poold.rate(jobs, handler="cold", window=1000)


def bullmq_rate(jobs: int, concurrency: int) -> float:
    with SYNCED_REDIS() as redis:
        for _ in range(2):
            worker = redis.helper("node", WORKERS / "bullmq.js", "work", redis.socket, concurrency)
            expect(worker.stdout and worker.stdout.readline(), b"ready\n", "BullMQ's worker")
        return jobs / float(output("node", WORKERS / "bullmq.js", "submit", redis.socket, jobs))


def celery_rate(jobs: int) -> float:
    with SYNCED_REDIS() as redis:
        env = {"REDIS_SOCKET": str(redis.socket), "C_FORCE_ROOT": "1"}
        quiet = ["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"]
        redis.helper(PYTHON, "-m", "celery", "-A", "celery_tasks", *quiet, "-c", 2, **env)
        return jobs / float(output(PYTHON, WORKERS / "celery_tasks.py", jobs, **env))


def pipes_rate(jobs: int, window: int) -> float:
    return jobs / load("pipes", PYTHON, WORKERS / "bare_worker.py", jobs=jobs, window=window)


def lines_rate(jobs: int, *command: object) -> float:
    """These exit with 0 only if every job did."""
    began = time.monotonic()
    subprocess.run(
        list(map(str, command)), input="".join(f"{n}\n" for n in range(jobs)), text=True, env=ENV, check=True
    )
    return jobs / (time.monotonic() - began)


def map_rate(jobs: int) -> float:
    with Poold() as poold:
        figure = lines_rate(jobs, BIN / "poolctl", "--socket", poold.socket, "map", "-j2", "--", "/bin/true")
        expect(poold.client.call("batches")["batches"][0]["succeeded"], jobs, "poold's count of successes")
        return figure


def bare_spawn_rate(jobs: int) -> float:
    with ThreadPoolExecutor(2) as threads:
        return 2000 / max(threads.map(lambda _: repeat(jobs // 2, "/bin/true", 1), range(2)))


def with_spooler(measure: Callable[[dict[str, str]], float]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        env = {"TS_SOCKET": f"{folder}/s", "TMPDIR": folder}
        repeat(1, "tsp", "-S", 2, **env)
        try:
            return measure(env)
        finally:
            output("tsp", "-K", **env)


def spooler_rate(jobs: int, env: dict[str, str]) -> float:
    began = time.monotonic()
    repeat(jobs, "tsp", "-n", "/bin/true", **env)
    output("tsp", "-w", **env)
    seconds = time.monotonic() - began
    expect(output("tsp", **env).count("finished") >= jobs - 1, True, "task-spooler having run every job")
    return jobs / seconds


def spooler_submit_time(env: dict[str, str]) -> float:
    repeat(2, "tsp", "-n", "sleep", 3, **env)  # So that the others only queue.
    return repeat(300, "tsp", "-n", "/bin/true", **env)


def submit_time(queued: int) -> float:
    with Poold() as poold:
        poold.client.call("pause")
        poold.fill(queued)
        milliseconds = repeat(300, BIN / "poolctl", "--socket", poold.socket, "submit", "--", "/bin/true")
        expect(poold.count("queued"), queued + 300, "poold's queue")
        return milliseconds


def with_backlog(make: Callable[[], Poold | Redis | Beanstalkd], measure: Callable[[Server], float]) -> Contestant:
    def run() -> float:
        with make() as server:
            if isinstance(server, Poold):
                server.client.call("pause")
            server.fill(BACKLOG)
            figure = measure(server)
            if isinstance(server, Poold):
                expect(server.count("queued"), BACKLOG, "poold's queue")
            return figure

    return run


def restart_time(server: Server) -> float:
    server.kill()
    return server.start() * 1000


def when_idle(make: Callable[[], Server], measure: Callable[[Server], float]) -> Contestant:
    def run() -> float:
        with make() as server:
            time.sleep(0.5)
            return measure(server)

    return run


def wake_ups(server: Server) -> float:
    before = server.wake_ups()
    time.sleep(3)
    return server.wake_ups() - before


def memory_per_sleeper(jobs: int) -> float:
    with Poold(f"[pools.default]\nmax_workers = {jobs}") as poold:
        poold.rate(1)
        memory, threads = poold.memory(), poold.threads()
        poold.fill(jobs, handler="sleep", args='{"ms":600000}')
        while poold.count("running") < jobs:
            time.sleep(0.05)
        expect(poold.threads(), threads, "the number of threads")
        return (poold.memory() - memory) * 1e6 / jobs


def native_rate(handler: str, jobs: int) -> Contestant:
    return rate(partial(Poold, NOT_DURABLE, "bench-native"), jobs, handler=handler, chunk=1000, window=4)

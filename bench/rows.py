"""The comparisons with other systems. Each contestant starts its own server, and returns one figure."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

import shared
from systems import BIN, ENV, PYTHON, WORKERS, Beanstalkd, Poold, Redis, Server, expect, load, output, repeat

Contestant = Callable[[], float]
NOT_DURABLE = "[pools.default]\ndurable = false"
SYNCED_BEANSTALKD = partial(Beanstalkd, "-b", ".", "-f0")
SYNCED_REDIS = partial(Redis, synced=True)
PLAIN_REDIS = partial(Redis, synced=False)
BACKLOG = 1_000_000


@dataclass
class Row:
    name: str
    work: str
    unit: str
    poold: Contestant
    peers: dict[str, Contestant] = field(default_factory=dict)
    #: poold's figure over the first peer's, or the figure itself if there is no peer. A rate must reach it, and
    #: any other figure must stay within it.
    target: float | None = None
    #: How many times as many runs as the other rows.
    repeats: int = 1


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


LOGGED_BEANSTALKD = partial(Beanstalkd, "-b", ".")
ROWS = [
    Row(
        "1",
        "Durable, 1,000 submits in flight",
        "jobs/s",
        rate(Poold, 2_000_000, window=1000),
        {
            "Redis, synced": rate(SYNCED_REDIS, 500_000, window=1000),
            "beanstalkd, synced": rate(SYNCED_BEANSTALKD, 10_000, window=1000),
        },
        2,
    ),
    Row(
        "1b",
        "The same, with metrics scraped ten times a second",
        "jobs/s",
        partial(scraped_rate, 2_000_000),
        {"no listener": rate(Poold, 2_000_000, window=1000)},
        0.95,
    ),
    Row(
        "2",
        "Durable, submit_many",
        "jobs/s",
        rate(Poold, 3_000_000, chunk=1000, window=8),
        {
            "Redis, in memory": rate(PLAIN_REDIS, 1_000_000, window=8000),
        },
        1,
    ),
    Row(
        "3",
        "Not durable, 1,000 in flight",
        "jobs/s",
        rate(partial(Poold, NOT_DURABLE), 3_000_000, window=1000),
        {
            "Redis, in memory": rate(PLAIN_REDIS, 1_000_000, window=1000),
            "beanstalkd, in memory": rate(Beanstalkd, 100_000, window=1000),
        },
        2,
    ),
    Row(
        "4",
        "Not durable, submit_many",
        "jobs/s",
        rate(partial(Poold, NOT_DURABLE), 5_000_000, chunk=1000, window=8),
        {
            "Redis, in memory": rate(PLAIN_REDIS, 1_000_000, window=8000),
        },
        5,
    ),
    Row(
        "5",
        "Durable, one submit at a time",
        "jobs/s",
        rate(Poold, 10_000, window=1),
        {
            "beanstalkd, synced": rate(SYNCED_BEANSTALKD, 6000, window=1),
            "Redis, synced": rate(SYNCED_REDIS, 4000, window=1),
        },
        1.3,
    ),
    Row(
        "6",
        "Two warm Python workers",
        "jobs/s",
        partial(warm_rate, 100_000, 1),
        {
            "BullMQ": partial(bullmq_rate, 10_000, 1),
            "Celery": partial(celery_rate, 2000),
            "bare pipes": partial(pipes_rate, 200_000, 1),
        },
        10,
    ),
    Row(
        "7",
        "The same, 32 async jobs each",
        "jobs/s",
        partial(warm_rate, 300_000, 32, "warm_async"),
        {
            "BullMQ, 50 each": partial(bullmq_rate, 20_000, 50),
            "bare pipes": partial(pipes_rate, 500_000, 32),
        },
        10,
    ),
    Row(
        "7b",
        "The same, 32 plain functions each",
        "jobs/s",
        partial(warm_rate, 300_000, 32),
        {
            "BullMQ, 50 each": partial(bullmq_rate, 20_000, 50),
        },
        10,
    ),
    Row(
        "8",
        "poolctl map -j2 -- /bin/true",
        "jobs/s",
        partial(map_rate, 5000),
        {
            "xargs -P2": partial(lines_rate, 5000, "xargs", "-P2", "-n1", "/bin/true"),
            "task-spooler": partial(with_spooler, partial(spooler_rate, 900)),
            "bare posix_spawn": partial(bare_spawn_rate, 5000),
            "GNU parallel": partial(lines_rate, 500, "parallel", "--will-cite", "-j2", "/bin/true"),
        },
        1.3,
    ),
    Row(
        "9",
        "One poolctl submit, with 1,000,000 queued",
        "ms",
        partial(submit_time, BACKLOG),
        {
            "task-spooler": partial(with_spooler, spooler_submit_time),
            "/bin/true": partial(repeat, 300, "/bin/true"),
        },
        1.3,
    ),
    Row(
        "10",
        "Memory with 1,000,000 queued",
        "MB",
        with_backlog(Poold, Server.memory),
        {
            "Redis": with_backlog(SYNCED_REDIS, Server.memory),
            "beanstalkd": with_backlog(LOGGED_BEANSTALKD, Server.memory),
        },
        0.5,
    ),
    Row(
        "11",
        "From kill -9 to an answer, with that backlog",
        "ms",
        with_backlog(Poold, restart_time),
        {
            "Redis": with_backlog(SYNCED_REDIS, restart_time),
            "beanstalkd": with_backlog(LOGGED_BEANSTALKD, restart_time),
        },
        1,
    ),
    Row(
        "12",
        "Memory when idle",
        "MB",
        when_idle(Poold, Server.memory),
        {
            "Redis": when_idle(SYNCED_REDIS, Server.memory),
            "beanstalkd": when_idle(LOGGED_BEANSTALKD, Server.memory),
        },
        1,
    ),
    Row("12b", "Wake-ups in 3 idle seconds", "wake-ups", when_idle(Poold, wake_ups), {}, 0),
    Row(
        "12c",
        "Idle memory that is not shared",
        "MB",
        when_idle(Poold, Server.own_memory),
        {"Redis": when_idle(SYNCED_REDIS, Server.own_memory)},
    ),
    Row(
        "13",
        "Warm Python workers",
        "jobs/s",
        partial(warm_rate, 100_000, 1),
        {
            "a Python process per job": partial(process_per_job_rate, 300),
        },
        200,
    ),
    Row("14", "Memory of each of 100,000 sleeping jobs", "bytes", partial(memory_per_sleeper, 100_000), {}, 2048),
    Row(
        "15",
        "A native coroutine on a pooled worker",
        "jobs/s",
        native_rate("pooled_coroutine", 3_000_000),
        {
            "a coroutine per job": native_rate("new_coroutine", 1_000_000),
        },
    ),
    Row(
        "16",
        "A native function on a pooled thread",
        "jobs/s",
        native_rate("pooled_thread", 100_000),
        {
            "a thread per job": native_rate("new_thread", 50_000),
        },
    ),
    Row(
        "17",
        "A shared pool: 10 ms jobs on three daemons of 8 workers",
        "jobs/s",
        partial(shared.sleep_rate, daemons=3),
        {"one daemon": partial(shared.sleep_rate, daemons=1)},
        2.7,
    ),
    Row(
        "18",
        "A shared pool: noop, one server",
        "jobs/s",
        partial(shared.noop_rate, 150_000, servers=1),
        {"bare libnats": partial(shared.bare_rate, 150_000, servers=1)},
        0.5,
        repeats=5,  # Its runs differ by more than its distance from the target.
    ),
    Row(
        "18b",
        "The same, three replicas",
        "jobs/s",
        partial(shared.noop_rate, 50_000, servers=3),
        {"bare libnats": partial(shared.bare_rate, 50_000, servers=3)},
        0.5,
    ),
]

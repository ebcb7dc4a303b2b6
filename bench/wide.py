"""poold alone: each feature and interface at a usual size and at ten times that, and its latency."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from contestants import warm_rate
from report import figure
from systems import BIN, ENV, WORKERS, Poold, expect, output

Lines = Iterator[list[str]]
ARGS = "x" * 98


def socket_rate(jobs: int, config: str = "", first: dict[str, object] | None = None, **plan: Any) -> float:
    with Poold(config) as poold:
        if first is not None:
            poold.client.call("submit", handler="noop", **first)
            poold.client.wait()
        return poold.rate(jobs, **({"window": 1000} | plan))


def timed(poold: Poold, jobs: int, work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    poold.client.wait()
    seconds = time.monotonic() - began
    expect(
        sum(batch["succeeded"] for batch in poold.client.call("batches")["batches"]) or poold.count("succeeded"),
        jobs,
        "the successes",
    )
    return jobs / seconds


def python_rate(jobs: int, chunk: int) -> float:
    with Poold() as poold:
        if chunk == 1:
            return timed(poold, jobs, lambda: [poold.client.submit("noop", ARGS) for _ in range(jobs)])
        return timed(
            poold, jobs, lambda: [poold.client.submit_many("noop", [ARGS] * chunk) for _ in range(jobs // chunk)]
        )


def node_rate(jobs: int, in_flight: int, chunk: int) -> float:
    with Poold() as poold:
        seconds = float(output("node", WORKERS / "node_client.js", poold.socket, jobs, in_flight, chunk))
        expect(poold.count("succeeded"), jobs, "the successes")
        return jobs / seconds


def poolctl(poold: Poold, *words: object, lines: str = "") -> None:
    command = [str(word) for word in (BIN / "poolctl", "--socket", poold.socket, *words)]
    subprocess.run(command, input=lines, text=True, stdout=subprocess.DEVNULL, env=ENV, check=True)


def poolctl_rate(jobs: int, line: object, *words: str) -> float:
    with Poold() as poold:
        return timed(poold, jobs, partial(poolctl, poold, *words, lines=(json.dumps(line) + "\n") * jobs))


def followed_rate(jobs: int) -> float:
    with Poold() as poold:
        poold.helper("sh", "-c", 'exec "$0" --socket "$1" events --json > /dev/null', BIN / "poolctl", poold.socket)
        time.sleep(0.2)
        return poold.rate(jobs, window=1000)


def retry_rate(jobs: int) -> float:
    """Each job fails twice."""
    with Poold('log_level = "error"') as poold:
        began = time.monotonic()
        poold.fill(jobs, handler="sleep", options=',"retries":1,"backoff":0')
        expect(poold.client.wait()["failed"], jobs, "the failures")
        return 2 * jobs / (time.monotonic() - began)


def features() -> Lines:
    yield ["Work, durable", "Jobs", "Jobs/s", "With ten times the jobs"]
    many_pools = "".join(f"[pools.p{group}{number}]\n" for group in "abcde" for number in range(100))
    cases: list[tuple[str, int, Callable[[int], float]]] = [
        ("1 connection", 100_000, socket_rate),
        ("100 connections, 10 in flight on each", 100_000, partial(socket_rate, connections=100, window=10)),
        ("1,000 connections, 1 in flight on each", 30_000, partial(socket_rate, connections=1000, window=1)),
        ("Args of 10 bytes", 100_000, partial(socket_rate, bytes=10)),
        ("Args of 10 KiB", 5000, partial(socket_rate, bytes=10_240)),
        ("Args of 1 MiB", 50, partial(socket_rate, bytes=1 << 20, window=16)),
        ("submit with wait", 30_000, partial(socket_rate, options=',"wait":true')),
        ("With poolctl events following", 100_000, followed_rate),
        ("100 priorities, mixed", 30_000, partial(socket_rate, options=',"priority":%')),
        ("A key on each", 30_000, partial(socket_rate, options=',"key":"k#"')),
        ("100 serial values", 20_000, partial(socket_rate, options=',"serial":"s%"')),
        ("A timeout on each", 100_000, partial(socket_rate, options=',"timeout":60')),
        ("A delay on each", 30_000, partial(socket_rate, options=',"delay":0.01')),
        ("A chain of dependencies", 3000, partial(socket_rate, first={}, options=',"after":[#]')),
        ("A retry of each (attempts/s)", 30_000, retry_rate),
        ("100 of 500 pools, mixed", 30_000, partial(socket_rate, config=many_pools, options=',"pool":"pa%"')),
        (
            "1,000 processes at once, each sleeping 0.5 s",
            1000,
            partial(
                socket_rate,
                config="[pools.default]\nmax_workers = 1000",
                handler="exec",
                args='{"argv":["sleep","0.5"]}',
            ),
        ),
        ("Python, submit", 1000, partial(python_rate, chunk=1)),
        ("Python, submit_many", 100_000, partial(python_rate, chunk=1000)),
        ("Node.js, 1,000 submits in flight", 30_000, partial(node_rate, in_flight=1000, chunk=0)),
        ("Node.js, submitMany", 100_000, partial(node_rate, in_flight=4, chunk=1000)),
        (
            "Node.js, two workers",
            10_000,
            partial(warm_rate, concurrency=1, worker=("node", f"{WORKERS}/node_worker.js")),
        ),
        (
            "Node.js, two workers, 32 jobs each",
            50_000,
            partial(warm_rate, concurrency=32, worker=("node", f"{WORKERS}/node_worker.js")),
        ),
        ("poolctl map HANDLER", 30_000, lambda jobs: poolctl_rate(jobs, ARGS, "map", "echo")),
        ("poolctl map -- echo", 500, lambda jobs: poolctl_rate(jobs, ARGS, "map", "--", "echo")),
        (
            "poolctl submit --file",
            10_000,
            lambda jobs: poolctl_rate(jobs, {"handler": "noop", "args": ARGS}, "submit", "--file", "-"),
        ),
    ]
    for name, jobs, run in cases:
        yield [name, f"{jobs:,}", figure(run(jobs)), figure(run(10 * jobs))]


def milliseconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return (time.monotonic() - began) * 1000


def beside_others(poold: Poold, work: Callable[[], object]) -> list[str]:
    """The milliseconds that it took, and the slowest `status` and `submit` on another connection meanwhile."""

    probes: list[Callable[[], object]] = [poold.client.status, partial(poold.client.submit, "echo")]
    slowest = [0.0, 0.0]
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(milliseconds, work)
        while not running.done():
            for index, probe in enumerate(probes):
                slowest[index] = max(slowest[index], milliseconds(probe))
            time.sleep(0.002)
    return [figure(each) for each in (running.result(), *slowest)]


def history() -> Lines:
    yield ["Among ten million stored jobs", "ms", "Slowest status meanwhile", "Slowest submit meanwhile"]
    with Poold('keep_bytes = "4GiB"\n[pools.held]') as poold:
        call = poold.client.call
        poold.rate(10_000_000, chunk=1000, window=8)
        call("pause", pool="held")
        poold.fill(1_000_000, chunk=1000, window=8, options=',"pool":"held","batch":"b"')
        cases: list[tuple[str, Callable[[], object]]] = [
            ("get", partial(call, "get", id=5_000_000)),
            ("list, the newest 100", partial(call, "list", newest=True)),
            ("list, the failed: none", partial(call, "list", state="failed")),
            ("poolctl list, 10,000", partial(poolctl, poold, "list", "-n", 10_000, "--after", 5_000_000)),
            ("poolctl top, one frame", partial(poolctl, poold, "top")),
            ("cancel 1,000,000", partial(call, "cancel", batch="b")),
            ("retry 1,000,000", partial(call, "retry", batch="b")),
            (
                "A job prints 1 GB, passed to poolctl",
                partial(poolctl, poold, "submit", "-w", "--shell", "yes 0123456789 | head -c 1000M"),
            ),
            ("prune 10,000,000", partial(call, "prune", handler="noop")),
        ]
        for name, work in cases:
            yield [name, *beside_others(poold, work)]


def steady() -> Lines:
    yield ["Durable, 1,000 submits in flight", "Jobs/s", "status p50 ms", "p99", "p99.9"]
    with Poold('keep_bytes = "1100MiB"') as poold:
        for name, before in (("An empty store", 0), ("Ten million stored, and retention pruning", 10_000_000)):
            poold.fill(before, chunk=1000, window=8)
            poold.client.wait()
            with ThreadPoolExecutor(1) as thread:
                rate = thread.submit(poold.rate, 4_000_000, window=1000)
                times = poold.latency("status", {}, rate=500, jobs=1000)["reply"]
            yield [name, figure(rate.result()), *(figure(seconds * 1000) for seconds in times)]


def latency() -> Lines:
    yield ["Durable noop, from submit to", "Offered jobs/s", "p50 ms", "p99", "p99.9"]
    for offered in (1000, 50_000):
        with Poold() as poold:
            plain = poold.latency("submit", {"handler": "noop", "args": ARGS}, offered, 4 * offered)
            waited = poold.latency("submit", {"handler": "noop", "args": ARGS, "wait": True}, offered, 4 * offered)
        for name, times in (
            ("acknowledgement", plain["reply"]),
            ("start", waited["start"]),
            ("result", waited["reply"]),
        ):
            yield [name, f"{offered:,}", *(figure(seconds * 1000) for seconds in times)]

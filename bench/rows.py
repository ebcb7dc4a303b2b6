"""The comparisons with other systems, and their targets."""

from dataclasses import dataclass, field
from functools import partial

import shared
from contestants import (
    BACKLOG,
    LOGGED_BEANSTALKD,
    NOT_DURABLE,
    PLAIN_REDIS,
    SYNCED_BEANSTALKD,
    SYNCED_REDIS,
    Contestant,
    bare_spawn_rate,
    bullmq_rate,
    celery_rate,
    lines_rate,
    map_rate,
    memory_per_sleeper,
    native_rate,
    pipes_rate,
    process_per_job_rate,
    rate,
    restart_time,
    scraped_rate,
    spooler_rate,
    spooler_submit_time,
    submit_time,
    wake_ups,
    warm_rate,
    when_idle,
    with_backlog,
    with_spooler,
)
from systems import Beanstalkd, Poold, Server, repeat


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

"""A shared pool alone: each thing that users do to it, at a usual size and at ten times that."""

import json
import time
from collections.abc import Callable
from functools import partial

from report import figure
from shared import nats, shared_pool
from systems import Poold, expect
from wide import ARGS, Lines, milliseconds, poolctl


def takeover() -> float:
    with nats(1) as url:
        config = f'[pools.default]\nshared = "{url}"'
        with Poold(config) as first:
            job = first.client.submit("sleep", {"ms": 1e6})
            time.sleep(1.1)  # Just after a renewal, which is the worst moment.
            with Poold(config) as second:
                first.kill()
                began = time.monotonic()
                while second.client.get(job)["attempts"] < 2:
                    time.sleep(0.01)
                seconds = time.monotonic() - began
            first.start()
    return seconds


def times_with(jobs: int) -> dict[str, float]:
    with shared_pool(1, 1, 32) as poold:
        client = poold.client

        def restart() -> None:
            poold.kill()
            poold.start()
            client.call("list", pool="default", limit=1)

        client.call("pause")
        lines = (json.dumps(ARGS) + "\n") * jobs
        steps: dict[str, Callable[[], object]] = {
            "One submit_many of them": partial(client.submit_many, "noop", [ARGS] * jobs, batch="b"),
            "Cancel them": partial(client.cancel, batch="b"),
            "Retry them": partial(client.retry, batch="b"),
            "Run them on 32 workers": lambda: [client.call("resume"), client.wait()],
            "poolctl map of as many more": partial(poolctl, poold, "map", "echo", lines=lines),
            "Then: poolctl list": partial(poolctl, poold, "list"),
            "poolctl top, one frame": partial(poolctl, poold, "top"),
            "From kill -9 to an answer about the pool": restart,
            "One submit": partial(client.submit, "noop", ARGS),
            "One submit with wait": partial(client.call, "submit", handler="noop", args=ARGS, wait=True),
        }
        times = {name: milliseconds(step) for name, step in steps.items()}
        expect(client.wait(batch="b")["succeeded"], jobs, "the successes")
        return times


def shared_features() -> Lines:
    yield ["A shared pool on one server, in ms", "10,000 jobs", "100,000"]
    small, large = times_with(10_000), times_with(100_000)
    for name in small:
        yield [name, figure(small[name]), figure(large[name])]
    yield ["From kill -9 until its job runs on another daemon", figure(takeover() * 1000), ""]

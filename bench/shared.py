"""A pool that is shared through NATS, with the servers on loopback."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from systems import BIN, Poold, Server, output

IN_FLIGHT = 1000
#: poold's workers, and the bare loop's batch.
AT_ONCE = 256


#: Below the kernel's own range, in which any outgoing connection could take a port before its server does.
PORTS = count(20000)


def free_port() -> int:
    while True:
        port = next(PORTS)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Nats(Server):
    def __init__(self, route: str, routes: list[str]) -> None:
        super().__init__()
        self.port = free_port()
        self._cluster = (
            ["--cluster_name", "c", "--cluster", route, "--routes", ",".join(routes)] if len(routes) > 1 else []
        )

    def command(self) -> list[object]:
        return [
            "/usr/sbin/nats-server",
            "-js",
            "-sd",
            ".",
            "-n",
            f"n{self.port}",
            "-a",
            "127.0.0.1",
            "-p",
            self.port,
            *self._cluster,
        ]

    def is_serving(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port)):
            return True

    def knows_a_leader(self) -> bool:
        log = (self.folder / "log").read_text()
        if self.process.poll() is not None:
            raise RuntimeError(log)
        return "metadata leader" in log


@contextmanager
def nats(servers: int) -> Iterator[str]:
    """Gives their URLs."""
    routes = [f"nats://127.0.0.1:{free_port()}" for _ in range(servers)]
    with ExitStack() as stack:
        started = [stack.enter_context(Nats(route, routes)) for route in routes]
        while servers > 1 and not all(map(Nats.knows_a_leader, started)):
            time.sleep(0.05)
        time.sleep(1 if servers > 1 else 0)  # The leader places streams only on servers that it has heard from.
        yield ",".join(f"nats://127.0.0.1:{server.port}" for server in started)


@contextmanager
def shared_pool(servers: int, daemons: int, workers: int) -> Iterator[Poold]:
    """Gives one of the daemons."""
    with nats(servers) as urls, ExitStack() as stack:
        config = f'[pools.default]\nshared = "{urls}"\nmax_workers = {workers}'
        hosts = [stack.enter_context(Poold(config)) for _ in range(daemons)]
        for host in hosts:
            host.client.call("list", pool="default")  # Answered once it is connected.
        yield hosts[0]


def sleep_rate(daemons: int) -> float:
    with shared_pool(1, daemons, 8) as poold:
        return poold.rate(3000 * daemons, handler="sleep", args='{"ms":10}', window=IN_FLIGHT)


def noop_rate(jobs: int, servers: int) -> float:
    with shared_pool(servers, 1, AT_ONCE) as poold:
        return poold.rate(jobs, window=IN_FLIGHT)


def bare_rate(jobs: int, servers: int) -> float:
    with nats(servers) as urls:
        return jobs / float(output(BIN / "bench-nats", urls, jobs, servers, IN_FLIGHT, AT_ONCE))

"""Three daemons and three servers under load, while daemons and the stream's leader are killed."""

import collections
import contextlib
import itertools
import os
import random
import threading

import pytest

from harness import PATIENCE, Rpc, RpcError, until
from nats import await_connection, command_handler

ROUNDS = int(os.environ.get("POOLD_LEDGER_LEADERS", "2"))
SEED = int(os.environ.get("POOLD_LEDGER_SEED", "1"))
# The lock shows two attempts at once, and the trace every run.
SCRIPT = 'exec 9> "$1/$2"; flock -n 9 || echo "$2" >> "$1/overlaps"; echo "$2" >> "$1/runs"; sleep 0.03; echo "$2"; [ "$POOLD_ATTEMPT" -gt "$3" ]'


class Client(threading.Thread):
    """Notes each job's token as acknowledged, refused or unknown."""

    def __init__(self, host, name):
        super().__init__()
        self.host, self.tokens = host, (f"{name}{number}" for number in itertools.count())
        self.random = random.Random(f"{SEED} {name}")
        self.acknowledged, self.refused, self.once_only, self.groups = {}, set(), set(), []
        self.is_done = threading.Event()
        self.failure = None

    def run(self):
        try:
            while not self.is_done.wait(0.02):
                with contextlib.suppress(OSError), contextlib.closing(Rpc(self.host.socket)) as rpc:
                    self.submit(rpc)
        except Exception as failure:
            self.failure = failure

    def submit(self, rpc):
        tokens = [next(self.tokens) for _ in range(self.random.choice([1, 1, 5]))]
        handler = self.random.choice(["traced", "echo", "echo"])
        options = self.random.choice(
            [{}, {"on_interrupt": "fail"}, {"retries": 1, "backoff": "20ms"}, {"delay": "100ms"}]
        )
        self.groups.append(tokens)
        if "on_interrupt" in options:
            self.once_only.update(tokens)
        args = [{"token": token, "failures": options.get("retries", 0)} for token in tokens]
        try:
            self.acknowledged.update(
                zip(tokens, rpc("submit_many", handler=handler, pool="work", args=args, **options)["ids"])
            )
        except RpcError as error:
            assert error.kind in ("store_failed", "timeout", "stopping"), error
            if error.kind != "timeout":
                self.refused.update(tokens)


@pytest.mark.release
def test_every_acknowledged_job_is_accounted_for(site, network):
    servers = {server.name: server for server in network.cluster()}
    trace = site.folder / "trace"
    trace.mkdir()
    traced = command_handler("traced", "sh", "-c", SCRIPT, "sh", str(trace), "{{token}}", "{{failures}}")
    hosts = [network.host("max_workers = 6", traced, connect=False) for _ in range(3)]
    for host in hosts:
        await_connection(host.rpc)
    assert network.servers[0].stream()["config"]["num_replicas"] == 3
    clients = [Client(host, name) for host, name in zip(hosts, "abc")]
    chance = random.Random(SEED)

    def await_progress():
        before = [len(client.acknowledged) for client in clients]
        until(lambda: all(len(client.acknowledged) > count + 30 for client, count in zip(clients, before)))

    def cluster():
        found = chance.choice([server for server in servers.values() if server.process]).stream().get("cluster", {})
        return found.get("leader") and all(replica["current"] for replica in found["replicas"]) and found

    for client in clients:
        client.start()
    try:
        for _ in range(ROUNDS):
            await_progress()
            leader, victim = servers[until(cluster)["leader"]], chance.choice(hosts)
            victim.kill()
            leader.kill()
            victim.rpc = victim.start()
            await_progress()
            leader.start()
            victim = chance.choice(hosts)
            victim.rpc = victim.crash()
    finally:
        for client in clients:
            client.is_done.set()
        for client in clients:
            client.join()
    assert [client.failure for client in clients] == [None] * 3

    hosts[0].rpc("wait", timeout=PATIENCE - 1)
    views = [{job["id"]: job for job in host.rpc.jobs(pool="work")} for host in hosts]
    assert views[0] == views[1] == views[2]
    by_token = {job["args"]["token"]: job for job in views[0].values()}
    assert len(by_token) == len(views[0]), "a job was stored twice"
    runs = collections.Counter((trace / "runs").read_text().split())
    assert set(runs) <= set(by_token) and not (trace / "overlaps").exists()
    for client in clients:
        assert {token: by_token[token]["id"] for token in client.acknowledged} == client.acknowledged
        assert not client.refused & set(by_token)
        assert all(len({token in by_token for token in group}) == 1 for group in client.groups), "not all or none"
        for token in client.once_only:
            assert runs[token] <= 1
    for token, job in by_token.items():
        assert job["state"] == "succeeded" or (job["reason"], job["on_interrupt"]) == ("interrupted", "fail"), job
        if job["state"] == "succeeded":
            assert job["result"] == job["args"] if job["handler"] == "echo" else 1 <= runs[token] <= job["attempts"]
    cut_off = sum(
        "interrupted" in [each["reason"] for each in [job, *job.get("history", [])]] for job in by_token.values()
    )
    print(f"{sum(len(client.acknowledged) for client in clients)} acknowledged, {cut_off} cut off by a kill")

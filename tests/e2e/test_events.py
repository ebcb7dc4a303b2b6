"""subscribe, poolctl events and stats."""

import json
import select
import socket

import pytest

from disks import FOREVER, TEST_DAEMON, FaultyDisk
from harness import FAKES, proc_status, read_line, until


def subscriber(site, **filters):
    listener = site.connect()
    listener("subscribe", **filters)
    return listener


def take(listener, count, *names):
    return [tuple(map(listener.event().get, names)) for _ in range(count)]


def test_each_change_of_a_job_is_told_once_and_in_order(site, rpc):
    listener = subscriber(site, type="job")
    listener.socket.shutdown(socket.SHUT_WR)
    failed = rpc.run("exec", {"argv": ["false"]}, retries=1, backoff="1ms")["id"]
    assert take(listener, 6, "state", "attempts", "reason") == [
        ("queued", 0, None),
        ("running", 1, None),
        ("scheduled", 1, "exit"),
        ("queued", 1, None),
        ("running", 2, None),
        ("failed", 2, "exit"),
    ]
    parent = rpc.submit("noop", delay="1h")
    child = rpc.submit("noop", after=[parent])
    rpc("cancel", ids=[parent])
    rpc("retry", ids=[failed])
    assert take(listener, 5, "id", "state", "reason") == [
        (parent, "scheduled", None),
        (child, "blocked", None),
        (parent, "cancelled", None),
        (child, "failed", "dependency"),
        (failed, "queued", None),
    ]


@pytest.mark.parametrize("chosen", [{"handler": "echo"}, {"batch": "b"}, {"pool": "other"}, {"ids": [2]}])
def test_filters(site, rpc, chosen):
    rpc("resize", pool="other", max_workers=1, create=True)
    listener = subscriber(site, state=["succeeded"], **chosen)
    rpc.run("noop")
    rpc.run("echo", batch="b", pool="other")
    assert take(listener, 1, "id", "state", "batch") == [(2, "succeeded", "b")]
    assert "one of: job, worker, pool" in rpc.refusal("subscribe", type="workers").message


def test_workers_and_pools(site):
    rpc = site.start(
        f"[pools.app]\nworker = ['python3', '{FAKES}/library_worker.py']\nmax_workers = 1\n[handlers.later]\npool = 'app'"
    )
    listener = subscriber(site, type=["worker", "pool"], pool="app")
    rpc.run("later", 0)
    rpc.run("later", 99, timeout="10ms")
    assert take(listener, 3, "type", "state", "slot") == [
        ("worker", state, 0) for state in ("starting", "ready", "lost")
    ]
    cancelled = rpc.submit("later", 99)
    until(lambda: rpc.state(cancelled) == "running")
    rpc("cancel", ids=[cancelled])
    assert take(listener, 3, "type", "state") == [("worker", state) for state in ("starting", "ready", "retired")]
    rpc("pause")
    rpc("pause")
    rpc("resize", pool="app", max_workers=3)
    site.configure("")
    rpc("reload")
    assert take(listener, 3, "state", "max_workers") == [("paused", 1), ("paused", 3), ("removed", 3)]


def test_an_outcome_is_not_told_before_its_commit(site, gate):
    disk = FaultyDisk(site.folder)
    rpc = site.start(program=TEST_DAEMON, env=disk.env)
    listener = subscriber(site, state="succeeded")
    job = rpc.submit("exec", gate.args)
    gate.started()
    disk.fail(0, FOREVER)
    gate.release(job)
    until(lambda: "problem" in listener("status"))
    listener("status")
    assert not listener.notifications
    disk.heal()
    assert listener.event()["id"] == job


@pytest.mark.release
def test_one_who_does_not_read_holds_up_nobody_and_is_told_how_many_it_missed(site, rpc):
    listener = subscriber(site, type="job")
    for _ in range(3):
        rpc("submit_many", handler="noop", args=[0] * 100_000)
    assert rpc("wait")["failed"] == 0
    assert int(proc_status(site.process.pid, "VmHWM")) < 100_000
    told = missed = 0
    while told + missed < 900_000:
        line = listener.line()
        if b'"missed"' in line:
            missed += json.loads(line)["params"]["count"]
        else:
            told += 1
    assert told + missed == 900_000 and missed > told > 0
    job = rpc.submit("noop")
    assert listener.event()["id"] == job


def test_poolctl_events(site, rpc):
    with site.spawn_ctl("events", "--state", "failed,cancelled") as text, site.spawn_ctl("events", "--json") as data:
        # Until both have subscribed.
        until(lambda: rpc.run("sleep", batch="a\x1b[2J") and has_output(text) and has_output(data))
        assert read_line(text.stdout.fileno()).endswith(
            " failed reason=error handler=sleep pool=default batch=a\\x1b[2J attempts=1\n"
        )
        assert json.loads(read_line(data.stdout.fileno()))["pool"] == "default"
        site.stop()
        assert (text.wait(), data.wait()) == (3, 3)


def has_output(process):
    return select.select([process.stdout], [], [], 0)[0]


def test_stats(site, rpc):
    rpc("submit_many", handler="sleep", args=[{"ms": 20}] * 6 + ["bad"])
    rpc("wait")
    rpc("pause")
    first, _ = rpc.submit("noop"), rpc.submit("noop")

    def sampled():
        stats = rpc("stats", seconds=900)["pools"]["default"]
        return stats["history"]["queued"][-1] == 2 and sum(stats["history"]["succeeded"]) == 6 and stats

    stats = until(sampled)
    assert sum(stats["history"]["failed"]) == 1 and {len(values) for values in stats["history"].values()} == {900}
    assert stats["handlers"] == {"sleep": {"succeeded": 6, "failed": 1, "cancelled": 0, "failed_attempts": 1}}
    assert max(filter(None, stats["history"]["run"])) > 0.01 and max(filter(None, stats["history"]["wait"])) > 0.01

    rpc("cancel", ids=[first])
    before = rpc("stats")["pools"]["default"]["oldest_queued"]
    rpc = site.crash()
    assert rpc("stats")["pools"]["default"]["oldest_queued"] > before > 0
    rpc("cancel", pool="default")
    assert rpc("stats")["pools"]["default"]["oldest_queued"] is None


def test_a_brief_list_pages_backwards_and_cuts_long_values(rpc):
    ids = [rpc.run("echo", args)["id"] for args in ("x" * 5000, "short", 3)]
    page = rpc("list", newest=True, before=ids[2:], brief=True, limit=2)
    long, short = page["jobs"]
    assert long["args"] is None and long["args_start"].startswith('"xx') and len(long["result_start"]) == 1024
    assert (short["id"], short["args"], "older" in page) == (ids[1], "short", False)
    assert rpc("logs", id=rpc.finished(rpc.shell("seq 99999"))["id"], tail=6)["data"] == "99999\n"

"""A shared pool's jobs, as users see them from any daemon."""

import json
import os
import re

import pytest

from harness import BIN, PATIENCE, shifted_by, until
from nats import WARM_POOL, Relay, await_connection, command_handler

SHELL = command_handler("shell", "sh", "-c", 'eval "$1"', "sh", "{{script}}")


@pytest.fixture
def pair(network):
    """The first only submits. The second has two workers."""
    network.server().start()
    front, back = (network.host("max_workers = 2", SHELL) for _ in range(2))
    front.rpc("pause", pool="work")
    return front, back


def shell(rpc, script, **options):
    return rpc.submit("shell", {"script": script}, **options)


def test_a_job_runs_on_one_daemon_and_is_seen_from_all(network, pair):
    front, back = pair
    job = front.rpc.finished(shell(front.rpc, "echo $POOLD_JOB_ID $HOME; printf '\\377' >&2; exit 3", label="mine"))
    assert re.fullmatch(r"work:\d+", job["id"]) and job["host"].endswith(f"/{back.process.pid}")
    assert (job["state"], job["reason"], job["exit_code"], job["label"]) == ("failed", "exit", 3, "mine")
    line = '{"jsonrpc":"2.0","id":0,"method":"submit","params":{"handler":"echo","pool":"work","wait":true,"args":[1.10,-0]}}\n'
    front.rpc.write(line)
    assert b'"result":[1.10,-0]' in front.rpc.line()

    for host in (front, back, network.host()):
        assert host.rpc("get", id=job["id"]) == job
        assert host.rpc.output(job["id"]) == f"{job['id']} {back.folder}\n".encode()
        assert host.rpc.output(job["id"], "stderr") == b"\xff"
        assert [each["state"] for each in host.rpc.jobs()] == ["failed", "succeeded"]
        assert {"failed": 1, "succeeded": 1, "queued": 0, "shared": True}.items() <= host.rpc.pool("work").items()
        assert host.rpc("wait")["failed"] == 1
    assert network.servers[0].stream()["config"]["num_replicas"] == 1
    assert front.rpc.refusal("get", id="work:999").kind == front.rpc.refusal("get", id="other:1").kind == "unknown_job"


def test_a_daemon_takes_only_as_many_as_it_has_free_workers(network, pair, gate):
    front, back = pair
    ids = front.rpc("submit_many", handler="shell", args=[{"script": gate.script}] * 6)["ids"]
    assert sorted(gate.started(2)) == ids[:2]
    third = network.host("max_workers = 3", SHELL)
    assert sorted(gate.started(3)) == sorted(ids[2:5])
    assert [(host.rpc.pool("work")["running_here"]) for host in (front, back, third)] == [0, 2, 3]
    assert (front.rpc.pool("work")["running"], front.rpc.state(ids[5])) == (5, "queued")
    assert front.rpc("stats")["pools"]["work"]["oldest_queued"] > 0
    assert "runs on another host" in front.ctl("logs", ids[0]).err and not back.ctl("logs", ids[0]).err
    gate.release(ids[0])
    assert gate.started() == ids[5]
    assert front.rpc("cancel", pool="work") == {"count": 5}
    assert third.rpc("wait", ids=ids) == {"succeeded": 1, "failed": 0, "cancelled": 5}


def test_retries_backoff_timeouts_delay_cancel_and_retry(pair):
    front, back = pair
    listener = front.connect()
    listener("subscribe", type="job")
    flaky = shell(front.rpc, "echo try $POOLD_ATTEMPT; test $POOLD_ATTEMPT -ge 4", retries=2, backoff="50ms")
    job = front.rpc.finished(flaky)
    assert (job["state"], job["attempts"], [each["reason"] for each in job["history"]]) == ("failed", 3, ["exit"] * 2)
    for host in pair:
        assert (
            until(lambda: (counts := host.rpc("stats")["pools"]["work"]["handlers"]["shell"])["failed"] and counts)[
                "failed_attempts"
            ]
            == 3
        )
    states = iter(lambda: listener.event()["state"], "failed")
    assert [state for state in states if state != "scheduled"] == ["queued", "running"] * 3
    assert back.rpc("retry", ids=[flaky]) == {"count": 1} and front.rpc.finished(flaky)["state"] == "succeeded"
    assert [front.rpc.output(flaky, attempt=number) for number in (1, 4)] == [b"try 1\n", b"try 4\n"]
    assert front.rpc("get", id=flaky)["submitted_at"] == job["submitted_at"]

    assert front.rpc.run("sleep", {"ms": 1e6}, pool="work", timeout="20ms")["reason"] == "timeout"
    job = front.rpc.run("noop", pool="work", delay="300ms")
    assert job["started_at"] >= job["at"]
    late = front.rpc.submit("noop", pool="work", delay="1h")
    assert back.rpc.state(late) == "scheduled" and back.rpc("cancel", ids=[late]) == {"count": 1}
    assert front.rpc.state(late) == "cancelled" and front.rpc("retry", state="cancelled") == {"count": 1}
    assert back.rpc.state(late) == "scheduled"
    assert back.rpc("prune", state="failed") == {"count": 1} and len(front.rpc.jobs()) == 3


def test_a_key_is_held_across_daemons_even_in_a_race(pair):
    front, back = pair
    params = {"handler": "noop", "pool": "work", "key_for": "1h"}
    sent = [[host.rpc.send("submit", key=f"k{key}", **params) for host in pair] for key in range(50)]
    for numbers in sent:
        one, other = (host.rpc.result(number) for host, number in zip(pair, numbers))
        assert one["id"] == other["id"] and one.get("duplicate", False) != other.get("duplicate", False)
    front.rpc("wait")
    ids = front.rpc("submit_many", jobs=[{"key": key} for key in ("k49", "new", "new")], **params)["ids"]
    assert ids[0] == one["id"] and ids[1] == ids[2]
    failed = front.rpc.run("sleep", pool="work", key="once")["id"]
    assert back.rpc.submit("sleep", pool="work", key="once") != failed
    assert len(back.rpc.jobs()) == 53


def test_poolctl_map_batches_and_output(pair):
    front, back = pair
    lines = [{"script": f"echo {number}; test {number} != 7"} for number in range(40)]
    done = front.ctl("map", "-k", "--batch", "b", "shell", input="\n".join(map(json.dumps, lines)).encode(), status=1)
    assert done.out == "".join(f"{number}\n" for number in range(40))
    failed = re.search(r"job (work:\d+) for .*echo 7", done.err)[1]
    assert back.rpc("wait", batch="b") == {"succeeded": 39, "failed": 1, "cancelled": 0}
    assert "failed (exit 1)" in back.ctl("show", failed).out and back.ctl("logs", failed).out == "7\n"
    assert (
        back.ctl("retry", "work:1-99").out == "retrying 1 job\n"
        and "1 failed" in back.ctl("wait", failed, status=1).out
    )
    assert back.ctl("logs", "--batch", "b").out == done.out

    assert front.ctl("submit", "-w", "shell", "script=echo out; exit 4", status=4).out == "out\n"
    cut = front.ctl("submit", "-w", "shell", "script=seq 200000", status=125)
    assert cut.out.endswith("\n200000\n") and "a shared pool keeps only the end" in cut.err
    last = front.rpc("list", newest=True, limit=1)["jobs"][0]["id"]
    assert front.ctl("logs", last).out == cut.out


@pytest.mark.parametrize("canceller", [0, 1])
def test_a_map_that_is_still_reading_is_awaited_and_cancelled_from_any_daemon(pair, canceller):
    front, back = pair
    line = b'{"script": "true"}\n'
    feeder = front.spawn_ctl("map", "--batch", "b", "shell")
    feeder.stdin.write(line)
    until(lambda: back.rpc.pool("work")["succeeded"])
    assert back.rpc.refusal("wait", batch="b", timeout=0).kind == "timeout"
    pair[canceller].rpc("cancel", batch="b")
    front.rpc("list")  # It has now heard of that.
    assert b"3 cancelled" in feeder.communicate(line * 3, PATIENCE)[1] and feeder.returncode == 1
    assert front.rpc("wait", batch="b") == {"succeeded": 1, "failed": 0, "cancelled": 3, "cut_short": True}


def test_jobs_on_their_way_when_their_batch_is_cancelled_do_not_run(network):
    with Relay(network.server().start(), lambda job: job["args"] != "late") as relay:
        host = network.host(url=relay.url)
        host.rpc("pause")
        host.rpc("open_batch", batch="b")
        host.rpc.submit("noop", pool="work", batch="b")
        sent = host.rpc.send("submit", handler="noop", pool="work", batch="b", args="late")
        until(lambda: relay.held)
        assert host.connect()("cancel", batch="b") == {"count": 1}
        relay.release()
        assert host.rpc.finished(host.rpc.result(sent)["id"])["state"] == "cancelled"


def test_a_batch_that_another_daemon_runs_again_is_neither_halted_nor_reopened(network, pair):
    one, other = (host.connect() for host in pair)

    def feed(rpc):
        rpc("open_batch", batch="b")
        return rpc.submit("noop", pool="work", batch="b", delay="1h")

    feed(one)
    one("cancel", batch="b")
    one("close_batch", batch="b")
    other("status")
    ids = [feed(other)]
    one("status")
    ids.append(one.submit("noop", pool="work", batch="b", delay="1h"))
    other("close_batch", batch="b")
    assert [one.state(job) for job in ids] == ["scheduled"] * 2
    network.servers[0].request("poold.work.log", {"records": [{"do": "feed", "owner": os.getuid(), "batch": "b"}]})
    assert [(batch["open"], batch["cut_short"]) for batch in one("batches")["batches"]] == [(False, False)]


@pytest.mark.release
def test_a_run_by_a_clock_that_was_far_ahead_does_not_silence_a_schedule(network):
    network.server().start()
    schedule = "[handlers.noop]\npool = 'work'\n[schedules.daily]\ncron = '@daily'\nhandler = 'noop'"
    hosts = [network.host(rest=schedule) for _ in range(2)]
    for host in hosts:
        host.stop()
    for runs, (host, days) in enumerate(zip(hosts, (400, 2)), 1):
        rpc = host.start(env=shifted_by(days * 86400))
        until(lambda: rpc.pool("work")["succeeded"] == runs)
        host.stop()


def test_no_two_daemons_give_a_batch_the_same_name(pair):
    assert len({host.rpc("open_batch")["batch"] for host in pair}) == 2


def test_wait_refuses_only_a_range_of_shared_ids(pair):
    back = pair[1]
    for ids in ("work:1-9", "work:1-9,work:12"):
        assert "gaps" in back.ctl("wait", ids, status=2).err
    shared, _, _ = (back.rpc.submit("noop", pool=pool) for pool in ("work", "default", "default"))
    assert "3 succeeded" in back.ctl("wait", f"{shared},1-2").out


def test_lists_page_through_local_and_shared_jobs(pair):
    rpc = pair[1].rpc
    ids = [rpc.run("noop", pool=pool)["id"] for pool in ("work", "default", "default", "work", "default")]
    found, page = [], {"older": []}
    while "older" in page:
        page = rpc("list", newest=True, limit=2, before=page["older"])
        found = [job["id"] for job in page["jobs"]] + found
    assert found == ids
    found, page = [], {"next": 0}
    while page["next"] is not None:
        page = rpc("list", limit=2, after=page["next"])
        found += [job["id"] for job in page["jobs"]]
    assert found == [1, 2, 3, ids[0], ids[3]]


def test_warm_workers_stay_as_they_are_and_report_progress(network):
    network.server().start()
    handlers = "".join(f"[handlers.{name}]\npool = 'work'\n" for name in ("plain", "until_cancelled", "repeat"))
    front, back = (network.host(WARM_POOL + "worker_concurrency = 4\nlease = 3", handlers) for _ in range(2))
    front.rpc("pause")
    job = front.rpc.run("plain", "x")
    assert job["result"] == ["x", int(job["id"].split(":")[1]), 1]
    endless = front.rpc.submit("until_cancelled")
    until(lambda: front.rpc("get", id=endless)["progress"] == 0)
    front.rpc("cancel", ids=[endless])
    assert front.rpc.finished(endless)["state"] == "cancelled"
    assert "max_payload" in front.rpc.refusal("submit", handler="plain", args="x" * (1 << 20)).message
    assert front.rpc.run("repeat", 1_000_000)["result"] == "x" * 1_000_000
    assert "max_payload" in front.rpc.run("repeat", 1 << 20)["error"]


def test_pause_on_all_hosts(network, pair, gate):
    front, back = pair
    running = shell(front.rpc, gate.script)
    gate.started()
    waiter = front.connect()
    paused = waiter.send("pause", all_hosts=True, wait=True)
    until(lambda: back.rpc.pool("work").get("paused_all_hosts"))
    result = back.rpc("submit", handler="noop", pool="work")
    assert "paused on all hosts" in result["notice"] and not waiter.is_answered(paused)
    gate.release(running)
    waiter.result(paused)
    late = network.host()
    assert "--all-hosts" in late.ctl("resume", "work").err and late.rpc.state(result["id"]) == "queued"
    late.ctl("resume", "--all-hosts")
    assert front.rpc.finished(result["id"])["attempts"] == 1
    assert "not shared" in front.rpc.refusal("pause", pool="default", all_hosts=True).message


@pytest.mark.release
def test_a_schedule_fires_once_across_all_daemons(network):
    network.server().start()
    schedule = (
        "[handlers.noop]\npool = 'work'\n[schedules.yearly]\ncron = '0 0 1 1 *'\ntimezone = 'UTC'\nhandler = 'noop'"
    )
    hosts = [network.host(rest=schedule) for _ in range(3)]
    for host in hosts:
        host.stop()
    for host in hosts:
        host.rpc = host.start(env=shifted_by(400 * 86400))
    for host in hosts:
        until(
            lambda: (status := host.rpc("schedules")["schedules"][0])["last_job"]
            and status["next_run"] > status["last_run"]
        )
    assert len({host.rpc("schedules")["schedules"][0]["last_job"] for host in hosts}) == 1
    hosts[0].rpc("wait")
    assert [job["state"] for job in hosts[0].rpc.jobs()] == ["succeeded"]


def test_what_cannot_be_honoured_is_refused_by_name(site, pair):
    rpc = pair[0].rpc
    local, shared = rpc.submit("noop"), rpc.submit("noop", pool="work", delay="1h")
    for name, value in [("priority", 1), ("serial", "s"), ("after", [local]), ("max_failures", 1)]:
        assert rpc.refusal("submit", handler="noop", pool="work", batch="b", **{name: value}).message.startswith(
            name + ":"
        )
    assert rpc.refusal("submit", handler="noop", after=[shared]).message.startswith("after:")
    assert rpc.refusal("prioritize", ids=[shared], priority=1).message.startswith("priority:")
    assert "exec is never shared" in rpc.refusal("submit", handler="exec", args={"argv": ["true"]}, pool="work").message
    assert "apart" in rpc.refusal("submit_many", handler="noop", jobs=[{}, {"pool": "work"}]).message
    assert len(rpc.jobs()) == 2

    shared = "[pools.work]\nshared = 'nats://127.0.0.1:1'\n"
    for config, message in [
        (shared + "durable = false", "pools.work.durable"),
        (shared + "lease = '10ms'", "pools.work.lease"),
        (shared + "credentials = 'absent'", "No such file"),
        (shared + "[handlers.noop]\npool = 'work'\npriority = 1", "handlers.noop.priority"),
        (shared + "[handlers.exec]\npool = 'work'", "exec is never shared"),
        (shared.replace("work", '"a.b"'), "cannot have '.'"),
        ("[pools.work]\nreplicas = 3", "only to a pool that has shared"),
        ("[pools.work]\nshared = 'nats://me:s3cret@host:port'", "nats://HOST:PORT"),
    ]:
        site.configure(config)
        error = site.run(BIN / "poold", "--check", "--config", site.config, status=2).err
        assert message in error and "s3cret" not in error


def test_a_reload_shares_a_pool_whose_own_jobs_stay(network, site):
    url = network.server().start().url
    rpc = site.start("[pools.work]")
    rpc("pause")
    local = rpc.submit("noop", pool="work")
    site.configure(f"[pools.work]\nshared = '{url}'")
    rpc("reload")
    shared = rpc.submit("noop", pool="work")
    assert rpc.pool("work")["queued"] == 2
    rpc("resume")
    assert rpc("wait", ids=[local, shared])["succeeded"] == 2
    site.configure("[pools.work]")
    assert "only with a restart" in rpc.refusal("reload").message
    await_connection(rpc)


def test_a_full_queue_counts_all_daemons_jobs(network):
    network.server().start()
    one, other = (network.host("queue_size = 2") for _ in range(2))
    one.rpc("pause", all_hosts=True)
    one.rpc("submit_many", handler="noop", pool="work", args=[1, 2])
    assert other.rpc.pool("work")["queued"] == 2
    assert other.rpc.refusal("submit", handler="noop", pool="work").kind == "queue_full"
    blocked = other.rpc.send("submit", handler="noop", pool="work", block=True, wait=True)
    one.rpc("resume", all_hosts=True)
    assert other.rpc.result(blocked)["state"] == "succeeded"

"""A store that cannot be written, and keeping its size down."""

import itertools

import pytest

from disks import FOREVER, TEST_DAEMON, FaultyDisk, LoopDisk
from harness import RpcError, proc_status, until


def attempt(rpc, method, **params):
    try:
        return rpc(method, **params)
    except RpcError as error:
        assert error.kind in ("store_failed", "unknown_job"), error
        return None


@pytest.mark.release
@pytest.mark.parametrize("length, ending", [(1, "heal"), (FOREVER, "heal"), (1, "crash"), (FOREVER, "crash")])
def test_each_write_and_sync_fails_in_turn(site, length, ending):
    disk = FaultyDisk(site.folder)
    trace = site.folder / "trace"
    trace.touch()
    accepted, refused = set(), set()

    def start():
        return site.start("keep = '1d'", program=TEST_DAEMON, env=disk.env, cwd=site.folder)

    def submit(token, **options):
        result = attempt(rpc, "submit", handler="record", args=token, **options)
        (accepted if result else refused).add(token)
        return result

    rpc = start()
    for place in itertools.count():
        rpc("wait")
        doomed = rpc.submit("noop", delay="1h")
        disk.fail(place, length)
        steps = [
            lambda: submit(f"first{place}", on_interrupt="requeue"),
            lambda: attempt(rpc, "cancel", ids=[doomed]),
            lambda: attempt(rpc, "retry", ids=[doomed]),
            lambda: attempt(rpc, "prune", state="succeeded"),
        ]
        for step in steps:
            step()
            if disk.has_failed():
                break
        else:
            break
        assert rpc("status")["state"] == "running" and "jobs" in rpc("list")
        if ending == "crash":
            site.kill()
        disk.heal()
        if ending == "crash":
            rpc = start()
        assert submit(f"then{place}")
        rpc("cancel", ids=[doomed])

    disk.heal()
    rpc("cancel", ids=[doomed])
    rpc("wait")
    assert place >= 2 * len(steps) and refused  # Each step is a write and a sync at least.
    assert {line.split()[1] for line in trace.read_text().splitlines()} == accepted


def test_an_outcome_is_not_reported_until_it_is_stored(site, gate):
    disk = FaultyDisk(site.folder)
    rpc = site.start(program=TEST_DAEMON, env=disk.env)
    rpc.submit("exec", gate.args)
    waiter = rpc.send("wait", ids=[gate.started()])
    follower = rpc.submit("noop", after=[1])
    disk.fail(0, FOREVER)
    gate.release(1)
    until(lambda: "problem" in rpc("status"))
    assert not rpc.is_answered(waiter) and rpc.state(1) == "running" and rpc.pool()["succeeded"] == 0
    assert "failed" in rpc("get", id=follower)["waiting"]
    disk.heal()
    assert rpc.result(waiter)["succeeded"] == 1 and rpc.finished(follower)["state"] == "succeeded"


def test_a_stop_that_cannot_store_its_outcomes_says_so(site, gate):
    disk = FaultyDisk(site.folder)
    rpc = site.start(program=TEST_DAEMON, env=disk.env)
    rpc.submit("exec", gate.args)
    waiter = rpc.send("wait", ids=[gate.started()])
    disk.fail(0, FOREVER)
    assert rpc.refusal("stop", mode="now").kind == "store_failed" and site.exit_status() == 1
    with pytest.raises(RpcError, match="store_failed"):
        rpc.result(waiter)


@pytest.mark.root
def test_a_full_disk_refuses_jobs_and_work_resumes_with_room(site, gate):
    disk = LoopDisk(site.folder, 32)
    site.socket = site.folder / "socket"
    try:
        rpc = site.start(None, "--socket", site.socket, "--state-dir", disk.path / "state", wrapper=disk.enter)
        rpc.shell(f"({gate.script}); head -c 5M /dev/zero")
        gate.started()
        disk.fill()
        accepted = []
        while result := attempt(rpc, "submit", handler="echo", args="x" * 20_000):
            accepted.append(result["id"])
        assert "free some space" in rpc.refusal("submit", handler="echo", args="x" * 100_000).message
        gate.release(1)
        until(lambda: not site.processes()[1:])
        disk.make_room()
        assert rpc("wait", ids=[1, *accepted, rpc.submit("noop")])["succeeded"] == len(accepted) + 2
        assert "was cut" in site.ctl("logs", "--socket", site.socket, 1).err
        site.stop()
    finally:
        disk.close()


def test_age_prunes_jobs_and_their_logs_but_not_totals_ids_or_recent_commands(site):
    rpc = site.start('keep = "100ms"\n[handlers.loud]\ncommand = ["head", "-c", "99999", "/dev/zero"]')
    command = rpc.run("exec", {"argv": ["true"]})["id"]
    rpc.run("exec", {"argv": ["true"]}, batch="b")
    last = rpc.run("loud")["id"]
    until(lambda: [job["id"] for job in rpc.jobs()] == [command])
    assert not list(site.state.glob("logs/*.std*"))
    rpc = site.crash()
    assert rpc.pool()["succeeded"] == 3 and rpc.submit("noop") == last + 1


def test_only_the_newest_thousand_commands_outlast_their_age(site):
    rpc = site.start('keep = "100ms"')
    for count in (20, 1000):
        rpc("cancel", ids=rpc("submit_many", handler="exec", args=[{"argv": ["true"]}] * count, delay="1h")["ids"])
    until(lambda: rpc("list", limit=1)["jobs"][0]["id"] == 21)
    assert len(rpc.jobs()) == 1000


@pytest.mark.release
def test_a_flood_costs_nobody_else_their_history_and_disk_and_memory_level_off(site):
    rpc = site.start('keep_bytes = "4MiB"')
    precious = [
        rpc.run("echo", "a result")["id"],
        rpc.finished(rpc.shell("seq 100000"))["id"],
        rpc.run("sleep", "fails")["id"],
    ]

    def flood():
        for _ in range(30):
            rpc("submit_many", handler="sleep", args=[{"ms": 0, "pad": "x" * 300}] * 2000)
            rpc("wait")
        return (site.state / "poold.db").stat().st_size, int(proc_status(site.process.pid, "VmRSS"))

    (disk_before, memory_before), (disk_after, memory_after) = flood(), flood()
    assert disk_after < min(disk_before * 1.3, 10 << 20) and memory_after < memory_before * 1.3
    assert [rpc.state(job_id) for job_id in precious] == ["succeeded", "succeeded", "failed"]


def test_prune_chooses_by_state_and_age_and_leaves_unfinished_jobs(site, rpc):
    rpc("pause")
    rpc("submit_many", handler="sleep", args=[{"ms": 0}, "bad", {"ms": 600_000}, {"ms": 0}])
    rpc("resume")
    rpc("wait", ids=[1, 2, 4])
    assert rpc("prune", older_than="1h") == {"count": 0}
    assert rpc("prune", state="succeeded") == {"count": 2}
    assert rpc.refusal("get", id=1).kind == "unknown_job"
    rpc = site.crash()
    assert [(job["id"], job["args"]) for job in rpc.jobs()] == [(2, "bad"), (3, {"ms": 600_000})]


def test_a_failing_store_holds_up_no_timeout_no_stop_and_no_pool_in_memory(site, gate):
    disk = FaultyDisk(site.folder)
    rpc = site.start(
        "[pools.default]\nmax_workers = 1\n[pools.quick]\ndurable = false", program=TEST_DAEMON, env=disk.env
    )
    rpc("submit_many", handler="exec", args=[gate.args] * 2)
    rpc.run("noop", pool="quick")
    waiter = rpc.send("wait", ids=[gate.started()], timeout="500ms")
    rpc("list")
    disk.fail(0, FOREVER)
    gate.release(1)
    with pytest.raises(RpcError, match="timeout"):
        rpc.result(waiter)
    assert rpc.run("noop", pool="quick")["state"] == "succeeded"
    assert rpc.refusal("stop").kind == "store_failed" and site.exit_status() == 1
    disk.heal()
    site.start()
    assert gate.started() == 2

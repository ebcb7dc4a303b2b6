"""Limits, sizing, order and back-pressure."""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness import proc_status, until


def times(jobs, field):
    return [datetime.fromisoformat(job[field]).timestamp() for job in jobs]


def most_at_once(jobs):
    events = sorted(
        [(time, 1) for time in times(jobs, "started_at")] + [(time, -1) for time in times(jobs, "finished_at")]
    )
    running = most = 0
    for _, change in events:
        running += change
        most = max(most, running)
    return most


def test_a_pool_fills_its_limit_and_no_more(site, gate):
    rpc = site.start("[pools.default]\nmax_workers = 20\n[pools.two]\nmax_workers = 2")
    ids = rpc("submit_many", handler="exec", args=[gate.args] * 20)["ids"]
    assert sorted(gate.started(20)) == ids
    ids = rpc("submit_many", handler="exec", args=[gate.args] * 64, pool="two")["ids"]
    assert sorted(gate.started(2)) == ids[:2]
    pool = rpc.pool("two")
    assert (pool["running"], pool["queued"], pool["workers"], pool["idle"]) == (2, 62, 2, 0)
    assert "limit of 2 workers" in rpc("get", id=ids[2])["waiting"]


def test_jobs_one_after_another_share_one_worker(site):
    rpc = site.start("[pools.default]\nmax_workers = 5")
    for _ in range(10):
        rpc.run("exec", {"argv": ["true"]})
    assert rpc.pool()["workers"] == rpc.pool()["idle"] == 1


def test_raising_acts_at_once_and_lowering_between_jobs(rpc, gate):
    rpc("submit_many", handler="exec", args=[gate.args] * 8)
    gate.started(2)
    rpc("resize", pool="default", max_workers=4)
    gate.started(2)
    rpc("resize", pool="default", max_workers=1)
    gate.release(1, 2, 3)
    rpc("wait", ids=[1, 2, 3])
    assert (rpc.pool()["running"], rpc.pool()["queued"]) == (1, 4)
    gate.release(4)
    assert gate.started() == 5


def test_many_clients_never_pass_a_limit_that_moves(site, rpc):
    # Each job holds its slot as a lock, so that the jobs themselves do the measuring.
    script = f"test $POOLD_SLOT -lt 4 && mkdir {site.folder}/slot$POOLD_SLOT && sleep 0.005 && rmdir {site.folder}/slot$POOLD_SLOT"

    def submit_some(_):
        own = site.connect()
        return [own.run("exec", {"argv": ["sh", "-c", script]})["state"] for _ in range(15)]

    choose = random.Random(1)
    with ThreadPoolExecutor(8) as threads:
        clients = [threads.submit(submit_some, number) for number in range(8)]
        while not all(client.done() for client in clients):
            rpc("resize", pool="default", max_workers=choose.randint(1, 4))
            assert rpc.pool()["running"] <= 4
    assert [state for client in clients for state in client.result()] == ["succeeded"] * 120


def test_the_surplus_retires_under_a_trickle(site):
    rpc = site.start('[pools.default]\nmax_workers = 20\nmin_workers = 3\nidle_timeout = "200ms"')
    until(lambda: rpc.pool()["workers"] == 3)
    rpc("submit_many", handler="sleep", args=[{"ms": 300}] * 20)
    rpc("wait")
    assert most_at_once(rpc.jobs()) == 20
    until(lambda: rpc.run("noop") and rpc.pool()["workers"] <= 3)
    assert rpc.pool()["workers"] == 3


def test_a_fixed_pool_keeps_all_its_workers(site):
    rpc = site.start('[pools.default]\nmax_workers = 6\nscaling = "fixed"\nidle_timeout = 0')
    until(lambda: rpc.pool()["idle"] == 6)
    rpc.run("sleep", {"ms": 50})
    assert rpc.pool()["workers"] == 6


def test_jobs_below_the_scale_threshold_start_after_a_short_delay(site, gate):
    rpc = site.start("[pools.default]\nmax_workers = 4\nscale_threshold = 5")
    rpc.submit("exec", gate.args)
    gate.started()
    ids = rpc("submit_many", handler="exec", args=[gate.args] * 2)["ids"]
    assert sorted(gate.started(2)) == ids
    job = rpc("get", id=ids[0])
    assert times([job], "started_at")[0] - times([job], "submitted_at")[0] >= 0.1


def test_pause_holds_a_backlog_across_a_restart(site, rpc, gate):
    rpc("submit_many", handler="exec", args=[gate.args] * 2)
    gate.started(2)
    rpc("submit_many", handler="noop", args=[0] * 1000)
    assert rpc("pause") == rpc("pause") == {}
    quiet = rpc.send("pause", wait=True)
    assert not rpc.is_answered(quiet)
    gate.release(1, 2)
    assert rpc.result(quiet) == {}

    rpc = site.crash()
    assert rpc("submit", handler="noop")["paused"] is True
    assert "is paused" in site.ctl("submit", "noop").err
    assert (rpc.pool()["queued"], rpc.pool()["succeeded"]) == (1002, 2)
    assert "paused" in rpc.refusal("wait", timeout=0.01).message
    rpc("resume")
    rpc("wait")
    assert rpc.pool()["succeeded"] == 1004


def test_pause_for_ends_by_itself_even_across_a_restart(site, rpc):
    rpc("pause", **{"for": "700ms"})
    until_time = times([rpc.pool()], "paused_until")[0]
    job_id = rpc.submit("noop")
    rpc = site.restart()
    assert times([rpc.finished(job_id)], "started_at")[0] >= until_time
    assert not rpc.pool()["paused"]


def test_a_resize_lasts_until_the_configs_own_value_changes(site, rpc):
    rpc("resize", pool="default", max_workers=7, min_workers=1)
    rpc("resize", pool="made", max_workers=3, create=True)
    assert rpc.refusal("resize", pool="default", min_workers=8).kind == "invalid_params"
    rpc = site.restart()
    assert (rpc.pool()["max_workers"], rpc.pool()["min_workers"], rpc.pool("made")["max_workers"]) == (7, 1, 3)
    rpc = site.restart("[pools.default]\nmax_workers = 5")
    assert (rpc.pool()["max_workers"], rpc.pool()["min_workers"]) == (5, 1)
    assert site.restart("[pools.default]\nmax_workers = 2").pool()["max_workers"] == 2


def test_jobs_start_by_priority_and_then_in_order(site):
    rpc = site.start("[pools.default]\nmax_workers = 1")
    rpc("pause")
    for priority in (0, 5, -1, 5, 0, 0):
        rpc.shell(f"echo $POOLD_JOB_ID >> {site.folder}/order", priority=priority)
    assert rpc("prioritize", ids=[6], priority=9) == {"count": 1}
    rpc = site.crash()
    rpc("resume")
    rpc("wait")
    assert (site.folder / "order").read_text().split() == ["6", "2", "4", "1", "5", "3"]


def test_blocked_submitters_all_make_progress_and_are_all_answered(site, gate):
    rpc = site.start("[pools.default]\nmax_workers = 1\nqueue_size = 1")
    clients = [site.connect() for _ in range(10)]
    asked = [
        [client.send("submit", handler="sleep", args={"ms": 1}, block=True) for _ in range(10)] for client in clients
    ]
    ids = [client.result(number)["id"] for client, numbers in zip(clients, asked) for number in numbers]
    assert sorted(ids) == list(range(1, 101))

    held = rpc.submit("exec", gate.args, block=True)
    gate.started()
    rpc.submit("noop")
    assert rpc.refusal("submit", handler="noop").kind == "queue_full"
    asked = [client.send("submit", handler="noop", block=True) for client in clients]
    stopped = rpc.send("stop")
    for client, number in zip(clients, asked):
        with pytest.raises(Exception, match="stopping"):
            client.result(number)
    gate.release(held)
    assert rpc.result(stopped) == {"left": 1} and site.exit_status() == 0


def test_a_blocked_submitter_that_leaves_submits_nothing(site):
    rpc = site.start("[pools.default]\nqueue_size = 2")
    rpc("submit_many", handler="noop", args=[0] * 2, delay="1h")
    descriptors = len(os.listdir(f"/proc/{site.process.pid}/fd"))
    for _ in range(5):
        leaver = site.connect()
        leaver("status")
        leaver.send("submit", handler="echo", block=True)
        leaver.close()
    until(lambda: len(os.listdir(f"/proc/{site.process.pid}/fd")) == descriptors)
    blocked = rpc.send("submit", handler="noop", block=True)
    site.connect()("cancel", ids=[1])
    assert rpc.result(blocked)["id"] == 3
    assert rpc.jobs(handler="echo") == []


def test_queue_bytes_bounds_the_queue_too(site):
    rpc = site.start('[pools.default]\nqueue_bytes = "1KiB"')
    rpc("pause")
    rpc.submit("noop", "x" * 600)
    assert rpc.refusal("submit", handler="noop", args="x" * 600).kind == "queue_full"
    rpc("cancel", ids=[1])
    assert rpc.submit("noop", "x" * 600) == 2


def test_a_saturated_pool_holds_up_no_other(site, gate):
    rpc = site.start("[pools.default]\nmax_workers = 1\n[pools.other]")
    rpc("submit_many", handler="exec", args=[gate.args] * 5000)
    gate.started()
    assert rpc.run("noop", pool="other")["state"] == "succeeded"
    assert rpc.pool()["queued"] == 4999


def test_max_running_is_shared_fairly(site, gate):
    rpc = site.start("max_running = 4\n[pools.a]\nmax_workers = 8\n[pools.b]\nmax_workers = 8")
    first = rpc("submit_many", handler="exec", args=[gate.args] * 20, pool="a")["ids"]
    assert sorted(gate.started(4)) == first[:4]
    second = rpc("submit_many", handler="exec", args=[gate.args] * 20, pool="b")["ids"]
    assert "max_running" in rpc("get", id=second[0])["waiting"]
    for job_id, expected in zip(first, [second[0], second[1], first[4], first[5]]):
        gate.release(job_id)
        assert gate.started() == expected
    assert rpc.pool("a")["running"] == rpc.pool("b")["running"] == 2


def test_pools_with_as_many_running_take_turns(site):
    rpc = site.start("max_running = 1\n[pools.a]\nscaling = 'fixed'\n[pools.b]\nscaling = 'fixed'")
    rpc("pause")
    for pool in "ab":
        rpc("submit_many", handler="sleep", args=[{"ms": 2}] * 4, pool=pool)
    rpc("resume")
    rpc("wait")
    assert "".join(job["pool"] for job in sorted(rpc.jobs(), key=lambda job: job["started_at"])) in ("ab" * 4, "ba" * 4)


def test_a_rate_spaces_starts_and_holds_no_worker(site):
    rpc = site.start('[pools.default]\nmax_workers = 4\nrate = "20/s"\n[pools.slow]\nrate = "1/h"')
    rpc("submit_many", handler="noop", args=[0] * 6)
    rpc("wait")
    starts = times(rpc.jobs(), "started_at")
    assert min(later - earlier for earlier, later in zip(starts, starts[1:])) >= 0.048

    ids = rpc("submit_many", handler="noop", args=[0] * 2, pool="slow")["ids"]
    rpc("wait", ids=ids[:1])
    assert rpc.pool("slow")["running"] == 0 and "one start every 1h" in rpc("get", id=ids[1])["waiting"]


def test_a_pool_that_is_not_durable_forgets_but_never_reuses_an_id(site):
    rpc = site.start("[pools.quick]\ndurable = false")
    ids = rpc("submit_many", handler="echo", args=list(range(30_000)), pool="quick")["ids"]
    assert rpc("wait", ids=ids[-1:])["succeeded"] == 1
    until(lambda: rpc("list", limit=1)["jobs"][0]["id"] > 19_000)
    assert rpc("get", id=ids[-10_000])["result"] == 20_000
    assert rpc.pool("quick")["succeeded"] == 30_000
    assert rpc.output(rpc.shell("head -c 100000 /dev/zero", pool="quick")) == bytes(100_000)

    last = rpc.submit("noop", pool="quick", delay="1h")
    rpc = site.crash()
    assert rpc.jobs() == [] and not list(site.state.glob("logs/*/*"))
    after_crash = rpc.submit("noop", pool="quick")
    assert after_crash > last
    assert site.restart().submit("noop") == after_crash + 1


@pytest.mark.release
def test_sleeping_jobs_take_no_threads(site):
    rpc = site.start("[pools.default]\nmax_workers = 20000")
    rpc("submit_many", handler="sleep", args=[{"ms": 600_000}] * 20_000)
    until(lambda: rpc.pool()["running"] == 20_000)
    assert int(proc_status(site.process.pid, "Threads")) <= 4
    assert rpc("cancel", pool="default") == {"count": 20_000}
    rpc("wait")
    assert rpc.pool()["cancelled"] == 20_000


@pytest.mark.alone
def test_an_elastic_pool_backs_off_while_the_cpus_are_short_and_recovers(site):
    if not os.path.exists("/proc/pressure/cpu"):
        pytest.skip("the kernel gives no pressure figures")
    cpus = os.cpu_count()
    rpc = site.start(f'[pools.default]\nscaling = "elastic"\nmin_workers = 1\nmax_workers = {8 * cpus}')
    rpc("submit_many", handler="sleep", args=[{"ms": 20}] * 50_000)
    burners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(3 * cpus)]
    try:
        until(lambda: rpc.pool()["limit"] == 1)
    finally:
        for burner in burners:
            burner.kill()
            burner.wait()
    until(lambda: rpc.pool()["workers"] > cpus)

"""Retries, delays, keys, serial values, dependencies and batches, also across a crash."""

import json
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest


def seconds(later, earlier):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def test_retries_back_off_and_keep_each_attempt(site, rpc):
    job_id = rpc.shell('echo "try $POOLD_ATTEMPT"; exit $POOLD_ATTEMPT', retries=3, backoff="40ms", max_backoff="100ms")
    job = rpc.finished(job_id)
    attempts = job["history"] + [job]
    assert [attempt["exit_code"] for attempt in attempts] == [1, 2, 3, 4] and job["attempts"] == 4
    waits = [seconds(later["started_at"], earlier["finished_at"]) for earlier, later in zip(attempts, attempts[1:])]
    assert waits[0] >= 0.04 and waits[1] >= 0.08 and waits[2] >= 0.1
    assert (site.ctl("logs", job_id).out, site.ctl("logs", job_id, "--attempt", 2).out) == ("try 4\n", "try 2\n")
    assert "attempt 3" in site.ctl("show", job_id).out


def test_a_backoff_and_the_retries_used_survive_a_crash(site, rpc):
    job_id = rpc.shell("exit 1", retries=1, backoff="1h")
    rpc.output(job_id, attempt=1)
    before = rpc("get", id=job_id)
    after = site.crash()("get", id=job_id)
    assert (after["state"], after["due_at"], after["attempts"]) == ("scheduled", before["due_at"], 1)
    assert 3599 <= seconds(after["due_at"], after["history"][0]["finished_at"]) <= 3600


def test_retry_keeps_the_id_and_the_history_and_gives_fresh_retries(site, rpc):
    job_id = rpc.shell('echo $POOLD_ATTEMPT; test "$POOLD_ATTEMPT" = 4', retries=1, backoff=0)
    assert rpc("wait") == {"succeeded": 0, "failed": 1, "cancelled": 0}
    rpc("pause")
    assert site.ctl("retry", job_id).out == "retrying 1 job\n"
    rpc = site.crash()
    assert (rpc.pool()["failed"], rpc.pool()["queued"]) == (0, 1)
    rpc("resume")
    job = rpc.finished(job_id)
    assert (job["state"], job["attempts"], len(job["history"])) == ("succeeded", 4, 3)
    assert rpc.output(job_id, attempt=2) == b"2\n"
    assert rpc("wait")["failed"] == 0 and rpc("retry", ids=[job_id]) == {"count": 0}


def test_cancel_and_retry_choose_by_range_batch_pool_and_state(site):
    rpc = site.start("[pools.other]")
    rpc("pause")
    rpc("submit_many", handler="echo", args=list(range(10)), batch="b")
    rpc("submit_many", handler="noop", args=[0] * 5, pool="other")
    rpc("submit_many", handler="noop", args=[0] * 3, pool="other", delay="1h")
    for command, count in [
        ("cancel 2-4 7,9", 5),
        ("retry 1-3", 2),
        ("cancel --batch b", 7),
        ("cancel --pool other --state scheduled", 3),
        ("retry --state failed", 0),
        ("retry --batch b", 10),
        ("cancel --state queued --handler noop", 5),
        ("retry --pool other", 8),
        ("cancel 16-99", 3),
    ]:
        assert site.ctl_json(*command.split()) == {"count": count}, command
    site.ctl("cancel", 1, 99, status=5)
    rpc = site.crash()
    rpc("resume")
    rpc("wait")
    assert [job["result"] for job in rpc.jobs(batch="b")] == list(range(10))
    assert (rpc.pool("other")["succeeded"], rpc.pool("other")["cancelled"]) == (5, 3)


def test_a_cancel_that_was_answered_survives_a_crash(site, gate):
    rpc = site.start(f"""[handlers.stubborn]\ncommand = {json.dumps(["sh", "-c", "trap '' TERM; " + gate.script])}""")
    rpc.submit("stubborn")
    gate.started()
    rpc("cancel", ids=[1])
    assert site.crash().finished(1)["state"] == "cancelled" and not gate.has_news()


def test_delay_and_at(site, rpc):
    job = rpc.run("noop", delay="80ms")
    assert seconds(job["started_at"], job["submitted_at"]) >= 0.079
    assert rpc.run("noop", at="2001-01-01T00:00:00+05:30")["at"] == "2000-12-31T18:30:00.000000Z"
    for bad in ({"at": "2030-02-30T00:00:00Z"}, {"at": "2030-01-01 00:00"}, {"at": "2030-01-01T00:00:00Z", "delay": 1}):
        assert rpc.refusal("submit", handler="noop", **bad).kind == "invalid_params"

    def due(text):
        job_id = site.ctl("submit", "--at", text, "noop", env={"TZ": "Asia/Tokyo"}).out
        return datetime.fromisoformat(rpc("get", id=int(job_id))["due_at"]).astimezone(ZoneInfo("Asia/Tokyo"))

    assert (
        due("2090-01-31 02:30")
        == due("2090-01-30T17:30:00Z")
        == datetime(2090, 1, 31, 2, 30, tzinfo=ZoneInfo("Asia/Tokyo"))
    )
    tonight = due("02:30")
    assert (tonight.hour, tonight.minute) == (2, 30) and timedelta(0) < tonight - datetime.now(
        timezone.utc
    ) <= timedelta(days=1)
    for bad in ("25:00", "2030-02-30", "01/02/2030", "30-01-02"):
        site.ctl("submit", "--at", bad, "noop", status=2)


def test_a_key_is_held_until_its_job_ends_or_key_for_beyond_a_success(site, rpc, gate):
    first = rpc.submit("exec", gate.args, key="k")
    assert rpc("submit", handler="exec", args=gate.args, key="k") == {"id": first, "duplicate": True}
    assert rpc.submit("noop", key="k") != first
    waiter = rpc.send("submit", handler="exec", args=gate.args, key="k", wait=True)
    rpc("status")
    gate.release(gate.started())
    assert rpc.result(waiter)["id"] == first
    assert rpc.shell("true", key="k") != first

    kept = rpc.run("echo", "once", key="daily", key_for="1d")["id"]
    failed = rpc.run("sleep", key="daily", key_for="1d")["id"]
    brief = rpc.run("echo", key="brief", key_for="1ms")["id"]
    waiting = rpc.submit("noop", key="later", delay="1h")
    rpc = site.crash()
    assert rpc.run("echo", "twice", key="daily")["result"] == "once"
    assert (rpc.submit("echo", key="daily"), rpc.submit("noop", key="later")) == (kept, waiting)
    assert rpc.submit("sleep", key="daily") != failed and rpc.submit("echo", key="brief") != brief


def test_pipelined_submits_with_one_key_make_one_job(site, rpc):
    rpc("pause")
    clients = [site.connect() for _ in range(4)]
    asked = [(client, client.send("submit", handler="noop", key="k")) for _ in range(20) for client in clients]
    assert {client.result(number)["id"] for client, number in asked} == {1}
    assert rpc("submit_many", jobs=[{"handler": "noop", "key": key} for key in "akab"])["ids"] == [2, 1, 2, 3]
    assert rpc.refusal("submit_many", handler="noop", args=[1, 2], key="x").kind == "invalid_params"


def test_serial_jobs_run_one_at_a_time_in_order_whatever_their_priority_or_retries(site):
    rpc = site.start("[pools.default]\nmax_workers = 8")
    rpc("pause")
    for number in range(12):
        trace = site.folder / f"trace{number % 2}"
        script = (
            f'echo +{number} >> {trace}; sleep 0.01; echo -{number} >> {trace}; test "$POOLD_ATTEMPT-{number}" != 1-2'
        )
        rpc.shell(script, serial=f"s{number % 2}", priority=number, retries=1, backoff="30ms")
    assert "job 1 has the same serial value" in rpc("get", id=3)["waiting"]
    rpc = site.crash()
    rpc("cancel", ids=[5])
    rpc("resume")
    rpc("wait")
    for name, order in (("trace0", [0, 2, 2, 6, 8, 10]), ("trace1", [1, 3, 5, 7, 9, 11])):
        assert (site.folder / name).read_text().split() == [f"{sign}{number}" for number in order for sign in "+-"]


@pytest.mark.release
def test_other_jobs_pass_a_long_serial_line(rpc, gate):
    rpc.submit("exec", gate.args, serial="one")
    rpc("submit_many", handler="noop", args=[0] * 100_000, serial="one")
    assert rpc("wait", ids=rpc("submit_many", handler="noop", args=[0] * 50_000)["ids"])["succeeded"] == 50_000
    assert rpc.pool()["blocked"] == 100_000


def test_a_half_finished_graph_goes_on_after_a_crash(site, rpc):
    done = rpc.run("noop")["id"]
    rpc("resize", pool="held", max_workers=2, create=True)
    rpc("pause", pool="held")
    parents = rpc("submit_many", handler="noop", args=[0] * 1000, pool="held", after=[done])["ids"]
    last = rpc.submit("noop", after=parents + [done])
    rpc = site.crash()
    assert rpc.state(last) == "blocked" and f"follows job {parents[0]}" in rpc("get", id=last)["waiting"]
    rpc("resume")
    assert rpc.finished(last)["started_at"] >= max(job["finished_at"] for job in rpc.jobs(pool="held"))


def test_failure_spreads_and_retry_revives_those_that_failed_only_through_it(site, rpc):
    flaky = rpc.shell('test "$POOLD_ATTEMPT" = 2')
    other = rpc.submit("noop", delay="1h")
    child = rpc.submit("noop", after=[flaky])
    both = rpc.submit("noop", after=[child, other])
    rpc("wait", ids=[both])
    late = rpc.submit("noop", after=[child])
    rpc("cancel", ids=[other])
    assert [rpc.finished(job_id)["reason"] for job_id in (child, both, late)] == ["dependency"] * 3
    assert f"job {flaky}" in rpc("get", id=child)["error"]

    rpc = site.crash()
    assert rpc("retry", ids=[child]) == {"count": 2}
    assert rpc("wait", ids=[child, late])["failed"] == 2
    assert rpc("retry", ids=[flaky]) == {"count": 3}
    assert rpc("wait", ids=[flaky, child, late])["succeeded"] == 3 and rpc.state(both) == "failed"


def test_cancellation_spreads_and_an_unknown_dependency_is_refused(site):
    rpc = site.start("[pools.quick]\ndurable = false")
    parent = rpc.submit("noop", delay="1h")
    child = rpc.submit("noop", after=[parent])
    error = rpc.refusal("submit", handler="noop", after=[parent, 77])
    assert error.kind == "unknown_job" and "no job 77" in error.message
    assert "durable" in rpc.refusal("submit", handler="noop", after=[parent], pool="quick").message
    rpc("cancel", ids=[parent])
    assert rpc("get", id=child)["reason"] == "dependency" and len(rpc.jobs()) == 2


@pytest.mark.release
def test_a_long_chain_fails_and_revives_without_recursion(rpc):
    rpc("pause")
    rpc.shell('test "$POOLD_ATTEMPT" = 2')
    for first in range(1, 100_000, 2000):
        rpc.write(
            "".join(
                f'{{"jsonrpc":"2.0","method":"submit","params":{{"handler":"noop","after":[{n}]}}}}\n'
                for n in range(first, first + 2000)
            )
        )
    rpc("resume")
    assert rpc("wait")["failed"] == 100_001 and rpc("get", id=100_001)["reason"] == "dependency"
    rpc("pause")
    assert rpc("retry", ids=[1]) == {"count": 100_001} and rpc.pool()["blocked"] == 100_000


def test_a_batch_has_counts_and_a_failure_limit_that_outlive_a_crash_and_its_jobs(site):
    rpc = site.start("[pools.default]\nmax_workers = 1")
    rpc("pause")
    args = [{"ms": 0}, "bad", {"ms": 0}, "bad", {"ms": 0}, {"ms": 0}]
    rpc("submit_many", handler="sleep", args=args, batch="b", max_failures=2)
    rpc = site.crash()
    rpc("resume")
    assert rpc("wait", batch="b") == {"succeeded": 2, "failed": 2, "cancelled": 2}
    assert rpc("retry", batch="b", state="cancelled") == {"count": 2}
    assert rpc("wait", batch="b") == {"succeeded": 4, "failed": 2, "cancelled": 0}
    assert rpc("prune", batch="b") == {"count": 6}
    assert site.restart()("wait", batch="b") == {"succeeded": 4, "failed": 2, "cancelled": 0}
    assert site.ctl("batches").out.splitlines()[1].split() == ["b", "0", "0", "4", "2", "0"]
    site.ctl("wait", "--batch", "nonesuch", status=5)


def test_two_waiters_get_the_same_answer(site, rpc, gate):
    rpc.finished(rpc.shell("false"))
    rpc.run("exec", {"argv": ["false"]})
    rpc.run("noop")
    rpc.submit("exec", gate.args)
    other = site.connect()
    waits = [(rpc, rpc.send("wait")), (other, other.send("wait", pool="default"))]
    assert not any(client.is_answered(number) for client, number in waits)
    gate.release(gate.started())
    assert [client.result(number) for client, number in waits] == [{"succeeded": 1, "failed": 1, "cancelled": 0}] * 2


def test_a_batch_that_reached_its_failure_limit_stays_halted_across_a_crash(site, rpc):
    rpc.run("sleep", batch="b", max_failures=1)
    assert site.crash().run("noop", batch="b")["state"] == "cancelled"


def test_a_job_whose_failed_dependency_is_pruned_cannot_run(rpc):
    good, bad = rpc.run("noop")["id"], rpc.run("sleep")["id"]
    child = rpc.run("echo", after=[good, bad])["id"]
    rpc("prune", handler="sleep")
    rpc("retry", ids=[child])
    assert rpc.finished(child)["reason"] == "dependency"


def test_one_retry_of_many_jobs_runs_a_dependent_once(rpc):
    rpc("pause")
    parent = rpc.submit("noop")
    rpc("submit_many", handler="noop", args=[0] * 20_000, delay="1h")
    child = rpc.submit("sleep", after=[parent])
    rpc("cancel", pool="default")
    rpc("resume")
    assert rpc("retry", pool="default") == {"count": 20_002}
    assert rpc.finished(child)["attempts"] == 1


def test_any_time_that_is_accepted_is_read_back(site, rpc):
    for at in ("9000-12-31T23:30:00-01:00", "8999-12-31T23:30:00-01:00", "0001-01-01T00:00:00+01:00"):
        assert rpc.refusal("submit", handler="noop", at=at).kind == "invalid_params"
    rpc.submit("noop", at="8999-12-31T23:59:59Z")
    assert site.restart().state(1) == "scheduled"


def test_a_submit_takes_nothing_from_the_one_before_and_a_refused_one_leaves_no_batch(rpc):
    rpc.submit("echo", delay="1h")
    assert "handler" in rpc.refusal("submit", args=1).message
    rpc.refusal("submit", handler="exec", args=1, batch="b")
    assert rpc.refusal("wait", batch="b").kind == "unknown_job" and rpc("batches") == {"batches": []}

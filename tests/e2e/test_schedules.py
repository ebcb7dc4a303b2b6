"""Schedules, with the daemon's wall clock shifted."""

from datetime import datetime, timedelta, timezone

import pytest

from harness import shifted_by, until

pytestmark = pytest.mark.release  # A sanitizer's runtime must be the first library that is loaded.


def start_at(site, moment, config=None):
    """The daemon's clock runs on from `moment`."""
    offset = (datetime.fromisoformat(moment) - datetime.now(timezone.utc)).total_seconds()
    rpc = site.start(config, env=shifted_by(offset))
    rpc("list")  # Answered after the commit of any job that was due at the start.
    return rpc


def schedule(cron, more="", handler='"echo"\nargs = { site = "a", n = [1, 2.5] }'):
    return f'[schedules.s]\ncron = "{cron}"\nhandler = {handler}\n{more}'


def state(rpc):
    return rpc("schedules")["schedules"][0]


def test_a_schedule_submits_when_its_time_comes(site):
    rpc = start_at(site, "2040-01-05T02:29:58+01:00", schedule("30 2 * * *", 'timezone = "Europe/Paris"'))
    assert (state(rpc)["last_run"], state(rpc)["next_run"]) == (None, "2040-01-05T01:30:00.000000Z")
    job = rpc.finished(until(lambda: rpc.jobs())[0]["id"])
    assert job["result"] == {"site": "a", "n": [1, 2.5]} and job["submitted_at"] >= "2040-01-05T01:30"
    assert (state(rpc)["last_job"], state(rpc)["next_run"]) == (1, "2040-01-06T01:30:00.000000Z")
    assert "2040-01-06 01:30:00" in site.ctl("schedules", env={"TZ": "UTC"}).out

    site.kill()
    assert len(start_at(site, "2040-01-05T01:30:30Z").jobs()) == 1


@pytest.mark.parametrize("catch_up, runs", [("true", 1), ("false", 0)])
def test_a_week_of_downtime_is_caught_up_once_at_most(site, catch_up, runs):
    start_at(site, "2040-01-05T10:10:00Z", schedule("@hourly", f"catch_up = {catch_up}"))
    site.stop()
    for _ in range(2):
        rpc = start_at(site, "2040-01-12T10:10:00Z")
        assert len(rpc.jobs()) == runs and state(rpc)["next_run"] == "2040-01-12T11:00:00.000000Z"
        site.kill()


@pytest.mark.parametrize("overlap, runs", [("skip", 1), ("allow", 2)])
def test_overlap(site, overlap, runs):
    moment = datetime(2040, 1, 5, 10, 0, 30, tzinfo=timezone.utc)
    for minutes in range(3):
        config = schedule("* * * * *", f'overlap = "{overlap}"', '"sleep"\nargs = { ms = 600000 }')
        rpc = start_at(site, (moment + timedelta(minutes=minutes)).isoformat(), config)
        found, skipped = len(rpc.jobs()), state(rpc).get("skipped")
        site.stop("now")
    assert found == runs and skipped == ("job 1 had not finished" if overlap == "skip" else None)


def test_a_clock_that_went_back_a_day_or_a_new_rule_causes_no_run(site):
    start_at(site, "2040-01-05T10:10:00Z", schedule("@hourly"))
    site.stop()
    rpc = start_at(site, "2040-01-04T10:10:00Z")
    assert state(rpc)["next_run"] == "2040-01-04T11:00:00.000000Z"
    site.stop()
    assert start_at(site, "2040-02-01T10:10:00Z", schedule("@daily")).jobs() == []


def test_the_totals_of_long_gone_batches_fold_into_their_pools(site):
    rpc = start_at(site, "2040-01-01T00:00:00Z")
    for batch in ("gone", "waiting"):
        rpc.run("noop", batch=batch)
    rpc.submit("noop", batch="waiting", delay="999d")
    rpc("prune")
    site.stop()
    rpc = start_at(site, "2040-06-01T00:00:00Z")
    assert [batch["name"] for batch in rpc("batches")["batches"]] == ["waiting"]
    assert (rpc.pool()["succeeded"], rpc.pool()["scheduled"]) == (2, 1)

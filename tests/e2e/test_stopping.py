"""The three stop modes, and signals."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BIN, RpcError, is_alive, until


def test_finish_lets_running_jobs_end_and_keeps_the_queue(site, rpc, gate):
    rpc("submit_many", handler="exec", args=[gate.args] * 2)
    gate.started(2)
    waiter = rpc.send("submit", handler="noop", wait=True)
    stop = rpc.send("stop")
    assert rpc("status")["state"] == "stopping"
    assert rpc.refusal("submit", handler="noop").kind == "stopping"
    assert not rpc.is_answered(stop)
    gate.release(1, 2)
    assert rpc.result(stop) == {"left": 1}
    with pytest.raises(RpcError, match="stopping"):
        rpc.result(waiter)
    assert site.exit_status() == 0 and not site.socket.exists()
    assert "1 unfinished job" in site.log()
    rpc = site.start()
    assert rpc("wait", ids=[1, 2, 3])["succeeded"] == 3


def test_wait_runs_a_paused_queue_dry_and_answers_all_who_asked(site, rpc, gate):
    rpc("pause")
    rpc("submit_many", handler="noop", args=[0] * 500)
    retried = rpc.shell('test "$POOLD_ATTEMPT" = 3', retries=2, backoff="20ms")
    delayed = rpc.submit("noop", delay="1h")
    rpc.submit("noop", after=[delayed])
    last = rpc.submit("exec", gate.args)
    clients = [site.connect() for _ in range(5)]
    stops = [client.send("stop", mode="wait") for client in clients]
    gate.started()
    assert rpc("status")["state"] == "draining"
    assert not any(client.is_answered(stop) for client, stop in zip(clients, stops))
    gate.release(last)
    assert [client.result(stop) for client, stop in zip(clients, stops)] == [{"left": 2}] * 5
    assert site.exit_status() == 0
    rpc = site.start()
    assert rpc.pool()["succeeded"] == 502 and rpc("get", id=retried)["attempts"] == 3


@pytest.mark.parametrize("mode", ["finish", "wait", "now"])
def test_an_unused_daemon_stops(site, rpc, mode):
    assert site.stop(mode) == {"left": 0}


def test_now_interrupts_and_jobs_follow_on_interrupt(site, gate):
    rpc = site.start(f"[pools.default]\nmax_workers = 3\n[handlers.gated]\ncommand = {gate.command}")
    once, again = rpc.submit("exec", gate.args), rpc.submit("gated")
    rpc.submit("sleep", {"ms": 600_000})
    gate.started(2)
    rpc.send("stop", mode="wait")
    assert site.stop("now") == {"left": 2}
    assert not any(map(is_alive, gate.pids.values()))
    rpc = site.start()
    assert gate.started() == again
    gate.release(again)
    assert rpc("get", id=once)["reason"] == "interrupted"
    job = rpc.finished(again)
    assert (job["state"], job["attempts"], job["history"][0]["reason"]) == ("succeeded", 2, "interrupted")


def test_a_later_stop_can_only_hurry_and_a_timeout_does(site, rpc, gate):
    rpc.submit("exec", gate.args)
    gate.started()
    rpc.send("stop", mode="finish")
    rpc.send("stop", mode="wait")
    assert rpc("status")["state"] == "stopping"
    assert rpc("stop", timeout="50ms") == {"left": 0} and site.exit_status() == 0
    assert site.start()("get", id=1)["reason"] == "interrupted"


def test_each_job_submitted_during_a_stop_is_refused_or_kept(site, rpc):
    rpc.shell(f"while {BIN}/poolctl submit noop >> {site.folder}/inner; do :; done")

    def submit_until_refused(client):
        ids = []
        try:
            while True:
                ids.append(client.submit("noop"))
        except (RpcError, ConnectionError):
            return ids

    with ThreadPoolExecutor(3) as threads:
        results = threads.map(submit_until_refused, [site.connect() for _ in range(3)])
        until(lambda: rpc.pool()["succeeded"] > 100)
        site.stop()
        accepted = sum(results, [1]) + [int(word) for word in (site.folder / "inner").read_text().split()]
    rpc = site.start()
    rpc("wait")
    assert [job["id"] for job in rpc.jobs(state="succeeded")] == sorted(accepted)


def test_term_to_the_daemons_group_leaves_jobs_their_graceful_stop(site, rpc, gate):
    rpc.submit("exec", gate.args)
    gate.started()
    os.killpg(site.process.pid, signal.SIGTERM)
    until(lambda: rpc("status")["state"] == "stopping")
    gate.release(1)
    assert site.exit_status() == 0
    assert site.start().state(1) == "succeeded"


@pytest.mark.parametrize("config, signals", [("", 2), ('stop_timeout = "50ms"', 1), ('on_term = "now"', 1)])
def test_a_second_signal_or_the_timeout_means_now(site, gate, config, signals):
    rpc = site.start(config)
    rpc.submit("exec", gate.args)
    gate.started()
    site.process.send_signal(signal.SIGINT)
    if signals == 2:
        until(lambda: rpc("status")["state"] == "stopping")
        site.process.terminate()
    assert site.exit_status() == 0
    assert site.start()("get", id=1)["reason"] == "interrupted"

"""A shared pool when daemons, servers and the network fail, and when its stream holds what it should not."""

import collections
import os
import random
import shutil
import signal

import pytest

from harness import free_port, is_alive, until
from nats import Relay, accounts, await_connection, command_handler


def gated(gate, **keys):
    return command_handler("gated", *gate.args["argv"], **keys)


def test_a_stop_hands_jobs_back_at_once(network, gate):
    network.server().start()
    first = network.host("lease = '1h'", gated(gate))
    job = first.rpc.submit("gated")
    gate.started()
    second = network.host("lease = '1h'", gated(gate))
    assert first.stop("now") == {"left": 0}
    assert gate.started() == job
    assert [each["reason"] for each in second.rpc("get", id=job)["history"]] == ["interrupted"]

    second.rpc("resize", pool="work", max_workers=1)
    queued = second.rpc.submit("noop", pool="work")
    stop = second.rpc.send("stop", mode="wait")
    until(lambda: second.rpc("status")["state"] != "running")
    gate.release(job)
    assert second.rpc.result(stop) == {"left": 0} and second.exit_status() == 0
    rpc = first.start()
    assert rpc("wait", ids=[job, queued])["succeeded"] == 2


def test_a_lease_is_kept_alive_and_a_dead_daemons_jobs_follow_on_interrupt(network, gate):
    network.server().start()
    network.host("lease = '1h'").stop()
    first = network.host("lease = 2\nmax_workers = 2", gated(gate))
    again, once = first.rpc.submit("gated"), first.rpc.submit("gated", on_interrupt="fail")
    gate.started(2)
    second = network.host("lease = 2", gated(gate))
    network.host("lease = '1h'").stop()
    assert second.rpc.refusal("wait", ids=[again], timeout=5).kind == "timeout" and not gate.has_news()

    old = dict(gate.pids)
    first.kill()
    assert gate.started() == again and not any(map(is_alive, old.values()))
    first.kill_processes()
    gate.release(again)
    assert second.rpc.finished(again)["attempts"] == 2
    job = second.rpc.finished(once)
    assert (job["reason"], job["attempts"]) == ("interrupted", 1) and "died or was cut off" in job["error"]


def test_a_daemon_that_is_cut_off_ends_its_attempt_before_another_begins(site, network, gate):
    server, port = network.server().start(), free_port()
    stubborn = command_handler("gated", "sh", "-c", "trap '' TERM; " + gate.script, kill_grace="1h")
    with site.serving("socat", f"TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr", f"TCP:127.0.0.1:{server.port}") as relay:
        first = network.host("lease = 4", stubborn, url=f"nats://127.0.0.1:{port}")
        job = first.rpc.submit("gated")
        gate.started()
        old = gate.pids[job]
        second = network.host("lease = 4", stubborn)
        relay.send_signal(signal.SIGSTOP)
        assert gate.started() == job and not is_alive(old)
        assert first.rpc.run("noop")["state"] == "succeeded"
        gate.release(job)
        assert second.rpc.finished(job)["state"] == "succeeded"


def test_a_late_result_does_not_overwrite_a_newer_one(network, gate):
    network.server().start()
    first = network.host("lease = 2", gated(gate))
    job = first.rpc.submit("gated")
    gate.started()
    second = network.host("lease = 2", gated(gate))
    os.kill(first.process.pid, signal.SIGSTOP)
    try:
        gate.release(job)
        gate.started()
        gate.release(job, code=7)
        newer = second.rpc.finished(job)
    finally:
        os.kill(first.process.pid, signal.SIGCONT)
    until(lambda: first.rpc.pool("work")["running_here"] == 0)
    first.stop()
    assert second.rpc("get", id=job) == newer and newer["exit_code"] == 7


def test_a_publish_that_is_repeated_makes_one_job(network):
    tries = collections.Counter()

    def is_repeated(job):
        tries[job["args"]] += 1
        return tries[job["args"]] > 1

    with Relay(network.server().start(), is_repeated) as relay:
        rpc = network.host(url=relay.url).rpc
        rpc("pause", all_hosts=True)
        sent = [rpc.send("submit", handler="echo", pool="work", args=number) for number in range(50)]
        ids = [rpc.result(each)["id"] for each in sent]
        relay.release()
        assert [(job["id"], job["args"]) for job in rpc.jobs()] == list(zip(ids, range(50)))
        assert len(relay.held) == 50


def test_a_submit_many_that_another_daemon_aborts_half_way_leaves_no_job(network):
    server = network.server().start()

    def abort_half_way(job):
        if job["args"] == 5:
            until(lambda: server.stream()["state"]["messages"] == 5)
            server.request("poold.work.log", {"records": [{"do": "abort", "order": job["order"]}]})
        return True

    with Relay(server, abort_half_way) as relay:
        rpc = network.host(url=relay.url).rpc
        assert rpc.refusal("submit_many", handler="noop", pool="work", args=[*range(10)]).kind == "store_failed"
        assert rpc.jobs() == []


def test_a_move_that_arrives_after_its_job_was_trimmed_does_not_bring_it_back(network):
    server = network.server().start()
    with Relay(server, lambda job: "again" not in job) as relay:
        mover, other = network.host(url=relay.url, top="keep = '1s'").rpc, network.host().rpc
        moved = other.submit("noop", pool="work", delay="1h")
        for _ in range(5):
            other.run("noop", pool="work")
        until(lambda: relay.held)
        other("cancel", ids=[moved])
        other("prune", pool="work")
        until(lambda: server.stream()["state"]["first_seq"] > 1)
        before = server.stream()["state"]["last_seq"]
        relay.release()
        until(lambda: server.stream()["state"]["last_seq"] > before)
        for rpc in (mover, other, network.host().rpc):
            assert rpc.jobs() == [] and rpc.pool("work")["cancelled"] == 1


def test_a_full_stream_refuses_jobs_clearly(network):
    server = network.server().start()
    rpc = network.host().rpc
    rpc("pause")
    kept = rpc.submit("noop", pool="work")
    assert "error" not in server.request(
        "$JS.API.STREAM.UPDATE.poold_work", server.stream()["config"] | {"max_msgs": 1}
    )
    for sent in [rpc.send(method, handler="noop", pool="work", args=[0] * 100) for method in ("submit", "submit_many")]:
        with pytest.raises(Exception, match="store_failed: .*maximum messages exceeded"):
            rpc.result(sent)
    assert [job["id"] for job in rpc.jobs()] == [kept]


def test_while_nats_is_away_submits_fail_local_pools_go_on_and_it_reconnects(network, gate):
    server = network.server()
    host = network.host(rest=gated(gate), connect=False)
    waiter = host.connect()
    sent = waiter.send("submit", handler="noop", pool="work")
    assert host.rpc.run("echo", 1)["result"] == 1
    assert host.rpc.pool("work")["problem"].startswith("cannot use NATS: ") and "left out" in host.ctl("list").err
    with pytest.raises(Exception, match="store_failed: pool work cannot use NATS"):
        waiter.result(sent)
    for method, params in [("get", {"id": "work:1"}), ("wait", {}), ("cancel", {"state": "queued"})]:
        assert host.rpc.refusal(method, **params).kind == "store_failed"
    assert host.rpc("wait", pool="default")["failed"] == 0

    server.start()
    await_connection(host.rpc)
    job = host.rpc.submit("gated")
    gate.started()
    server.kill(signal.SIGINT)
    gate.release(job)
    server.start()
    assert host.rpc.finished(job)["attempts"] == 1 and len(host.rpc.jobs(pool="work")) == 1


def test_a_stream_that_is_lost_fails_its_waiters_and_is_made_again(network):
    server = network.server().start()
    host = network.host()
    lost = [host.rpc.submit("noop", pool="work", delay="1h", batch="b") for _ in range(3)]
    waiter, listener = host.connect(), host.connect()
    listener("subscribe", state="running")
    local = host.rpc.submit("noop", delay="1h")
    sent, sent_for_local = waiter.send("wait", batch="b"), waiter.send("wait", ids=[local])
    waiter("status")
    server.kill()
    shutil.rmtree(server.store)
    server.start()
    with pytest.raises(Exception, match="jobs may be gone"):
        waiter.result(sent)
    assert b'"missed"' in listener.line()
    host.rpc("cancel", ids=[local])
    assert waiter.result(sent_for_local)["cancelled"] == 1
    assert host.rpc.run("noop", pool="work")["state"] == "succeeded"
    assert host.rpc.refusal("get", id=lost[2]).kind == host.rpc.refusal("wait", batch="b").kind == "unknown_job"


def test_what_arrives_is_checked_against_this_daemons_handlers(site, network):
    server = network.server().start()
    strict = network.host(rest=command_handler("greet", "echo", "{{name}}") + "params = { name = '[a-z]+' }")
    touch = {"argv": ["touch", str(site.folder / "ran")]}
    unreadable = [
        ("job", "not json"),
        ("job", ""),
        ("job", '{"handler": "echo", "owner": 0, "args": [1,\n2]}'),
        ("job", {"handler": "exec", "owner": 0, "args": touch}),
        ("job", {"handler": "noop", "owner": 0, "options": {"retries": -1}}),
        ("job", {"handler": "noop", "owner": 0, "options": {"serial": "s"}}),
        ("log", {"records": [{"do": "end", "id": 1}]}),
        ("log", [1]),
    ]
    for subject, body in unreadable:
        server.request(f"poold.work.{subject}", body)
    bad, foreign = (
        "work:%d" % server.request("poold.work.job", {"handler": name, "owner": 0, "args": {"name": "-n;"}})["seq"]
        for name in ("greet", "other")
    )
    assert strict.rpc.finished(bad)["reason"] == "spawn"
    assert strict.rpc.pool("work")["set_aside"] == strict.log().count("set aside message") == len(unreadable)
    until(lambda: "'other' wait for a host" in strict.rpc.pool("work").get("notice", ""))
    assert "problem" not in strict.rpc.pool("work")
    assert "has not" in strict.rpc("get", id=foreign)["waiting"] and not (site.folder / "ran").exists()
    network.host(rest=command_handler("other", "true"))
    assert strict.rpc.finished(foreign)["state"] == "succeeded"


def garbled(value, chance):
    """With one part changed, at any depth."""
    if not isinstance(value, (dict, list)) or not value or chance.random() < 0.1:
        return chance.choice(
            [None, True, -1, 0.5, 2**47, 2**70, "", "x", [], {}, *range(40), "9999-01-01T00:00:00Z"]
        )
    changed, key = value.copy(), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = garbled(value[key], chance)
    return changed


def test_garbled_messages_stop_no_daemon_and_all_agree(network):
    server = network.server().start()
    old = network.host().rpc
    for options in [{}, {"key": "k", "key_for": "1h"}, {"batch": "b", "retries": 1, "backoff": 0}, {"delay": "1h"}]:
        old("submit_many", handler="sleep", pool="work", jobs=[{"args": {"ms": 0}} | options, options])
    old("cancel", state="scheduled")
    old("wait")
    old("pause", all_hosts=True)
    old("pause")
    old("retry", state="failed")
    chance, real = random.Random(1), list(server.messages())
    trim = {"do": "trim", "from": 1, "floor": 2, "count": 1, "pause_set_by": 0, "paused": False, "runs": []}
    real.append(("poold.work.log", {"records": [trim | {"totals": [{"handler": "a", "owner": 0, "failed": 1}]}]}))
    for subject, body in chance.choices(real, k=1500):
        server.request(subject, garbled(body, chance))

    new = network.host(flags=["--paused"]).rpc
    old_view, new_view = ([(job["id"], job["state"], job["attempts"]) for job in rpc.jobs()] for rpc in (old, new))
    assert old_view == new_view and old.pool("work")["set_aside"] == new.pool("work")["set_aside"] > 100


def test_jobs_of_a_submit_many_that_was_cut_short_never_run(network):
    server = network.server().start()
    host = network.host("max_workers = 1")
    server.request("poold.work.job", {"handler": "echo", "owner": 0, "order": "cut-short"})
    assert host.rpc.run("noop", pool="work")["state"] == "succeeded"
    assert [job["handler"] for job in host.rpc.jobs()] == ["noop"]


def test_old_jobs_leave_the_stream_and_a_new_daemon_still_agrees(network):
    server = network.server().start()
    old = network.host("max_workers = 16", top="keep_bytes = '20KB'")
    delayed = old.rpc.submit("echo", "kept", pool="work", delay="1h", key="held")
    old.rpc.run("sleep", pool="work", batch="first")
    old.rpc("submit_many", handler="noop", pool="work", args=[0] * 2000, batch="many")
    assert old.rpc("wait", batch="many")["succeeded"] == 2000
    old.rpc("pause", all_hosts=True)
    until(lambda: server.stream()["state"]["first_seq"] > 1800)

    def view(rpc):
        batches = sorted((batch["name"], batch["succeeded"], batch["failed"]) for batch in rpc("batches")["batches"])
        pool = rpc.pool("work")
        return (
            batches,
            pool["succeeded"],
            pool["failed"],
            pool["scheduled"],
            pool["paused"],
            rpc("get", id=delayed)["args"],
        )

    new = network.host()
    assert view(old.rpc) == view(new.rpc) == ([("first", 0, 1), ("many", 2000, 0)], 2000, 1, 1, True, "kept")
    assert new.rpc.submit("echo", pool="work", key="held") == delayed and len(new.rpc.jobs()) < 200


def test_a_purge_while_a_daemon_connects_does_not_mislead_it(network):
    server = network.server().start()
    old = network.host().rpc
    for handler in ("noop", "sleep"):
        old.run(handler, pool="work")
    old("pause", all_hosts=True)

    old.submit("noop", pool="work")

    def purge(state):
        first = server.stream()["state"]["first_seq"]
        if old("prune", pool="work", state=state)["count"]:
            until(lambda: server.stream()["state"]["first_seq"] > first)

    purge("succeeded")  # The other is then old enough to go before the new daemon tires of waiting.

    with Relay(server, before_each=lambda line: b"CONSUMER.CREATE" in line and purge("failed")) as relay:
        pool = network.host(url=relay.url).rpc.pool("work")
        assert (pool["failed"], pool["paused"]) == (1, True)


def test_a_message_that_someone_deletes_costs_only_its_job(network):
    server = network.server().start()
    old = network.host()
    ids = [old.rpc.submit("noop", pool="work", delay="1h") for _ in range(5)]
    for sequence in (2, 4):
        assert server.request("$JS.API.STREAM.MSG.DELETE.poold_work", {"seq": sequence})["success"]
    assert [job["id"] for job in network.host().rpc.jobs()] == ids[::2]


def test_many_delayed_jobs_do_not_hold_retention_up(network):
    server = network.server().start()
    rpc = network.host("max_workers = 64", top="keep_bytes = '20KB'").rpc
    delayed = rpc("submit_many", handler="noop", pool="work", args=[*range(1500)], delay="1h")["ids"]
    rpc("submit_many", handler="noop", pool="work", args=[0] * 4000)
    until(lambda: server.stream()["state"]["first_seq"] > 5000)
    assert [job["id"] for job in network.host().rpc.jobs(state="scheduled")] == delayed


def test_passwords_and_credentials_files_work_and_are_never_shown(site, network):
    server = network.server("authorization { user: me, password: s3cret }").start()
    good = network.host(url=server.url.replace("//", "//me:s3cret@"))
    bad = network.host(url=server.url.replace("//", "//me:s3cretive@"), connect=False)
    assert good.rpc.run("noop", pool="work")["state"] == "succeeded"
    until(lambda: "uthorization" in bad.rpc.pool("work")["problem"])
    assert all("s3cret" not in host.log() + host.ctl("status", "--json").out for host in (good, bad))

    config, credentials = accounts()
    # As an editor on Windows would save it.
    (site.folder / "user.creds").write_bytes(b"\xef\xbb\xbf" + credentials.replace("\n", "\r\n").encode())
    server = network.server(config).start()
    user = network.host("credentials = '../user.creds'", url=server.url)
    assert user.rpc.run("noop", pool="work")["state"] == "succeeded"


def test_tls_checks_the_server_and_shows_a_certificate(site, network):
    for name in ("server", "client", "other"):
        site.run(
            *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(),
            *(
                "-subj",
                f"/CN={name}",
                "-addext",
                "subjectAltName=DNS:localhost",
                "-keyout",
                f"{name}.key",
                "-out",
                f"{name}.pem",
            ),
        )
    files = f'cert_file: "{site.folder}/server.pem", key_file: "{site.folder}/server.key", ca_file: "{site.folder}/client.pem"'
    port = network.server(f"tls {{ {files}, verify: true }}").start().port
    own = "tls_cert = '../client.pem'\ntls_key = '../client.key'\n"
    good = network.host(own + "tls_ca = '../server.pem'", url=f"tls://localhost:{port}")
    assert good.rpc.run("noop", pool="work")["state"] == "succeeded"
    for keys, name in [
        (own + "tls_ca = '../other.pem'", "localhost"),
        (own, "localhost"),
        (own + "tls_ca = '../server.pem'", "127.0.0.1"),
    ]:
        wary = network.host(keys, url=f"tls://{name}:{port}", connect=False)
        until(lambda: "SSL" in wary.rpc.pool("work")["problem"])


def test_a_daemon_with_no_shared_pool_has_no_network_socket(site, rpc):
    rpc.run("noop")
    assert not site.run("ss", "-Htuanp").out.count(f"pid={site.process.pid},")

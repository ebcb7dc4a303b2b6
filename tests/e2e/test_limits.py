"""Clients and surroundings that would wear the daemon down."""

import os
import resource
import socket
import subprocess

import pytest

from harness import proc_status, until

STATUS = b'{"jsonrpc":"2.0","id":1,"method":"status"}\n'


def raw_client(site):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(site.socket))
    return client


def assert_idle(site, rpc):
    """No thread of the daemon is woken, or spins, between two requests."""

    def activity():
        tasks = [f"{site.process.pid}/task/{task}" for task in os.listdir(f"/proc/{site.process.pid}/task")]
        return [(proc_status(task, "voluntary_ctxt_switches"), proc_status(task, "State")) for task in tasks]

    def is_still():
        before = activity()
        rpc.socket.settimeout(0.3)
        with pytest.raises(TimeoutError):
            rpc.socket.recv(1)
        rpc.socket.settimeout(60)
        return activity() == before and all(state == "S" for _, state in before)

    until(is_still)


@pytest.mark.release
def test_an_idle_daemon_never_wakes(site, rpc, gate):
    rpc.run("exec", {"argv": ["echo"]})
    rpc.submit("noop", delay="1h")
    rpc.submit("exec", gate.args)
    gate.started()
    waiter = site.connect()
    waiter.send("wait", progress=False)
    waiter.socket.shutdown(socket.SHUT_WR)
    assert_idle(site, rpc)


@pytest.mark.release
def test_few_descriptors_make_jobs_and_clients_wait_rather_than_fail(site):
    rpc = site.start(
        "[pools.default]\nmax_workers = 400", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    )
    crowd = [raw_client(site) for _ in range(200)]
    rpc("submit_many", handler="exec", args=[{"argv": ["sh", "-c", "sleep 0.02; head -c 40000 /dev/zero"]}] * 150)
    assert rpc("wait")["failed"] == 0
    assert all(len(rpc.output(job_id)) == 40_000 for job_id in range(1, 151))
    assert_idle(site, rpc)
    last = crowd.pop()
    for client in crowd:
        client.close()
    last.sendall(STATUS)
    assert b"result" in last.recv(4096)
    last.close()


@pytest.mark.release
def test_a_client_that_stops_reading_costs_bounded_memory(site, rpc):
    rpc.run("echo", "x" * 1_000_000)
    stuck = raw_client(site)
    stuck.setblocking(False)
    with pytest.raises(BlockingIOError):
        for _ in range(100_000):
            stuck.send(b'{"jsonrpc":"2.0","id":1,"method":"get","params":{"id":1}}\n' * 100)
    assert_idle(site, rpc)
    assert int(proc_status(site.process.pid, "VmHWM")) < 60_000
    stuck.close()
    assert rpc.run("noop")["state"] == "succeeded"


@pytest.mark.release
def test_thousands_of_half_sent_lines_cost_bounded_memory_in_all(site):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    rpc = site.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20)))
    crowd = [raw_client(site) for _ in range(2000)]
    for client in crowd:
        client.sendall(STATUS[:20])
    for client in crowd[:60]:
        try:
            client.sendall(b" " * (12 << 20))
        except OSError:
            pass
    crowd[-1].sendall(STATUS[20:])
    assert b"result" in crowd[-1].recv(4096) and rpc.run("noop")["state"] == "succeeded"
    assert int(proc_status(site.process.pid, "VmHWM")) < 350_000
    for client in crowd:
        client.close()


@pytest.mark.release
@pytest.mark.parametrize(
    "params",
    [
        '{"handler":"noop","args":[' + "0," * 8_000_000 + "0]}",
        '{"handler":"noop","args":' + "[" * 8_000_000 + "}",
        "{" + '"a":0,' * 2_000_000 + '"b":0}',
    ],
    ids=["items", "depth", "fields"],
)
def test_a_line_built_to_swell_is_refused_under_a_cap_on_memory(site, params):
    rpc = site.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20)))
    for method in ("submit", "submit_many"):
        assert (
            rpc.ask(f'{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}')["error"]["data"]["kind"]
            == "too_large"
        )


def test_clients_that_leave_in_mid_wait_leave_nothing_behind(site, rpc, gate):
    rpc.submit("exec", gate.args)
    gate.started()
    descriptors = len(os.listdir(f"/proc/{site.process.pid}/fd"))
    for method, params in [
        ("wait", {}),
        ("wait", {"ids": [1], "progress": True}),
        ("logs", {"id": 1, "follow": True}),
        ("list", {}),
    ] * 5:
        leaver = site.connect()
        leaver.send("submit", handler="noop", wait=True, stream=True, after=[1])
        leaver.send(method, **params)
        leaver.send("open_batch", stream=True)
        leaver.close()
    until(lambda: rpc.pool()["blocked"] == 20 and len(os.listdir(f"/proc/{site.process.pid}/fd")) == descriptors)
    gate.release(1)
    rpc("wait")
    assert rpc.pool()["succeeded"] == 21


def test_a_blocked_stderr_does_not_stall_the_daemon(site):
    rpc = site.start(stderr=subprocess.PIPE)
    rpc("submit_many", handler="sleep", args=["fails"] * 30_000)
    assert rpc("wait")["failed"] == 30_000
    process = site.process
    while b"dropped" not in process.stderr.readline():
        pass
    process.stderr.close()
    assert rpc.run("sleep")["state"] == "failed"


@pytest.mark.root
def test_as_pid_one_it_leaves_no_zombies(site, gate):
    rpc = site.start(wrapper=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    assert rpc("status")["pid"] == 1
    rpc.shell(f"(true &); (setsid true &); {gate.script}")
    gate.started()
    rpc.finished(rpc.shell("(setsid sleep 99 &); sleep 99 &"))
    until(lambda: b"Z" not in rpc.output(rpc.shell("ps -eo stat=")))
    assert b"sleep" not in rpc.output(rpc.shell("ps -eo comm="))


def test_a_batch_whose_reader_has_stopped_lets_other_jobs_pass(site, rpc):
    reader = site.connect()
    reader("open_batch", batch="b", stream=True)
    for _ in range(8):
        rpc("submit_many", handler="echo", args=["x" * 10_000] * 100, batch="b")
        assert rpc.run("noop")["state"] == "succeeded"
    assert "is behind" in rpc("get", id=800)["waiting"]
    while len(reader.notifications) < 800:
        reader.receive()


def test_replies_that_a_batch_request_holds_back_count_towards_the_cap(site, rpc):
    rpc.run("echo", "x" * 2_000_000)
    rpc.submit("noop", delay="1h")
    gets = ['{"jsonrpc":"2.0","id":1,"method":"get","params":{"id":1}}'] * 14
    greedy = site.connect()
    greedy.write(f'[{",".join(gets)},{{"jsonrpc":"2.0","id":2,"method":"wait"}}]\n' * 8)
    assert b"too_large" in greedy.line()

"""Warm pools, against a worker that speaks the protocol by hand."""

import json
import random

import pytest

from harness import FAKES, is_alive, until


def config(pool="", worker=f'["python3", "{FAKES}/raw_worker.py"]', workers=1):
    return f"""
        [pools.app]
        worker = {worker}
        max_workers = {workers}
        {pool}
        [handlers.do]
        pool = "app"
        [handlers.verbatim]
        pool = "app"
    """


def pid_of(rpc, **args):
    return rpc.run("do", args)["result"]["pid"]


def test_one_process_serves_many_jobs_and_each_has_its_own_output(site):
    rpc = site.start(config())
    assert pid_of(rpc, print="first") == pid_of(rpc, print="second")
    assert (rpc.output(1), rpc.output(2)) == (b"first", b"second")
    env = rpc.run("do")["result"]["env"]
    assert env["POOLD_SLOT"] == "0" and env["POOLD_SOCKET"] == str(site.socket) and "POOLD_JOB_ID" not in env
    site.stop()
    assert "a banner" in site.log() and "first" not in site.log()


def test_errors_retries_and_progress(site):
    rpc = site.start(config())
    job = rpc.run("do", {"error": "no luck"}, retries=2, backoff=0)
    assert (job["reason"], job["error"], job["attempts"]) == ("error", "no luck", 3)
    assert rpc.run("do", {"error": "hopeless", "more": {"retry": False}}, retries=2)["attempts"] == 1
    held = rpc.submit("do", {"raw": '{"id":ID,"progress":0.5,"message":"half way"}\n'})
    until(lambda: rpc("get", id=held)["progress"] == 0.5)
    assert "50% half way" in site.ctl("show", held).out


@pytest.mark.parametrize(
    "worker, more, words",
    [
        ('["sh", "-c", "echo no such module >&2; exit 3"]', "", ["exited with status 3", "no such module"]),
        ('["sh", "-c", "echo stuck >&2; sleep 99"]', 'start_timeout = "200ms"', ["did not write", "stuck"]),
        ('["no-such-program"]', "", ["cannot run 'no-such-program'"]),
        ('["sh", "-c", "echo hello >&4; sleep 99"]', "", ["bad line 'hello'"]),
    ],
)
def test_a_worker_that_cannot_start_is_charged_to_the_pool(site, worker, more, words):
    rpc = site.start(config(more, worker, workers=4))
    waiting = site.spawn_ctl("submit", "-w", "do")
    told = waiting.stderr.readline().decode()
    for text in (
        told,
        rpc.pool("app")["problem"],
        site.ctl("status").out,
        site.ctl("wait", "--timeout=0.3", status=124).err,
    ):
        assert all(word in text for word in words), text
    job = rpc("get", id=1)
    assert (job["state"], job["attempts"]) == ("queued", 0) and words[0] in job["waiting"]

    site.configure(config())
    rpc("reload")
    waiting.communicate()
    assert waiting.returncode == 0 and "problem" not in rpc.pool("app")


def test_restarts_back_off_and_do_not_hold_up_a_stop(site):
    rpc = site.start(config("min_workers = 1", f'["sh", "-c", "date +%s.%N >> {site.folder}/starts"]'))
    rpc.submit("do")
    starts = site.folder / "starts"
    until(lambda: starts.exists() and len(starts.read_text().split()) >= 4)
    times = [float(word) for word in starts.read_text().split()]
    assert times[1] - times[0] >= 0.1 and times[3] - times[2] >= 0.4
    assert site.stop("wait") == {"left": 1}


@pytest.mark.parametrize(
    "args, words",
    [
        ({"raw": '{"id":ID,"res', "exit": 9}, "exited with status 9"),
        ({"raw": '{"id":999,"result":1}\n'}, "not running job 999"),
        ({"raw": "oops\n"}, "bad line 'oops'"),
        ({"raw": '{"id":ID,"result":[1,]}\n'}, "not valid JSON"),
        ({"raw": '{"id":ID}\n'}, "neither result nor error"),
        ({"exit": 0}, "exited with status 0"),
    ],
)
def test_a_broken_reply_fails_the_attempt_and_the_worker_is_replaced(site, args, words):
    rpc = site.start(config())
    first = pid_of(rpc)
    job = rpc.run("do", args)
    assert (job["state"], job["reason"]) == ("failed", "worker_lost") and words in job["error"]
    assert not is_alive(first) and pid_of(rpc) != first


def test_jobs_that_kill_their_workers_leave_the_capacity_whole(site, gate):
    rpc = site.start(config(workers=2))
    assert [rpc.run("do", {"exit": 1})["reason"] for _ in range(5)] == ["worker_lost"] * 5
    rpc("submit_many", handler="do", args=[{"gate": gate.script}] * 2)
    assert sorted(gate.started(2)) == [6, 7]


def test_a_worker_that_spins_past_its_timeout_is_killed_from_outside(site):
    rpc = site.start(config())
    first = pid_of(rpc)
    job = rpc.run("do", {"spin": True}, timeout="300ms", kill_grace="50ms")
    assert (job["reason"], job["signal"]) == ("timeout", 9) and not is_alive(first)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_no_job_waits_behind_an_endless_one_while_a_worker_is_free(site, gate, concurrency):
    rpc = site.start(config(f'scaling = "fixed"\nworker_concurrency = {concurrency}', workers=2))
    until(lambda: rpc.pool("app")["idle"] == 2)
    rpc.submit("do", {"gate": gate.script}, kill_grace=0)
    gate.started()
    assert len({pid_of(rpc) for _ in range(20)}) == 1


def test_max_jobs_and_max_memory_replace_a_worker_between_jobs(site):
    rpc = site.start(config('max_jobs = 3\nmax_memory = "60MiB"'))
    pids = [pid_of(rpc) for _ in range(4)]
    assert pids[0] == pids[1] == pids[2] != pids[3]
    assert pid_of(rpc, grow=100 << 20) == pids[3] != pid_of(rpc)


def test_a_reload_replaces_workers_one_by_one_and_drops_nothing(site, gate):
    rpc = site.start(config('scaling = "fixed"\nenv = { VERSION = "old" }', workers=3))
    long_job = rpc.submit("do", {"gate": gate.script})
    gate.started()
    rpc("submit_many", handler="do", args=[{"sleep": 0.002}] * 300)
    until(lambda: rpc.pool("app")["workers"] == 3)
    site.configure(config('scaling = "fixed"\nenv = { VERSION = "new" }', workers=3) + '[handlers.added]\npool = "app"')
    rpc("reload")
    assert rpc.run("added", priority=1)["result"]["env"]["VERSION"] == "new"
    assert rpc.pool("app")["workers"] >= 2
    gate.release(long_job)
    assert rpc("wait")["failed"] == 0 and rpc("get", id=long_job)["result"]["env"]["VERSION"] == "old"
    old = {job["result"]["pid"] for job in rpc.jobs() if job["result"]["env"]["VERSION"] == "old"}
    until(lambda: not any(map(is_alive, old)) and rpc.pool("app")["idle"] == 3)
    assert {job["attempts"] for job in rpc.jobs()} == {1}


def test_a_job_after_a_reload_of_idle_workers_meets_the_new_code(site):
    rpc = site.start(config('scaling = "fixed"', workers=3))
    until(lambda: rpc.pool("app")["idle"] == 3)
    site.configure(config('scaling = "fixed"\nenv = { VERSION = "new" }', workers=3))
    assert rpc("reload") == {}
    rpc("submit_many", handler="do", args=[{"sleep": 0.01}] * 3)
    assert [rpc.finished(job_id)["result"]["env"].get("VERSION") for job_id in (1, 2, 3)] == ["new"] * 3


def test_a_reload_to_a_broken_worker_leaves_the_other_old_ones_serving(site):
    rpc = site.start(config('scaling = "fixed"', workers=2))
    until(lambda: rpc.pool("app")["idle"] == 2)
    site.configure(config('scaling = "fixed"', '["false"]', workers=2))
    assert "exited with status 1 before it was ready" in site.ctl("reload", status=4).err
    until(lambda: site.log().count("exited with status 1") >= 3)
    assert rpc.run("do")["state"] == "succeeded"


@pytest.mark.parametrize("concurrency", [1, 4])
def test_cancels_racing_completions_leave_the_capacity_whole(site, concurrency):
    rpc = site.start(
        config(f"worker_concurrency = {concurrency}", workers=2)
        if concurrency == 1
        else config("worker_concurrency = 4", f'["python3", "{FAKES}/raw_worker.py", "--deaf"]', 2)
    )
    choose = random.Random(2)
    for _ in range(60):
        rpc("cancel", ids=[rpc.submit("do", {"sleep": choose.random() / 1000})])
        rpc.run("do")
    rpc("wait")
    pool = rpc.pool("app")
    assert pool["succeeded"] + pool["cancelled"] == 120
    rpc("submit_many", handler="do", args=[{"hold": True}] * 10, kill_grace=0)
    until(lambda: rpc.pool("app")["running"] == 2 * concurrency)


def test_above_concurrency_one_a_job_is_first_asked_to_stop(site):
    rpc = site.start(config("worker_concurrency = 4"))
    pid = pid_of(rpc, print="to the log")
    held, neighbour = rpc("submit_many", handler="do", args=[{"hold": True}] * 2)["ids"]
    assert rpc.run("do", {"hold": True}, timeout="50ms")["reason"] == "timeout"
    rpc("cancel", ids=[held])
    job = rpc.finished(held)
    assert (job["state"], job["result"]) == ("cancelled", None)
    assert rpc.state(neighbour) == "running" and pid_of(rpc) == pid
    assert rpc.output(1) == b"" and until(lambda: "to the log" in site.log())


def test_a_worker_that_ignores_the_request_is_ended_and_its_other_jobs_follow_on_interrupt(site):
    rpc = site.start(config("worker_concurrency = 4", f'["python3", "{FAKES}/raw_worker.py", "--deaf"]'))
    again = rpc.submit("do", {"hold": True}, kill_grace=0)
    once = rpc.submit("do", {"hold": True}, on_interrupt="fail")
    assert rpc.run("do", {"hold": True}, timeout="50ms", kill_grace="50ms")["reason"] == "timeout"
    assert rpc.finished(once)["reason"] == "interrupted"
    until(lambda: rpc("get", id=again)["attempts"] == 2)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_values_arrive_and_return_unchanged(site, concurrency):
    rpc = site.start(config(f"worker_concurrency = {concurrency}"))
    texts = ['[9007199254740993,1.10,-0,123456789012345678901234567890,"\\u0000"]'] + ['"' + "x" * (3 << 20) + '"'] * 3
    for text in texts:
        rpc.write(
            f'{{"jsonrpc":"2.0","id":1,"method":"submit","params":{{"handler":"verbatim","wait":true,"args":{text}}}}}\n'
            if len(text) < 100
            else f'{{"jsonrpc":"2.0","method":"submit","params":{{"handler":"verbatim","args":{text}}}}}\n'
        )
    assert f'"result":{texts[0]},'.encode() in rpc.line()
    assert [rpc.finished(job_id)["result"] for job_id in (2, 3, 4)] == ["x" * (3 << 20)] * 3


def test_idle_workers_retire_and_a_warm_pool_takes_no_other_handler(site):
    rpc = site.start(config('idle_timeout = "50ms"'))
    pid = pid_of(rpc)
    until(lambda: rpc.pool("app")["workers"] == 0)
    assert not is_alive(pid)
    assert "serve only its own handlers" in rpc.refusal("submit", handler="noop", pool="app").message


@pytest.mark.root
def test_handlers_and_pools_run_as_their_user(site):
    site.folder.chmod(0o755)
    (site.folder / "worker.py").write_text((FAKES / "raw_worker.py").read_text())
    rpc = site.start(
        config('user = "nobody"', '["python3", "worker.py"]')
        + '[handlers.who]\ncommand = ["id", "-G"]\nuser = "nobody"'
    )
    result = rpc.run("do")["result"]
    assert (result["uid"], result["env"]["USER"]) == (65534, "nobody")
    assert rpc.output(rpc.submit("who")) == b"65534\n"


def test_a_worker_that_dies_just_after_it_is_ready_costs_no_job_an_attempt(site):
    script = f"""date +%s.%N >> {site.folder}/starts; echo '{{"ready":true}}' >&4; sleep 0.02; exit 1"""
    rpc = site.start(config(worker=json.dumps(["sh", "-c", script])))
    rpc.submit("do", on_interrupt="fail")
    starts = site.folder / "starts"
    until(lambda: starts.exists() and len(starts.read_text().split()) >= 4)
    times = [float(word) for word in starts.read_text().split()]
    assert times[3] - times[2] >= 0.4
    site.configure(config())
    rpc("reload")
    job = rpc.finished(1)
    assert (job["state"], job["attempts"]) == ("succeeded", 1)

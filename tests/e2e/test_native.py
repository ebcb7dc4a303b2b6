"""C++ handlers, through tests/support/test_daemon.cpp."""

import pytest

from disks import TEST_DAEMON
from harness import proc_status, until

BOTH_FORMS = pytest.mark.parametrize("form", ["", "_blocking"])


def start(site, config="[pools.default]\nmax_workers = 1"):
    return site.start(config, program=TEST_DAEMON)


@BOTH_FORMS
def test_a_handler_gets_its_context_and_leaves_nothing_to_the_next_job(site, form):
    rpc = start(site)
    job = rpc.run("describe" + form, timeout="1h")
    thread = job["result"].pop("thread")
    assert job["result"] == {"id": 1, "attempt": 1, "deadline": True, "cancelled": False}
    assert (job["progress"], job["message"], rpc.output(1)) == (0.25, "begun", b"a line\n")
    assert (thread == site.process.pid) == (form == "")

    assert rpc.run("await", timeout="10ms")["reason"] == "timeout"
    job = rpc.run("noop")
    assert (job["state"], job["result"], job["progress"], job["error"], rpc.output(3)) == (
        "succeeded",
        None,
        None,
        None,
        b"",
    )
    assert rpc.run("describe" + form)["result"] == {
        "id": 4,
        "attempt": 1,
        "deadline": False,
        "cancelled": False,
        "thread": thread,
    }
    assert rpc.run("sleep", {"ms": 1})["state"] == "succeeded" and rpc.pool()["workers"] == 1


@BOTH_FORMS
def test_an_exception_fails_that_job_alone_and_reaches_the_hook(site, form):
    rpc = start(site)
    for how, words, attempts in [
        ("oh no", "oh no", 2),
        ("permanent", "no use", 1),
        ("odd", "not a std::exception", 2),
        ("not json", "not valid JSON", 1),
    ]:
        job = rpc.run("misbehave" + form, how, retries=1, backoff=0)
        assert (job["reason"], job["attempts"]) == ("error", attempts) and words in job["error"]
    assert site.log().count(f"hook: misbehave{form} 1\n") == 2
    assert rpc.run("noop")["state"] == "succeeded"


@pytest.mark.parametrize("handler", ["spin", "await", "block"])
def test_a_running_handler_lets_the_daemon_answer_and_can_be_cancelled(site, handler):
    rpc = start(site)
    rpc.submit(handler)
    assert rpc("logs", id=1, follow=True)["data"]
    rpc("cancel", ids=[1])
    job = rpc.finished(1)
    assert (job["state"], job["result"], job["error"]) == ("cancelled", None, None) and "hook" not in site.log()


def test_threads_grow_and_shrink_with_the_pool(site):
    rpc = start(site, '[pools.default]\nmax_workers = 8\nidle_timeout = "50ms"')
    rpc.run("noop")

    def threads():
        return int(proc_status(site.process.pid, "Threads"))

    before = threads()
    rpc("submit_many", handler="block", args=[0] * 20)
    until(lambda: threads() == before + 8)
    rpc("cancel", pool="default")
    until(lambda: threads() == before)


def test_a_forced_stop_does_not_wait_for_good_on_a_handler_that_will_not_stop(site):
    rpc = start(site)
    rpc.submit("block", "deaf", kill_grace=0, on_interrupt="fail")
    rpc("logs", id=1, follow=True)
    assert site.stop("now") == {"left": 0}
    assert start(site)("get", id=1)["reason"] == "interrupted"


def test_a_handlers_own_child_is_not_the_daemons_to_end_or_reap(site, gate):
    rpc = start(site, "[pools.default]\nmax_workers = 2")
    rpc.submit("own_child", f"POOLD_JOB_ID=1; {gate.script}")
    gate.started()
    rpc.finished(rpc.shell("sleep 99 &"))
    gate.release(1, code=7)
    assert rpc.finished(1)["result"] == 7


def test_the_config_gives_a_native_handler_its_pool_and_options(site):
    job = start(site, '[pools.cpp]\n[handlers.await]\npool = "cpp"\ntimeout = "10ms"').run("await")
    assert (job["pool"], job["reason"]) == ("cpp", "timeout")

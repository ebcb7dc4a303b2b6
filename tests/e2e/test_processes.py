"""exec and command handlers: what a process gets, what is kept of it, and how it is ended."""

import hashlib
import json
import os
import resource
import signal
import subprocess

import pytest

from harness import data_of, is_alive, proc_status, until


def test_arguments_arrive_untouched(site):
    words = [b"a b", b"", b"$HOME", b"*", b"x\ny", b"\xe9", b"[1,2]", b"--", b"--json", b"'\""]
    done = site.ctl("submit", "--wait", "--", "printf", "[%s]", *words)
    assert done.stdout == b"".join(b"[" + word + b"]" for word in words)


def test_a_command_gets_the_callers_surroundings_and_only_those(site):
    site.start(env={"ONLY_DAEMON": "1"})
    folder = site.folder / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    (folder / "mine").write_text("#!/bin/sh\npwd; env")
    (folder / "mine").chmod(0o755)
    done = site.ctl(
        "submit", "-w", "--", "mine", cwd=folder, env={"PATH": f"{folder}:/bin", "ODD": os.fsdecode(b"\xff=")}
    )
    lines = done.stdout.splitlines()
    assert lines[0] == os.fsencode(folder) and b"ODD=\xff=" in lines and b"ONLY_DAEMON" not in done.stdout
    assert {f"POOLD_SOCKET={site.socket}".encode(), b"POOLD_SLOT=0", b"POOLD_JOB_ID=1", b"POOLD_ATTEMPT=1"} <= set(
        lines
    )


def test_a_command_gets_the_callers_umask(site, rpc):
    assert site.ctl("submit", "-w", "--shell", "umask", umask=0o077).out == "0077\n"
    assert site.ctl("map", "--shell", "umask # {}", input=b"x", umask=0o027).out == "0027\n"


def test_the_environment_and_the_input_are_never_shown(site):
    secrets = {"env": {"TOKEN": "s3cret"}, "input": b"s3cret"}
    site.ctl("submit", "--stdin", "--retries=1", "--backoff=0", "--", "false", **secrets)
    shown = (
        site.ctl("submit", "--wait", "--json", "--stdin", "--", "true", **secrets).out + site.ctl("wait", status=1).out
    )
    for command in (["list"], ["show", 1], ["status"], ["handlers"], ["logs", 1], ["batches"]):
        shown += site.ctl(*command).out + site.ctl(*command, "--json").out
    daemons_own = site.connect().shell("env")
    assert "s3cret" not in shown + site.log() + site.connect().output(daemons_own).decode()


def test_a_process_inherits_no_descriptor_signal_or_service_variable(site):
    def spoil():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTERM])
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, 2000))
        os.dup2(0, 77)

    rpc = site.start(preexec_fn=spoil, close_fds=True, env={"INVOCATION_ID": "x", "KEPT": "y"})
    status = rpc.output(rpc.submit("exec", {"argv": ["grep", "^Sig[BI]", "/proc/self/status"]})).split()
    assert status == [b"SigBlk:", b"0" * 16, b"SigIgn:", b"0" * 16]
    assert rpc.output(rpc.submit("exec", {"argv": ["ls", "/proc/self/fd"]})).split() == [b"0", b"1", b"2", b"3"]
    assert rpc.output(rpc.shell('echo "$(ulimit -n) $KEPT$INVOCATION_ID"')) == b"500 y\n"


def test_a_failure_to_start_names_the_step_and_the_path(site, rpc):
    (site.folder / "data").write_text("")
    for args, words, code in [
        ({"argv": ["no-such-program"]}, "cannot run 'no-such-program': it is not found in PATH", 127),
        ({"argv": [f"{site.folder}/data"]}, "data': Permission denied", 126),
        ({"argv": ["true"], "cwd": "/no/such/folder"}, "folder (cwd) '/no/such/folder'", 126),
        ({"argv": ["true", "x" * 200_000]}, "Argument list too long", 126),
    ]:
        job = rpc.run("exec", args)
        assert (job["state"], job["reason"], job["exit_code"]) == ("failed", "spawn", code) and words in job["error"]
    assert "not found in PATH" in site.ctl("submit", "-w", "--", "no-such-program", status=127).err


def test_a_script_with_no_interpreter_line_runs_as_from_a_shell(site):
    (site.folder / "script").write_text('echo "got $1"')
    (site.folder / "script").chmod(0o755)
    assert site.ctl("submit", "-w", "--", "./script", "a b").out == "got a b\n"


@pytest.mark.parametrize("size", [0, 1, 32768, 32769, 700_000])
def test_output_is_kept_exactly(site, rpc, size):
    data = (bytes(range(256)) * (size // 256 + 1))[:size]
    (site.folder / "data").write_bytes(data)
    live = site.ctl("submit", "-w", "--shell", "cat data; printf 'é\\0' >&2")
    site.crash()
    stored = site.ctl("logs", 1)
    assert (live.stdout, live.stderr) == (stored.stdout, stored.stderr) == (data, "é\0".encode())
    assert len(list(site.state.glob("logs/*.std*"))) <= (2 if size else 1)


def test_a_silent_or_brief_job_makes_no_file(site, rpc):
    rpc.run("exec", {"argv": ["true"]})
    assert not list(site.state.glob("logs/*.std*"))


@pytest.mark.parametrize("limit", [1000, 1 << 20])
def test_long_output_keeps_its_head_and_tail_and_reports_the_cut(site, limit):
    rpc = site.start(f"log_limit = {limit}")
    whole = subprocess.run(["seq", "1000000"], capture_output=True, check=True).stdout
    assert site.ctl("submit", "-w", "--shell", "seq 1000000; echo last words >&2").stdout == whole
    stored = site.ctl("logs", 1)
    assert stored.stdout == whole[: limit // 2] + whole[-limit // 2 :]
    assert "of stdout was cut" in stored.err and stored.err.endswith("last words\n")
    assert rpc("logs", id=1, offset=limit // 2)["cut"] == len(whole) - limit
    assert sum(path.stat().st_size for path in site.state.glob("logs/*.std*")) < limit + 200


@pytest.mark.release
def test_a_flood_of_output_leaves_memory_flat(site):
    rpc = site.start('log_limit = "4MiB"')
    client = site.spawn_ctl("submit", "-w", "--", "head", "-c", "200M", "/dev/zero")
    assert hashlib.file_digest(client.stdout, "md5").digest() == hashlib.md5(bytes(200 << 20)).digest()
    assert client.wait() == 0
    assert rpc.run("exec", {"argv": ["yes"]}, timeout="300ms")["reason"] == "timeout"
    assert int(proc_status(site.process.pid, "VmHWM")) < 40_000
    assert sum(path.stat().st_size for path in site.state.glob("logs/*.std*")) < 9 << 20


def test_a_reader_that_stalls_stalls_the_job(site, rpc):
    client = site.spawn_ctl("submit", "-w", "--shell", "head -c 30M /dev/zero | tr '\\0' x")
    client.stdout.read(1)
    assert rpc.refusal("wait", ids=[1], timeout="300ms").kind == "timeout"
    assert len(client.communicate()[0]) == (30 << 20) - 1 and client.returncode == 0


def test_following_misses_nothing_from_before_the_start_to_the_last_attempt(site, rpc, gate):
    rpc("pause")
    rpc.shell(f'echo "out $POOLD_ATTEMPT"; echo err >&2; {gate.script}', retries=1, backoff=0)
    follower = site.spawn_ctl("logs", "-f", 1)
    first = rpc.send("logs", id=1, follow=True)
    rpc("resume")
    assert data_of(rpc.result(first)["data"]) == b"out 1\n"
    assert follower.stdout.readline() == b"out 1\n"
    gate.release(gate.started(), code=1)
    gate.started()
    assert site.ctl("logs", 1).out == "out 2\n"
    gate.release(1)
    assert follower.communicate() == (b"out 2\n", b"err\nerr\n")


@pytest.mark.release
def test_a_thousand_waiting_submits_never_hang(site, rpc):
    from harness import BIN

    site.run("sh", "-ec", f"for i in $(seq 1000); do {BIN}/poolctl submit --wait -- true; done")
    assert rpc.pool()["succeeded"] == 1000


def test_a_job_has_its_cpu_time_and_peak_memory(site, rpc):
    job = rpc.run("exec", {"argv": ["python3", "-c", "b'x' * (400 << 20)"]})
    assert 400 << 20 < job["peak_memory"] < 450 << 20 and 0.01 < job["cpu_time"] < 60
    assert "peak_memory" not in rpc.run("exec", {"argv": ["true"]}) and "at most" in site.ctl("show", 2).out


def test_exit_statuses(site):
    site.ctl("submit", "-w", "--", "sh", "-c", "kill -TERM $$", status=143)
    site.ctl("submit", "-w", "--shell", "exit 7", status=7)
    site.ctl("submit", "-w", "--timeout", "20ms", "--", "sleep", "99", status=124)
    site.ctl("submit", "-w", "sleep", status=1)
    site.ctl("submit", "-w", "nonesuch", status=125)
    site.ctl("submit", "nonesuch", status=4)
    site.ctl("submit", "-w", "--timeout", "soon", "noop", status=2)
    site.ctl("wait")  # Each of those failures went to its own submitter.

    failed = site.ctl("submit", "--", "false").out.strip()
    site.ctl("wait", failed, status=1)
    site.ctl("wait", status=1)
    site.ctl("wait", status=1)
    site.ctl("wait", 99999, status=5)
    site.ctl("prune")
    site.ctl("wait")
    site.ctl("wait", "--timeout", "10ms", site.ctl("submit", "--delay", "1h", "noop").out.strip(), status=124)


ESCAPES = {
    "ignores TERM": "(trap '' TERM; {child}) &",
    "new session": "setsid sh -c '{child}' &",
    "new session, orphaned": "(setsid sh -c '{child}' &);",
    "new session, orphaned, no environment, ignores TERM": "(setsid env -i sh -c 'trap \"\" TERM; {child}' &);",
    "stopped": "sh -c '{child}' & sleep 0.1; kill -STOP $!;",
}


def escaping(site, gate, name):
    """A gated job's script, and the means to learn the pid of the descendant that tries to outlive it."""
    told = site.folder / "escaped"
    child = f"exec sh {site.folder}/child"
    (site.folder / "child").write_text(f"echo $$ > {told}.new; /bin/mv {told}.new {told}; exec /bin/sleep 99")
    return f"{ESCAPES[name].format(child=child)} {gate.script}", lambda: int(until(told.exists) and told.read_text())


@pytest.mark.parametrize("name", ESCAPES)
@pytest.mark.parametrize("ending", ["cancel", "exit"])
def test_nothing_outlives_a_job(site, rpc, gate, name, ending):
    script, escaped = escaping(site, gate, name)
    rpc.shell(script, kill_grace="100ms")
    gate.started()
    pid = escaped()
    if ending == "cancel":
        assert rpc("cancel", ids=[1]) == {"count": 1}
    else:
        gate.release(1)
    assert rpc.finished(1)["state"] == ("cancelled" if ending == "cancel" else "succeeded")
    assert not is_alive(pid)


def test_ending_one_job_touches_nothing_of_another(site, rpc, gate):
    script, escaped = escaping(site, gate, "new session, orphaned, no environment, ignores TERM")
    rpc.shell(script)
    gate.started()
    pid = escaped()
    rpc.finished(rpc.shell("sleep 99 &"))
    assert is_alive(pid)
    gate.release(1)
    rpc("wait")
    assert not is_alive(pid)


def test_a_child_gets_its_grace_even_when_its_parent_dies_at_once(site, rpc, gate):
    (site.folder / "child").write_text(f"trap 'sleep 0.8; echo tidied; exit' TERM; ({gate.script}) & wait")
    rpc.shell(f"sh {site.folder}/child; :")
    gate.started()
    rpc("cancel", ids=[1])
    assert rpc.output(1) == b"tidied\n"


def test_a_job_that_exits_well_after_its_timeout_has_still_failed(rpc):
    job = rpc.finished(rpc.shell("trap 'exit 0' TERM; sleep 99 & wait", timeout="300ms"))
    assert (job["state"], job["reason"]) == ("failed", "timeout")


def test_cancel_works_in_every_state(site, rpc):
    delayed = rpc.submit("noop", delay="1h")
    blocked = rpc.submit("noop", after=[delayed])
    assert rpc("cancel", ids=[delayed, blocked]) == {"count": 2}
    for number in range(3, 60):  # Pipelined, so that it lands before, during and just after the start.
        rpc.send("submit", handler="exec", args={"argv": ["sleep", "99"]})
        for _ in range(number % 3):
            rpc.send("list", limit=1)
        assert rpc("cancel", ids=[number]) == {"count": 1}
    rpc("wait")
    assert rpc.pool()["cancelled"] == 59 and site.processes() == [site.process.pid]
    assert rpc("cancel", ids=[1]) == {"count": 0}


def test_a_process_substitution_may_finish_its_output(site):
    assert site.ctl("submit", "-w", "--", "bash", "-c", "exec > >(tr a-z A-Z); echo done").out == "DONE\n"


HANDLERS = """
[handlers.show]
command = ["printf", "[%s]", "{{a}}", "x={{b}}.y", "{{list}}", "--", "{{any}}", "{{.Go}}"]
[handlers.site]
command = ["sh", "-c", 'cat; echo "$1 $GREETING"; pwd', "sh", "{{name}}"]
params = { name = "[a-z-]+" }
env = { GREETING = "hello" }
"""


def test_placeholders_keep_each_value_in_its_argument(site):
    rpc = site.start(HANDLERS)
    rpc.write('{"jsonrpc":"2.0","method":"submit","params":{"handler":"show","args":')
    rpc.write('{"a":"; rm {{b}}","b":1.10,"list":["p q",true,-5],"any":"-rf"}}}\n')
    assert rpc.output(1) == b"[; rm {{b}}][x=1.10.y][p q][true][-5][--][-rf][{{.Go}}]"
    assert (
        site.ctl("submit", "-w", "site", "name=-a", "n:=1.0").out
        == f'{{"name":"-a","n":1.0}}\n-a hello\n{site.folder}\n'
    )
    assert (
        site.ctl("submit", "-w", "show", b"a=\xe9", "b=", "list:=[]", "any=").stdout == b"[\xe9][x=.y][--][][{{.Go}}]"
    )


def test_unsafe_values_are_refused_at_submit(site):
    rpc = site.start(HANDLERS)
    good = {"a": "a", "b": "b", "list": [], "any": "c"}
    for handler, args, words in [
        ("show", {**good, "a": None}, "'a' is missing"),
        ("show", None, "'a' is missing"),
        ("show", {**good, "a": "-x"}, "begins with '-'"),
        ("show", {**good, "list": ["ok", "--x"]}, "begins with '-'"),
        ("show", {**good, "b": "a\0"}, "NUL"),
        ("show", {**good, "b": [1]}, "must be a string"),
        ("show", {**good, "a": {"x": 1}}, "must be a string"),
        ("site", {"name": "../etc"}, "must match"),
        ("site", {"name": "ok\n"}, "must match"),
        ("site", {"name": "a" * 1_000_000 + "!"}, "must match"),
    ]:
        assert words in rpc.refusal("submit", handler=handler, args=args).message, json.dumps(args)[:100]
    assert rpc.jobs() == []

"""What a daemon does with what the last one left."""

import gzip
import json
import os
import socket
import sqlite3
import subprocess
from pathlib import Path

import pytest

from disks import TEST_DAEMON
from harness import BIN, ROOT, is_alive, until


def test_after_a_crash_jobs_follow_on_interrupt_and_no_orphan_runs_beside_its_rerun(site, gate):
    script = f"echo before; (setsid sleep 99 & echo $! >> {site.folder}/orphans); env -i sleep 99 & echo $! >> {site.folder}/orphans; {gate.script}"
    rpc = site.start(f"[pools.default]\nmax_workers = 2\n[handlers.h]\ncommand = {json.dumps(['sh', '-c', script])}")
    once, again, waiting = rpc.shell(script), rpc.submit("h"), rpc.shell("true")
    gate.started(2)
    until(lambda: len(list(site.state.glob("logs/*.stdout"))) == 2)
    orphans = [*gate.pids.values(), *map(int, (site.folder / "orphans").read_text().split())]
    bystander = subprocess.Popen(
        ["sleep", "99"], env={"POOLD_JOB_ID": "1", "POOLD_SOCKET": str(site.socket)}, executable="/bin/sleep"
    )

    rpc = site.crash()
    assert gate.started() == again and not any(map(is_alive, orphans))
    assert bystander.poll() is None
    bystander.kill()
    bystander.wait()
    gate.release(again)
    assert rpc.finished(waiting)["state"] == "succeeded"
    assert (rpc.finished(once)["reason"], rpc.output(once)) == ("interrupted", b"before\n")
    job = rpc.finished(again)
    assert (job["state"], job["attempts"]) == ("succeeded", 2)


def test_an_interruption_uses_no_retry(site, gate):
    rpc = site.start(f"[handlers.h]\ncommand = {gate.command}\nretries = 1\nbackoff = 0")
    rpc.submit("h")
    gate.started()
    rpc = site.crash()
    for _ in range(2):
        gate.release(gate.started(), code=1)
    assert [attempt["reason"] for attempt in rpc.finished(1)["history"]] == ["interrupted", "exit"]


def test_a_job_that_keeps_killing_the_daemon_fails_and_its_neighbour_does_not(site):
    rpc = site.start("[pools.default]\nmax_workers = 2", program=TEST_DAEMON)
    rpc("pause")
    rpc.submit("sleep", {"ms": 300})
    rpc.submit("misbehave", "die")
    rpc.send("resume")
    for _ in range(5):
        assert site.exit_status() == -9
        site.process = subprocess.Popen([TEST_DAEMON, "--config", site.config], env=site.env, stderr=subprocess.DEVNULL)

    def connected():
        try:
            return site.connect()
        except OSError:
            return None

    rpc = until(connected)
    assert rpc("wait", ids=[1, 2]) == {"succeeded": 1, "failed": 1, "cancelled": 0}
    assert "5 times in a row" in rpc("get", id=2)["error"]


def test_a_backlog_larger_than_memory_holds_is_read_back_in_order(site):
    rpc = site.start("[pools.default]\nmax_workers = 1")
    rpc("pause")
    for chunk in range(8):
        rpc("submit_many", handler="echo", args=[[chunk * 500 + n, "x" * 8000] for n in range(500)], priority=chunk % 2)
    rpc = site.crash()
    rpc("resume")
    rpc("wait")
    jobs = sorted(rpc.jobs(), key=lambda job: job["started_at"])
    assert [job["result"][0] + 1 for job in jobs] == sorted(
        range(1, 4001), key=lambda job_id: (job_id - 1) // 500 % 2 == 0
    )


def fails_to_start(site, *flags, **options):
    return site.run(BIN / "poold", *flags, status=1, **options).err


def test_a_stale_socket_is_replaced_and_anything_else_is_left_alone(site, rpc):
    assert f"another daemon (pid {site.process.pid})" in fails_to_start(site, "--socket", "other")
    assert str(site.socket) in fails_to_start(site, "--state-dir", "other", "--socket", site.socket)
    assert rpc.run("noop")["state"] == "succeeded"
    site.kill()
    assert site.socket.is_socket()
    site.start()
    site.stop()

    site.socket.write_text("precious")
    assert str(site.socket) in fails_to_start(site) and site.socket.read_text() == "precious"
    site.socket.unlink()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(site.folder / "target"))
    site.socket.symlink_to(site.folder / "target")
    assert "not a socket" in fails_to_start(site) and (site.folder / "target").is_socket()
    site.socket.unlink()
    assert "/proc/nowhere" in fails_to_start(site, "--state-dir", "/proc/nowhere")


@pytest.mark.parametrize("name", ["poold.db", "lock", "running", "poold.db-wal"])
def test_a_link_planted_in_the_state_directory_is_not_followed(site, name):
    site.start()
    site.stop()
    victim = site.folder / "victim"
    victim.write_text("")
    (site.state / name).unlink(missing_ok=True)
    (site.state / name).symlink_to(victim)
    fails_to_start(site)
    assert victim.read_text() == ""


def store_files(site):
    return {path.name: path.read_bytes() for path in site.state.glob("poold.db*") if path.stat().st_size}


@pytest.mark.parametrize(
    "harm, words",
    [
        ("newer", "run the newer poold"),
        ("garbage", "put a backup"),
        ("page", "put a backup"),
        ("foreign", "not a poold store"),
        ("emptied", "Put the store back"),
    ],
)
def test_a_damaged_or_newer_store_is_left_as_found(site, rpc, harm, words):
    rpc.submit("noop", delay="1h")
    site.kill() if harm == "emptied" else site.stop()
    path = site.state / "poold.db"
    if harm in ("newer", "foreign"):
        with sqlite3.connect(path) as store:
            store.execute("PRAGMA user_version = 99" if harm == "newer" else "PRAGMA application_id = 7")
        store.close()
    else:
        kept = path.read_bytes()
        path.write_bytes(
            {"garbage": b"not a database" * 500, "page": kept[:8192] + b"\xff" * (len(kept) - 8192), "emptied": b""}[
                harm
            ]
        )
    before = store_files(site)
    error = fails_to_start(site)
    assert words in error and str(path) in error and store_files(site) == before


def test_a_backup_taken_under_load_restores(site, rpc):
    rpc("pause")
    rpc("submit_many", handler="echo", args=["x" * 1000] * 10_000)
    backup = site.spawn_ctl("backup", "copy.db")
    while backup.poll() is None:
        rpc("submit_many", handler="noop", args=[0] * 7)
    assert backup.returncode == 0 and "exists" in site.ctl("backup", "copy.db", status=4).err
    assert [(path.name, path.stat().st_mode & 0o777) for path in site.folder.glob("copy*")] == [("copy.db", 0o600)]
    site.stop()

    site.state.rename(site.folder / "old")
    site.state.mkdir()
    (site.folder / "copy.db").rename(site.state / "poold.db")
    rpc = site.start()
    rpc("resume")
    rpc("wait")
    assert (rpc.pool()["succeeded"] - 10_000) % 7 == 0 and rpc("get", id=10_000)["result"] == "x" * 1000


@pytest.mark.parametrize("fixture", sorted((ROOT / "tests/fixtures").glob("format-*")), ids=lambda path: path.name)
def test_every_released_format_opens_whole(site, fixture: Path):
    (site.state / "logs").mkdir(parents=True)
    for packed in fixture.rglob("*.gz"):
        (site.state / packed.relative_to(fixture).with_suffix("")).write_bytes(gzip.decompress(packed.read_bytes()))
    expected = json.loads((fixture / "expected.json").read_text())
    rpc = site.start((fixture / "poold.toml").read_text())

    for job, wanted in zip(rpc.jobs(), expected["jobs"], strict=True):
        assert {name: job.get(name) for name in wanted} == wanted
    assert {name: rpc.pool()[name] for name in expected["pool"]} == expected["pool"]
    assert rpc("batches")["batches"][0].items() >= expected["batch"].items()
    assert rpc("schedules")["schedules"][0]["last_job"] == expected["last_scheduled"]
    assert rpc.output(expected["long_output"]) == b"".join(b"%d\n" % n for n in range(1, 10_001))
    assert rpc.submit("noop") == expected["next_id"]
    if os.geteuid() == 0:  # A key is its user's.
        assert rpc.submit("echo", key="held") == expected["key_holder"]
    rpc("resume")
    assert rpc.output(expected["queued_command"]) == b"kept input"
    assert rpc.finished(expected["blocked"])["state"] == "succeeded"


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_a_reload_does_not_make_a_running_job_safe_to_repeat(site, gate, ending):
    command = gate.command
    config = f'[handlers.h]\ncommand = {command}\non_interrupt = "fail"'
    rpc = site.start(config)
    rpc.submit("h")
    gate.started()
    site.configure(config.replace('"fail"', '"requeue"') if ending == "crash" else "")
    rpc("reload")
    site.kill() if ending == "crash" else site.stop("now")
    job = site.start().finished(1)
    assert (job["reason"], job["attempts"]) == ("interrupted", 1)

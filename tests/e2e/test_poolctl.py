"""Finding and starting the daemon, and what poolctl prints for people."""

import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios

import pytest

from harness import BIN, is_alive


def on_terminal(site, *arguments, columns=60, env=None, text=b""):
    """All that poolctl writes to a terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    subprocess.run(
        [BIN / "poolctl", *arguments], input=text, stdout=theirs, stderr=theirs, env={**site.env, **(env or {})}
    )
    os.close(theirs)
    written = b""
    try:
        while piece := os.read(ours, 65536):
            written += piece
    except OSError:
        os.close(ours)
    return written.decode()


def test_only_submit_and_map_start_a_daemon(site):
    for command in (
        "status",
        "list",
        "show 1",
        "logs 1",
        "wait",
        "cancel 1",
        "retry 1",
        "pause",
        "resume",
        "stop",
        "stop-wait",
    ):
        assert "poolctl start" in site.ctl(*command.split(), status=3).err
    site.ctl("submit", "--socket", "elsewhere", "noop", status=3)
    site.ctl("submit", "--wait", "noop", env={"POOLD_SOCKET": "elsewhere"}, status=125)
    assert not site.state.exists()
    assert site.ctl("submit", "noop").out == "1\n"
    assert site.state.stat().st_mode & 0o777 == 0o700


def test_ten_first_submits_start_one_daemon(site):
    clients = [site.spawn_ctl("submit", "noop") for _ in range(10)]
    assert sorted(int(client.communicate()[0]) for client in clients) == list(range(1, 11))
    assert len(site.processes()) == 1


def test_a_home_longer_than_a_socket_address_works(site):
    home = {"HOME": str(site.folder / ("long" * 40))}
    assert site.ctl("submit", "-w", "--shell", f"{BIN}/poolctl submit echo 1", env=home).out == "2\n"
    assert site.ctl("stop-wait", env=home).out == "stopped\n"


def test_the_daemon_and_its_jobs_outlive_the_terminal(site, gate):
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "sh", "-c", f'{BIN}/poolctl submit -- sh -c "$0"; exec sleep 99', gate.script]
    shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=site.env)
    os.close(theirs)
    gate.started()
    os.close(ours)
    assert shell.wait() == -signal.SIGHUP
    gate.release(1)
    site.ctl("wait", 1)


def test_start_is_idempotent_and_can_pause_first(site):
    site.ctl("submit", "noop")
    assert "already running" in site.ctl("start").out
    site.ctl("pause")
    site.ctl("submit", "noop")
    assert "unfinished" in site.ctl("stop").out
    assert site.ctl("start", "--paused").out.endswith("paused\n")
    site.ctl("resize", "later", 1, "--create")
    assert all(pool["paused"] for pool in site.ctl_json("status")["pools"].values())
    pid = site.ctl_json("status")["pid"]
    assert site.ctl_json("stop-wait") == {"left": 0}
    assert site.ctl_json("start")["pid"] != pid and is_alive(site.ctl_json("status")["pid"])


def test_the_users_own_config_is_followed_and_its_faults_are_shown(site):
    config = site.folder / ".config/poold/poold.toml"
    config.parent.mkdir(parents=True)
    config.write_text("kep = 1")
    assert "poold.toml:1: kep: unknown key; did you mean 'keep'" in site.ctl("submit", "noop", status=3).err
    config.write_text('socket = "~/other.sock"\n[handlers.hi]\ncommand = ["echo", "hi"]')
    assert site.ctl("submit", "-w", "hi").out == site.ctl("submit", "-w", "--", "echo", "hi").out == "hi\n"
    assert (site.folder / "other.sock").is_socket()
    site.ctl("stop")


def test_a_reader_that_leaves_gets_a_quiet_exit(site, rpc):
    rpc("submit_many", handler="noop", args=["x" * 200] * 2000)
    done = site.run("bash", "-o", "pipefail", "-c", f"{BIN}/poolctl list --all | head -1")
    assert done.out.split()[0] == "ID" and done.err == ""
    assert site.run("sh", "-c", f"{BIN}/poolctl submit -w -- yes | head -1").err == ""
    assert rpc.finished(2001)["state"] == "cancelled"


def test_hostile_text_leaves_tables_and_the_terminal_intact(site, rpc):
    hostile = "a\nb\x1b[2J\x9b\u202e"
    site.ctl("submit", "--label", hostile, "--batch", hostile, "--", hostile, b"\xff")
    rpc("wait")
    for command in (["list"], ["show", 1], ["batches"]):
        text = site.ctl(*command).stdout.decode()
        assert "a\\nb\\x1b[2J" in text and not set(text) & set("\x1b\x9b\u202e")
    assert len(site.ctl("list").out.splitlines()) == 2


def test_tables_fit_the_terminal_and_have_colour_only_there(site, rpc):
    rpc.run("echo", "word " * 50, label="日本語")
    rpc.run("echo", "short", label="abcdef")
    plain = on_terminal(site, "list", env={"NO_COLOR": "1"}).splitlines()
    assert [len(line) for line in plain[1:2]] == [57] and plain[1].endswith("…")
    assert plain[0].index("COMMAND") == plain[2].index("echo") == plain[1].index("echo") + 3
    assert "\x1b[32msucceeded" in on_terminal(site, "list")
    assert "\x1b" not in site.ctl("list").out and "word " * 50 in site.ctl("list").out


def test_list_shows_the_newest_and_says_that_there_are_more(site, rpc):
    rpc("submit_many", handler="noop", args=[0] * 2500)
    done = site.ctl("list", "-n", 2)
    assert [line.split()[0] for line in done.out.splitlines()] == ["ID", "2499", "2500"] and "older jobs" in done.err
    assert site.ctl_json("list")["next"] == 100 and len(site.ctl_json("list", "--all")["jobs"]) == 2500


def test_map_and_wait_draw_progress_on_a_terminal(site, rpc):
    drawn = on_terminal(
        site, "map", "-j1", "sleep", text=b'{"ms": 100}\n' * 4 + b"0\n" + b'{"ms": 200}\n' * 2, columns=100
    )
    assert "batch map-1" in drawn and re.search(r"\[#+\.+\] \d/7, 1 failed, \d+/(s|min), \S+ left", drawn)
    rpc("submit_many", handler="sleep", args=[{"ms": 300}] * 8, batch="b")
    assert re.search(r"\[#*\.+\] \d/8", on_terminal(site, "wait", "--batch", "b"))


def test_every_command_has_help_with_examples(site):
    commands = re.findall(r"^  (\S+)  +[A-Z]", site.ctl("--help").out, re.MULTILINE)
    assert {"submit", "map", "stop-wait", "schedules"} <= set(commands)
    for command in commands:
        assert f"poolctl {command}" in site.ctl(command, "--help").out.split("Examples:")[1]
    assert site.ctl("help", "map").out == site.ctl("map", "-h").out


@pytest.mark.parametrize(
    "command, words",
    [
        ("", "name a command"),
        ("staus", "did you mean 'status'"),
        ("submit", "give one of"),
        ("submit --", "the command is empty"),
        ("submit ls -l", "put -- before it"),
        ("submit gzip big.log", "put -- before it"),
        ("submit --retires 2 noop", "did you mean '--retries'"),
        ("submit --kill_grace x noop", "--kill-grace: 'x' is not a duration"),
        ("submit echo n:=nope", "not valid JSON"),
        ("cancel", "say which jobs"),
        ("cancel 9-4", "runs backwards"),
        ("wait 1-999999999", "more than 100000"),
        ("show x", "not a job id"),
        ("resize default 0", "at least 1"),
        ("resize default -1", "at least 1"),
        ("map -j0 -- true", "at least 1"),
        ("list --state done", "succeeded"),
    ],
)
def test_a_usage_error_names_the_mend_and_starts_nothing(site, command, words):
    assert words in site.ctl(*command.split(), status=2).err
    assert not site.state.exists()

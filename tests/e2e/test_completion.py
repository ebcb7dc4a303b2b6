"""Tab completion, in the real shells."""

import os
import pty
import select
import subprocess

import pytest

from harness import BIN, PATIENCE, ROOT

SCRIPTS = ROOT / "client/completions"
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f". {SCRIPTS}/poolctl.bash"),
    "zsh": (["zsh", "-f", "-i"], f"fpath+={SCRIPTS}; autoload compinit; compinit -u -D"),
    "fish": (["fish", "--no-config", "-i"], f"source {SCRIPTS}/poolctl.fish"),
}


def test_candidates(site):
    rpc = site.start("[pools.mail]\n[handlers.resize]\ncommand = ['true']")
    rpc.run("noop", batch="nightly")
    for line, expected in [
        ("sto", ["stop", "stop-wait"]),
        ("--json submit re", ["resize"]),
        ("submit --kill", ["--kill-grace"]),
        ("submit --pool ", ["default", "mail"]),
        ("pause m", ["mail"]),
        ("logs ", ["1"]),
        ("retry --batch ", ["nightly"]),
        ("list --state s", ["scheduled", "succeeded"]),
        ("submit -- ", []),
    ]:
        assert site.ctl("complete", *line.split(" ")).out.split() == expected, line


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_a_pool(site, shell):
    site.start("[pools.mailroom]")
    command, setup = SHELLS[shell]
    ours, theirs = pty.openpty()
    env = {**site.env, "PATH": f"{BIN}:{site.env['PATH']}", "TERM": "xterm"}
    with subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=site.folder
    ):
        os.close(theirs)
        try:
            for typed, awaited in [
                (f"{setup}; printf '%s%s' rea dy\n", b"ready"),
                ("poolctl pause mai\t", b"lroom"),
                ("\n", b"pool mailroom: paused"),
            ]:
                os.write(ours, typed.encode())
                shown = b""
                while awaited not in shown:
                    assert select.select([ours], [], [], PATIENCE)[0], shown
                    shown += os.read(ours, 65536)
        finally:
            os.close(ours)

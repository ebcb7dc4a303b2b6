"""poolctl top, in tmux."""

import os
import re
import signal

import pytest

from harness import BIN, until


class Terminal:
    def __init__(self, site):
        self.site = site
        self.tmux("new-session", "-d", "-x", "100", "-y", "24", "env PS1='ready> ' bash --norc")
        self.shows("ready>")

    def tmux(self, *arguments):
        return self.site.run("tmux", "-u", "-S", self.site.folder / "tmux", "-f", "/dev/null", *arguments).out

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def text(self):
        return self.tmux("capture-pane", "-p")

    def shows(self, pattern):
        try:
            return until(lambda: re.search(pattern, self.text(), re.MULTILINE))
        except AssertionError:
            raise AssertionError(f"no {pattern} in:\n{self.text()}") from None

    def start_top(self):
        self.type(f"stty -g > before; sh -c 'echo $$ > pid; exec {BIN}/poolctl top'", "Enter")
        self.shows("^poold .* is running")
        return int((self.site.folder / "pid").read_text())

    def assert_restored(self):
        until(lambda: self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1\n")


@pytest.fixture
def terminal(site, rpc):
    made = Terminal(site)
    yield made
    made.tmux("kill-server")


def test_a_stuck_job_and_a_failing_handler_are_found_and_dealt_with(site, rpc, gate, terminal):
    site.configure("[pools.default]\nmax_workers = 2\n[handlers.flaky]\ncommand = ['cat', 'mended']")
    rpc("reload")
    stuck = rpc.shell("printf 'wait\\033[2Jing\\n'; " + gate.script)
    gate.started()
    failed = [rpc.run("flaky")["id"] for _ in range(2)]
    rpc("submit_many", handler="sleep", args=[{"ms": 50}] * 2000)
    terminal.start_top()
    terminal.shows(r"default +2/2 +\d+ +\S+s +[\d.]+ +▁+[▂-█]+ +\S+s +\S+s +\d\S*[sm]$")
    terminal.shows("Failed attempts: flaky 2 of 2")

    terminal.type("Down", "Down", "Enter")
    terminal.shows(rf"^job +{stuck}$[\s\S]*^wait\\x1b\[2Jing$")
    terminal.type("c", "n", "c")
    terminal.shows(f"Cancel job {stuck} ")
    assert rpc.state(stuck) == "running"
    terminal.type("y")
    assert rpc.finished(stuck)["state"] == "cancelled"

    terminal.type("Escape")
    terminal.shows("Latest failures")
    terminal.type(*["Down"] * 9, "Enter")
    terminal.shows("mended: No such file")
    (site.folder / "mended").touch()
    rpc("cancel", handler="sleep")
    terminal.type("R", "y")
    terminal.shows("Retrying 2 jobs")
    assert rpc("wait", ids=failed)["succeeded"] == 2

    terminal.type("Escape")
    terminal.shows("Latest failures")
    terminal.type("p", "+")
    terminal.shows(r"default +0/3 .* paused$")


def test_it_follows_a_resize_and_a_restart(site, rpc, terminal):
    terminal.start_top()
    for columns, rows in [(20, 2), (130, 40)]:
        terminal.tmux("resize-window", "-x", columns, "-y", rows)
        terminal.shows(rf"\A(.*\n){{{rows - 1}}}↑↓ choose")
    terminal.shows("▁{50}")
    os.kill(site.process.pid, signal.SIGSTOP)
    try:
        terminal.shows("slow to answer")
    finally:
        site.kill()
    terminal.shows("The daemon is not running")
    site.start()
    terminal.shows(rf"\(pid {site.process.pid}\)[\s\S]*↑↓ choose")


@pytest.mark.parametrize("ending", ["q", "C-c", signal.SIGTERM, signal.SIGHUP, "C-z"])
def test_the_terminal_is_put_back(site, rpc, terminal, ending):
    # Not bash, which mends the terminal after a program that a signal ended.
    terminal.type("exec dash -im", "Enter")
    pid = terminal.start_top()
    if isinstance(ending, str):
        terminal.type(ending)
    else:
        os.kill(pid, ending)
    terminal.assert_restored()
    terminal.shows(r"ready> *\n*\Z")
    terminal.type("stty -g | cmp - before && echo sa''me", "Enter")
    terminal.shows("^same")
    if ending == "C-z":
        terminal.type("fg", "Enter")
        terminal.shows("^poold .* is running")
        terminal.type("q")
        terminal.assert_restored()


def test_without_a_terminal_it_prints_one_frame(site, rpc):
    rpc.run("sleep")
    assert re.search(r"1 +sleep .* error +sleep needs args", site.ctl("top").out)
    assert site.ctl_json("top")["pools"]["default"]["handlers"]["sleep"]["failed"] == 1


def test_it_asks_before_it_resumes_all_hosts(site, rpc, network, terminal):
    site.configure(f"[pools.work]\nshared = '{network.server().start().url}'")
    rpc("reload")
    rpc("pause", all_hosts=True)
    terminal.start_top()
    terminal.shows("work: shared; 0 of its 0 running jobs here; paused on all hosts")
    terminal.type("Down", "Down", "p")
    terminal.shows(r"Lift the pause of pool work on all hosts\? y/n")
    assert rpc.pool("work")["paused"]
    terminal.type("y")
    until(lambda: not rpc.pool("work")["paused"])

"""The .deb, under a real systemd."""

import json
import re
import shutil
import subprocess

import pytest

from harness import ROOT, until
from rigs import Machine, debian_tree, run

pytestmark = [pytest.mark.deploy, pytest.mark.root]

CONFIG = """
admin_group = "adm"
[handlers.sh]
command = ["sh", "-c", 'eval "$1"', "sh", "{{script}}"]
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    run(ROOT / "scripts/package")
    (package,) = (ROOT / "build").glob("poold_*.deb")
    # spdlog is depended on by a virtual name, which mmdebstrap cannot look up.
    depends = re.sub(r"-fmt\d+", "", run("dpkg-deb", "-f", package, "Depends"))
    needs = [item.split()[0] for item in depends.split(",")]
    tree = debian_tree(
        "systemd",
        ",".join([*needs, "systemd-sysv", "dbus", "dbus-user-session", "libpam-systemd", "python3", "nodejs"]),
    )
    folder = tmp_path_factory.mktemp("service")
    booted = Machine(tree, folder)
    try:
        shutil.copy(package, booted.root / "poold.deb")
        shutil.copytree(ROOT / "client", booted.root / "client", ignore=shutil.ignore_patterns("poolctl"))
        booted.sh("dpkg -i /poold.deb; useradd -m -G poold member; useradd -m outsider")
        (booted.root / "etc/poold/poold.toml").write_text(CONFIG)
        booted.sh("systemctl reload poold")
        yield booted
    finally:
        booted.close()
        shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def no_start_limit(machine):
    machine.sh("systemctl reset-failed")


def status(machine):
    return json.loads(machine.sh("poolctl status --json"))


def job(machine, script, *options, **expect):
    (machine.root / "script").write_text(script)
    return machine.sh(
        f'poolctl --system submit {" ".join(options)} sh "script=$(cat /script)"', "member", **expect
    ).strip()


def test_the_units_are_valid_and_the_sandbox_is_tight(machine):
    machine.sh("systemd-analyze verify --man=no --recursive-errors=no poold.service poold.socket")
    machine.sh("systemd-analyze security --threshold=25 poold.service")
    assert machine.sh("systemctl is-enabled poold.service poold.socket").split() == ["enabled"] * 2


def test_members_of_the_group_submit_and_real_handlers_run(machine):
    assert job(machine, "id -un; env | grep -c 'NOTIFY\\|LISTEN' || true", "--wait") == "poold\n0"
    call = "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()); print('called')"
    assert job(machine, f'python3 -c "{call}"; node -p "6 * 7"', "--wait") == "called\n42"
    assert "socket's group" in machine.sh("poolctl --system status", "outsider", status=3)
    assert "allow_exec" in machine.sh("poolctl submit -- true", status=4)
    until(lambda: "2 succeeded" in machine.sh("systemctl show -P StatusText poold"))


def test_a_drop_in_lets_a_handler_write_elsewhere(machine):
    machine.sh("install -d -o poold /srv/backups")
    assert "Read-only" in job(machine, "touch /srv/backups/x", "--wait", status=1)
    until(lambda: "failed (exit)" in machine.sh("journalctl -u poold -p warning"))
    drop_in = machine.root / "etc/systemd/system/poold.service.d/override.conf"
    drop_in.parent.mkdir()
    drop_in.write_text("[Service]\nReadWritePaths=/srv/backups\nWatchdogSec=1\nRestartSec=0\n")
    machine.sh("systemctl daemon-reload; systemctl restart poold")
    job(machine, "touch /srv/backups/x", "--wait")


def test_each_job_has_a_cgroup_that_nothing_escapes(machine):
    assert status(machine)["containment"] == "cgroup"
    older = job(machine, "sleep 99")
    victim = job(machine, "(setsid env -i sleep 98 &); cat /proc/self/cgroup; sleep 99")
    until(lambda: "/poold.service/job-" in machine.sh(f"poolctl logs {victim}"))
    machine.sh(f"poolctl cancel {victim}; poolctl wait {victim} || true")
    assert "sleep 98" not in machine.sh("systemctl status poold") and "sleep 99" in machine.sh("systemctl status poold")
    machine.sh(f"poolctl cancel {older}")


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_daemon_that_dies_or_hangs_is_restarted_and_its_job_runs_again(machine, signal):
    machine.sh(
        "mkdir -p /run/systemd/system/poold.service.d; printf '[Service]\\nWatchdogSec=1\\nWatchdogSignal=KILL\\n' > /run/systemd/system/poold.service.d/w.conf"
    )
    machine.sh("systemctl daemon-reload; systemctl restart poold")
    pid = status(machine)["pid"]
    job(machine, "sleep 1.5", "--wait")
    assert status(machine)["pid"] == pid  # The watchdog is fed.
    number = job(machine, 'echo "attempt $POOLD_ATTEMPT"; test "$POOLD_ATTEMPT" = 2 || sleep 99')
    until(lambda: machine.sh(f"poolctl logs {number}"))
    machine.sh(f"kill -s {signal} {pid}")
    assert machine.sh(f"poolctl wait {number} > /dev/null; poolctl logs {number}") == "attempt 2\n"
    machine.sh("rm -rf /run/systemd/system/poold.service.d; systemctl daemon-reload")


def test_a_bad_reload_fails_and_a_stop_lets_jobs_finish(machine):
    (machine.root / "etc/poold/poold.toml").write_text("oops")
    machine.sh("systemctl reload poold", status=1)
    (machine.root / "etc/poold/poold.toml").write_text(CONFIG)
    number = job(machine, "echo begun; sleep 0.5")
    until(lambda: machine.sh(f"poolctl logs {number}"))
    assert machine.sh("systemctl stop poold.service 2> /dev/null; systemctl show -P Result poold").strip() == "success"
    shown = json.loads(machine.sh(f"poolctl show --json {number}"))  # Through the socket unit.
    assert (shown["state"], shown["attempts"]) == ("succeeded", 1)


STREAMS = {
    "python": """PYTHONPATH=/client/python python3 -c '
import os, poold
client, count = poold.Client(), 0
while not os.path.exists("/enough"):
    client.submit("noop", batch="python"); count += 1
print(count)'""",
    "node": """node -e '
const client = new (require("/client/node").Client)();
let count = 0;
const stream = async () => { for (; !require("fs").existsSync("/enough"); count++) await client.submit("noop", 0, {batch: "node"}); };
Promise.all(Array.from({length: 8}, stream)).then(() => console.log(count));'""",
}


def test_restarts_under_a_stream_of_submits_lose_no_job_and_fail_no_call(machine):
    def counts():
        return {
            batch["name"]: batch["succeeded"] for batch in json.loads(machine.sh("poolctl batches --json"))["batches"]
        }

    clients = {
        name: subprocess.Popen(machine.command(script, "member"), stdout=subprocess.PIPE)
        for name, script in STREAMS.items()
    }
    for _ in range(4):
        before = counts()
        until(lambda: all(counts().get(name, 0) > before.get(name, 0) + 50 for name in STREAMS))
        machine.sh("systemctl restart poold")
    (machine.root / "enough").touch()
    submitted = {name: int(client.communicate()[0]) for name, client in clients.items()}
    machine.sh("poolctl --system wait --batch python; poolctl --system wait --batch node", "member")
    assert counts() == submitted


def test_the_user_units(machine):
    machine.sh("loginctl enable-linger member")
    env = "export XDG_RUNTIME_DIR=/run/user/$(id -u);"
    until(lambda: "running" in machine.sh(f"{env} systemctl --user is-system-running", "member", status=None))
    output = machine.sh(
        f"{env} cd; systemctl --user start poold.socket; poolctl submit -w -- cat /proc/self/cgroup", "member"
    )
    assert "/poold.service/job-0" in output
    machine.sh(f"{env} systemctl --user reload poold; systemctl --user stop poold.socket poold.service", "member")


def test_upgrade_and_removal_keep_the_state(machine):
    number = job(machine, "echo kept")
    pid = status(machine)["pid"]
    machine.sh("dpkg -i /poold.deb")
    assert status(machine)["pid"] == pid and "newer version is installed" in machine.sh("poolctl status")
    machine.sh("dpkg --purge poold")
    assert "inactive" in machine.sh("systemctl is-active poold.service poold.socket", status=None)
    machine.sh("dpkg -i /poold.deb")
    assert machine.sh(f"poolctl logs {number}") == "kept\n"
    assert all(
        (machine.root / f"usr/share/man/{page}.gz").exists()
        for page in ("man1/poold.1", "man1/poolctl.1", "man5/poold.toml.5")
    )

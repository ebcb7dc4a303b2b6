"""What each kind of user may do, with real users."""

import os
import shutil
import socket
import subprocess

import pytest

from harness import BIN, OPENRPC, Rpc, RpcError
from web import Dashboard

pytestmark = pytest.mark.root

DAEMON, ALICE, BOB, ADMIN, USERS, ADMINS = range(61001, 61007)
CONFIG = f"""
socket_mode = "0660"
socket_group = {USERS}
admin_group = {ADMINS}
[handlers.capped]
command = ["echo", "private"]
timeout = "1m"
kill_grace = "5s"
retries = 2
priority = 1
"""


@pytest.fixture
def connect_as(site):
    for program in ("poold", "poolctl"):
        shutil.copy(BIN / program, site.folder)
    site.folder.chmod(0o755)
    os.chown(site.folder, DAEMON, DAEMON)
    site.socket = site.folder / "socket"
    site.start(
        CONFIG,
        "--socket",
        site.socket,
        program=site.folder / "poold",
        user=DAEMON,
        group=DAEMON,
        extra_groups=[USERS],
        umask=0,
    )

    def connect(uid, groups=(USERS,)):
        """The kernel notes who called connect, so another process does that for this one's socket."""
        connection = socket.socket(socket.AF_UNIX)
        code = f"import socket; socket.socket(fileno={connection.fileno()}).connect('{site.socket}')"
        groups = [*groups, ADMINS] if uid == ADMIN else groups
        done = subprocess.run(
            ["/usr/bin/python3", "-c", code],
            user=uid,
            group=uid,
            extra_groups=groups,
            pass_fds=[connection.fileno()],
            stderr=subprocess.PIPE,
            cwd="/",
        )
        return Rpc(connection) if done.returncode == 0 else None

    return connect


def is_allowed(rpc, method, params):
    try:
        rpc(method, **params)
    except RpcError as error:
        assert error.kind == "forbidden", error
        return False
    return True


def test_every_method_against_every_kind_of_user(site, connect_as):
    users = {
        "bob": connect_as(BOB),
        "alice": connect_as(ALICE),
        "admin": connect_as(ADMIN),
        "daemon": connect_as(DAEMON),
        "root": connect_as(0),
    }
    own = users["alice"].run("capped")["id"]
    command = users["daemon"].run("exec", {"argv": ["false"]})["id"]
    owners = {"daemon", "root"}
    admins = owners | {"admin"}
    hers = admins | {"alice"}
    everyone = set(users)
    exec_args = {"argv": ["true"]}
    table = [
        *((method, {}, everyone) for method in ("status", "handlers", "list", "batches", "wait", "rpc.discover")),
        ("stats", {}, everyone),
        ("subscribe", {"type": "pool"}, everyone),
        ("dashboard", {}, admins),  # For the others, only once there is a listener.
        ("prune", {"older_than": "1h"}, everyone),
        ("submit", {"handler": "capped", "timeout": 60, "retries": 2, "priority": 1, "kill_grace": 5}, everyone),
        ("submit_many", {"handler": "noop", "args": [0], "priority": 99}, everyone),
        *(
            ("submit", {"handler": "capped", name: value}, admins)
            for name, value in [("timeout", 61), ("timeout", 0), ("retries", 3), ("priority", 2), ("kill_grace", 6)]
        ),
        ("submit", {"handler": "noop", "pool": "default"}, admins),
        ("submit", {"handler": "exec", "args": exec_args}, owners),
        ("submit_many", {"handler": "noop", "jobs": [{}, {"handler": "exec", "args": exec_args}]}, owners),
        ("submit", {"handler": "noop", "after": [own]}, hers),
        *((method, {"id": own}, hers) for method in ("get", "logs")),
        *((method, {"ids": [own]}, hers) for method in ("wait", "cancel", "retry")),
        ("prioritize", {"ids": [own], "priority": 0}, hers),
        ("retry", {"ids": [command]}, owners),
        ("open_batch", {}, everyone),
        ("open_batch", {"workers": 9}, admins),
        *((method, {}, admins) for method in ("pause", "resume", "resize", "reload", "schedules")),
    ]
    for method, params, allowed in table:
        assert {name for name, rpc in users.items() if is_allowed(rpc, method, params)} == allowed, (method, params)
    assert {
        name for name, rpc in users.items() if is_allowed(rpc, "backup", {"path": f"{site.folder}/{name}.db"})
    } == owners
    assert {method for method, _, _ in table} | {"backup", "close_batch", "stop"} == {
        method["name"] for method in OPENRPC["methods"]
    }
    assert not is_allowed(users["alice"], "stop", {}) and is_allowed(users["admin"], "stop", {})
    assert site.exit_status() == 0


def test_users_share_no_jobs_keys_serial_values_or_batches(connect_as):
    alice, bob, admin = connect_as(ALICE), connect_as(BOB), connect_as(ADMIN)
    names = {"key": "k", "serial": "s", "batch": "b"}
    hers = alice.submit("echo", "secret", delay="1h", **names)
    failed = alice.finished(alice.submit("sleep"))["id"]
    assert bob.run("echo", "his", **names)["result"] == "his"
    assert [job["args"] for job in bob.jobs()] == ["his"] and len(admin.jobs()) == 3
    assert bob("wait") == {"succeeded": 0, "failed": 0, "cancelled": 0} and bob("wait", batch="b")["succeeded"] == 1
    for method, params in [
        ("cancel", {"pool": "default"}),
        ("cancel", {"batch": "b"}),
        ("retry", {"state": "failed"}),
        ("cancel", {"ids": [hers], "skip_unknown": True}),
    ]:
        assert bob(method, **params) == {"count": 0}
    assert bob("prune") == {"count": 1} and [batch["uid"] for batch in bob("batches")["batches"]] == [BOB]
    assert (alice.state(hers), alice.state(failed)) == ("scheduled", "failed")
    assert bob.refusal("prioritize", ids=[bob.submit("capped", delay="1h")], priority=2).kind == "forbidden"


def test_events_and_the_dashboard_show_users_their_own_jobs_only(connect_as):
    alice, bob, admin, listener = connect_as(ALICE), connect_as(BOB), connect_as(ADMIN), connect_as(BOB)
    listener("subscribe", state="succeeded")
    hers, his = alice.run("noop")["id"], bob.run("noop")["id"]
    assert listener.event()["id"] == his

    admins, bobs = Dashboard(admin), Dashboard(bob)
    assert [job["id"] for job in admins.call("list")["result"]["jobs"]] == [hers, his]
    assert [job["id"] for job in bobs.call("list")["result"]["jobs"]] == [his]
    for method, params in [("get", {"id": hers}), ("retry", {"ids": [hers]}), ("pause", {})]:
        assert bobs.call(method, **params)["error"]["data"]["kind"] == "forbidden"


def test_nobody_reaches_a_command_through_retry(connect_as):
    alice, admin, owner = connect_as(ALICE), connect_as(ADMIN), connect_as(DAEMON)
    parent = alice.submit("noop", delay="1h")
    command = owner.submit("exec", {"argv": ["true"]}, after=[parent])
    for user in (alice, admin):
        user("cancel", ids=[parent])
        assert user("retry", pool="default") == {"count": 1}
        assert owner.state(command) == "failed"


def test_files_are_private_whatever_the_umask_and_the_socket_is_the_groups(site, connect_as):
    owner = connect_as(DAEMON)
    owner.finished(owner.shell("seq 99999"))
    modes = {path.name: path.stat().st_mode & 0o077 for path in [site.state, *site.state.rglob("*")]}
    assert {"poold.db", "poold.db-wal", "1.1.stdout"} <= set(modes) and not any(modes.values())
    assert connect_as(BOB, groups=[]) is None


def test_poolctl_hands_its_environment_to_no_other_users_daemon(site, connect_as):
    done = site.ctl("--socket", site.socket, "submit", "-w", "--", "env", env={"TOKEN": "s3cret"})
    assert "another user's" in done.err and "POOLD_JOB_ID" in done.out and "s3cret" not in done.out
    assert b"s3cret" not in b"".join(path.read_bytes() for path in site.state.glob("poold.db*"))


def test_a_state_directory_that_another_user_could_change_is_refused(site):
    (site.folder / "real").mkdir()
    (site.folder / "link").symlink_to("real")
    os.lchown(site.folder / "link", BOB, BOB)
    assert "link that another user made" in site.run(BIN / "poold", "--state-dir", "link", status=1).err
    os.chown(site.folder / "real", BOB, BOB)
    assert f"belongs to user {BOB}" in site.run(BIN / "poold", "--state-dir", "real", status=1).err
    assert not list((site.folder / "real").iterdir())

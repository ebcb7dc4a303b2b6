"""A Debian root file system, and a real systemd or container engine to run it under."""

import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

from harness import ROOT, until


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1500, **options)
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stdout + done.stderr


def debian_tree(name, packages):
    """Made once, from the mirror that this machine's apt uses."""
    tree = ROOT / "build/trees" / name
    if not tree.exists():
        targets = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Codename: bookworm")
        draft = tree.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        included = [f"--include={packages}"] if packages else []
        run(
            "unshare",
            "--mount",
            "mmdebstrap",
            "--mode=root",
            "--variant=apt",
            *included,
            "bookworm",
            draft,
            targets.split()[0],
        )
        draft.rename(tree)
    return tree


class Sandbox:
    """Namespaces and a cgroup of their own, which both systemd and podman need."""

    def __init__(self, *command):
        self._cgroup = (
            Path(run("findmnt", "-nt", "cgroup2", "-o", "TARGET").split()[0]) / f"poold-test-{uuid.uuid4().hex}"
        )
        self._cgroup.mkdir()
        enter = f'echo $$ > {self._cgroup}/cgroup.procs && exec "$@"'
        mounts = 'mount -t tmpfs t /run; mount -t cgroup2 none /sys/fs/cgroup; exec "$@"'
        self._process = subprocess.Popen(
            [
                "sh",
                "-c",
                enter,
                "sh",
                "unshare",
                "-m",
                "-C",
                "-p",
                "-f",
                "--mount-proc",
                "sh",
                "-ec",
                mounts,
                "sh",
                *map(str, command),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )

    def find(self, name):
        """The first of its processes that has that name."""

        def look():
            for listing in self._cgroup.rglob("cgroup.procs"):
                for pid in listing.read_text().split():
                    try:
                        if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                            return int(pid)
                    except OSError:
                        pass
            return None

        return until(look)

    def close(self):
        (self._cgroup / "cgroup.kill").write_text("1")
        self._process.wait()
        until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)


class Machine:
    """systemd, booted in a copy of a tree."""

    def __init__(self, tree, folder):
        self.root = folder / "machine"
        run("cp", "-a", tree, self.root)
        options = [
            "--register=no",
            "--keep-unit",
            "--private-network",
            "--link-journal=no",
            "--console=pipe",
            "--quiet",
        ]
        self._sandbox = Sandbox("systemd-nspawn", "-b", "-D", self.root, *options)
        self._init = self._sandbox.find("systemd")
        until(lambda: self.sh("systemctl is-system-running --wait", status=None).strip() in ("running", "degraded"))

    def command(self, script, user="root"):
        path = "PATH=/usr/local/bin:/usr/sbin:/usr/bin"
        return [
            "nsenter",
            "-t",
            str(self._init),
            "-a",
            "env",
            "-i",
            path,
            "runuser",
            "-u",
            user,
            "--",
            "sh",
            "-ec",
            script,
        ]

    def sh(self, script, user="root", status=0):
        return run(*self.command(script, user), status=status)

    def close(self):
        os.kill(self._init, signal.SIGKILL)
        self._sandbox.close()


class Engine:
    """podman and buildah, with all their state in a folder."""

    def __init__(self, folder):
        self._sandbox = Sandbox("sleep", "3600")
        enter = ["nsenter", "-t", self._sandbox.find("sleep"), "-m", "-C", "-p", f"--wd={ROOT}"]
        storage = ["--root", folder / "storage", "--runroot", "/run/storage", "--storage-driver", "overlay"]
        self._buildah = [*enter, "buildah", *storage]
        self._podman = [
            *enter,
            "podman",
            *storage,
            "--tmpdir",
            "/run/podman",
            "--cgroup-manager",
            "cgroupfs",
            "--events-backend",
            "none",
            "--runtime",
            "crun",
        ]

    def podman(self, *arguments, **options):
        return run(*self._podman, *arguments, **options)

    def build(self, tag, *arguments):
        run(*self._buildah, "bud", "--format", "docker", "--isolation", "chroot", "--pull-never", "-t", tag, *arguments)

    def start(self, *arguments, **options):
        limits = ["--ulimit", "nofile=4096:4096", "--ulimit", "nproc=4096:4096"]
        confined = ["--pull", "never", "--network", "none", "--cgroups", "disabled", "--read-only", "--cap-drop", "all"]
        return self.podman("run", *limits, *confined, *arguments, **options)

    def close(self):
        self._sandbox.close()

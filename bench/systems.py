"""Starts and stops the systems that are measured, each on a Unix socket in a folder of its own."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

from poold import Client

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / "build/release/bin"
WORK = ROOT / "build/bench"
WORKERS = ROOT / "bench/workers"
PYTHON = "/usr/bin/python3"
ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:" + os.environ["PATH"],
    "HOME": str(WORK),
    "PYTHONPATH": f"{ROOT}/client/python:{WORKERS}",
    "NODE_PATH": str(WORK / "node_modules"),
}


def output(*command: object, **env: str) -> str:
    return subprocess.run(list(map(str, command)), env=ENV | env, check=True, stdout=subprocess.PIPE, text=True).stdout


def load(kind: str, *command: object, **plan: object) -> float:
    """The seconds that bench-load took."""
    return float(output(BIN / "bench-load", kind, *(f"{name}={value}" for name, value in plan.items()), "--", *command))


def repeat(times: int, *command: object, **env: str) -> float:
    """The milliseconds that one run of the command takes."""
    return float(output(BIN / "bench-load", "repeat", f"jobs={times}", "--", *command, **env)) / times * 1000


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} is {found}, not {wanted}")


class Server:
    """A subclass gives the command, and a request that shows it to be serving."""

    def __init__(self) -> None:
        WORK.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(dir=WORK))
        self._socket_folder = Path(tempfile.mkdtemp())
        self.socket = self._socket_folder / "s"
        self._helpers: list[subprocess.Popen[bytes]] = []

    def command(self) -> list[object]:
        raise NotImplementedError

    def is_serving(self) -> bool:
        raise NotImplementedError

    def start(self) -> float:
        """The seconds to its first answer."""
        self.socket.unlink(missing_ok=True)
        began = time.monotonic()
        self.process = self._spawn(self.command(), subprocess.DEVNULL)
        while self.process.poll() is None:
            try:
                if self.is_serving():
                    return time.monotonic() - began
            except OSError:
                pass
            time.sleep(0.001)
        raise RuntimeError((self.folder / "log").read_text())

    def helper(self, *command: object, **env: str) -> "subprocess.Popen[bytes]":
        """A process that ends with the server."""
        self._helpers.append(self._spawn(list(command), subprocess.PIPE, **env))
        return self._helpers[-1]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, request: str) -> str:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.socket))
            connection.sendall(request.encode() + b"\r\n")
            return connection.recv(1 << 16).decode()

    def memory(self) -> float:
        """Resident, in MB."""
        return self._status_sum(f"/proc/{self.process.pid}", "status", "VmRSS") * 1024 / 1e6

    def own_memory(self) -> float:
        """Less the files that it maps, which the machine's other processes share."""
        return self._status_sum(f"/proc/{self.process.pid}", "status", "RssAnon") * 1024 / 1e6

    def wake_ups(self) -> int:
        return self._status_sum(f"/proc/{self.process.pid}/task", "*/status", "voluntary_ctxt_switches")

    def threads(self) -> int:
        return self._status_sum(f"/proc/{self.process.pid}", "status", "Threads")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        for helper in self._helpers:
            helper.terminate()
            helper.communicate()
        self.stop()
        size = sum(path.stat().st_size for path in self.folder.rglob("*"))
        shutil.rmtree(self.folder)
        shutil.rmtree(self._socket_folder)
        os.sync()
        time.sleep(size / 400e6)  # A disk goes on discarding blocks, and the next run must not pay for that.

    def stop(self) -> None:
        self.kill()

    def _spawn(self, command: list[object], stdout: int, **env: str) -> "subprocess.Popen[bytes]":
        with open(self.folder / "log", "ab") as log:
            return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=ENV | env, stdout=stdout, stderr=log)

    @staticmethod
    def _status_sum(folder: str, pattern: str, field: str) -> int:
        lines = [line for path in Path(folder).glob(pattern) for line in path.read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if line.startswith(field + ":"))


class Poold(Server):
    def __init__(self, config: str = "", program: str = "poold") -> None:
        super().__init__()
        (self.folder / "poold.toml").write_text(config)
        self._program = program
        self.client = Client(self.socket)

    def command(self) -> list[object]:
        return [
            BIN / self._program,
            "--config=poold.toml",
            "--state-dir=state",
            f"--socket={self.socket}",
            "--allow-exec=true",
        ]

    def is_serving(self) -> bool:
        return '"result"' in self.ask('{"jsonrpc":"2.0","id":1,"method":"status"}')

    def stop(self) -> None:
        self.client.call("stop", mode="now")
        self.process.wait()

    def count(self, state: str) -> int:
        return sum(pool[state] for pool in self.client.status()["pools"].values())

    def rate(self, jobs: int, **plan: Any) -> float:
        before = self.count("succeeded")
        seconds = load("poold", socket=self.socket, jobs=jobs, **plan)
        expect(self.count("succeeded") - before, jobs, "poold's count of successes")
        return jobs / seconds

    def fill(self, jobs: int, **plan: Any) -> None:
        load("poold", socket=self.socket, jobs=jobs, only_submit=1, **({"window": 1000} | plan))

    def latency(self, method: str, params: dict[str, Any], rate: int, jobs: int) -> dict[str, list[float]]:
        request = json.dumps({"method": method, "params": params})[1:-1]
        found: dict[str, list[float]] = json.loads(
            output(
                BIN / "bench-load",
                "latency",
                f"socket={self.socket}",
                f"request={request}",
                f"rate={rate}",
                f"jobs={jobs}",
            )
        )
        return found


class Redis(Server):
    def __init__(self, *, synced: bool) -> None:
        super().__init__()
        self._persistence = ["--appendonly", "yes", "--appendfsync", "always"] if synced else []

    def command(self) -> list[object]:
        return ["redis-server", "--port", 0, "--unixsocket", self.socket, "--save", "", *self._persistence]

    def is_serving(self) -> bool:
        return self.ask("XLEN s").startswith(":")

    def rate(self, jobs: int, **plan: Any) -> float:
        self.ask("XGROUP CREATE s g 0 MKSTREAM")
        seconds = load("redis", socket=self.socket, jobs=jobs, **plan)
        group = self.ask("XINFO GROUPS s").split()
        expect(
            [group[group.index(name) + 1] for name in ("entries-read", "pending")],
            [f":{jobs}", ":0"],
            "Redis's read and pending",
        )
        return jobs / seconds

    def fill(self, jobs: int) -> None:
        load("redis", socket=self.socket, jobs=jobs, window=1000, only_submit=1)
        while "aof_rewrite_in_progress:1" in self.ask("INFO persistence"):
            time.sleep(0.05)
        expect(self.ask("XLEN s").strip(), f":{jobs}", "Redis's length")


class Beanstalkd(Server):
    def __init__(self, *flags: str) -> None:
        super().__init__()
        self._flags = flags

    def command(self) -> list[object]:
        return ["beanstalkd", "-l", f"unix:{self.socket}", *self._flags]

    def is_serving(self) -> bool:
        return self.ask("stats").startswith("OK")

    def rate(self, jobs: int, **plan: Any) -> float:
        seconds = load("beanstalkd", socket=self.socket, jobs=jobs, **plan)
        expect(f"cmd-delete: {jobs}\n" in self.ask("stats"), True, "beanstalkd having deleted every job")
        return jobs / seconds

    def fill(self, jobs: int) -> None:
        load("beanstalkd", socket=self.socket, jobs=jobs, window=1000, only_submit=1)
